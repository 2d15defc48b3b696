"""An LRU cache is full, and replaces an entry at each request.

Cause: none
"""

import collections

from load import repeat

CACHE = collections.OrderedDict((-key, bytes(2000) + b"x") for key in range(1, 3000))


def serve(number):
    CACHE[number] = bytes(2000) + b"x"
    CACHE.popitem(last=False)


repeat(serve, 500)
