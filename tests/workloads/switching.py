"""switching.py STYLE: programs that switch between their frames all the time, for ever."""

import asyncio
import contextlib
import sys


def work(rounds):
    total = 0
    for n in range(rounds):
        total += n * n
    return total


def numbers(count):
    for n in range(count):
        yield n + work(20)


def tree(depth):
    if depth:
        yield from tree(depth - 1)
        yield from tree(depth - 1)
    else:
        yield from numbers(5)


@contextlib.contextmanager
def guarded():
    work(500)
    yield
    work(500)


def averager():
    while True:
        try:
            work((yield) % 40)
        except KeyError:
            work(500)


def generators():
    sink = averager()
    next(sink)
    with guarded():
        for number in sorted((n + work(10) for n in tree(4)), key=lambda n: -work(n % 30)):
            sink.send(number)
    sink.throw(KeyError)


async def rows(count):
    for _ in range(count):
        await asyncio.sleep(0)
        yield work(100)


async def produce(queue):
    async for row in rows(20):
        await queue.put(row)


async def consume(queue):
    try:
        while True:
            await queue.get()
            work(200)
    finally:
        work(1000)


async def serve():
    queue = asyncio.Queue(4)
    consumer = asyncio.ensure_future(consume(queue))
    await asyncio.gather(*(produce(queue) for _ in range(5)))
    consumer.cancel()


def coroutines():
    asyncio.run(serve())


def greenlets():
    import gevent.queue

    def put():
        for number in numbers(50):
            queue.put(number)

    def get():
        for _ in range(50):
            work(queue.get() % 50 + 100)
            gevent.sleep(0)

    queue = gevent.queue.Queue(4)
    gevent.joinall([gevent.spawn(each) for each in (put, get) * 4])


def main():
    style = globals()[sys.argv[1]]
    style()
    print(flush=True)
    while True:
        style()


main()
