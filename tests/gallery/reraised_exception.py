"""One exception is raised again and again, and its traceback grows each time.

Cause: holder __main__.UNAVAILABLE*
"""

import contextlib

from load import repeat

UNAVAILABLE = ConnectionError("the circuit is open")


def call(request):
    raise UNAVAILABLE  # CAUSE


def serve(number):
    with contextlib.suppress(ConnectionError):
        call(bytes(3000) + b"%d" % number)  # ALLOCATES


repeat(serve, 150)
