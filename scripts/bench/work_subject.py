"""work_subject.py GAUGES WORKLOAD subject|reference: repeats one piece of work, and leaks a little.

It keeps the count in the file GAUGES. A reference works for a tenth of the time, and also keeps the
nanoseconds of CPU time that this took.
"""

import ctypes
import json
import mmap
import queue
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from importlib import import_module

PR_SET_PTRACER = 0x59616D61
WORK, NANOSECONDS = 0, 1
TURN_NANOSECONDS = 5_000_000
BREAK_SECONDS = 0.045
ROUNDS_TO_A_LEAK = 8
FAULTED_BYTES = 1 << 20

ORDERS = [{"number": number, "customer": f"customer {number}"} for number in range(40)]


def copying() -> Callable[[], object]:
    source, copy = bytearray(300_000), bytearray(300_000)
    return lambda: copy.__setitem__(slice(None), source)


def reading() -> Callable[[], object]:
    file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
    file.write(bytes(1 << 20))
    return lambda: (file.seek(0), b"body: " + file.read())


def numpy() -> Callable[[], object]:
    values = import_module("numpy").arange(80_000.0)

    def work() -> object:
        return (values.copy() * 3 + values).sum()

    return work


def faulting() -> None:
    """Takes a page fault for every 4 KiB, as fast as the kernel can serve them."""
    with mmap.mmap(-1, FAULTED_BYTES, flags=mmap.MAP_PRIVATE) as pages:
        pages[:: mmap.PAGESIZE] = bytes(FAULTED_BYTES // mmap.PAGESIZE)


def round_trip() -> object:
    return json.loads(json.dumps(ORDERS))


def through_queue() -> Callable[[], object]:
    requests: queue.SimpleQueue[None] = queue.SimpleQueue()
    answers: queue.SimpleQueue[object] = queue.SimpleQueue()

    def serve() -> None:
        while True:
            requests.get()
            answers.put(round_trip())

    def ask() -> object:
        requests.put(None)
        return answers.get()

    for _ in range(4):
        threading.Thread(target=serve, daemon=True).start()
    return ask


def main(path: str, workload: str, role: str) -> None:
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)
    with open(path, "r+b") as file:
        gauges = memoryview(mmap.mmap(file.fileno(), 0)).cast("q")
    makers = {"copying": copying, "reading": reading, "numpy": numpy, "queue": through_queue}
    functions: dict[str, Callable[[], object]] = {"faulting": faulting}
    work = makers[workload]() if workload in makers else functions.get(workload, round_trip)
    kept = []
    print(flush=True)
    while True:
        start = time.process_time_ns()
        end = time.monotonic_ns() + TURN_NANOSECONDS
        while time.monotonic_ns() < end:
            work()
            gauges[WORK] += 1
            if gauges[WORK] % ROUNDS_TO_A_LEAK == 0:
                kept.append(f"{gauges[WORK]:200}")
        if role == "reference":
            gauges[NANOSECONDS] += time.process_time_ns() - start
            time.sleep(BREAK_SECONDS)


if __name__ == "__main__":
    main(*sys.argv[1:])
