"""heap_subject.py SHAPE COUNT: holds a heap of that shape, and answers each line of input.

To "gap" it says the longest gap in its clock loop since the last line. To "walk" it says how long
the collector's own functions take to list every reference. To "rest" it sleeps until the next line.
"""

from __future__ import annotations

import gc
import importlib
import mmap
import os
import random
import select
import sys
import time

WORKER_MODULES = [
    "celery.app.base",
    "django.test",
    "fastapi",
    "flask",
    "httpx",
    "pandas",
    "sqlalchemy.orm",
]


class Order:
    """Five objects."""

    def __init__(self, number: int) -> None:
        self.number = number + 1000
        self.name = f"order {number}"
        self.prices = [number / 2]


class Link:
    __slots__ = ("next",)

    def __init__(self, following: object) -> None:
        self.next = following


def orders(count: int) -> object:
    return {order.name: order for order in map(Order, range(count // 5))}


def shuffled(count: int) -> object:
    """Orders in a table whose order is not that of their addresses."""
    table = list(map(Order, range(count // 5)))
    random.Random(0).shuffle(table)
    return table


def worker(_count: int) -> object:
    return [importlib.import_module(name) for name in WORKER_MODULES]


def chain(count: int) -> object:
    head = None
    for _ in range(count):
        head = Link(head)
    return head


def links(count: int, bit: int) -> object:
    """Instances of a class whose address has that value in bit 31.

    Where a type has its flags an instance may have an address, and that bit is then a flag.
    The kernel places the heap at random, so the subject starts again until the bit is right.
    """
    if id(Link) >> 31 & 1 != bit:
        os.execv(sys.executable, [sys.executable, "-B", *sys.argv])
    return [Link(None) for _ in range(count)]


def deleted(count: int) -> object:
    """A dict that has lost all but a hundredth of its entries."""
    table = {number: str(number) for number in range(count)}
    for number in range(count):
        if number % 100:
            del table[number]
    return table


def wide(count: int) -> object:
    """Instances with a thousand attributes each."""
    names = [f"column_{number}" for number in range(1000)]
    rows = [Order(number) for number in range(count // len(names))]
    for row in rows:
        for number, name in enumerate(names):
            setattr(row, name, number / 2)
    return rows


def classes(count: int) -> object:
    return [type(f"Order{number}", (Order,), {})(number) for number in range(count)]


def mappings(count: int) -> object:
    """Written pages, which the kernel cannot merge since neighbours differ in their rights."""
    rights = mmap.PROT_READ | mmap.PROT_WRITE
    pages = [
        mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, rights | number % 2 * mmap.PROT_EXEC)
        for number in range(count)
    ]
    for page in pages:
        page[0] = 1
    return pages


SHAPES = {
    "orders": orders,
    "shuffled": shuffled,
    "worker": worker,
    "chain": chain,
    "bit-clear": lambda count: links(count, 0),
    "bit-set": lambda count: links(count, 1),
    "deleted": deleted,
    "wide": wide,
    "classes": classes,
    "mappings": mappings,
}


def walk_seconds() -> float:
    began = time.perf_counter()
    for each in gc.get_objects():
        gc.get_referents(each)
    return time.perf_counter() - began


def longest_gap() -> float:
    """Runs the clock loop until there is input."""
    longest, last = 0.0, time.monotonic()
    while not select.select([0], [], [], 0)[0]:
        for _ in range(1000):
            now = time.monotonic()
            longest, last = max(longest, now - last), now
    return longest


gc.disable()
HELD = SHAPES[sys.argv[1]](int(sys.argv[2]))
print(0, flush=True)
request = b"rest\n"
while request:
    gap = 0.0 if request == b"rest\n" else longest_gap()
    request = os.read(0, 100)
    print(walk_seconds() if request == b"walk\n" else gap, flush=True)
