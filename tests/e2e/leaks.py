"""Reads the verdict of --memory, and records until there is one."""

import re
from collections import namedtuple

from harness import MEMSPY, memspy, run, wait_until

UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
SIZE = r"([\d.]+ (?:B|KiB|MiB|GiB))"

Holder = namedtuple("Holder", "function bytes low high")


def size(text):
    number, unit = text.split()
    return float(number) * UNITS[unit]


def holders(verdict):
    rows = re.findall(rf"^ *{SIZE}  {SIZE} to {SIZE} +(\S+)", verdict, re.MULTILINE)
    return [Holder(function, *map(size, sizes)) for *sizes, function in rows]


def judged_seconds(verdict):
    found = re.search(r"(?:grew by .*?|No .*?) in ([\d.]+) s", verdict)
    return float(found[1]) if found else 0


def verdict_so_far(capture):
    """Empty until the capture has its first block."""
    command = [MEMSPY, "report", capture, "-f", "text"]
    return run(
        "sh", "-c", '"$@" 2>&1; sleep 0.4', "-", *command, capture_output=True
    ).stdout.decode()


def record_until(recording, capture, condition):
    """How long that takes depends on the machine."""

    def is_met():
        assert recording.poll() is None, recording.communicate()
        return condition(verdict_so_far(capture))

    wait_until(is_met, "a verdict")


def finish(recording, capture, *options):
    recording.terminate()
    assert recording.wait() == 0, recording.communicate()
    return memspy("report", capture, "-f", "text", *options).stdout
