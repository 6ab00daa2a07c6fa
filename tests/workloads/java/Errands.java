import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;

/** Errands: for each line "METHOD MILLISECONDS", spends that CPU time there and prints a line. */
public class Errands {
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    static volatile int sink;

    static void burn(long until) {
        while (CLOCK.getCurrentThreadCpuTime() < until) {
            for (int i = 0; i < 10000; i++) sink++;
        }
    }

    static void first(long until) {
        burn(until);
    }

    static void second(long until) {
        burn(until);
    }

    static void third(long until) {
        burn(until);
    }

    public static void main(String[] arguments) throws Exception {
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));

        for (String line; (line = input.readLine()) != null; System.out.println()) {
            String[] words = line.split(" ");
            long until = CLOCK.getCurrentThreadCpuTime() + 1000000 * Long.parseLong(words[1]);

            if (words[0].equals("first")) first(until);
            else if (words[0].equals("second")) second(until);
            else third(until);
        }
    }
}
