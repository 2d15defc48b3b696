"""hot_loop.py LIBRARY: loops that a JIT compiles, on both sides of a call through C."""

import ctypes
import sys

from common import say

hop_one = ctypes.PyDLL(sys.argv[1]).hop_one


def inner():
    total = 0
    for number in range(20000):
        total += number * number


def outer():
    for _ in range(10**9):
        hop_one(callback)


callback = ctypes.CFUNCTYPE(None)(inner)
for _ in range(50):
    inner()
say({"inner": inner.__code__.co_firstlineno, "outer": outer.__code__.co_firstlineno})
outer()
