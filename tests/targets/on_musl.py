"""on_musl.py LIBRARY SCENE: what musl does in its own way. LIBRARY is built from stuck.c."""

import ctypes
import importlib
import os
import random
import select
import sys
import threading
import time

from common import held_lock, listen, say, spawn

libc = ctypes.CDLL(None)
libc.malloc.restype = libc.aligned_alloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
library = ctypes.CDLL(sys.argv[1])
kept = []
SMALL, MEDIUM, LARGE, ALIGNED = [], [], [], []


def sleepers():
    waits = {
        "select": (select.select, [], [], [], 1e6),
        "sem_timedwait": (held_lock().acquire,),
        "read": (os.read, os.pipe()[0], 1),
        "epoll_pwait": (select.epoll().poll,),
    }
    return {name: spawn(name, *wait).native_id for name, wait in waits.items()}


def churn():
    """In libc nearly all the time, and there in functions of many shapes."""
    text = ctypes.create_string_buffer(20_000)
    number = ctypes.c_double(1e300)
    while True:
        libc.snprintf(text, len(text), b"%.9000f %9000d", number, 7)


def runner():
    return spawn("churn", churn).native_id


def clock():
    """It has no other thread, whose sleep would lead memspy into libc first."""
    say()
    while True:
        time.monotonic()


def mutexes():
    plain = (ctypes.c_uint64 * 8)()
    libc.pthread_mutex_lock(plain)
    spawn("plain", libc.pthread_mutex_lock, plain)
    leaver = threading.Thread(target=library.take, args=[1])
    leaver.start()
    leaver.join()
    while os.path.exists(f"/proc/self/task/{leaver.native_id}"):
        time.sleep(0.01)
    spawn("left", library.take, 1)
    return ctypes.addressof(plain)


def filled(address, size):
    ctypes.memset(address, 1, size)
    return ctypes.c_void_p(address)


class Block:
    def __init__(self, address, size):
        self.pointer = filled(address, size)


def blocks():
    """Each size fills its slot, so the bytes asked for are those taken up."""
    SMALL.extend(Block(libc.malloc(2028), 2028) for _ in range(4000))
    MEDIUM.extend(Block(libc.malloc(65516), 65516) for _ in range(200))
    LARGE.extend(Block(libc.malloc(3 << 20), 3 << 20) for _ in range(5))
    ALIGNED.extend(Block(libc.aligned_alloc(4096, 1 << 20), 1 << 20) for _ in range(10))
    return {"SMALL": 2028 * 4000, "MEDIUM": 65516 * 200, "LARGE": 15 << 20, "ALIGNED": 10 << 20}


def holes():
    """One block in four stays, so that hardly a group is wholly free."""
    kept.extend(bytes([n % 255 + 1]) * 1990 for n in range(40_000))
    kept[:] = kept[::4]
    return 30_000 * 2032


def imports():
    """musl gives the unused end of each library's data to malloc."""
    names = "asyncio csv decimal datetime email.parser json logging pickle unittest xml.dom"
    kept.extend(map(importlib.import_module, names.split()))


def leak():
    kept.append("x" * 20_000 + str(len(kept)))


def decoy():
    return ["y" * random.randint(10_000, 30_000) for _ in range(100)]


def leak_beside_churn():
    """It waits in a call that tracing can break, so memspy must see that CPython made it."""
    poller = select.epoll()
    while True:
        leak()
        decoy()
        poller.poll(0.005)


def strings():
    spawn("leaker", leak_beside_churn)


say(globals()[sys.argv[2]]())
listen()
