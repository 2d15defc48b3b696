"""A mutable default argument.

Cause: holder __main__.trace*
"""

from load import repeat


def trace(step, seen=[]):  # noqa: B006
    seen.append(f"step {step} " * 200)  # CAUSE
    return len(seen)


repeat(trace, 200)
