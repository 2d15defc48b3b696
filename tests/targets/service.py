"""service.py: threads that wait for work, or stall when they are told to. It says their ids.

None of its waits is one that memspy knows by name. Each line of input names a function, which a
worker then runs, and is answered when it has started. "load" is answered when it is done.
"""

import asyncio
import ctypes
import os
import signal
import socket
import threading
import time

from common import listen, say, spawn

ours, theirs = socket.socketpair()
silent, _ = keep = socket.socketpair()
done = threading.Semaphore(0)
A, B = threading.Lock(), threading.Lock()
KEPT = []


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


def grow():
    for _ in range(50):
        KEPT.append(b"x" * (2 << 20))  # grow
        burn(0.02)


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
