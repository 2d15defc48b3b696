"""lru_cache on a method keeps each instance.

Cause: holder __main__.Invoice.total (lru_cache)
"""

import functools

from load import repeat


class Invoice:
    def __init__(self, number):
        self.rows = [{"sku": f"{number}-{n}", "cents": n} for n in range(12)]  # ALLOCATES

    @functools.lru_cache(maxsize=None)  # noqa: B019
    def total(self):
        return sum(row["cents"] for row in self.rows)


def serve(number):
    return Invoice(number).total()  # CAUSE


repeat(serve, 200)
