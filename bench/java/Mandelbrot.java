import java.util.stream.IntStream;

final class Mandelbrot implements Bench.Work {
    private static final int SIDE = 1024, LIMIT = 400;
    private final int[] counts = new int[SIDE * SIDE];

    @Override
    public void loop() {
        for (int row = 0; row < SIDE; row++) {
            for (int column = 0; column < SIDE; column++) {
                double re = 3.0 * column / SIDE - 2, im = 3.0 * row / SIDE - 1.5, x = 0, y = 0;
                int count = 0;
                while (count < LIMIT && x * x + y * y <= 4) {
                    double next = x * x - y * y + re;
                    y = 2 * x * y + im;
                    x = next;
                    count++;
                }
                counts[row * SIDE + column] = count;
            }
        }
    }

    @Override
    public void streams() {
        IntStream.range(0, SIDE).parallel().forEach(row -> {
            for (int column = 0; column < SIDE; column++) {
                double re = 3.0 * column / SIDE - 2, im = 3.0 * row / SIDE - 1.5, x = 0, y = 0;
                int count = 0;
                while (count < LIMIT && x * x + y * y <= 4) {
                    double next = x * x - y * y + re;
                    y = 2 * x * y + im;
                    x = next;
                    count++;
                }
                counts[row * SIDE + column] = count;
            }
        });
    }

    @Override
    public double result() {
        return IntStream.of(counts).sum();
    }
}
