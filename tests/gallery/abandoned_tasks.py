"""asyncio.wait leaves a task pending, and nothing cancels it.

Cause: holder *closed._waiters
"""

import asyncio

from load import repeat_async


class Channel:
    async def call(self, number):
        reply = asyncio.create_task(asyncio.sleep(0, number))
        closing = asyncio.create_task(self.closed.wait())  # CAUSE
        await asyncio.wait([reply, closing], return_when=asyncio.FIRST_COMPLETED)


async def main():
    CHANNEL.closed = asyncio.Event()
    await repeat_async(CHANNEL.call, 500)


CHANNEL = Channel()
asyncio.run(main())
