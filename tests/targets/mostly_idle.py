"""mostly_idle.py threads|workers COUNT: that many sleepers, beside one thread that is busy.

Each line of input names a function. The next sleeper runs it, and then sleeps in a second place.
The answer is that sleeper's id.
"""

import hashlib
import os
import sys
import threading
import time

from common import allow_tracing, listen, say, spawn


def busy():
    while True:
        sum(range(1000))
        time.sleep(0.002)


def nothing():
    pass


def in_python():
    end = time.thread_time() + 0.3
    while time.thread_time() < end:
        sum(range(1000))


def in_c():
    hashlib.pbkdf2_hmac("sha256", b"", b"", 300_000)


def start_thread():
    spawn("late", newcomer)
    os.read(arrivals, 1)


def fork():
    """A free-threaded child can take a second to delete the states of its parent's threads."""
    if not os.fork():
        allow_tracing()
        newcomer()
    os.read(arrivals, 1)


def newcomer():
    os.write(arriving, b".")
    time.sleep(3600)


def first_wait():
    return os.read(orders, 16).decode().strip()


def second_wait():
    os.write(answering, b"%16d" % threading.get_native_id())
    time.sleep(3600)


def sleeper():
    globals()[first_wait()]()
    second_wait()


orders, ordering = os.pipe()
answers, answering = os.pipe()
arrivals, arriving = os.pipe()
threading.stack_size(256 << 10)
for _ in range(int(sys.argv[2])):
    if sys.argv[1] == "threads":
        spawn("sleeper", sleeper)
    elif not os.fork():
        allow_tracing()
        sleeper()
spawn("busy", busy)
say()
while True:
    os.write(ordering, listen().ljust(16).encode())
    say(int(os.read(answers, 16)))
