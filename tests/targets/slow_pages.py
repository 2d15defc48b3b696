"""slow_pages.py LIBRARY: computes briefly between page faults that sleep, with no system call."""

import ctypes
import mmap
import sys

from common import say

SIZE = mmap.PAGESIZE << 20

library = ctypes.CDLL(sys.argv[1])
library.map_slow_pages.restype = ctypes.POINTER(ctypes.c_char)
pages = library.map_slow_pages(ctypes.c_size_t(SIZE))


def compute():
    for _ in range(10_000):
        pass


say(bool(pages))
for offset in range(0, SIZE if pages else 0, mmap.PAGESIZE):
    compute()
    pages[offset]
