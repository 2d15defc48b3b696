"""A C function returns memory that the caller should free.

Cause: native *
"""

import ctypes
import json

from load import repeat

libc = ctypes.CDLL(None)
libc.strdup.restype = ctypes.c_char_p


def normalize(number):
    json.loads(json.dumps([{"id": each} for each in range(100)]))
    return libc.strdup(b"%d" % number * 2000)  # CAUSE


repeat(normalize, 150)
