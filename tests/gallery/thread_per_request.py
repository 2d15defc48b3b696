"""Each request has a thread of its own, which ends at once.

Cause: holder __main__.AUDIT
"""

import threading

from load import repeat

AUDIT = []


def handle(number):
    AUDIT.append(f"request {number} " * 500)  # CAUSE


def accept(number):
    thread = threading.Thread(target=handle, args=[number])
    thread.start()
    thread.join()


repeat(accept, 80)
