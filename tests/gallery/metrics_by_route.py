"""A few keys, whose lists grow.

Cause: holder __main__.LATENCIES*
"""

import collections
import random

from load import repeat

LATENCIES = collections.defaultdict(list)


def observe(route, seconds):
    LATENCIES[route].append(seconds)  # CAUSE


def serve(number):
    for _ in range(50):
        observe(random.choice(["/", "/cart", "/pay"]), random.random())  # ALLOCATES


repeat(serve, 200)
