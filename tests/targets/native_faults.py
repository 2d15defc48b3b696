"""native_faults.py SCENE: native memory that is leaked, or that only looks so."""

import contextlib
import ctypes
import gc
import sys
import threading

from common import held_lock, listen, say, spawn

libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.memset.argtypes = libc.memmove.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t]
libc.memset.restype = None
libc.free.argtypes = [ctypes.c_void_p]
kept = []


def filled(size):
    block = libc.malloc(size)
    libc.memset(block, 1, size)
    return block


def lost_blocks():
    for _ in range(1000):
        filled(10_008)


def packed_pointers():
    """The only pointer to each block is at an odd offset, in the middle of plain data."""
    table = bytearray(b"\x01") * 8_000_000
    for number in range(1000):
        at = 4_000_001 + 9 * number
        table[at : at + 8] = filled(10_008).to_bytes(8, "little")
    kept.append(table)


def library_data():
    """A list of blocks whose head is a variable of the C library, and a stale word into it."""
    head = ctypes.c_size_t.in_dll(libc, "argp_program_bug_address")
    stale = ctypes.c_size_t.in_dll(ctypes.pythonapi, "PyOS_ReadlineFunctionPointer")
    for number in range(1000):
        block = filled(10_008)
        ctypes.c_size_t.from_address(block).value = head.value
        head.value = block
        if number == 500:
            stale.value = block


def few_large_objects():
    for number in range(12):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(str(number) * 1_000_000))
    kept.extend(str(number) for number in range(50_000))


def frozen_garbage():
    gc.disable()
    for _ in range(1000):
        knot = [bytes(3000)]
        knot.append(knot)
    gc.freeze()


def thread_arenas():
    def churn():
        blocks = [filled(20_000) for _ in range(1000)]
        for block in blocks[:-1]:
            libc.free(block)
        kept.append(blocks[-1])
        done.wait()
        held_lock().acquire()

    done = threading.Barrier(4)
    for _ in range(3):
        spawn("churner", churn)
    done.wait()


def records():
    import numpy as np

    globals()["ROWS"] = rows = np.zeros(50_000, dtype=[("ok", "?"), ("name", "O")])
    rows["name"] = [f"user{number}" for number in range(len(rows))]


def autograd():
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 1))
    globals()["HISTORY"] = [model(torch.randn(256, 256)).mean() for _ in range(100)]
    gc.collect()


def shared_buffer():
    import pyarrow as pa

    whole = pa.repeat(1.5, 5_000_000)
    globals()["SLICES"] = [whole.slice(start, 10) for start in range(0, 1000, 100)]


def unfinished_replies():
    """ujson before 5.12.1 drops no reference to its text if writing fails."""
    import ujson

    class Peer:
        def write(self, text):
            raise BrokenPipeError

    for _ in range(100):
        with contextlib.suppress(BrokenPipeError):
            ujson.dump([{"id": number, "state": "shipped"} for number in range(2000)], Peer())


globals()[sys.argv[1]]()
while True:
    say()
    listen()
