"""A forked worker that leaks slowly. When told to, it collects garbage and so copies far more."""

import gc
import os
import threading
import time

from common import allow_tracing, listen, say

TABLE = [[number] for number in range(400_000)]
SESSIONS = []


def leak():
    while True:
        SESSIONS.append(os.urandom(1000))
        time.sleep(0.01)


gc.disable()
if os.fork() == 0:
    allow_tracing()
    threading.Thread(target=leak, daemon=True).start()
    say(os.getpid())
    listen()
    gc.collect()
    listen()
    os._exit(0)
os.wait()
