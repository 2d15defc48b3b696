"""Gathers a batch for a few seconds, and flushes it.

Cause: none
"""

from load import repeat

BATCH = []


def serve(number):
    BATCH.append(f"row {number} " * 1000)
    if len(BATCH) == 330:
        BATCH.clear()


repeat(serve, 100)
