"""turns.py ROUNDS: one thread keeps the GIL while another wants it back, if possible on another CPU."""

import os
import sys
import threading
import time


def hold():
    while not done:
        sum(range(1000))


def want():
    os.sched_setaffinity(0, cpus[-1:])
    for _ in range(int(sys.argv[1])):
        time.sleep(0.001)
    done.append(True)


done, cpus = [], sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, cpus[:1])
threading.Thread(target=want).start()
hold()
