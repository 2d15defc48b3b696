"""Loads a table and forks three workers. When asked, the last of them keeps 20 MB more."""

import os
import subprocess

from common import allow_tracing, listen, say

TABLE = [str(number) * 10 for number in range(200_000)]
SEEN = []
answers, answer = os.pipe()
workers = []
for _ in range(3):
    orders, order = os.pipe()
    workers.append(os.fork())
    if not workers[-1]:
        allow_tracing()
        os.close(order)
        while os.write(answer, b".") and os.read(orders, 1):
            SEEN.extend(b"x" * 10_000 + bytes([number % 256]) for number in range(2000))
        os._exit(0)
    os.read(answers, 1)
other = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
while True:
    say(workers)
    listen()
    os.write(order, b".")
    os.read(answers, 1)
