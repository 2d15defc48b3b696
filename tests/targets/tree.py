"""Starts a child of the kind that each line names, and says its id once it is at work."""

import multiprocessing
import os
import subprocess
import sys
import time

from common import allow_tracing, listen, say, spawn


def report_and(action):
    allow_tracing()
    say(os.getpid())
    action()


def spin():
    while True:
        pass


def rest():
    time.sleep(3600)


def brief_work(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sorted(range(200), key=str)


def forked(function, *arguments):
    pid = os.fork()
    if not pid:
        allow_tracing()
        function(*arguments)
        os._exit(0)
    return pid


def brief_workers(count, seconds):
    pids = []
    for _ in range(count):
        pids.append(forked(brief_work, seconds))
        os.waitpid(pids[-1], 0)
    say(pids)


def with_a_child():
    forked(report_and, rest)
    rest()


def start(kind, *arguments):
    child = [*(arguments or [sys.executable]), __file__, "child"]
    if kind in ("fork", "spawn", "forkserver"):
        multiprocessing.get_context(kind).Process(target=report_and, args=(rest,)).start()
    elif kind == "thread":
        spawn("parent", with_a_child)
    elif kind == "subprocess":
        subprocess.Popen(child)
    elif kind == "slow_vfork":
        # The child blocks on the pipe before its exec, while it still has our memory.
        actions = [(os.POSIX_SPAWN_OPEN, 0, "gate", os.O_RDONLY, 0)]
        os.posix_spawn(sys.executable, child, os.environ, file_actions=actions)
    elif kind == "shells":
        subprocess.Popen(["sh", "-c", '"$@"; :', "-", "sh", "-c", '"$@"; :', "-", *child])
    elif kind == "grandchild":
        forked(with_a_child)
    elif kind == "many":
        say([forked(rest) for _ in range(int(arguments[0]))])
    elif kind == "brief":
        brief_workers(int(arguments[0]), float(arguments[1]))
    else:
        forked(report_and, {"spin": spin, "rest": rest}[kind])


if __name__ == "__main__":
    if sys.argv[1:] == ["child"]:
        report_and(rest)
    say()
    while True:
        start(*listen().split())
