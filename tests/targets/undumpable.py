"""Asks the kernel not to let anyone without privileges inspect it."""

import ctypes

from common import listen, say

PR_SET_DUMPABLE = 4

ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
say()
listen()
