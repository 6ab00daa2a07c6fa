import java.util.concurrent.Semaphore;

/** One thread holds a monitor while another waits for it, again and again. */
public class Turns {
    static final Object monitor = new Object();
    static final Semaphore taken = new Semaphore(0), passed = new Semaphore(0);
    static int turns;

    static void hold() throws InterruptedException {
        synchronized (monitor) {
            taken.release();
            Thread.sleep(300);
        }
    }

    static void enter() {
        synchronized (monitor) {
            turns++;
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        int rounds = Integer.parseInt(arguments[0]);

        new Thread(() -> {
            for (int i = 0; i < rounds; i++) {
                taken.acquireUninterruptibly();
                enter();
                passed.release();
            }
        }).start();
        for (int i = 0; i < rounds; i++) {
            hold();
            passed.acquire();
        }
    }
}
