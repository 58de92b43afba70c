import java.util.List;

/** Times each program three ways in one JVM, and prints a table. scripts/bench-java runs it. */
public class Bench {
    /** A program, whose methods both compute what `result` sums up. */
    interface Work {
        void loop();

        void streams();

        double result();
    }

    private static final int WARM_UPS = 3;

    static double[] noise(int count) {
        return new java.util.Random(count).doubles(count).toArray();
    }

    private static Work make(String name) throws ReflectiveOperationException {
        return (Work) Class.forName(name).getDeclaredConstructor().newInstance();
    }

    /** The arguments are the number of rounds, and the programs. */
    public static void main(String[] arguments) throws ReflectiveOperationException {
        System.out.println("| program | serial | parallel streams | kernlift | streams / kernlift |");
        System.out.println("| --- | --: | --: | --: | --: |");
        for (String name : List.of(arguments).subList(1, arguments.length)) {
            List<Work> works = List.of(make(name), make(name), make("Lifted" + name));
            List<Runnable> ways = List.of(works.get(0)::loop, works.get(1)::streams, works.get(2)::loop);
            double[] best = {Double.MAX_VALUE, Double.MAX_VALUE, Double.MAX_VALUE};
            for (int round = -WARM_UPS; round < Integer.parseInt(arguments[0]); round++) {
                for (int way = 0; way < ways.size(); way++) {
                    long start = System.nanoTime();
                    ways.get(way).run();
                    if (round >= 0) best[way] = Math.min(best[way], (System.nanoTime() - start) / 1e6);
                }
            }
            if (works.stream().mapToDouble(Work::result).distinct().count() > 1)
                throw new IllegalStateException("the results of " + name + " differ");
            System.out.printf(java.util.Locale.ROOT, "| %s | %.1f | %.1f | %.1f | %.2f |%n", name,
                    best[0], best[1], best[2], best[1] / best[2]);
        }
    }
}
