"""Leaks 92% at one line and 8% at another, from threads that come and go. Runs on Python 3.8."""

import time

from common import say, spawn

kept = []


def large():
    kept.append(bytes(range(200)) * 230)


def small():
    kept.append(bytes(range(200)) * 20)


def work():
    for _ in range(25):
        small()
        large()
        time.sleep(0.01)


say()
while True:
    spawn(None, work).join()
