"""late_library.py: for each line of input, spins for a while in that library, then unloads it."""

import _ctypes
import ctypes
import time

from common import listen, say

Callback = ctypes.CFUNCTYPE(None)


def spin():
    end = time.thread_time() + 0.2
    while time.thread_time() < end:
        pass


say()
while True:
    path, function = listen().split()
    library = ctypes.CDLL(path)
    entry = getattr(library, function)
    address = ctypes.cast(entry, ctypes.c_void_p).value
    entry(Callback(spin))
    _ctypes.dlclose(library._handle)
    say(address)
