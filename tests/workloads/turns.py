"""One thread keeps the GIL while another wants it back."""

import sys
import threading
import time


def hold():
    while not done:
        sum(range(1000))


def want():
    for _ in range(int(sys.argv[1])):
        time.sleep(0.001)
    done.append(True)


done = []
threading.Thread(target=want).start()
hold()
