"""The other end of targets/witness.py."""

import ctypes
import errno
import os
import signal
import struct
import threading
import time
from contextlib import contextmanager

from harness import wait_until

libc = ctypes.CDLL(None, use_errno=True)


def counter(target, name):
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        return struct.unpack("i", os.pread(memory.fileno(), 4, target.facts[name]))[0]


def wait_for_progress(target, name="rounds", by=1):
    before = counter(target, name)
    wait_until(lambda: abs(counter(target, name) - before) >= by, f"the target's {name}")


def assert_runs_free(target):
    wait_for_progress(target)
    assert not target.is_traced()
    assert not [state for state in target.each_status("State") if state[0] in "tT"]


@contextmanager
def repeatedly(action, pause):
    """Calls the action over and over, on another thread."""
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()
            time.sleep(pause)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@contextmanager
def numbered_signals(target, burst, pause):
    """Sends real-time signals meanwhile, and then checks that each arrived, once and in order."""
    first = sent = counter(target, "signals_seen")

    def send():
        nonlocal sent
        for _ in range(burst):
            if libc.sigqueue(target.pid, signal.SIGRTMAX, ctypes.c_long(sent)) == 0:
                sent += 1
            elif ctypes.get_errno() != errno.EAGAIN:
                return

    with repeatedly(send, pause):
        yield
    wait_until(lambda: counter(target, "signals_seen") >= sent, f"all {sent} signals")
    wait_for_progress(target)
    assert sent > first
    assert (counter(target, "signals_seen"), counter(target, "signals_out_of_order")) == (sent, 0)
    print(f"{sent} signals arrived in order")


def ignored_signals(target, pause):
    return repeatedly(lambda: os.kill(target.pid, signal.SIGWINCH), pause)
