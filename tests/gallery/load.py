"""Drives a program of the gallery at a steady rate. Runs on Python 3.8."""

import asyncio
import ctypes
import itertools
import os
import threading
import time

PR_SET_PTRACER = 0x59616D61
WARM_UP = 20


def announce():
    """Says that the program is running, and ends it when its standard input closes."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)
    threading.Thread(target=lambda: os.read(0, 1) or os._exit(0), daemon=True).start()
    os.write(1, b"null\n")


def repeat(work, per_second):
    """Calls work(number) for ever. A call that is late is not made up for."""
    for number in itertools.count():
        due = time.monotonic() + 1 / per_second
        work(number)
        if number == WARM_UP:
            announce()
        time.sleep(max(due - time.monotonic(), 0))


async def repeat_async(work, per_second):
    for number in itertools.count():
        await work(number)
        if number == WARM_UP:
            announce()
        await asyncio.sleep(1 / per_second)
