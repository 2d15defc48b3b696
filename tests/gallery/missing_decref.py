"""ujson before 5.12.1 keeps its text when writing fails.

Cause: extension (no owner found)*
Python: data
"""

import contextlib

import ujson
from load import repeat

REPORT = [{"id": number, "state": "shipped"} for number in range(1500)]


class Peer:
    def write(self, text):
        raise BrokenPipeError


def reply(number):
    with contextlib.suppress(BrokenPipeError):
        ujson.dump(REPORT, Peer())  # CAUSE


repeat(reply, 25)
