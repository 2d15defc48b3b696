"""A logger is named after each request.

Cause: holder *loggerDict
"""

import logging

from load import repeat


def serve(number):
    for part in range(4):
        logging.getLogger(f"request-{number}-{part}").debug("begun")  # CAUSE


repeat(serve, 200)
