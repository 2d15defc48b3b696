"""Spins in a function, a file and a thread whose names are all trouble."""

import sys
import threading

from common import say

TROUBLE = 'a;b\n\x1b[31m\x9b\u202e\udcff"<x>'


def spin():
    say()
    while True:
        pass


names = {"co_name": TROUBLE, "co_filename": TROUBLE}
if sys.version_info >= (3, 11):
    names["co_qualname"] = TROUBLE
spin.__code__ = spin.__code__.replace(**names)
threading.current_thread().name = TROUBLE
spin()
