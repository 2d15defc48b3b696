"""Records a target for the tests of the account, the peak and the ends, and reads the result."""

import json
from contextlib import contextmanager

from harness import WITH_PRIORITY, memspy, wait_sampling
from leaks import record_for

CAPTURE = "memory.mspy"
MIB = 2**20


@contextmanager
def recording(background, target, *options, prefix=(), **more):
    """With priority, since a step that is over while memspy waits for a CPU has no line."""
    prefix = [*WITH_PRIORITY, *prefix]
    process = background("attach", target.pid, "-o", CAPTURE, *options, prefix=prefix, **more)
    wait_sampling(process)
    if "--memory" in options:
        record_for(process, CAPTURE, 0.1)
    yield process
    process.terminate()
    process.said = process.communicate()[1]
    assert process.returncode == 0, process.said


def summary(*options, capture=CAPTURE):
    return json.loads(memspy("report", capture, "-f", "json", *options).stdout)


def text(*options):
    return memspy("report", CAPTURE, "-f", "text", *options).stdout


def functions_of(line):
    return [frame["function"] for frame in line["frames"]]
