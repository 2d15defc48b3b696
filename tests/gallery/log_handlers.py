"""A handler is added for each request.

Cause: holder *handlers
"""

import io
import logging

from load import repeat

log = logging.getLogger("shop")


def serve(number):
    handler = logging.StreamHandler(io.StringIO("x" * 2000))  # ALLOCATES
    log.addHandler(handler)  # CAUSE
    log.debug("request %d", number)


repeat(serve, 60)
