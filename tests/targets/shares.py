"""Spends 50, 30 and 20% of its CPU time in three functions, beside a thread that sleeps."""

import time

from common import say, spawn

ROUND = 0.01


def half(end):
    while time.thread_time() < end:
        sum(range(100))


def fifth(end):
    while time.thread_time() < end:
        sorted(range(100))


def sleeper():
    time.sleep(1e6)


# Thousands of lines long, and busy only at the far end, where a line is costliest to find.
exec(
    compile(
        "def long_third(end):\n    if end < 0:\n"
        + "        end += 1\n" * 5000
        + "    while time.thread_time() < end:\n        sum(range(100))\n",
        "long.py",
        "exec",
    )
)

spawn("sleeper", sleeper)
say({"half": 50, "long_third": 30, "fifth": 20, "sleeper": 0})
deadline = time.thread_time()
while True:
    for function, part in ((half, 0.5), (globals()["long_third"], 0.3), (fifth, 0.2)):
        deadline += ROUND * part
        function(deadline)
