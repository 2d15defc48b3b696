"""through_c.py LIBRARY FUNCTION: parks in a callback from that C function."""

import ctypes
import sys

from common import listen, say


def called_back():
    say()
    listen()


def caller():
    getattr(ctypes.CDLL(sys.argv[1]), sys.argv[2])(ctypes.CFUNCTYPE(None)(called_back))


def outer(_):
    caller()


list(map(outer, [0]))
