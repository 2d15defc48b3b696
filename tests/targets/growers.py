"""growers.py KIND: grows in a way that adding up the usual allocators does not explain.

It starts when it is told to, and answers each further line with the bytes that it has taken.
"""

import io
import mmap
import os
import queue
import select
import socket
import sys
import threading
import time

from common import listen, say

MIB = 2**20
kept = []
taken = 0
log = ""


def arrow():
    import pyarrow  # noqa: PLC0415

    return lambda: kept.append(pyarrow.repeat(1.5, MIB // 16)) or MIB // 2


def polars():
    import polars  # noqa: PLC0415

    return lambda: kept.append(polars.select(polars.int_range(MIB // 16))) or MIB // 2


def pandas():
    import pandas  # noqa: PLC0415

    text = "s\n" + "\n".join("x" * 250 + str(index) for index in range(2000))
    return lambda: kept.append(pandas.read_csv(io.StringIO(text))) or MIB // 2


def sqlalchemy():
    import sqlalchemy.orm  # noqa: PLC0415

    session = sqlalchemy.orm.Session(sqlalchemy.create_engine("sqlite://"))
    query = sqlalchemy.text("select hex(zeroblob(100000))")
    return lambda: kept.append(session.scalars(query).all()) or 200_000


def string():
    def step():
        global log  # noqa: PLW0603
        log += "x" * 50_000
        return 50_000

    return step


def short_threads():
    def step():
        for _ in range(8):
            thread = threading.Thread(target=lambda: kept.append(b"x" * (5000 + len(kept) % 2)))
            thread.start()
            thread.join()
        return 40_000

    return step


def receive(server):
    return server.recv(8192)


def behind_a_buffer():
    """The buffer of recv reaches into each new page, and is cut down before anything is kept."""
    client, server = socket.socketpair()

    def step():
        for _ in range(8):
            client.send(b"request")
            receive(server)
            kept.append(os.urandom(2000))
            for index in range(300):
                f"{index} {taken}".split()
        return 16_000

    return step


def arenas():
    """Each new thread frees all that it takes but its last block, which pins its arena."""

    def convert(done):
        pieces = [b"x" * (20_000 + index) for index in range(100)]
        kept.append(b"x" * (30_000 + len(pieces)))
        del pieces
        done.put(None)
        threading.Event().wait()

    def step():
        done = queue.SimpleQueue()
        threading.Thread(target=convert, args=(done,), daemon=True).start()
        done.get()
        time.sleep(0.15)
        return 2_000_000

    return step


def reservation():
    return lambda: kept.append(mmap.mmap(-1, 64 * MIB, flags=mmap.MAP_PRIVATE)) or 0


def fork(work):
    pid = os.fork()
    if not pid:
        work()
        os._exit(0)
    return pid


def fetch(labels, index):
    return len(labels[index])


def copies(in_master=True):
    labels = [f"{index:09}".ljust(200, "x") for index in range(400_000)]
    go = os.pipe()

    def work():
        while os.read(go[0], 1):
            for index in range(len(kept) * 1000, len(kept) * 1000 + 1000):
                fetch(labels, index % len(labels))
            kept.append(None)

    fork(work)
    fork(work)
    if not in_master:
        labels.clear()
    return lambda: os.write(go[1], b"xx") * len(labels)


def leak_in_worker(go):
    while os.read(go, 1):
        kept.append(b"x" * (200_000 + len(kept) % 2))


def one_among(idle):
    go, never = os.pipe(), os.pipe()
    for _ in range(idle):
        fork(lambda: os.read(never[0], 1))
    kept.append(fork(lambda: leak_in_worker(go[0])))
    return lambda: os.write(go[1], b"x") * 200_000


def short_life():
    for _ in range(30):
        kept.append(b"x" * (MIB + len(kept) % 2))
        time.sleep(0.01)
    time.sleep(0.1)


def recycled():
    return lambda: os.waitpid(fork(short_life), 0)[1]


KINDS = {
    **{each.__name__: each for each in (arrow, polars, pandas, sqlalchemy, string, short_threads)},
    **{each.__name__: each for each in (behind_a_buffer, arenas, reservation, copies, recycled)},
    "one_among_many": lambda: one_among(300),
    "copies_between_workers": lambda: copies(in_master=False),
    "master": lambda: one_among(0),
}


def handle(step):
    return step()


step = KINDS[sys.argv[1]]()
worker = kept[0] if kept else None
handle(step)
say(worker)
listen()
while True:
    taken += handle(step)
    if select.select([0], [], [], 0.02)[0]:
        listen()
        say(taken)
