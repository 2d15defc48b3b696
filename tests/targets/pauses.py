"""pauses.py SCENE [LOOP]: holds up other work, then says how long each pause was."""

import asyncio
import concurrent.futures.thread  # noqa: F401 (importing it in a callback would be a pause)
import contextvars
import ctypes
import gc
import os
import sys
import threading
import time

from common import say, spawn

lengths = {}


def timed(function):
    start = time.perf_counter()
    function()
    lengths[function.__name__] = time.perf_counter() - start


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(500))


def sleeps():
    time.sleep(0.4)


def computes():
    spin(0.3)


def sleeps_often():
    for _ in range(100):
        time.sleep(0.002)


def harmless():
    """Many short callbacks in a row have equal stacks, and are no pause."""
    spin(0.002)
    time.sleep(0.002)


BLOCKERS = (sleeps, computes, sleeps_often)


async def serve():
    loop = asyncio.get_running_loop()
    await asyncio.sleep(0.3)
    for _ in range(100):
        harmless()
        await asyncio.sleep(0)
    await loop.run_in_executor(None, contextvars.copy_context().run, time.sleep, 0.3)
    for blocker in BLOCKERS[:2]:
        timed(blocker)
        await asyncio.sleep(0.1)
    loop.call_soon(timed, BLOCKERS[2])
    await asyncio.sleep(0.5)


def serve_with_gevent():
    import gevent

    pool = gevent.get_hub().threadpool
    gevent.sleep(0.3)
    for _ in range(100):
        harmless()
        gevent.sleep(0)
    pool.apply(time.sleep, (0.3,))
    for blocker in BLOCKERS:
        gevent.spawn(timed, blocker).join()
        gevent.sleep(0.1)


def first_callback():
    async def main():
        timed(sleeps)

    asyncio.run(main())


def busy_hub():
    """The hub is never idle, and a pool's thread waits for a job after running its own hub."""
    import gevent

    pool = gevent.get_hub().threadpool

    def work():
        pool.spawn(gevent.sleep, 0.1)
        for _ in range(50):
            harmless()
            gevent.sleep(0)
        timed(sleeps)

    gevent.spawn(work).join()


def starved_loop():
    """The loop's callbacks are short, but one of them waits for the GIL."""

    async def main():
        holder = spawn("holder", lambda: time.sleep(0.1) or timed(sleeps_with_gil))
        while holder.is_alive():
            time.sleep(0.002)
            await asyncio.sleep(0)

    asyncio.run(main())


def stopped_loop():
    os.system(f"(sleep 0.2; kill -STOP {os.getpid()}; sleep 0.5; kill -CONT {os.getpid()}) &")

    async def main():
        for _ in range(200):
            harmless()
            await asyncio.sleep(0)

    asyncio.run(main())


def naps():
    time.sleep(0.02)


def preempted_loop():
    """A short sleep ends while a real-time process has the loop's only CPU."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    go = os.pipe()
    if not os.fork():
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(1))
        os.read(go[0], 1)
        time.sleep(0.015)
        spin(0.07)
        os._exit(0)

    async def main():
        await asyncio.sleep(0.2)
        os.write(go[1], b".")
        timed(naps)

    asyncio.run(main())
    os.wait()


def loop(kind):
    if kind == "gevent":
        serve_with_gevent()
    elif kind == "asyncio":
        asyncio.run(serve())
    else:
        import uvloop

        # A loop in a thread has no frame of its own but the thread's.
        spawn("loop", uvloop.new_event_loop().run_until_complete, serve()).join()


def sleeps_with_gil():
    ctypes.PyDLL(None).usleep(400000)


def sums_with_gil():
    sum(range(30_000_000))


def gil():
    done = threading.Event()

    def beat():
        while not done.is_set():
            time.sleep(0.001)

    beater = spawn("beater", beat)
    for _ in range(100):
        sum(range(300_000))
    for holder in (sleeps_with_gil, sums_with_gil):
        time.sleep(0.1)
        timed(holder)
    time.sleep(0.1)
    done.set()
    beater.join()


def first_full():
    gc.collect()


def second_full():
    gc.collect()


def young():
    gc.collect(0)


def collections():
    gc.disable()
    junk = [[[]] for _ in range(3_000_000)]
    for collection in (young, first_full, second_full):
        timed(collection)
    time.sleep(0.1)
    say(lengths)
    return junk


if sys.argv[1] == "collections":
    kept = collections()
    ctypes.CDLL(None)._exit(0)
globals()[sys.argv[1]](*sys.argv[2:])
say(lengths)
