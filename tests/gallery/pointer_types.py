"""ctypes keeps each type that it has made a pointer type for, before Python 3.14.

Cause: holder _ctypes._pointer_type_cache
Python: data
"""

import ctypes

from load import repeat


def parse(number):
    class Packet(ctypes.Structure):  # ALLOCATES
        _fields_ = [("kind", ctypes.c_uint16), ("body", ctypes.c_char * 64)]

    return ctypes.POINTER(Packet)  # CAUSE


repeat(parse, 120)
