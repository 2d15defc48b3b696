"""Each thread keeps blocks of malloc's in its arena, and frees others into every kind of list.

It says which glibc it has. After a line of input it allocates, and says how many bytes it has kept.
"""

import ctypes
import os
import threading

from common import held_lock, listen, say, spawn

THREADS = 6
HEADER, ALIGNMENT, PAGE = 8, 16, os.sysconf("SC_PAGESIZE")
MAPPED = 1_000_000
# More than a bin of a tcache takes: 7, or from glibc 2.43, 16.
CACHED = 20

libc = ctypes.PyDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
step = threading.Barrier(THREADS)
kept, sizes = [], []


def take(size):
    return ctypes.memset(libc.malloc(size), 1, size)


def rounded(size, unit):
    return -(-size // unit) * unit


def allocate(wait):
    # It is made beforehand, so that holding the addresses adds nothing.
    blocks = (ctypes.c_void_p * 10_000)()
    kept.append(blocks)
    step.wait()
    wait()
    step.wait()
    for _ in range(3):
        take(MAPPED)
    for _ in range(500):
        take(2000)
    # Every other one goes to a fast bin, if there are any.
    for index in range(len(blocks)):
        blocks[index] = take(100)
    for index in range(0, len(blocks), 2):
        libc.free(blocks[index])
    for size in range(120, 1033, ALIGNMENT):
        for block in [take(size) for _ in range(CACHED)]:
            libc.free(block)
    sizes.append(
        3 * rounded(MAPPED, PAGE)
        + 500 * rounded(2000 + HEADER, ALIGNMENT)
        + len(blocks) // 2 * rounded(100 + HEADER, ALIGNMENT)
    )
    step.wait()


def work():
    allocate(lambda: None)
    held_lock().acquire()


def wait_for_input():
    say(os.confstr("CS_GNU_LIBC_VERSION"))
    listen()


for _ in range(THREADS - 1):
    spawn("allocator", work)
allocate(wait_for_input)
say(sum(sizes))
listen()
