"""Splits its CPU time among Python and two long calls, and answers each line with the shares."""

import ctypes
import os
import select
import time

from common import listen, say

zero = os.open("/dev/zero", os.O_RDONLY)
buffer = bytearray(30_000_000)


def without_gil():
    os.readv(zero, [buffer])


def with_gil():
    getrandom(pointer, 500_000, 0)


def in_python():
    return sum(number * number for number in range(30_000))


getrandom = ctypes.PyDLL(None).getrandom
pointer = (ctypes.c_char * len(buffer)).from_buffer(buffer)
seconds = dict.fromkeys([without_gil, with_gil, in_python], 0)
say()
while True:
    for function in seconds:
        start = time.thread_time()
        function()
        seconds[function] += time.thread_time() - start
    if select.select([0], [], [], 0)[0]:
        listen()
        say({each.__name__: 100 * part / sum(seconds.values()) for each, part in seconds.items()})
        seconds = dict.fromkeys(seconds, 0)
