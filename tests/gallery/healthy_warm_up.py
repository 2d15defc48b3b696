"""Loads its templates as they are first asked for, which takes a few seconds.

Cause: none
"""

from load import repeat

TEMPLATES = {}


def serve(number):
    if number % 800 not in TEMPLATES:
        TEMPLATES[number % 800] = f"template {number} " * 1500


repeat(serve, 200)
