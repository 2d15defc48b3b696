"""C code maps memory and never unmaps it.

Cause: resource mappings
"""

import ctypes
import mmap

from load import repeat

libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p


def attach(number):
    address = libc.mmap(None, 65536, 3, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS, -1, 0)  # CAUSE
    ctypes.memset(address, 1, 65536)


repeat(attach, 30)
