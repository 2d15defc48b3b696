"""One of two paths forgets to remove its entry from a table that both use.

Cause: holder __main__.HUB.pending
"""

from load import repeat


class Hub:
    def __init__(self):
        self.pending = {}

    def call(self, key):
        self.pending[key] = bytes(9000)
        del self.pending[key]

    def notify(self, key):
        self.pending[key] = bytes(9000)  # CAUSE


def serve(number):
    for part in range(8):
        HUB.call((number, part))
    HUB.notify(number)


HUB = Hub()
repeat(serve, 60)
