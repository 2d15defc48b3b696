"""Parks one thread in an interpreter that it made, and another in one that the main thread made."""

import sys

from common import listen, say, spawn

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

SOURCE = """
import os, time
def inside_{0}():
    os.write(1, b"null\\n") and time.sleep(1e6)
inside_{0}()
"""


def own():
    interpreters.run_string(interpreters.create(), SOURCE.format("own"))


def borrowed(interpreter):
    interpreters.run_string(interpreter, SOURCE.format("borrowed"))


say()
spawn("own", own)
listen()
if sys.version_info >= (3, 10):
    spawn("borrowed", borrowed, interpreters.create())
listen()
