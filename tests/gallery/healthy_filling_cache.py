"""An lru_cache with a maxsize is still filling.

Cause: none
"""

import functools

from load import repeat


@functools.lru_cache(maxsize=50_000)
def render(number):
    return f"page {number} " * 200


repeat(render, 200)
