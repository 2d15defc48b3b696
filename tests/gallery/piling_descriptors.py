"""The descriptor of each temporary file stays open.

Cause: resource open descriptors
"""

import os
import tempfile

from load import repeat


def spool(number):
    _, path = tempfile.mkstemp()  # CAUSE
    os.unlink(path)


repeat(spool, 12)
