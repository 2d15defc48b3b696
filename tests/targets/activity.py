"""activity.py LIBRARY FUNCTION...: runs each function in a thread of that name."""

import ctypes
import gc
import re
import sys
import threading
import time

from common import held_lock, listen, say, spawn

library = sys.argv[1]
never = held_lock()


def sleeper():
    never.acquire()


def without_gil():
    ctypes.CDLL(library).spin_in_c()


def with_gil():
    while True:
        pass


def sitting_on_gil():
    ctypes.PyDLL(library).spin_in_c()


def waiter():
    while True:
        time.sleep(0.001)


def starter():
    """A thread is listed as active only some steps after this one."""

    class Starting(threading.Thread):
        def _set_native_id(self):
            sleeper()

    Starting(name="starting", daemon=True).start()


def collector():
    junk = [[] for _ in range(300000)]
    say("collecting")
    while junk:
        gc.collect()


class Cycle:
    def __del__(self):
        never.acquire()


def stuck_in_finalizer():
    cycle = Cycle()
    cycle.itself = cycle
    del cycle
    gc.collect()


def sorter():
    numbers = [(number * 7919) % 100003 for number in range(100000)]
    while True:
        sorted(numbers)


def matcher():
    re.match("(a*)*b", "a" * 100)


def in_vdso():
    ctypes.CDLL(library).spin_in_vdso()


def sleeping_c_thread():
    ctypes.CDLL(library).start_c_thread(0)


def spinning_c_thread():
    ctypes.CDLL(library).start_c_thread(1)


gc.disable()
say()
for name in sys.argv[2:]:
    spawn(name, globals()[name])
    # The test says when it sleeps. Until then it needs the GIL, and can be read while awake.
    if name == "stuck_in_finalizer":
        listen()
    # A later thread may keep the GIL for ever, which this one needs on its way to C.
    while name == "without_gil" and not ctypes.c_int.in_dll(ctypes.CDLL(library), "spinners"):
        time.sleep(0.001)
sleeper()
