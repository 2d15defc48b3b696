"""The collector was turned off for speed, and requests make cycles.

Cause: garbage *
"""

import gc

from load import repeat


class Request:
    def __init__(self, number):
        self.body = b"%d" % number * 3000  # CAUSE
        self.on_close = self.close  # CAUSE

    def close(self):
        self.body = None


gc.disable()
repeat(Request, 100)
