"""One of four workers has a sticky client that makes it leak.

Cause: holder __main__.SESSIONS
"""

import os

from load import repeat

SESSIONS = {}


def serve(number):
    session = {"token": f"{number:x}" * 1000}  # ALLOCATES
    if worker == 2:
        SESSIONS[number] = session  # CAUSE


for worker in range(4):  # noqa: B007
    if os.fork() == 0:
        repeat(serve, 150)
os.wait()
