"""Sleeps in threads whose stacks have 3 MB of function names between them. Runs on Python 3.8."""

import threading
import time

from common import listen, say, spawn

THREADS, DEPTH, NAME_LENGTH = 30, 100, 1000
arrived = threading.Barrier(THREADS + 1)


def rest():
    arrived.wait()
    time.sleep(3600)


def calls(name, callee):
    def caller():
        callee()

    names = {"co_name": name}
    if hasattr(caller.__code__, "co_qualname"):
        names["co_qualname"] = name
    caller.__code__ = caller.__code__.replace(**names)
    return caller


for thread in range(THREADS):
    function = rest
    for depth in range(DEPTH):
        function = calls(f"f{thread}_{depth}".ljust(NAME_LENGTH, "x"), function)
    spawn(f"sleeper-{thread}", function)
arrived.wait()
say()
listen()
