"""A queue is filled faster than it is emptied.

Cause: holder __main__.JOBS*
"""

import queue
import threading
import time

from load import repeat

JOBS = queue.Queue()


def consume():
    while JOBS.get():
        time.sleep(0.02)


def submit(number):
    JOBS.put(b"%d" % number * 1500)  # CAUSE


threading.Thread(target=consume, daemon=True).start()
repeat(submit, 200)
