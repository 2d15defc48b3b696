"""Keeps a few megabytes in each of the places that a Python programmer knows by a name."""

import asyncio
import contextvars
import ctypes
import functools
import sys
import threading
import weakref

from common import held_lock, listen, say, spawn

SIZE = 2_000_000
REQUEST = contextvars.ContextVar("request")
LOCAL = threading.local()
NOTES = weakref.WeakKeyDictionary()
ERRORS = []


class Invoice:
    @functools.lru_cache(maxsize=None)  # noqa: B019
    def total(self):
        return bytes(SIZE // 100)


class Channel:
    pass


def load():
    rows = bytes(SIZE)
    raise ValueError(len(rows))


def fail():
    try:
        load()
    except ValueError as error:
        ERRORS.append(error)


def work(ready):
    LOCAL.session = bytes(SIZE)
    REQUEST.set(bytes(SIZE))
    ready.set()
    held_lock().acquire()


async def fetch():
    body = bytes(SIZE)
    await asyncio.sleep(3600)
    return body


async def serve():
    await fetch()


async def follow():
    backlog = bytes(SIZE // 100)
    await CHANNEL.closed.wait()
    return backlog


async def main():
    CHANNEL.closed = asyncio.Event()
    asyncio.get_running_loop().create_task(serve(), name="download")
    for _ in range(100):
        asyncio.get_running_loop().create_task(follow())
    await asyncio.sleep(0)
    say()
    listen()


CHANNEL = Channel()
NOTES[CHANNEL] = bytes(SIZE)
fail()
for number in range(100):
    Invoice().total()
    ctypes.POINTER(type("Packet", (ctypes.Structure,), {"__doc__": "x" * 10_000 + str(number)}))
NAMES = [sys.intern(f"name_{number}") for number in range(100_000)]
started = threading.Event()
spawn("worker", work, started)
started.wait()
asyncio.run(main())
