"""grower.py [SECONDS]: keeps two megabytes a second at one line, and does little else."""

import sys
import time

from common import say

kept = []


def grow():
    kept.append(b"x" * (10_000 + len(kept) % 2))


say()
end = time.monotonic() + float(sys.argv[1] if sys.argv[1:] else "inf")
while time.monotonic() < end:
    grow()
    time.sleep(0.005)
