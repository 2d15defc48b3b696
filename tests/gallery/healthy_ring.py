"""A deque with a maxlen is still filling.

Cause: none
"""

import collections

from load import repeat

RECENT = collections.deque(maxlen=40_000)
repeat(lambda number: RECENT.append(f"line {number} " * 200), 200)
