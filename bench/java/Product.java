import java.util.Arrays;
import java.util.stream.IntStream;

final class Product implements Bench.Work {
    private static final int SIDE = 700;
    private final double[][] a = matrix(), b = matrix(), c = matrix();

    private static double[][] matrix() {
        return IntStream.range(0, SIDE).mapToObj(row -> Arrays.copyOf(Bench.noise(SIDE + row), SIDE)).toArray(double[][]::new);
    }

    @Override
    public void loop() {
        for (int i = 0; i < SIDE; i++) {
            for (int j = 0; j < SIDE; j++) {
                double sum = 0;
                for (int k = 0; k < SIDE; k++) sum += a[i][k] * b[k][j];
                c[i][j] = sum;
            }
        }
    }

    @Override
    public void streams() {
        IntStream.range(0, SIDE).parallel().forEach(i -> {
            for (int j = 0; j < SIDE; j++) {
                double sum = 0;
                for (int k = 0; k < SIDE; k++) sum += a[i][k] * b[k][j];
                c[i][j] = sum;
            }
        });
    }

    @Override
    public double result() {
        return Arrays.stream(c).flatMapToDouble(Arrays::stream).sum();
    }
}
