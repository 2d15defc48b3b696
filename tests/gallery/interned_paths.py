"""pathlib interns each part of a path, and Python 3.12.0 to 3.12.6 never free those.

Cause: holder (interned strings)*
Python: python-3.12.6
"""

import hashlib
import pathlib

from load import repeat

SPOOL = pathlib.PurePosixPath("spool")


def upload_name(number):
    for part in range(25):
        digest = hashlib.sha256(b"%d %d" % (number, part)).hexdigest()
        str(SPOOL / f"{digest}.part")  # CAUSE


repeat(upload_name, 200)
