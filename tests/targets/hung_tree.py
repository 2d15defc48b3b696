"""hung_tree.py METHOD SCENE...: runs each scene in a process of its own, and says their ids.

METHOD starts multiprocessing's children. A scene waits for no short timer, so once all of
its threads sleep, it is as stuck as it will get. The line to blame is marked with its name.
"""

import asyncio
import concurrent.futures
import fcntl
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading

from common import allow_tracing, listen, say, spawn

os.register_at_fork(after_in_child=allow_tracing)
LOCK = threading.Lock()
never = threading.Event()
LARGE = "x" * 1_000_000


def child(function, *arguments):
    process = context.Process(target=function, args=arguments)
    process.start()
    return process


def full_pipe():
    writer = subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE)
    writer.wait()  # full_pipe


def full_pipe_in_thread():
    spawn("request", full_pipe)
    never.wait()


def full_socket():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        writer = subprocess.Popen(["head", "-c", "9000000", "/dev/zero"], stdout=theirs)
        theirs.close()
        writer.wait()  # full_socket


def put(queue):
    queue.put(LARGE)


def undrained_queue():
    queue = context.Queue()
    child(put, queue).join()  # undrained_queue


def take_both(first, second, meeting):
    with first:
        meeting.wait()
        with second:  # process_locks
            pass


def process_locks():
    a, b, meeting = context.Lock(), context.RLock(), context.Barrier(2)
    child(take_both, a, b, meeting)
    take_both(b, a, meeting)


def lock_both(first, second, meeting):
    with open(first[0], "w") as one, open(second[0], "w") as other:
        getattr(fcntl, first[1])(one, fcntl.LOCK_EX)
        meeting.wait()
        getattr(fcntl, second[1])(other, fcntl.LOCK_EX)  # file_locks


def file_locks():
    a, b, meeting = ("a.lock", "flock"), ("b.lock", "lockf"), context.Barrier(2)
    child(lock_both, a, b, meeting)
    lock_both(b, a, meeting)


def die(number=3):
    if number == 3:
        os.kill(os.getpid(), signal.SIGKILL)


def dead_worker():
    with context.Pool(2) as pool:
        pool.map(die, range(6), 1)  # dead_worker


def dead_sender():
    queue = context.Queue()
    child(die).join()
    queue.get()  # dead_sender


def die_holding(lock):
    with lock:
        die()


def dead_holder():
    lock = context.Lock()
    child(die_holding, lock).join()
    with lock:  # dead_holder
        pass


def stop():
    os.kill(os.getpid(), signal.SIGSTOP)


def stopped_worker():
    with concurrent.futures.ProcessPoolExecutor(1, mp_context=context) as executor:
        executor.submit(stop).result()  # stopped_worker


def hold(lock, meeting):
    with lock:
        meeting.wait()
        never.wait()


def enter():
    with LOCK:  # held_across_fork
        pass


def held_across_fork():
    meeting = threading.Barrier(2)
    spawn("holder", hold, LOCK, meeting)
    meeting.wait()
    process = multiprocessing.get_context("fork").Process(target=enter)
    process.start()
    process.join(3600)


def nested_futures():
    executor, meeting = concurrent.futures.ThreadPoolExecutor(2), threading.Barrier(2)

    def outer():
        meeting.wait()
        executor.submit(int).result()  # nested_futures

    concurrent.futures.wait([executor.submit(outer), executor.submit(outer)])


def own_loop(run=asyncio.run):
    async def main():
        loop = asyncio.get_running_loop()
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()  # own_loop

    run(main())


def own_uvloop():
    own_loop(__import__("uvloop").new_event_loop().run_until_complete)


def loop_and_worker():
    def work(loop):
        asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()

    async def main():
        executor = concurrent.futures.ThreadPoolExecutor(1)
        executor.submit(work, asyncio.get_running_loop()).result()  # loop_and_worker

    asyncio.run(main())


# The rest can go on, although their threads sleep in the same calls.


def slow_reader():
    def forward():
        for _ in iter(lambda: writer.stdout.read(10), b""):
            never.wait()

    writer = subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE)
    spawn("reader", forward)
    writer.wait()


def work_for_ever(_=None):
    never.wait()


def busy_pool():
    with context.Pool(2) as pool:
        pool.apply(work_for_ever)


def slow_input():
    def tasks():
        yield 1
        never.wait()

    with context.Pool(2) as pool:
        list(pool.imap(abs, tasks()))


def slow_callback():
    with context.Pool(1) as pool:
        pool.apply_async(abs, [1], callback=work_for_ever).get()


def idle_pools(depth=10):
    if depth:
        idle_pools(depth - 1)
    pool = context.Pool(4)
    executor = concurrent.futures.ProcessPoolExecutor(1, mp_context=context)
    pool.map(abs, range(4))
    executor.submit(abs, 1).result()
    never.wait()


def serve_until_told(connection):
    spawn("server", work_for_ever)
    connection.recv()


def awaits_order():
    ours, theirs = context.Pipe()
    with ours:
        child(serve_until_told, theirs).join()


def full_queue():
    queue = context.Queue(1)
    child(work_for_ever, queue)
    queue.put(1)
    queue.put(2)


def living_holder():
    lock, meeting = context.Lock(), context.Barrier(2)
    child(hold, lock, meeting)
    meeting.wait()
    with lock:
        pass


def acquired_after_fork():
    def keep():
        LOCK.acquire()
        meeting.wait()
        never.wait()

    meeting = threading.Barrier(2)
    if os.fork():
        os.wait()
    spawn("keeper", keep)
    meeting.wait()
    enter()


def queued_future():
    executor = concurrent.futures.ThreadPoolExecutor(2)
    executor.submit(work_for_ever)
    executor.submit(lambda: executor.submit(int).result()).result()


def released_in_block():
    def one():
        with a:
            a.release()
            released.set()
            meeting.wait()
            with b:
                pass

    def two():
        with b:
            meeting.wait()
            with a:
                pass

    a, b = threading.Lock(), threading.Lock()
    released, meeting = threading.Event(), threading.Barrier(3)
    spawn("one", one)
    spawn("two", two)
    released.wait()
    a.acquire()
    meeting.wait()
    never.wait()


if __name__ == "__main__":
    method, *scenes = sys.argv[1:]
    if method == "--scene":
        context = multiprocessing.get_context(scenes[0])
        globals()[scenes[1]]()
    else:
        command = [sys.executable, "-W", "ignore", __file__, "--scene", method]
        say({each: subprocess.Popen([*command, each]).pid for each in scenes})
        listen()
