"""extremes.py threads|depth COUNT: that many parked threads, or a stack that deep."""

import sys
import threading

from common import held_lock, listen, say, spawn

count = int(sys.argv[2])
never = held_lock()


def parked():
    never.acquire()


def descend(depth):
    if depth:
        return descend(depth - 1)
    say()
    return parked()


if sys.argv[1] == "threads":
    threading.stack_size(256 * 1024)
    for number in range(count):
        spawn(f"worker-{number}", parked)
    say()
else:
    sys.setrecursionlimit(count + 100)
    threading.stack_size(250 * 1024 * 1024)
    spawn("deep", descend, count - 1)
listen()
