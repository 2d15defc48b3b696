"""A forked worker that leaks. When told to, it reads what it inherited, and so copies far more."""

import os
import threading
import time

from common import allow_tracing, listen, say

# Few objects keep the snapshots brief, and so the watch and the leak small on any machine.
TABLE = [b"x" * size for size in [4000] * 25_000]
SESSIONS = []


def leak():
    while True:
        SESSIONS.append(os.urandom(20_000))
        time.sleep(0.01)


if os.fork() == 0:
    allow_tracing()
    threading.Thread(target=leak, daemon=True).start()
    say(os.getpid())
    listen()
    sum(map(len, TABLE))
    listen()
    os._exit(0)
os.wait()
