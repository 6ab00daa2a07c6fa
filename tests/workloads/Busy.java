/** Busy SECONDS: spends that CPU time in compiled methods, one of which has a ';' in its name. */
public class Busy {
    static volatile long sink;

    static long fib(int n, String[] unused) {
        return n < 2 ? n : fib(n - 1, unused) + fib(n - 2, unused);
    }

    static long heavy(String[] arguments) {
        return fib(25, arguments) + 1;
    }

    public static void main(String[] arguments) {
        var clock = java.lang.management.ManagementFactory.getThreadMXBean();
        long until = clock.getCurrentThreadCpuTime() + (long) (Double.parseDouble(arguments[0]) * 1e9);

        System.out.println();
        while (clock.getCurrentThreadCpuTime() < until) {
            for (int i = 0; i < 20; i++) {
                sink += heavy(arguments);
            }
        }
    }
}
