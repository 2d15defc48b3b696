"""Builds and drops tens of megabytes, as fast as it can.

Cause: none
"""

import json
import random

from load import repeat


def serve(number):
    rows = [{"id": row, "name": f"row {row}"} for row in range(random.randrange(30_000))]
    return json.loads(json.dumps(rows))


repeat(serve, 1000)
