"""Maps one file again and again, which also opens it, and starts threads that never end."""

import mmap
import time

from common import held_lock, say, spawn

kept = []
say(__file__)
with open(__file__, "rb") as file:
    for turn in range(800):
        kept.append(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))
        if turn % 10 == 0:
            spawn("idle", held_lock().acquire)
        time.sleep(0.02)
time.sleep(1e6)
