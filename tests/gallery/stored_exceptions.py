"""Exceptions are kept, and with them the variables of their frames.

Cause: holder __main__.FAILURES
"""

from load import repeat

FAILURES = []


def parse(number):
    body = bytes(10_000) + b"%d" % number  # ALLOCATES
    raise ValueError(len(body))


def serve(number):
    try:
        parse(number)
    except ValueError as error:
        FAILURES.append(error)  # CAUSE


repeat(serve, 60)
