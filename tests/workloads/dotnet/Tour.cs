// Usage: Tour SECONDS CASE... Each case runs for that much of its thread's CPU time.
using System;
using System.Collections.Generic;
using System.IO;
using System.Reflection.Emit;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Threading;
using System.Threading.Tasks;

namespace Shop
{
    public class Shelf<T>
    {
        public class Row
        {
            [MethodImpl(MethodImplOptions.NoInlining)]
            public static void Größe<U>(T item, U[] others) => Tour.sink += Tour.Fib(20);
        }
    }
}

public static unsafe partial class Tour
{
    const MethodImplOptions Kept = MethodImplOptions.NoInlining;
    const int ThreadClock = 3;
    public static long sink;

    [DllImport("libc")]
    static extern int clock_gettime(int clock, long* time);

    [DllImport("libc")]
    static extern void qsort(int* items, nint count, nint size, delegate* unmanaged<int*, int*, int> compare);

    static double Used()
    {
        long* time = stackalloc long[2];
        clock_gettime(ThreadClock, time);
        return time[0] + time[1] / 1e9;
    }

    [MethodImpl(Kept)]
    public static long Fib(int n) => n < 2 ? n : Fib(n - 1) + Fib(n - 2) + 1;

    [MethodImpl(Kept)]
    static void Heavy()
    {
        Fib(22); // first
        Fib(22); // second
        Fib(22); // third
        sink++;
    }

    [MethodImpl(Kept)]
    static void Light() => sink += Fib(22);

    [MethodImpl(Kept)]
    static void Split()
    {
        Heavy();
        Light();
        sink++;
    }

    // Once it is optimized it has no frame.
    [MethodImpl(Kept)]
    static long Mix(long x) => (x * 31 + 7) ^ (x >> 3);

    [MethodImpl(Kept)]
    static void Leaves()
    {
        for (int i = 0; i < 100000; i++)
            sink = Mix(sink);
    }

    [MethodImpl(Kept)]
    static void Descend(int depth)
    {
        if (depth > 0)
            Descend(depth - 1);
        else
            Light();
        sink++;
    }

    [MethodImpl(Kept)]
    static void Deep()
    {
        Descend(300);
        sink++;
    }

    [MethodImpl(Kept)]
    static void Generics()
    {
        Shop.Shelf<int>.Row.Größe(1, new double[1]);
        Shop.Shelf<string>.Row.Größe("", new long[1]);
        sink++;
    }

    interface IShape { long Area(); }
    class Square : IShape { [MethodImpl(Kept)] public long Area() => sink * 3; }
    class Circle : IShape { [MethodImpl(Kept)] public long Area() => sink * 5; }
    static readonly IShape[] shapes = { new Square(), new Circle() };

    [MethodImpl(Kept)]
    static void Interfaces()
    {
        for (int i = 0; i < 100000; i++)
            sink += shapes[i % 2].Area();
    }

    [MethodImpl(Kept)]
    static void Raise()
    {
        if (sink != -1)
            throw new InvalidOperationException();
    }

    [MethodImpl(Kept)]
    static void Exceptions()
    {
        try
        {
            Raise();
        }
        catch (InvalidOperationException)
        {
            Light();
        }
        sink++;
    }

    [UnmanagedCallersOnly]
    static int Compare(int* a, int* b) => (int)Fib(15) * (*a - *b);

    [MethodImpl(Kept)]
    static void Native()
    {
        int* items = stackalloc int[] { 5, 3, 8, 1, 9, 2 };
        qsort(items, 6, sizeof(int), &Compare);
        sink++;
    }

    [MethodImpl(Kept)]
    static void Kernel()
    {
        using var zeros = File.OpenHandle("/dev/zero");
        sink += RandomAccess.Read(zeros, new byte[1 << 16], 0);
    }

    [MethodImpl(Kept)]
    static void Garbage()
    {
        var kept = new List<string>();
        for (int i = 0; i < 10000; i++)
            kept.Add(i.ToString());
        GC.Collect();
        sink += kept.Count;
    }

    static int made;

    // Even and odd methods take turns in memory, and each calls its own function.
    [MethodImpl(Kept)]
    static void Dynamic()
    {
        bool even = made++ % 2 == 0;
        var method = new DynamicMethod(even ? "Even" : "Odd", null, null, typeof(Tour), true);
        var code = method.GetILGenerator();
        code.Emit(OpCodes.Call, ((Action)(even ? Heavy : Light)).Method);
        code.Emit(OpCodes.Ldsfld, typeof(Tour).GetField(nameof(sink)));
        code.Emit(OpCodes.Stsfld, typeof(Tour).GetField(nameof(sink)));
        code.Emit(OpCodes.Ret);
        var run = method.CreateDelegate<Action>();
        for (double end = Used() + 0.02; Used() < end;)
            run();
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }

    // The same for the methods of an assembly that is loaded and unloaded.
    [MethodImpl(Kept)]
    static void Unloaded()
    {
        var context = new AssemblyLoadContext(null, true);
        var copy = context.LoadFromAssemblyPath(typeof(Tour).Assembly.Location).GetType("Tour");
        var run = copy.GetMethod(made++ % 2 == 0 ? "Left" : "Right").CreateDelegate<Action<Action>>();
        for (double end = Used() + 0.02; Used() < end;)
            run(made % 2 == 1 ? Heavy : Light);
        context.Unload();
        GC.Collect();
        GC.WaitForPendingFinalizers();
    }

    public static void Left(Action work) { work(); sink++; }
    public static void Right(Action work) { work(); sink++; }

    [MethodImpl(Kept)]
    static void Visit(double seconds, Action visit)
    {
        for (double end = Used() + seconds; Used() < end;)
            visit(); // visit
    }

    static void Main(string[] arguments)
    {
        double seconds = double.Parse(arguments[0]);
        foreach (string name in arguments[1..])
        {
            if (name == "Async")
                Serve(seconds).Wait();
            else if (name == "Wait")
                Wait();
            else
                Visit(seconds, typeof(Tour).GetMethod(name, (System.Reflection.BindingFlags)~0).CreateDelegate<Action>());
        }
    }

    [MethodImpl(Kept)]
    static void Wait()
    {
        Console.WriteLine("ready");
        Console.ReadLine();
        sink++;
    }
}

public static partial class Tour
{
    static async Task Serve(double seconds)
    {
        await Task.Yield();
        Visit(seconds, Light); // resumed
    }
}
