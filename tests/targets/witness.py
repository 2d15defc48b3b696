"""witness.py LIBRARY SCENE...: plays the scenes, the last on the main thread.

A scene is a function and its arguments, as in wait:epoll:100. Tests read the counters from
outside, since a thread that answered questions would be one more to take signals.
"""

import collections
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
kept = collections.deque(maxlen=100_000)


def busy(seconds=float("inf")):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        rounds.value = (rounds.value + 1) % 2**30


def allocate(seconds=float("inf")):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        made = [bytes(600), {"n": end}, str(end)]
        rounds.value = (rounds.value + 1) % 2**30
        if rounds.value % 100 == 0:
            kept.append(made)


def allocate_and_wait(kind, timeout):
    while True:
        allocate(0.001)
        library.wait_in(WAITS.index(kind), int(timeout))


def allocate_and_poll(milliseconds):
    """Python's own wait, which goes on after EINTR."""
    poller, longest = select.epoll(), counter("longest_wait_ms")
    while True:
        allocate(0.03)
        start = time.monotonic()
        poller.poll(int(milliseconds) / 1000)
        waited = round((time.monotonic() - start) * 1000)
        longest.value = max(longest.value, waited)
        counter("interruptions").value += waited < int(milliseconds)
        counter("waits_done").value += 1


def allocate_and_handle(*names):
    """At each line of input, starts to count one more signal."""

    def count(*_):
        counter("signals_seen").value += 1

    for name in names:
        while not select.select([0], [], [], 0)[0]:
            allocate(0.01)
        os.read(0, 1)
        signal.signal(getattr(signal, name), count)
        say()
    allocate()


def allocate_and_fork():
    while True:
        allocate(0.01)
        pid = os.fork()
        if not pid:
            allocate(0.005)
            os.execv("/bin/true", ["true"])
        counter("interruptions").value += os.waitpid(pid, 0)[1] != 0
        counter("waits_done").value += 1


def allocate_and_exec(times):
    while not select.select([0], [], [], 0)[0]:
        allocate(0.01)
    sys.stdin.readline()
    exec_again(times, "allocate_and_exec")


def counter(name):
    return ctypes.c_int.in_dll(library, name)


def wait(kind, timeout=FOR_EVER, busy_ms=0):
    while True:
        busy(float(busy_ms) / 1000)
        library.wait_in(WAITS.index(kind), int(timeout))


def doze():
    while True:
        time.sleep(1e-6)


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


def exec_again(times, scene="exec_again"):
    busy(0.02)
    if int(times):
        os.execv(
            sys.executable,
            [sys.executable, *sys.argv[:2], f"{scene}:{int(times) - 1}", *sys.argv[3:]],
        )
    os._exit(42)


def bottomless_name():
    thread = threading.current_thread()
    thread.name = "x" * 2**20
    page = os.sysconf("SC_PAGESIZE")
    start = (id(thread.name) | page - 1) + 1
    say(library.make_bottomless(ctypes.c_void_p(start), ctypes.c_size_t(2 * page)) == 0)
    busy()


def play(scene):
    name, *arguments = scene.split(":")
    globals()[name](*arguments)


library.count_signals()
addresses = {name: ctypes.addressof(counter(name)) for name in COUNTERS}
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGRTMAX])
threads = [spawn(scene, play, scene) for scene in sys.argv[2:-1]]
signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGRTMAX])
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
