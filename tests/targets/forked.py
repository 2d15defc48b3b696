"""Fills its heaps and forks, as a server does before its workers start. The child is the target."""

import os

from common import allow_tracing, listen, say

kept = [[str(n) for n in range(300_000)], [bytes(1000) for _ in range(20_000)]]
if os.fork():
    os.wait()
else:
    allow_tracing()
    # The kernel makes another mapping for what a child adds to the heap.
    kept.append([bytearray(1000) for _ in range(3000)])
    say(os.getpid())
    while True:
        listen()
