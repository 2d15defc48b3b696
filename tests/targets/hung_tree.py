"""hung_tree.py METHOD SCENE...: runs each scene in a process of its own, and says their ids.

METHOD starts multiprocessing's children. A scene waits for no short timer, so once all of
its threads sleep, it is as stuck as it will get. The line to blame is marked with its name.
"""

import asyncio
import concurrent.futures
import contextlib
import fcntl
import multiprocessing.connection
import multiprocessing.pool
import os
import signal
import socket
import subprocess
import sys
import threading
import time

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


def held_across_fork(function=enter):
    meeting = threading.Barrier(2)
    spawn("holder", hold, LOCK, meeting)
    meeting.wait()
    process = multiprocessing.get_context("fork").Process(target=function)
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


def full_pipe_after_shell():
    command = "head -c 1000000 /dev/zero | cat; true"
    subprocess.Popen(command, shell=True, stdout=subprocess.PIPE).wait()  # full_pipe_after_shell


def both_pipes_full():
    cat = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    cat.stdin.write(LARGE.encode())  # both_pipes_full


def unflushed_request():
    cat = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    cat.stdin.write(b"request\n")
    cat.stdout.readline()  # unflushed_request


def heartbeat():
    while True:
        time.sleep(3600)


def leave_stale_slot(handed_over):
    """The last item stays in its slot of the value stack, as any freed object's address may."""
    len((0, 0, 0, 0, 0, handed_over.pop()))
    time.sleep(3600)


def full_pipe_and_heartbeat():
    writer = subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE)
    spawn("heartbeat", leave_stale_slot, [writer])
    writer.wait()  # full_pipe_and_heartbeat


def expect_alarm():
    signal.signal(signal.SIGALRM, lambda *_: sys.exit())
    signal.alarm(3600)


def full_pipe_with_alarm():
    expect_alarm()
    full_pipe()


def joined_with_alarm():
    lock = threading.RLock()
    expect_alarm()
    with lock:
        spawn("taker", lock.acquire).join()


def idle_workers():
    queue = context.Queue()
    workers = [child(queue.get) for _ in range(3)]
    workers[0].join()  # idle_workers


def answer(tasks, results):
    while True:
        results.put(die(tasks.get()))


def dead_sibling(reaps=False):
    tasks, results = context.Queue(), context.Queue()
    workers = [child(answer, tasks, results) for _ in range(4)]
    tasks.put(3)
    if reaps:
        multiprocessing.connection.wait([each.sentinel for each in workers])
        while all(each.is_alive() for each in workers):
            time.sleep(0.01)
    results.get()  # dead_sibling


def dead_sibling_reaped():
    dead_sibling(reaps=True)


def finish(tasks):
    while True:
        die(tasks.get())
        tasks.task_done()


def dead_consumer(workers=1, tasks=(3,)):
    queue = context.JoinableQueue()
    for _ in range(workers):
        child(finish, queue)
    for task in tasks:
        queue.put(task)
    queue.join()  # dead_consumer


def dead_consumer_of_three():
    dead_consumer(workers=3)


def dead_consumer_with_backlog():
    dead_consumer(tasks=(3, LARGE))


def fork_with_heartbeat():
    def beat_and_enter():
        spawn("heartbeat", heartbeat)
        with LOCK:  # fork_with_heartbeat
            pass

    held_across_fork(beat_and_enter)


def nested_futures_and_thread():
    spawn("heartbeat", heartbeat)
    nested_futures()


def nested_thread_pool():
    def outer(_):
        meeting.wait()
        pool.apply(int)  # nested_thread_pool

    pool, meeting = multiprocessing.pool.ThreadPool(2), threading.Barrier(2)
    pool.map(outer, range(2), 1)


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


def reader_on_stdin():
    writer = subprocess.Popen(["head", "-c", "1000000", "/dev/zero"], stdout=subprocess.PIPE)
    subprocess.Popen(["sleep", "3600"], stdin=writer.stdout)
    writer.wait()


def reader_in_for():
    def forward():
        for _ in handed_over.pop():
            never.wait()

    writer = subprocess.Popen(["seq", "1000000"], stdout=subprocess.PIPE)
    handed_over = [writer.stdout]
    spawn("reader", forward)
    writer.wait()


def idle_until_interrupt():
    queue = context.Queue()
    with contextlib.suppress(KeyboardInterrupt):
        child(queue.get).join()


def cancelled_later():
    def outer():
        future = executor.submit(int)
        threading.Timer(3600, future.cancel).start()
        future.result()

    executor = concurrent.futures.ThreadPoolExecutor(1)
    executor.submit(outer).result()


class Database:
    lock = threading.Lock()


def begin():
    Database.lock.acquire()


def begun_after_fork():
    def transact():
        begin()
        time.sleep(3600)

    if os.fork():
        os.wait()
    spawn("transaction", transact)
    while not Database.lock.locked():
        time.sleep(0.01)
    with Database.lock:
        pass


def gate_of_thread():
    gate = context.Lock()
    gate.acquire()
    threading.Timer(3600, gate.release).start()
    child(gate.acquire).join()


def open_later(gate):
    never.wait()
    gate.release()


def gate_of_process():
    gate = context.Lock()
    gate.acquire()
    child(open_later, gate)
    child(gate.acquire).join()


def consume_slowly(queue):
    work_for_ever(queue.get())


def slow_consumer():
    queue = context.JoinableQueue()
    child(die)
    child(consume_slowly, queue)
    queue.put(1)
    queue.join()


def consumer_thread():
    queue = context.JoinableQueue()
    spawn("consumer", consume_slowly, queue)
    queue.put(1)
    queue.join()


def busy_thread_pool():
    pool = multiprocessing.pool.ThreadPool(2)
    pool.apply_async(work_for_ever)
    pool.apply(lambda: pool.apply(int))


def thread_pool_callback():
    pool = multiprocessing.pool.ThreadPool(1)
    first = pool.apply_async(int, callback=work_for_ever)
    pool.apply(first.get)


if __name__ == "__main__":
    method, *scenes = sys.argv[1:]
    if method == "--scene":
        context = multiprocessing.get_context(scenes[0])
        globals()[scenes[1]]()
    else:
        command = [sys.executable, "-W", "ignore", __file__, "--scene", method]
        say({each: subprocess.Popen([*command, each]).pid for each in scenes})
        listen()
