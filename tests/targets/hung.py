"""hung.py LIBRARY SCENE: gets stuck, and says its threads' ids. LIBRARY is built from stuck.c."""

import _imp
import concurrent.futures
import contextlib
import ctypes
import faulthandler
import fcntl
import io
import mmap
import multiprocessing
import os
import queue
import select
import socket
import subprocess
import sys
import threading
import time

from common import held_lock, listen, say, spawn

library = ctypes.CDLL(sys.argv[1])
with_gil = ctypes.PyDLL(sys.argv[1])
never = threading.Event()
entered = threading.Semaphore(0)
facts = {}


def start(name, function, *arguments):
    thread = spawn(name, function, *arguments)
    facts[name] = thread.native_id
    return thread


def one_then_other(first, second, meeting):
    with first:
        meeting.wait()
        with second:
            pass


def cycle(name, *managers):
    meeting = threading.Barrier(len(managers))
    for n, manager in enumerate(managers):
        following = managers[(n + 1) % len(managers)]
        start(
            f"{name}-{n}",
            lambda a=manager, b=following: one_then_other(a(), b(), meeting),
        )


def always(value):
    return lambda: value


def wrapped(lock):
    @contextlib.contextmanager
    def locked():
        with lock:
            yield

    return locked


def stacked(lock):
    @contextlib.contextmanager
    def locked():
        with contextlib.ExitStack() as stack:
            stack.enter_context(lock)
            yield

    return locked


def mutex(number):
    @contextlib.contextmanager
    def taken():
        library.take(number)
        yield

    return taken


def twice(lock):
    with lock, lock:
        pass


def import_cycle():
    """One imports a module that wants a lock, whose holder wants the module."""
    sys.cycle = lock, meeting = threading.RLock(), threading.Barrier(2)
    with open("needs_lock.py", "w") as module:
        module.write("import sys\nsys.cycle[1].wait()\nsys.cycle[0].acquire()\n")
    sys.path.insert(0, os.getcwd())

    def import_under_lock():
        with lock:
            meeting.wait()
            __import__("needs_lock")

    start("import-0", __import__, "needs_lock")
    start("import-1", import_under_lock)


def join_cycle():
    lock = threading.RLock()

    def join_under_lock():
        with lock:
            start("join-1", lock.acquire).join()

    start("join-0", join_under_lock)
    while "join-1" not in facts:
        time.sleep(0.01)


def deadlocks():
    cycle("rlock", *(always(threading.RLock()) for _ in range(3)))
    cycle("lock", always(threading.Lock()), always(threading.Lock()))
    cycle("wrapped", wrapped(threading.Lock()), always(threading.Condition(threading.Lock())))
    cycle("stacked", stacked(threading.Lock()), always(threading.Lock()))
    cycle("mutex", *map(mutex, range(4)))
    start("self-0", twice, threading.Lock())
    start("bystander", never.wait)
    join_cycle()
    import_cycle()


def global_import_lock():
    @contextlib.contextmanager
    def importing():
        _imp.acquire_lock()
        yield

    cycle("import", importing, always(threading.RLock()))


def sit_on_gil(name):
    getattr(with_gil, name)()


def gil_deadlock(switch_interval=None):
    if switch_interval:
        sys.setswitchinterval(float(switch_interval))
    start("gil-0", library.take_until_wanted)
    start("gil-1", lambda: (time.sleep(0.3), sit_on_gil("want")))


def tick():
    while True:
        time.sleep(0.001)


def hog(name):
    start("ticker", tick)
    start("hog", lambda: (time.sleep(0.3), sit_on_gil(name)))


def abandoned():
    lock, gone = threading.RLock(), threading.Event()
    start("waiter", lambda: (gone.wait(), lock.acquire()))
    # A later thread would get this one's id, and so own the lock.
    spawn("quitter", lock.acquire).join()
    gone.set()


def look_alikes():
    """Waits that someone else can end."""

    def hand_off(lock):
        with lock:
            lock.acquire()

    shared = ctypes.byref(ctypes.c_char.from_buffer(mmap.mmap(-1, 4096)))
    taken, ending = os.pipe(), os.pipe()
    facts["child"] = os.fork()
    if not facts["child"]:
        os.close(ending[1])
        library.take_at(shared, 1)
        os.write(taken[1], b".")
        os.read(ending[0], 1)
        os._exit(0)
    os.read(taken[0], 1)
    start("shared", library.take_at, shared, 0)
    start("handoff", hand_off, threading.Lock())


def recursion():
    def descend(depth):
        return sorted([depth - 1], key=descend) if depth else never.wait()

    threading.stack_size(8 << 20)  # musl gives a thread only 128 KiB
    start("deep", descend, 50)


def hold(manager):
    with manager:
        entered.release()
        never.wait()


def after_its_block(lock):
    with lock:
        pass
    entered.release()
    never.wait()


def await_condition(condition):
    with condition:
        condition.wait()


def enter(manager):
    with manager:
        pass


class StuckFile(io.RawIOBase):
    def writable(self):
        return True

    def write(self, data):
        entered.release()
        never.wait()


def python_waits():
    rlock, lock, unowned, left = threading.RLock(), threading.Lock(), held_lock(), threading.Lock()
    full, file = queue.Queue(1), io.BufferedWriter(StuckFile(), 1)
    full.put(0)
    # Its waiter is inside a block, yet has given the lock up.
    condition = threading.Condition(threading.Lock())
    start("condition", await_condition, condition)
    while not condition._waiters:
        time.sleep(0.01)
    condition.acquire()
    holder = start("holds rlock", hold, rlock)
    start("holds lock", hold, lock)
    start("has left", after_its_block, left)
    start("holds file", file.write, b"text")
    for _ in range(4):
        entered.acquire()
    left.acquire()
    library.take(0)
    facts["addresses"] = {"rlock": id(rlock), "lock": id(lock), "event": id(never), "put": id(full)}
    for name, *call in [
        ("rlock", enter, rlock),
        ("lock", enter, lock),
        ("timed", lambda: rlock.acquire(timeout=1000)),
        ("unowned", unowned.acquire),
        ("left", enter, left),
        ("given up", enter, condition),
        ("file", file.write, b"more"),
        ("event", never.wait),
        ("get", queue.Queue().get),
        ("simple", queue.SimpleQueue().get),
        ("put", full.put, 1),
        ("done", full.join),
        ("join", holder.join),
        ("semaphore", threading.Semaphore(0).acquire),
        ("barrier", threading.Barrier(2).wait),
        ("future", concurrent.futures.Future().result),
        ("process", multiprocessing.get_context("fork").Semaphore(0).acquire),
        ("mutex", library.take, 0),
    ]:
        start(name, *call)
    started = ctypes.c_ulong()
    ctypes.CDLL(None).pthread_create(ctypes.byref(started), None, ctypes.CDLL(None).pause, None)
    start("pthread", library.join, started)


def system_calls():
    server = socket.create_server(("127.0.0.1", 0))
    client = socket.create_connection(server.getsockname())
    facts["served"] = server.accept()[0].detach()
    local = socket.socket(socket.AF_UNIX)
    local.bind("local.sock")
    local.listen()
    reader = os.pipe()[0]
    os.mkfifo("fifo")
    locks = [os.open("lock", os.O_CREAT) for _ in range(2)]
    fcntl.flock(locks[0], fcntl.LOCK_EX)
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    poll, epoll = select.poll(), select.epoll()
    poll.register(reader, select.POLLIN)
    epoll.register(client, select.EPOLLIN)
    facts.update(server=server.getsockname()[1], client=client.getsockname()[1], child=child.pid)
    facts.update(pipe=reader, pipe_inode=os.fstat(reader).st_ino)
    for name, *call in [
        ("accept", server.accept),
        ("recv", client.recv, 1),
        ("unix", local.accept),
        ("read", os.read, reader, 1),
        ("open", os.open, "fifo", os.O_RDONLY),
        ("flock", fcntl.flock, locks[1], fcntl.LOCK_EX),
        ("wait", child.wait),
        ("poll", poll.poll),
        ("epoll", epoll.poll),
        ("select", select.select, [reader, server], [], []),
        ("sleep", time.sleep, 1000),
    ]:
        start(name, *call)


def healthy():
    """Threads that contend for the GIL and for locks, always in one order, and get on."""
    locks = [threading.Lock(), threading.RLock(), threading.Lock()]

    def work(first):
        while True:
            with locks[first], locks[first + 1]:
                sorted(range(2000), key=str)
                time.sleep(0)

    for n in range(6):
        start(f"worker-{n}", work, n % 2)


def idle_pool():
    jobs = queue.Queue()
    for n in range(500):
        start(f"worker-{n}", jobs.get)
    for n in range(5):
        start(f"reader {n * 2}", os.read, os.pipe()[0], 1)


def shutdown(*holds_lock):
    lock = threading.RLock()
    lock.acquire()
    threading.Thread(target=never.wait).start()
    start("daemon", lock.acquire)
    if holds_lock:
        threading.Thread(target=lock.acquire, name="worker").start()
    say(facts)
    sys.exit()


def crash(*with_handler):
    if with_handler:
        faulthandler.enable()

    def handle(request):
        listen()
        return with_gil.look_up(None)

    cycle("rlock", always(threading.RLock()), always(threading.RLock()))
    start("handler", handle, {"user": 7})
    say(facts)
    never.wait()


globals()[sys.argv[2]](*sys.argv[3:])
say(facts)
listen()
