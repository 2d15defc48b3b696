"""The main thread allocates, while another runs an event loop that works between short waits."""

import asyncio
import os
import threading

from common import say


async def serve():
    while True:
        await asyncio.sleep(0.002)
        os.urandom(500_000)


threading.Thread(target=asyncio.run, args=[serve()], daemon=True).start()
say()
while True:
    os.urandom(500_000)
