"""Thousands of short tasks come and go.

Cause: none
"""

import asyncio
import random

from load import repeat_async

RUNNING = set()


async def fetch():
    body = bytes(5000) + b"x"
    await asyncio.sleep(random.random() / 2)
    return body


async def accept(number):
    for _ in range(10):
        task = asyncio.ensure_future(fetch())
        RUNNING.add(task)
        task.add_done_callback(RUNNING.discard)


asyncio.run(repeat_async(accept, 100))
