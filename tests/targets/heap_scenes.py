"""heap_scenes.py SCENE [ARGUMENT]: puts its heap in an awkward state, and stays in it."""

import ctypes
import gc
import mmap
import sys
import threading
import time

from common import held_lock, listen, say, spawn

MB = 2**20
TOKENS = 20_000
TROUBLE = 'a;b\n\x1b[31m\x9b\u202e"</script><x>&\\'
kept = []


class Token:
    pass


def fragmented():
    floats = [n + 0.5 for n in range(3_000_000)]
    kept.extend(floats[::2000])


def native():
    """40 MB of malloc's are in use, and as much is free between those."""
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    blocks = [ctypes.memset(libc.malloc(20_000), 1, 20_000) for _ in range(4000)]
    for block in blocks[::2]:
        libc.free(ctypes.c_void_p(block))


def mappings():
    with open("large", "w+b") as file:
        file.truncate(200 * MB)
        for flags in (mmap.MAP_SHARED, mmap.MAP_PRIVATE):
            kept.append(mmap.mmap(file.fileno(), 0, flags))
            kept[-1][: 50 * MB : mmap.PAGESIZE]
    kept.append(mmap.mmap(-1, 4000 * MB, mmap.MAP_PRIVATE))
    kept.append(b"x" * 100 * MB)


def orphans():
    """Nothing points at these: their addresses were never kept."""
    for n in range(3000):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(complex(n, 1)))
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(bytearray(2000)))


class Padded:
    """With its headers, one takes 1,024 bytes of malloc's."""

    __slots__ = tuple(f"slot_{n}" for n in range(122))


def misleading_link():
    """Frees two, such that glibc's scrambled link between them is the address of a third."""
    gc.disable()
    blocks = {id(each) - 16: each for each in [Padded() for _ in range(TOKENS)]}
    kept.append(blocks)
    first, second = next(
        (first, second)
        for first in blocks
        if first >> 12 & 1023 == 0
        for second in blocks
        if (third := second ^ first >> 12) in blocks and first not in (second, third)
    )
    del blocks[second], blocks[first]


def misleading_count():
    """In a program at a fixed address, ten million references look like a pointer to an object."""
    kept.append(Token())
    if id(None) < 2**31:
        ctypes.c_ssize_t.from_address(id(kept[0])).value = id(None)


def types_at_a_billion():
    """Makes the count that 3.11 gives to static objects the address of something with a type."""
    libc = ctypes.CDLL(None)
    libc.mmap.restype = ctypes.c_long
    page = 10**9 & -mmap.PAGESIZE
    words = (ctypes.c_size_t * (mmap.PAGESIZE // 8)).from_address(page)
    say()
    listen()
    if libc.mmap(page, mmap.PAGESIZE, 3, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0) == page:
        words[:] = [id(int)] * len(words)


def left_by_a_thread():
    spawn("gone", lambda: kept.extend(Token() for _ in range(TOKENS))).join()


def collecting():
    """A finalizer never returns."""
    lock, entered = held_lock(), threading.Event()

    class Stuck:
        def __del__(self):
            entered.set()
            lock.acquire()

    def collect():
        stuck = Stuck()
        stuck.itself = stuck
        del stuck
        gc.collect()

    spawn("collector", collect)
    entered.wait()


def shuffling(pause):
    """Threads replace tokens all the time, so that only a copy of one moment has them all."""

    def shuffle():
        tokens = [Token() for _ in range(TOKENS // 2)]
        ready.wait()
        while True:
            for place in range(0, len(tokens), 200):
                for each in range(place, place + 200):
                    tokens[each] = Token()
                time.sleep(float(pause))

    kept.extend(str(n) for n in range(300_000))
    ready = threading.Barrier(3)
    for _ in range(2):
        spawn("shuffler", shuffle)
    ready.wait()


def stale_word(is_orphan=False):
    """Two C objects have the token's address in a field, and neither has a reference to it."""
    token = Token()
    globals()["FIRST"], globals()["SECOND"] = ctypes.c_void_p(id(token)), ctypes.c_void_p(id(token))
    if is_orphan:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(token))
    else:
        kept.append([[[token]]])


def large_and_busy(kind):
    """150 MB that a thread keeps running beside: plain data, or objects."""

    def spin():
        while True:
            pass

    kept.extend(Token() for _ in range(TOKENS))
    item = b"x" * 100_000 if kind == "data" else (None,) * 12_500
    kept.extend(item + item[:1] for _ in range(1500))
    spawn("spinner", spin)


def hostile():
    troubled = type(TROUBLE, (), {"__module__": TROUBLE})
    globals()[TROUBLE] = [troubled() for _ in range(TOKENS)]
    kept.append({TROUBLE: bytes(10_000)})


globals()[sys.argv[1]](*sys.argv[2:])
while True:
    say()
    listen()
