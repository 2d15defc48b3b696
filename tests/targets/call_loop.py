"""call_loop.py LIBRARY [profile|trace]: Python to C to Python to C, as fast as it goes."""

import ctypes
import functools
import sys

from common import say

library = ctypes.PyDLL(sys.argv[1])
Callback = ctypes.CFUNCTYPE(None)


def five():
    yield


def four():
    list(five())


def three(_):
    library.hop_two(four_from_c)


def two(_):
    three_from_c()


def one():
    list(map(two, (0, 0)))


def on_event(*_):
    return on_event


one_from_c = Callback(one)
three_from_c = functools.partial(three, 0)
four_from_c = Callback(four)

if sys.argv[2:]:
    {"profile": sys.setprofile, "trace": sys.settrace}[sys.argv[2]](on_event)
hop_one = library.hop_one
hop_one(one_from_c)
say(["<module>", "hop_one", "one", "two", "three", "hop_two", "four", "five"])
while True:
    hop_one(one_from_c)
