"""reused_addresses.py KIND: when told to, takes page faults at addresses that have had some before.

With `ring`, `first` keeps replacing the oldest of its 20 blocks. With `convert`, `second` replaces
each of `first`'s 150, and with `fork` it only writes to them, after a fork. With `realloc`,
its one block moves as it grows. Then `third` makes the peak, and the target says what each holds.
"""

import collections
import mmap
import os
import sys
import time

from common import listen, say

MIB = 2**20
kind = sys.argv[1]
blocks = collections.deque()


def touch(block):
    for offset in range(0, len(block), mmap.PAGESIZE):
        block[offset] = 1
    return block


def new_block():
    return touch(mmap.mmap(-1, MIB, flags=mmap.MAP_PRIVATE))


def grow_by_realloc():
    block = bytearray()
    for _ in range(150):
        block += b"x" * MIB
        time.sleep(0.002)
    return block


def first():
    if kind == "realloc":
        blocks.append(grow_by_realloc())
        return
    for _ in range(1000 if kind == "ring" else 150):
        blocks.append(new_block())
        if kind == "ring" and len(blocks) > 20:
            blocks.popleft()
        time.sleep(0.002)


def second():
    if kind == "fork":
        os.waitpid(os.fork() or os._exit(0), 0)
    for index in range(150 if kind in ("convert", "fork") else 0):
        blocks[index] = touch(blocks[index]) if kind == "fork" else new_block()
        time.sleep(0.002)


def third():
    return [new_block() for _ in range(100)]


say()
listen()
first()
second()
last = third()
time.sleep(0.3)
holder = "second" if kind == "convert" else "first"
say({"first": 0, "second": 0, holder: sum(map(len, blocks)), "third": len(last) * MIB})
listen()
