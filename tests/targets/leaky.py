"""Leaks at one line, beside a decoy that allocates and frees far more in the same sizes.

    leaky.py LIBRARY KIND [rate=BYTES] [size=BYTES] [ratio=N] [pace=PACE] [lifetime=SECONDS]
             [thread=1] [scribble=1]

Each line of input is answered with the totals so far. `pace` is what fills the time that is left
over: sleep, epoll or decoy. Runs on Python 3.8.
"""

import collections
import ctypes
import importlib
import random
import select
import sys
import threading
import time

from common import listen, say, spawn

WAYS = ["malloc", "calloc", "realloc", "aligned", "new", "mmap", "grown"]
SIZES = {"numpy": 32 << 10, "mmap": 64 << 10, "bytes": 4000}

library = ctypes.PyDLL(sys.argv[1])
library.keep_block.restype = ctypes.c_void_p
kind = sys.argv[2]
settings = {"rate": 1.5e6, "size": SIZES.get(kind, 2000), "ratio": 120, "pace": "sleep"}
settings.update(word.split("=") for word in sys.argv[3:])
rate, ratio, size = float(settings["rate"]), int(settings["ratio"]), int(settings["size"])
lifetime = float(settings.get("lifetime", 0))
totals = {"leaked": 0, "churned": 0, "rounds": 0}
kept, table, pending = [], {}, collections.deque()
numpy = importlib.import_module("numpy") if kind == "numpy" else None


class Order:
    __slots__ = ("count", "customer", "item", "price")


def block_size(value):
    return (sys.getsizeof(value) + 15) // 16 * 16


# What the leak and the decoy each run, and the bytes that this takes.
MAKERS = {
    "objects": ("Order()", lambda: block_size(Order())),
    "strings": ("text + text", lambda: block_size("x" * 100)),
    "tuples": ("(n, n, n)", lambda: block_size((1, 2, 3))),
    "dicts": ("{'n': n}", lambda: block_size({"n": 1})),
    "mixed": (
        "[{'n': n}, Order(), (n, n, n)]",
        lambda: sum(map(block_size, ([1, 2, 3], {"n": 1}, Order(), (1, 2, 3)))),
    ),
    "buffers": ("bytearray(size)", lambda: size + 64),
    "floats": ("half * half", lambda: block_size(0.5)),
    "bytes": ("b'x' * size", lambda: size),
    "numpy": ("numpy.arange(size // 8)", lambda: size),
}
if kind in WAYS:
    way = WAYS.index(kind)
    keep, churn = "library.keep_block(way, size)", "library.churn_block(way, size)"
    each = size
elif kind == "list":
    keep, churn, each = "kept.extend(some)", "grown = [None]; grown.extend(some)", size
    some = [None] * (size // 8)
elif kind == "table":
    keep, churn, each = "table[next(keys)] = None", "grown = {n: None}", 40
    keys = iter(list(range(3_000_000)))
elif kind == "slow_table":
    keep, churn = "library.grow_table(totals['leaked'])", "library.churn_block(0, size)"
    each = size
else:
    keep, churn = f"kept.append({MAKERS[kind][0]})", f"made = {MAKERS[kind][0]}"
    each = MAKERS[kind][1]() + 8
if lifetime:
    churn = f"pending.append({MAKERS[kind][0]})"

n, half, text = 7, 0.5, "x" * 50
SOURCE = f"""
def leak():
    {keep}

def decoy(times):
    for _ in range(times):
        {churn}
"""
exec(compile(SOURCE, "<leaky>", "exec"))


def rest(seconds):
    if settings["pace"] == "sleep":
        time.sleep(seconds)
    elif settings["pace"] == "epoll":
        poller.poll(seconds)
    else:
        decoy(ratio)  # noqa: F821
        totals["churned"] += each * ratio
        totals["rounds"] += 1


def work():
    pace = rate or 1.5e6
    start, due = time.monotonic(), 0
    while True:
        ahead = due / pace - (time.monotonic() - start)
        if ahead > 0:
            rest(max(ahead, 0.002))
            continue
        decoy(ratio)  # noqa: F821
        while len(pending) > lifetime * pace / each * ratio:
            pending.popleft()
        if rate:
            leak()  # noqa: F821
            totals["leaked"] += each
        due += each
        if "scribble" in settings:
            for buffer in (kept[-1], random.choice(kept)):
                buffer[:32] = random.getrandbits(256).to_bytes(32, "big")
        totals["churned"] += each * ratio
        totals["rounds"] += 1


def answer():
    while True:
        listen()
        held = {"list": kept, "table": table}.get(kind)
        say({**totals, "leaked": sys.getsizeof(held)} if held is not None else totals)


if lifetime:
    decoy(int(lifetime * (rate or 1.5e6) / each * ratio))  # noqa: F821
poller = select.epoll()
if "thread" in settings:
    spawn("leaker", work)
    say()
    answer()
else:
    threading.Thread(target=answer, daemon=True).start()
    say()
    work()
