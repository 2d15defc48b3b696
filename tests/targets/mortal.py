"""Forks a worker for each line, which ends as that says, and answers with its id once it has."""

import os
import signal
import time

from common import listen, say

MIB = 2**20


def export(mebibytes):
    rows = []
    # It faults without a break: a recording without --memory can only catch a thread in the act.
    while len(rows) < mebibytes * MIB // 4096:
        rows.append(b"x" * (4048 + sum(range(800)) % 2))
    return rows


def spin(number):
    deadline = time.monotonic() + 0.3
    while time.monotonic() < deadline:
        pass
    os.kill(os.getpid(), number)


def nap():
    signal.setitimer(signal.ITIMER_REAL, 0.5)
    time.sleep(10)


def live(fate):
    # memspy needs a moment to find a new process.
    time.sleep(0.3)
    rows = export(100_000 if fate == "oom" else 60)
    if fate.startswith("SIG"):
        spin(signal.Signals[fate])
    if fate == "nap":
        nap()
    time.sleep(0.1)
    os._exit(int(fate) if rows else 1)


say()
while fate := listen():
    pid = os.fork()
    if not pid:
        live(fate)
    # Before Linux 6.15, a status is gone as soon as the parent has waited for it.
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    time.sleep(0.3)
    os.waitpid(pid, 0)
    say(pid)
