"""Forked workers read a table of the master's, and so copy its pages.

Cause: copy-on-write *
"""

import os

from load import repeat

TABLE = [f"customer {number}" * 4 for number in range(1_500_000)]


def look_up(number):
    start = number * 400 % len(TABLE)
    return sum(map(len, TABLE[start : start + 400]))  # CAUSE


if os.fork() == 0:
    repeat(look_up, 50)
os.wait()
