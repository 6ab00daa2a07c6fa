import java.io.InputStream;
import java.lang.management.ManagementFactory;
import java.lang.management.ThreadMXBean;
import java.lang.reflect.Proxy;
import java.nio.charset.StandardCharsets;
import java.security.MessageDigest;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.locks.LockSupport;

/** Tour SECONDS CASE...: spends that CPU time in each case, whose stacks are known. For Java 8 on. */
public class Tour {
    static final ThreadMXBean CLOCK = ManagementFactory.getThreadMXBean();
    static volatile long sink;
    static double seconds;

    static long fib(int n) {
        return n < 2 ? n : fib(n - 1) + fib(n - 2); // fib
    }

    static void heavy() {
        sink += fib(22) + fib(22) + fib(22); // heavy
    }

    static void light() {
        sink += fib(22);
    }

    static void split() {
        heavy();
        light();
    }

    static long grind(long x) {
        for (long i = 0; i < 2000; i++) x = x * 6364136223846793005L + (x >>> 33); // grind
        return x;
    }

    static long wrapper(long x) {
        return grind(x) + 1; // wrapper
    }

    static void inlined() {
        sink = wrapper(sink);
    }

    static void descend(int depth) {
        if (depth == 0) light();
        else descend(depth - 1);
    }

    static void deep() {
        descend(500);
    }

    interface Shape {
        long area(long x);
    }

    static class Square implements Shape {
        public long area(long x) { return x * x; }
    }

    static class Line implements Shape {
        public long area(long x) { return x + 1; }
    }

    static class Dot implements Shape {
        public long area(long x) { return 1; }
    }

    static final Shape[] SHAPES = {new Square(), new Line(), new Dot()};

    /** Nearly all of its time is in prologues, epilogues and the stubs of interface calls. */
    static void dispatch() {
        long x = 0;
        for (int i = 0; i < 30000; i++) x += SHAPES[i % 3].area(x);
        sink = x;
    }

    static void raise(int depth) {
        if (depth == 0) throw new IllegalStateException();
        raise(depth - 1);
        sink++;
    }

    static void exceptions() {
        try {
            raise(12);
        } catch (IllegalStateException expected) {
            sink++;
        }
    }

    static final Object[][] KEPT = new Object[200000][];

    static void garbage() {
        for (int i = 0; i < 2000; i++) {
            int at = (int) ((sink = sink * 31 + 7) >>> 8) & 0x7fffffff;
            Object[] old = KEPT[at % KEPT.length];
            KEPT[at / 7 % KEPT.length] = new Object[] {old == null ? null : old[1], new byte[200]};
        }
    }

    static void copies() {
        byte[] bytes = new byte[1 << 16];
        for (int i = 0; i < 20; i++) System.arraycopy(bytes, i, bytes, 99, 60000);
        sink += bytes[5];
    }

    static final String TEXT = new String(new char[3000]).replace("\0", "some words ") + "needle";
    static String sought = "needle";

    /** C2's code for this moves the stack pointer, as does the stub of the digest. */
    static void search() {
        sink += TEXT.indexOf(sought);
    }

    static void digest() throws Exception {
        sink += MessageDigest.getInstance("SHA-512").digest(new byte[1 << 15])[0];
    }

    static native void bridge();

    static void jni() {
        bridge();
    }

    static final Runnable LAMBDA = () -> light();
    static final Runnable PROXY = (Runnable) Proxy.newProxyInstance(
            Tour.class.getClassLoader(), new Class<?>[] {Runnable.class}, (self, method, given) -> {
                LAMBDA.run();
                return null;
            });

    static void generated() {
        PROXY.run();
    }

    /** Each copy has names of its own, and is unloaded before the next takes its place. */
    public static class Plugin0000 implements Runnable {
        public void run() {
            work0000();
        }

        static void work0000() {
            Tour.spin();
        }
    }

    public static void spin() {
        sink += fib(20);
    }

    static class Loader extends ClassLoader {
        Runnable load(String number) throws Exception {
            byte[] bytes = new byte[8192];
            int size;
            try (InputStream in = Tour.class.getResourceAsStream("Tour$Plugin0000.class")) {
                size = in.read(bytes);
            }
            String text = new String(bytes, 0, size, StandardCharsets.ISO_8859_1);
            bytes = text.replace("0000", number).getBytes(StandardCharsets.ISO_8859_1);
            return (Runnable) defineClass(null, bytes, 0, size).getConstructor().newInstance();
        }
    }

    static int plugins;

    static void repeat(Runnable plugin) {
        for (long until = CLOCK.getCurrentThreadCpuTime() + 30000000; CLOCK.getCurrentThreadCpuTime() < until; ) {
            plugin.run();
        }
    }

    static void even(Runnable plugin) {
        repeat(plugin);
    }

    static void odd(Runnable plugin) {
        repeat(plugin);
    }

    static void unloading() throws Exception {
        if (++plugins % 2 == 0) even(new Loader().load(String.format("%04d", plugins % 10000)));
        else odd(new Loader().load(String.format("%04d", plugins % 10000)));
        System.gc();
    }

    static void resume(int depth) {
        if (depth > 0) {
            resume(depth - 1);
            return;
        }
        LockSupport.parkNanos(1000);
        for (int i = 0; i < 5; i++) light();
    }

    static void task() {
        for (int i = 0; i < 20; i++) resume(300);
    }

    static void virtual() throws Exception {
        ExecutorService threads =
                (ExecutorService) Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
        for (long until = System.nanoTime() + (long) (seconds * 1e9); System.nanoTime() < until; ) {
            List<Future<?>> tasks = new ArrayList<>();
            for (int i = 0; i < 4; i++) tasks.add(threads.submit(Tour::task));
            for (Future<?> task : tasks) task.get();
        }
    }

    static void nap() throws Exception {
        Thread.sleep(20);
    }

    static void visit(String name) throws Exception {
        switch (name) {
            case "split": split(); break;
            case "inlined": inlined(); break;
            case "deep": deep(); break;
            case "dispatch": dispatch(); break;
            case "exceptions": exceptions(); break;
            case "garbage": garbage(); break;
            case "copies": copies(); break;
            case "jni": jni(); break;
            case "generated": generated(); break;
            case "unloading": unloading(); break;
            case "churn": unloading(); Thread.sleep(300); break;
            case "search": search(); break;
            case "digest": digest(); break;
            case "nap": nap(); break;
            default: throw new IllegalArgumentException(name);
        }
    }

    public static void main(String[] arguments) throws Exception {
        seconds = Double.parseDouble(arguments[0]);
        System.out.println();
        for (int i = 1; i < arguments.length; i++) {
            long until = CLOCK.getCurrentThreadCpuTime() + (long) (seconds * 1e9);

            if (arguments[i].equals("jni")) System.loadLibrary("bridge");
            if (arguments[i].equals("virtual")) virtual();
            else while (CLOCK.getCurrentThreadCpuTime() < until) {
                for (int j = arguments[i].equals("unloading") ? 19 : 0; j < 20; j++) visit(arguments[i]);
            }
        }
    }
}
