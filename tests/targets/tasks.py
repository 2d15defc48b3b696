"""tasks.py SCENE [uvloop|python]: tasks that wait, and what asyncio itself says of them."""

import asyncio
import collections.abc
import socket
import sys
import threading
import time
import types

from common import listen, say, spawn


async def forever():
    await asyncio.Event().wait()


async def fetch(row):
    await asyncio.sleep(1000)


class Awaitable:
    def __await__(self):
        return fetch(0).__await__()


class Generating:
    def __await__(self):
        yield from fetch(0).__await__()


async def rows():
    yield 1
    await fetch(2)


async def iterate():
    async for _ in rows():
        pass


async def await_it(thing):
    await thing


@types.coroutine
def bare_yields():
    """The generator on top of its stack is not one that it awaits."""
    future = asyncio.get_running_loop().create_future()
    future._asyncio_future_blocking = True
    for _ in (n for n in range(3)):
        yield future


async def group():
    async with asyncio.TaskGroup() as members:
        members.create_task(forever(), name="member")


def task(name, coroutine):
    kept.append(asyncio.create_task(coroutine, name=name))
    return kept[-1]


def chain(coroutine):
    frames = []
    while frame := getattr(coroutine, "cr_frame", None) or getattr(coroutine, "gi_frame", None):
        code = frame.f_code
        frames.append(
            [getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno]
        )
        coroutine = getattr(coroutine, "cr_await", None) or getattr(coroutine, "gi_yieldfrom", None)
    return frames


def block():
    # From 3.14 asyncio itself loses sight of its Python tasks.
    found = asyncio.all_tasks() or asyncio.tasks._py_all_tasks()
    say({each.get_name(): chain(each.get_coro()) for each in found})
    listen()


async def call_block():
    block()


async def variety():
    leaf = task("leaf", fetch("row 7"))
    task("direct-1", await_it(leaf))
    task("direct-2", await_it(leaf))
    gathered = asyncio.gather(
        task("gathered", forever()), asyncio.shield(task("shielded", forever()))
    )
    task("gatherer", await_it(gathered))
    task("waiter", asyncio.wait([task("waited", forever())]))
    task("timer", asyncio.wait_for(task("timed", forever()), 1000))
    task("wrapper", await_it(Awaitable()))
    task("generating", await_it(Generating()))
    task("iterator", iterate())
    task("yielder", await_it(bare_yields()))
    task("finished", asyncio.sleep(0))
    pair = socket.socketpair()
    pair[0].setblocking(False)
    task("reader", await_it(asyncio.get_running_loop().sock_recv(pair[0], 1)))
    kept.append(asyncio.create_task(forever()))
    if sys.version_info >= (3, 11):
        task("group", group())
    await asyncio.sleep(0.05)
    task("new", forever())
    await call_block()


class Traced(collections.abc.Coroutine):
    def __init__(self, inner):
        self.inner = inner

    def send(self, value):
        return self.inner.send(value)

    def throw(self, *error):
        return self.inner.throw(*error)

    def __await__(self):
        return self


async def first_of(tasks):
    await next(iter(asyncio.as_completed(tasks)))


def leave_behind():
    other = asyncio.new_event_loop()
    kept.append(other.create_task(forever(), name="left"))
    other.run_until_complete(asyncio.sleep(0))
    other.close()


async def oddities():
    task("traced", Traced(fetch(0)))
    task("hidden", Traced(types.SimpleNamespace(send=fetch(0).send)))
    task("collector", first_of([task("collected", forever())]))
    popular, done = task("popular", forever()), asyncio.get_running_loop().create_future()
    for n in range(200):
        task(f"fan-{n}", await_it(asyncio.shield(popular)))
    task("woken", await_it(done))
    spawn("other", leave_behind).join()
    await asyncio.sleep(0.05)
    done.set_result(None)
    say()
    listen()


async def await_under(lock):
    with lock:
        say()
        await forever()


async def blocked_loop():
    lock = threading.Lock()
    await asyncio.gather(task("first", await_under(lock)), task("second", await_under(lock)))


async def crowd(busy, count=10000):
    for n in range(count):
        task(f"job-{n}", await_it(fetch(n)))
    await asyncio.sleep(0)
    say()
    while busy:
        await asyncio.gather(*(await_it(asyncio.sleep(0)) for _ in range(50)))
    await forever()


async def short():
    await asyncio.sleep(0.01)


async def long():
    await asyncio.sleep(0.03)


async def alternate():
    while True:
        for step in short, long:
            began = time.monotonic()
            await step()
            spent[step.__name__] += time.monotonic() - began


async def shares():
    for n in range(5):
        task(f"alternate-{n}", alternate())
        await asyncio.sleep(0.007)
    task("idle", forever())
    say()
    while True:
        await asyncio.get_running_loop().run_in_executor(None, listen)
        say(spent)


kept, spent = [], {"short": 0, "long": 0}
scenes = {
    "variety": variety,
    "oddities": oddities,
    "blocked": blocked_loop,
    "idle": lambda: crowd(False),
    "busy": lambda: crowd(True),
    "throng": lambda: crowd(True, 60000),
    "shares": shares,
}
if "uvloop" in sys.argv:
    import uvloop

    loop = uvloop.new_event_loop()
else:
    loop = asyncio.new_event_loop()
if "python" in sys.argv:
    loop.set_task_factory(lambda loop, coro, **more: asyncio.tasks._PyTask(coro, loop=loop, **more))
loop.run_until_complete(loop.create_task(scenes[sys.argv[1]](), name="main"))
