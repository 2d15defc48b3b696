"""peaks.py KIND [churn]: makes one peak of memory when it is told to, and then gives it back.

`first` takes 100 MiB and `second` 80. Then the first's memory is freed, and `third` takes 240. It
says by how much each raised the resident size, and what the peak was. With `churn`, another thread
encodes JSON all the while.
"""

import importlib
import json
import os
import resource
import sys
import threading
import time

from common import listen, say

MIB = 2**20
kind = sys.argv[1]
library = {"numpy": "numpy", "arrow": "pyarrow", "polars": "polars", "torch": "torch"}.get(kind)
module = library and importlib.import_module(library)
zeros = os.open("/dev/zero", os.O_RDONLY)

TAKE = {
    "large": lambda size: [b"x" * MIB for _ in range(size // MIB)],
    "small": lambda size: [b"x" * (8000 + index % 2) for index in range(size // 8064)],
    "objects": lambda size: [b"x" * (400 + index % 2) for index in range(size // 456)],
    "read": lambda size: os.read(zeros, size),
    "temporary": lambda size: (b"x" * (size // 2), b"x" * size)[1],
    "numpy": lambda size: module.ones(size // 8),
    "arrow": lambda size: module.repeat(1.5, size // 8),
    "polars": lambda size: (
        module.LazyFrame().select(module.int_range(size // 8).alias("a")).collect()
    ),
    "torch": lambda size: module.ones(size // 4),
}


def resident():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGESIZE")


def first():
    return TAKE[kind](100 * MIB)


def second():
    return TAKE[kind](80 * MIB)


def third():
    return TAKE[kind](240 * MIB)


def churn():
    while True:
        json.dumps([{"id": index, "name": "x" * 50} for index in range(2000)])


def make_peak():
    sizes = [resident()]
    kept = {}
    for step in (first, second, lambda: kept.pop(first), third):
        kept[step] = step() if step in (first, second, third) else step() is None
        sizes.append(resident())
        time.sleep(0.1)
    time.sleep(0.2)
    start, after_first, after_second, after_free, peak = sizes
    freed = after_second - after_free
    return {
        "first": after_first - start - freed,
        "second": after_second - after_first,
        "third": peak - after_free,
        "peak": peak,
        # A library can go higher for a moment within a step.
        "highest": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    }


TAKE[kind](MIB)
if "churn" in sys.argv:
    threading.Thread(target=churn, daemon=True).start()
say()
listen()
time.sleep(0.05)
say(make_peak())
listen()
