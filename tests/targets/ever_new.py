"""ever_new.py LIBRARY FOLDER: compiles code, starts threads and loads libraries, all new each time.

For each number on its input it does that many rounds, then answers.
"""

import _ctypes
import ctypes
import itertools
import os
import struct
import sys

from common import listen, say, spawn

with open(sys.argv[1], "rb") as file:
    IMAGE = file.read()
BUILD_ID = IMAGE.index(struct.pack("<III4s", 4, 20, 3, b"GNU")) + 16


def one_round(number):
    path = os.path.join(sys.argv[2], f"lib{number}.so")
    with open(path, "wb") as file:
        file.write(IMAGE[:BUILD_ID] + struct.pack("<I", number) + IMAGE[BUILD_ID + 4 :])
    library = ctypes.CDLL(path)
    os.unlink(path)
    namespace = {}
    exec(f"def made_{number}():\n    for _ in range(100000): pass", namespace)
    library.public_hop(ctypes.CFUNCTYPE(None)(namespace[f"made_{number}"]))
    _ctypes.dlclose(library._handle)


numbers = itertools.count()
say()
while True:
    for number in itertools.islice(numbers, int(listen())):
        spawn("round", one_round, number).join()
    say()
