"""Many parked threads. One of them moves to another wait when it is told to."""

import threading

from common import held_lock, listen, say, spawn

told = threading.Semaphore(0)


def first_wait():
    told.acquire()


def second_wait():
    held_lock().acquire()


def mover():
    first_wait()
    second_wait()


for number in range(30):
    spawn(f"parked-{number}", held_lock().acquire)
spawn("mover", mover)
say()
listen()
told.release()
say()
listen()
