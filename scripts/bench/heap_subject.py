"""heap_subject.py OBJECTS: holds that many, and says its longest gap at each line of input."""

import gc
import os
import select
import sys
import time


class Order:
    """Five objects."""

    def __init__(self, number: int) -> None:
        self.number = number + 1000
        self.name = f"order {number}"
        self.prices = [number / 2]


gc.disable()
ORDERS = {order.name: order for order in map(Order, range(int(sys.argv[1]) // 5))}
longest = 0.0
while True:
    print(longest, flush=True)
    longest, last = 0.0, time.monotonic()
    while not select.select([0], [], [], 0)[0]:
        for _ in range(1000):
            now = time.monotonic()
            longest, last = max(longest, now - last), now
    os.read(0, 1)
