"""cpu_users.py SCENE: uses the CPU, then says the kernel's figures by function and by thread."""

import collections
import hashlib
import os
import sys
import threading
import time

from common import say

SECONDS = 3
by_function = collections.Counter()
by_thread = collections.Counter()
waited = {}
megabyte = b"x" * (1 << 20)


def timed(function, *arguments):
    start = time.thread_time()
    function(*arguments)
    used = time.thread_time() - start
    by_function[function.__name__] += used
    by_thread[threading.get_native_id()] += used


def note_wait_for_cpu():
    with open("/proc/thread-self/schedstat") as file:
        waited[threading.get_native_id()] = int(file.read().split()[1]) / 1e9


def together(*jobs, then=lambda: None):
    def work(job):
        timed(*job)
        then()

    threads = [threading.Thread(target=work, args=[job]) for job in jobs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def computes(seconds):
    spin(seconds)


def lives_briefly():
    spin(0.002)


def hashes(seconds):
    while time.thread_time() < seconds:
        hashlib.sha256(megabyte).digest()


def polls():
    for _ in range(700):
        time.sleep(0.001)


def forks():
    if not os.fork():
        os._exit(0)


def fills(box):
    box.append(b"x" * (256 << 20))


def frees(box):
    box.clear()


def crowd():
    together(*[(hashes, 0.2)] * 16, then=note_wait_for_cpu)
    timed(computes, 1)
    note_wait_for_cpu()


def pollers():
    together(*[(polls,)] * 50, (computes, 1))


def brief_threads():
    while time.process_time() < SECONDS:
        together((lives_briefly,))
        timed(computes, 0.002)


def fork():
    ballast = b"x" * (512 << 20)
    while ballast and time.process_time() < SECONDS:
        timed(forks)
        os.wait()
        timed(computes, 0.01)


def munmap():
    while time.process_time() < SECONDS:
        box = []
        timed(fills, box)
        timed(frees, box)


globals()[sys.argv[1]]()
say({"functions": by_function, "threads": by_thread, "waited": sum(waited.values())})
