"""subject.py GAUGES SCENE DEPTH PARKED: the program that the benchmark profiles.

It keeps three counters in the file GAUGES: the nanoseconds it has lost, the part of those that was
in brief gaps, and the work it has done.
"""

from __future__ import annotations

import ast
import asyncio
import copy
import ctypes
import dis
import io
import itertools
import mmap
import os
import pprint
import signal
import sys
import threading
import time
import tokenize
from collections.abc import Callable
from pathlib import Path
from typing import Any

PR_SET_PDEATHSIG = 1
PR_SET_PTRACER = 0x59616D61
# One turn of the clock loop takes well under a microsecond.
GAP_NANOSECONDS = 3000
# Longer gaps are most of the noise in a quiet run.
BRIEF_NANOSECONDS = 500_000
LOST, BRIEFLY_LOST, WORK = 0, 1, 2
# For each scene that is a tree, its workers and how many of them are busy.
TREES = {"workers": (64, 4), "many workers": (500, 4), "idle workers": (64, 0)}

with open(sys.argv[1], "r+b") as file:
    gauges = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
last = time.perf_counter_ns()
libc = ctypes.CDLL(None)


def watch_clock() -> None:
    global last  # noqa: PLW0603
    now = time.perf_counter_ns()
    if now - last > GAP_NANOSECONDS:
        gauges[LOST] += now - last
        if now - last < BRIEF_NANOSECONDS:
            gauges[BRIEFLY_LOST] += now - last
    last = now


def shallow_top() -> None:
    watch_clock()


def deeper_top() -> None:
    shallow_top()


def clock_loop() -> None:
    while True:
        shallow_top()
        deeper_top()


def waiting_loop() -> None:
    """Sleeps for a moment every 20 ms, and does not count that as lost."""
    global last  # noqa: PLW0603
    while True:
        end = last + 20_000_000
        while last < end:
            shallow_top()
            deeper_top()
        time.sleep(0.00001)
        last = time.perf_counter_ns()


class Order:
    __slots__ = ("count", "customer", "item", "price")


def allocating_loop(make: Callable[[], object]) -> None:
    """Keeps about a megabyte a second of what it makes."""
    kept = []
    every = sys.getsizeof(make()) * 3
    for turn in itertools.count():
        make()
        if turn % every == 0:
            kept.append(make())
            gauges[WORK] += 1
        watch_clock()


def compute() -> None:
    text = " ".join(str(number * number) for number in range(300))
    sorted(text.split(), key=len)
    gauges[WORK] += 1


def compute_loop() -> None:
    while True:
        compute()


def varied_loop() -> None:
    """Recursive visitors at work on the standard library, so that few stacks come twice."""
    for path in itertools.cycle(sorted(Path(ast.__file__).parent.glob("*.py"))):
        text = ast.unparse(ast.parse(path.read_text()))
        tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
        pprint.pformat(copy.deepcopy(tokens[:300]))
        dis.dis(compile(text, path, "exec"), file=io.StringIO(), depth=1)


async def awaiting(depth: int) -> None:
    if depth:
        await awaiting(depth - 1)
    while True:
        for _ in range(10):
            compute()
        await asyncio.sleep(0)


def a3() -> None:
    pass


def a2() -> None:
    a3()


def a1() -> None:
    a2()


def b3() -> None:
    pass


def b2() -> None:
    b3()


def b1() -> None:
    b2()


def two_families() -> None:
    """A stack that mixes an a with a b never existed."""
    while True:
        a1()
        b1()


def beneath(depth: int, top: Callable[[], None]) -> Callable[[], None]:
    """Distinct functions, every tenth called through C, that lead to `top`."""
    namespace: dict[str, Any] = {f"level_{depth}": lambda _: top()}
    for level in range(depth):
        callee = f"level_{level + 1}"
        call = f"list(map({callee}, (0,)))" if level % 10 == 9 else f"{callee}(0)"
        exec(compile(f"def level_{level}(_): {call}", __file__, "exec"), namespace)
    return lambda: namespace["level_0"](0)


def start_threads(count: int, function: Callable[[], object]) -> None:
    for _ in range(count):
        threading.Thread(target=function, daemon=True).start()


def fork(function: Callable[[], object]) -> int:
    pid = os.fork()
    if not pid:
        libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
        libc.prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)
        function()
        os._exit(0)
    return pid


def brief_work() -> None:
    end = time.monotonic() + 0.1
    while time.monotonic() < end:
        sorted(range(100), key=str)


def brief_workers() -> None:
    """Counts each as one piece of work."""
    while True:
        os.waitpid(fork(brief_work), 0)
        gauges[WORK] += 1


def main(scene: str, depth: int, parked: int) -> None:
    libc.prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)
    sys.setrecursionlimit(depth + 1000)
    start_threads(parked, threading.Event().wait)
    if scene == "contended":
        start_threads(7, beneath(depth, compute_loop))
    workers, busy = TREES.get(scene, (0, 0))
    for number in range(workers):
        fork(beneath(depth, compute_loop) if number < busy else signal.pause)
    print(flush=True)
    if scene == "asyncio":
        asyncio.run(awaiting(depth))
    tops = {
        "clock": clock_loop,
        "waiting": waiting_loop,
        "objects": lambda: allocating_loop(Order),
        "buffers": lambda: allocating_loop(lambda: bytearray(2000)),
        "families": two_families,
        "varied": varied_loop,
        **dict.fromkeys(TREES, signal.pause),
        "brief": brief_workers,
    }
    # The frames of this function and of the top make up the rest of the depth.
    beneath(max(depth - 7, 0), tops.get(scene, compute_loop))()


if __name__ == "__main__":
    main(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
