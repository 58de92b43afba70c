import java.util.stream.DoubleStream;
import java.util.stream.IntStream;

final class Bodies implements Bench.Work {
    private static final int COUNT = 8192;
    private final double[] x = Bench.noise(COUNT), y = Bench.noise(COUNT + 1), mass = Bench.noise(COUNT + 2);
    private final double[] pullX = new double[COUNT], pullY = new double[COUNT];

    @Override
    public void loop() {
        for (int i = 0; i < COUNT; i++) {
            double ax = 0, ay = 0;
            for (int j = 0; j < COUNT; j++) {
                double dx = x[j] - x[i], dy = y[j] - y[i], squared = dx * dx + dy * dy + 0.01;
                double weight = mass[j] / (squared * Math.sqrt(squared));
                ax += weight * dx;
                ay += weight * dy;
            }
            pullX[i] = ax;
            pullY[i] = ay;
        }
    }

    @Override
    public void streams() {
        IntStream.range(0, COUNT).parallel().forEach(i -> {
            double ax = 0, ay = 0;
            for (int j = 0; j < COUNT; j++) {
                double dx = x[j] - x[i], dy = y[j] - y[i], squared = dx * dx + dy * dy + 0.01;
                double weight = mass[j] / (squared * Math.sqrt(squared));
                ax += weight * dx;
                ay += weight * dy;
            }
            pullX[i] = ax;
            pullY[i] = ay;
        });
    }

    @Override
    public double result() {
        return DoubleStream.of(pullX).sum() + DoubleStream.of(pullY).sum();
    }
}
