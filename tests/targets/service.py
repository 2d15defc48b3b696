"""service.py: threads that wait for work, or stall when they are told to. It says their ids.

None of its waits is one that memspy knows by name. Each line of input names a function, which a
worker then runs, and is answered when it has started. "load" is answered when it is done.
"""

import asyncio
import ctypes
import itertools
import multiprocessing
import os
import signal
import socket
import threading
import time

from common import say, spawn

ours, theirs = socket.socketpair()
silent, _ = keep = socket.socketpair()
done = threading.Semaphore(0)
A, B = threading.Lock(), threading.Lock()
KEPT = []


def listen():
    """Takes no lock of sys.stdin, on which a forked worker would hang."""
    return (os.read(0, 64) or os._exit(0)).decode().strip()


def burn(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(1000))


def load():
    burn(0.02)
    done.release()


def query():
    silent.recv(1)  # query


def nap():
    time.sleep(3600)  # nap


def spin():
    count = 0
    while True:  # spin
        count += 1  # spin


def hog():
    spawn("asker", lambda: [time.sleep(0.01) for _ in iter(int, 1)])
    time.sleep(0.05)
    ctypes.PyDLL(None).pause()  # hog


def deadlock():
    def other():
        with B:
            meeting.wait()
            with A:  # deadlock
                pass

    meeting = threading.Barrier(2)
    spawn("other", other)
    with A:
        meeting.wait()
        with B:  # deadlock
            pass


def block_loop():
    async def main():
        await asyncio.sleep(0.05)
        time.sleep(3600)  # block_loop

    asyncio.run(main())


def grow(mebibytes=100):
    """Takes page faults all the time. Samples can miss a few bursts of a millisecond."""
    for _ in range(mebibytes << 8):
        KEPT.append(bytes(itertools.repeat(1, 4000)))  # grow


def grow_by_60():
    grow(60)


def grow_by_40():
    grow(40)


def jump_by_20():
    KEPT.append(b"x" * (20 << 20))


def receive():
    return theirs.recv(16).decode().strip()


def work():
    while True:
        job = receive()
        globals()[job]()


def periodic():
    while True:
        burn(0.01)
        time.sleep(1.5)


def ask_server():
    """A client whose server answers quickly, and then not at all."""

    def serve():
        for _ in range(8):
            server.recv(1)
            time.sleep(0.05)
            server.send(b"x")

    def ask():
        while True:
            client.send(b"x")
            client.recv(1)  # ask_server
            time.sleep(0.1)

    client, server = socket.socketpair()
    KEPT.append(server)
    spawn("server", serve)
    spawn("client", ask)


def lose_result():
    """Its wait is past the daemon's patience before anything is wrong."""
    multiprocessing.get_context("fork").Pool(1).apply(die_late)  # lose_result


def die_late():
    time.sleep(2.5)
    os._exit(1)


def answer_pings():
    """Works a little at each ping, so that it is seen working at first and then hardly ever."""

    def ping():
        while True:
            pinger.send(b"x")
            # Pings must not queue up on a busy machine, or it would never be seen to wait for one.
            answered.acquire()
            time.sleep(0.1)

    def pong(seconds):
        ponger.recv(1)
        burn(seconds)

    def cycle():
        for number in itertools.count():
            pong(0.03 if number < 6 else 0.0001)
            burn(0.015 if number < 6 else 0)
            answered.release()

    pinger, ponger = socket.socketpair()
    answered = threading.Semaphore(0)
    spawn("ping", ping)
    spawn("pong", cycle)


def start_up():
    """Waits for a database, and then for work."""

    def wait_for_database():
        for _ in range(8):
            time.sleep(0.05)

    def main():
        wait_for_database()
        silent.recv(1)

    spawn("consumer", main)


def back_off():
    def main():
        for _ in range(8):
            burn(0.02)
            time.sleep(0.05)
        time.sleep(3600)

    spawn("poller", main)


def use_pool():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply_async(time.sleep, (3600,))
        time.sleep(0.5)


def child():
    """Replaces a worker that has been killed."""
    for _ in range(2):
        pid = os.fork()
        if not pid:
            time.sleep(3600)
        say(pid)
        listen()
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


spawn("periodic", periodic)
say(spawn("worker", work).native_id)
while True:
    order = listen()
    if order == "child":
        child()
    for _ in range(25 if order == "load" else 1):
        ours.send(order.ljust(16).encode())
        if order == "load":
            done.acquire()
            time.sleep(0.03)
    if order != "hog":
        say()
