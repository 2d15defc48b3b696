"""Each thread of a pool frees a large batch but for its last block, and malloc keeps the rest.

Cause: fragmentation *
"""

import threading

from load import repeat

TOTALS = []


def sum_up(stop):
    batch = [bytes(3000) + b"x" for _ in range(1500)]  # CAUSE
    TOTALS.append(batch[-1])
    del batch
    stop.wait()


def serve(number):
    if number % 20 == 0 and number < 300:
        threading.Thread(target=sum_up, args=[threading.Event()], daemon=True).start()


repeat(serve, 10)
