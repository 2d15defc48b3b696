"""Each connection starts a task that outlives it.

Cause: holder task*heartbeat*
"""

import asyncio

from load import repeat_async


async def heartbeat(buffer):
    while buffer:
        await asyncio.sleep(3600)


async def connect(number):
    asyncio.ensure_future(heartbeat(bytearray(8000)))  # CAUSE


asyncio.run(repeat_async(connect, 80))
