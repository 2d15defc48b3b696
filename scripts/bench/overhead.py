"""What --memory costs, as the work that a program gets done.

A virtual machine's speed drifts by more than is to be measured. So a second copy of the program
works on the same core for a tenth of the time, unprofiled, and the first is measured against it.
"""

from __future__ import annotations

import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tools import MEMSPY, PEERS
from trial import GAUGES, HERE, TOOL_CORE, Target, pinned, running

WORKLOADS = ["copying", "reading", "numpy", "json", "queue", "faulting"]
QUIET_SECONDS = 8


@contextmanager
def working(workload: str, role: str) -> Iterator[Target]:
    with tempfile.NamedTemporaryFile() as gauges:
        gauges.truncate(GAUGES.size)
        command = [PEERS / "python", "-B", HERE / "work_subject.py", gauges.name, workload, role]
        with running(command) as process:
            assert process.stdout
            process.stdout.readline()
            yield Target(process.pid, Path(gauges.name))


def relative_speed(subject: Target, reference: Target, wait: Callable[[], object]) -> float:
    """Of the subject by the clock, to the reference by its own CPU time."""
    start, before = time.monotonic(), (*subject.read_gauges(), *reference.read_gauges())
    wait()
    seconds, after = time.monotonic() - start, (*subject.read_gauges(), *reference.read_gauges())
    work, _, _, reference_work, nanoseconds, _ = (
        new - old for old, new in zip(before, after, strict=True)
    )
    return work / (seconds - nanoseconds / 1e9) / (reference_work / nanoseconds)


def lost_work(
    workload: str, seconds: int, command_name: str = "attach"
) -> tuple[float, float, int]:
    """The percentage lost, the one that memspy states, and its count of samples."""
    said: list[str] = []
    with working(workload, "subject") as subject, working(workload, "reference") as reference:

        def record() -> None:
            commands: dict[str, list[object]] = {
                "attach": [MEMSPY, "attach", subject.pid, "--memory", "-f", "text", "-d"],
                "leak": [MEMSPY, "leak", subject.pid, "-d"],
                "sleep": ["sleep"],
            }
            command = pinned(TOOL_CORE, [*commands[command_name], seconds])
            result = subprocess.run(command, capture_output=True, text=True, check=True)
            said.append(result.stdout + result.stderr)

        def quiet() -> float:
            return relative_speed(subject, reference, lambda: time.sleep(QUIET_SECONDS))

        before, during, after = quiet(), relative_speed(subject, reference, record), quiet()
    found = re.search(r"(?:Sampled (.*) )?In all.* about ([\d.]+)%", said[0])
    lost = 100 - 200 * during / (before + after)
    if not found:
        return lost, 0, 0
    return lost, float(found[2]), sum(map(int, re.findall(r"\d+", found[1] or "")))
