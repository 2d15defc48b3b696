"""Holds a known number of bytes in each of the ways that a program can."""

import collections
import functools
import gc
import sys
import threading
import types

from common import held_lock, listen, say, spawn

MB = 10**6
SECRET = "hunter2"


class Order:
    def __init__(self, size=1000):
        self.body = b"o" * size


class Service:
    __slots__ = ("store",)


class Store:
    def __init__(self):
        self.index = [Order() for _ in range(7000)]


class Node:
    def __init__(self, following):
        self.next = following


class Knot:
    def __init__(self):
        self.itself = self
        self.body = bytes(1000)


def make_closure():
    captured = b"c" * (5 * MB)
    return lambda: captured


def paused():
    batch = b"g" * (4 * MB)
    yield
    yield batch


@functools.lru_cache(maxsize=None)
def render(n):
    return bytes(3000 + n % 2)


def handle(ready):
    rows = [bytes(1000) for _ in range(6000)]
    ready.set()
    held_lock().acquire()
    return rows


def add_orders(count):
    orders = sys.modules["app.cache"].ORDERS
    for _ in range(count):
        orders[len(orders)] = Order()


gc.disable()
cache = sys.modules["app.cache"] = types.ModuleType("app.cache")
cache.ORDERS = {f"{SECRET}-{n}": Order() for n in range(10_000)}
cache.SETTINGS = {SECRET: bytearray(SECRET.encode() * MB)}
del cache

SERVICE = Service()
SERVICE.store = Store()
CLOSURE = make_closure()
GENERATOR = paused()
next(GENERATOR)
LINKED = functools.reduce(lambda following, _: Node(following), range(100_000), None)
QUEUE = collections.deque(Order(10) for _ in range(50))
# Neither of these alone holds what they share.
LEFT = [bytes(2000) for _ in range(1000)]
RIGHT = list(LEFT)
for n in range(1000):
    render(n)
for _ in range(2500):
    Knot()

started = threading.Event()
spawn("worker-3", handle, started)
started.wait()
while True:
    say()
    add_orders(int(listen()))
