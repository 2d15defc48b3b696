"""Each client starts a thread that nothing stops.

Cause: resource threads
"""

import threading

from load import repeat


class Client:
    def __init__(self):
        self.closed = threading.Event()
        threading.Thread(target=self.closed.wait, daemon=True).start()  # CAUSE


repeat(lambda number: Client(), 15)
