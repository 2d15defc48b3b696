"""task_subject.py idle|busy COUNT: tasks that wait three calls deep, perhaps beside brief ones."""

import asyncio
import sys


async def query() -> None:
    await asyncio.sleep(10**6)


async def handle() -> None:
    await query()


async def main() -> None:
    tasks = [asyncio.create_task(handle()) for _ in range(int(sys.argv[2]))]
    await asyncio.sleep(0)
    # The line comes once this task waits, which takes a while with many tasks to wait for.
    asyncio.get_running_loop().call_soon(lambda: print(flush=True))
    while sys.argv[1] == "busy":
        await asyncio.gather(*(asyncio.sleep(0) for _ in range(50)))
    await asyncio.wait(tasks)


asyncio.run(main())
