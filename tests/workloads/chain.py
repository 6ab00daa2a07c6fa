"""chain.py CASE SECONDS: Python programs whose stacks are known."""

import asyncio
import os
import sys
import threading
import time
import zlib


def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        for _ in range(5000):  # the hot line
            pass


class Shop:
    def heavy(self, seconds):
        spin(seconds)

    def light(self, seconds):
        spin(seconds)


def split(seconds):
    for _ in range(10):
        Shop().heavy(seconds * 0.075)  # the heavy call
        Shop().light(seconds * 0.025)


def split_for_ever(seconds):
    print(flush=True)
    while True:
        split(seconds)


def squares():
    total = 0
    for n in range(30000):
        total += n * n % 7
    return total


def arithmetic(seconds):
    while time.thread_time() < seconds:
        squares()


def squeeze(seconds):
    data = b" ".join(b"%d" % (n * n) for n in range(50000))
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        zlib.compress(data)


def threads(seconds):
    """The busy ones are the oldest, and so the last in the interpreter's list."""
    go, done = threading.Event(), threading.Event()
    busy = [
        threading.Thread(target=lambda work=work: go.wait() and work(seconds / 2))
        for work in (squeeze, split)
    ]
    for thread in [*busy, *(threading.Thread(target=done.wait) for _ in range(200))]:
        thread.start()
    go.set()
    for thread in busy:
        thread.join()
    done.set()


def worker():
    spin(0.01)
    os._exit(0)


def forks(seconds):
    for _ in range(int(seconds * 100)):
        os.waitpid(os.fork() or worker(), 0)


def produce(seconds):
    for _ in range(20):
        yield spin(seconds / 20)


def generators(seconds):
    list(produce(seconds))


async def step(seconds):
    await asyncio.sleep(0)
    spin(seconds)


async def task(seconds):
    for _ in range(20):
        await step(seconds / 20)


def coroutines(seconds):
    asyncio.run(task(seconds))


def callback(seconds):
    """Python, then the C library, then Python again."""
    import ctypes

    def compare(_a, _b):
        spin(seconds)
        return 0

    function = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).bsearch(b"", b"", ctypes.c_size_t(1), ctypes.c_size_t(1), function)


def recurse(depth, seconds):
    return recurse(depth - 1, seconds) if depth else spin(seconds)


def deep(seconds):
    sys.setrecursionlimit(5000)
    recurse(int(sys.argv[3]), seconds)


def größe_λ(seconds):
    spin(seconds)


def wide(seconds):
    größe_λ(seconds)


def even(function):
    function()


def odd(function):
    function()


def reuse(seconds):
    """Each function is freed before the next is made, most often at the same addresses."""
    for n in range(int(seconds * 200)):
        names = {"spin": spin}
        exec(f"def made_{n % 2}(): spin(0.005)", names)
        (odd if n % 2 else even)(names.pop(f"made_{n % 2}"))


def garbage(seconds):
    """Overwrites the type of a caller's code object while it runs."""
    import ctypes

    address = id(garbage.__code__) + object.__basicsize__ - 8
    word = ctypes.c_uint64.from_address(address)
    before, word.value = word.value, id(int)
    spin(seconds)
    word.value = before


def nameless(seconds):
    """Makes a caller's name look like no string while it runs."""
    import ctypes

    def victim():
        before, length.value = length.value, 1 << 40
        spin(seconds)
        length.value = before

    name = "".join(["vic", "tim"])
    names = {"co_name": name, **({"co_qualname": name} if sys.version_info >= (3, 11) else {})}
    victim.__code__ = victim.__code__.replace(**names)
    length = ctypes.c_uint64.from_address(id(victim.__code__.co_name) + object.__basicsize__)
    victim()


def catch(seconds):
    try:
        yield
    except KeyError:
        callback(seconds)
    yield


def delegate(generator):
    yield from generator


def throw(seconds):
    """The interpreter links the two outer generators, and runs neither."""
    generator = delegate(delegate(catch(seconds)))
    next(generator)
    generator.throw(KeyError)


def throw_from_c(seconds):
    """As asyncio cancels a task. Both callers are generators that do run."""
    import ctypes

    def thrower():
        api = ctypes.pythonapi
        yield api.PyObject_CallMethod(ctypes.py_object(victim), b"throw", b"O", error)

    def relay():
        yield from thrower()

    victim, error = delegate(delegate(catch(seconds))), ctypes.py_object(KeyError)
    next(victim)
    for _ in relay():
        pass


def throw_often(seconds):
    def survive():
        while True:
            try:
                yield
            except KeyError:
                continue

    generator = delegate(delegate(survive()))
    next(generator)
    while time.process_time() < seconds:
        for _ in range(1000):
            generator.throw(KeyError)


def sort(seconds):
    sorted([seconds], key=spin)


def green(seconds):
    for _ in range(20):
        spin(seconds / 40)
        sys.modules["gevent"].sleep(0)


def greenlets(seconds):
    """They are started from deep in C, and resumed from elsewhere."""
    import gevent

    def start(depth):
        if depth:
            return next(map(start, [depth - 1]))
        started = [gevent.spawn(green, seconds) for _ in range(2)]
        gevent.sleep(0)
        return started

    gevent.joinall(start(5))


def hidden(seconds):
    spin(seconds)  # the call with hidden lines


def hide_lines(seconds, show=False):
    """Puts a line table out of reach, as swapping does. So large a one has its own pages."""
    import ctypes
    import mmap

    table = hidden.__code__.co_linetable + bytes(1 << 22)
    hidden.__code__ = hidden.__code__.replace(co_linetable=table)
    page = ctypes.c_void_p(id(table) & -mmap.PAGESIZE)
    protect = ctypes.CDLL(None).mprotect
    assert not protect(page, 1, 0)
    hidden(seconds)
    assert not protect(page, 1, mmap.PROT_READ | mmap.PROT_WRITE)
    if show:
        hidden(seconds)


def show_lines_late(seconds):
    hide_lines(seconds, show=True)


def nap(seconds):
    time.sleep(seconds)


def sleepers(seconds):
    threading.Thread(target=nap, args=[seconds], daemon=True).start()
    print(flush=True)
    nap(seconds)


def relay(count):
    """Each thread first waits when the next one's state is there, and that thread is not yet."""
    if count:
        thread = threading.Thread(target=relay, args=[count - 1])
        thread.start()
        thread.join()


def churn(seconds):
    """Beside sleeping threads, newer ones end all the time."""
    for _ in range(200):
        threading.Thread(target=nap, args=[seconds], daemon=True).start()
    print(flush=True)
    while True:
        relay(40)


def torn(seconds):
    """The newest state ends the interpreter's list, as one may that is freed during a search."""
    import ctypes

    def tear():
        ctypes.pythonapi.PyThreadState_Get.restype = ctypes.c_void_p
        links = (ctypes.c_uint64 * 2).from_address(ctypes.pythonapi.PyThreadState_Get())
        links[:] = 1, 0
        print(flush=True)
        nap(seconds)

    threading.Thread(target=tear).start()
    while True:
        spin(0.01)
        nap(0.01)


def main():
    globals()[sys.argv[1]](float(sys.argv[2]))


main()
