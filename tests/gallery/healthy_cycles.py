"""Each request leaves a cycle, and the collector keeps up.

Cause: none
"""

from load import repeat


def serve(number):
    for _ in range(20):
        node = {"body": "x" * 300 + str(number)}
        node["self"] = node


repeat(serve, 300)
