"""witness.py LIBRARY SCENE...: plays the scenes, the last on the main thread.

A scene is a function and its arguments, as in wait:epoll:100. Tests read the counters from
outside, since a thread that answered questions would be one more to take signals.
"""

import ctypes
import os
import select
import signal
import sys
import threading
import time

from common import say, spawn

WAITS = ["epoll", "sigtimedwait", "socket", "select", "poll", "nanosleep"]
COUNTERS = [
    "signals_seen",
    "signals_out_of_order",
    "interruptions",
    "waits_done",
    "longest_wait_ms",
]
FOR_EVER = 10**9

library = ctypes.CDLL(sys.argv[1])
rounds = ctypes.c_int()


def busy(seconds=float("inf")):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        rounds.value = (rounds.value + 1) % 2**30


def wait(kind, timeout=FOR_EVER, busy_ms=0):
    while True:
        busy(float(busy_ms) / 1000)
        library.wait_in(WAITS.index(kind), int(timeout))


def busy_until_told():
    while not select.select([0], [], [], 0)[0]:
        busy(0.05)
    wait("epoll")


def write_to_pipe():
    reader, writer = os.pipe()
    spawn("drain", library.drain, reader)
    while True:
        library.write_in_one_call(writer)


def uninterruptible():
    library.sleep_uninterruptibly(1000)


def thread_churn():
    while True:
        for thread in [spawn("brief", busy, 0.0002) for _ in range(8)]:
            thread.join()
        library.wait_in(WAITS.index("epoll"), 0)


def leave():
    library.end_this_thread()


def leave_when_told():
    sys.stdin.readline()
    busy(0.05)
    leave()


def exec_later(*command):
    sys.stdin.readline()
    os.execv(command[0], command)


def exec_again(times):
    busy(0.02)
    if int(times):
        os.execv(
            sys.executable,
            [sys.executable, *sys.argv[:2], f"exec_again:{int(times) - 1}", *sys.argv[3:]],
        )
    os._exit(42)


def bottomless_name():
    thread = threading.current_thread()
    thread.name = "x" * 2**20
    start = (id(thread.name) | 4095) + 1
    say(library.make_bottomless(ctypes.c_void_p(start), ctypes.c_size_t(8192)) == 0)
    busy()


def play(scene):
    name, *arguments = scene.split(":")
    globals()[name](*arguments)


library.count_signals()
addresses = {name: ctypes.addressof(ctypes.c_int.in_dll(library, name)) for name in COUNTERS}
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMIN])
threads = [spawn(scene, play, scene) for scene in sys.argv[2:-1]]
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGRTMIN])
idents = [threading.get_ident(), *(thread.ident for thread in threads)]
try:
    rseq = [
        ident + ctypes.c_ssize_t.in_dll(ctypes.CDLL(None), "__rseq_offset").value
        for ident in idents
    ]
except ValueError:
    rseq = []
say({"rounds": ctypes.addressof(rounds), "rseq": rseq, **addresses})
play(sys.argv[-1])
