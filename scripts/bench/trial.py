"""One run of one tool on one target, each pinned to its core."""

from __future__ import annotations

import os
import re
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tools import Tool

HERE = Path(__file__).resolve().parent
CORES = sorted(os.sched_getaffinity(0))
TARGET_CORE, TOOL_CORE = CORES[-1], CORES[0]
SETTLING_SECONDS = 0.3
GAUGES = struct.Struct("qqq")


def pinned(core: int, command: Sequence[object]) -> list[str]:
    return ["taskset", "-c", str(core), *map(str, command)]


@dataclass
class Target:
    pid: int
    gauges: Path | None = None

    def read_gauges(self) -> tuple[int, ...]:
        return GAUGES.unpack(self.gauges.read_bytes() if self.gauges else bytes(GAUGES.size))


@contextmanager
def running(command: Sequence[object]) -> Iterator[subprocess.Popen[bytes]]:
    arguments = pinned(TARGET_CORE, command)
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def subject(python: Path, scene: str, depth: int = 50, parked: int = 0) -> Iterator[Target]:
    with tempfile.NamedTemporaryFile() as gauges:
        gauges.truncate(GAUGES.size)
        with running(
            [python, "-B", HERE / "subject.py", gauges.name, scene, depth, parked]
        ) as process:
            assert process.stdout
            process.stdout.readline()
            time.sleep(SETTLING_SECONDS)
            yield Target(process.pid, Path(gauges.name))


@dataclass
class Trial:
    seconds: float
    lost: float  # seconds, by the target's own count
    briefly_lost: float
    work: int
    cpu: float = 0
    megabytes: float = 0
    stacks: Counter[str] = field(default_factory=Counter)
    messages: str = ""

    @property
    def samples(self) -> int:
        """memspy's stacks count CPU time, so its samples are taken from its summary."""
        said = re.search(r"^Took (\d+) sample", self.messages, re.MULTILINE)
        return int(said[1]) if said else self.stacks.total()


def measure(target: Target, command: Sequence[object], core: int = TOOL_CORE) -> Trial:
    # The peak that wait4 gives would include this script's own, from before the exec.
    with tempfile.NamedTemporaryFile("r") as peak, tempfile.TemporaryFile() as said:
        arguments = pinned(core, ["time", "-f", "%M", "-o", peak.name, *command])
        start, before = time.monotonic(), target.read_gauges()
        process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=said)
        _, status, usage = os.wait4(process.pid, 0)
        end, after = time.monotonic(), target.read_gauges()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            sys.exit(f"bench: this failed: {' '.join(map(str, command))}")
        cpu, kilobytes = usage.ru_utime + usage.ru_stime, int(peak.read().split()[-1])
        said.seek(0)
        messages = said.read().decode(errors="replace")
    lost, briefly_lost, work = (new - old for old, new in zip(before, after, strict=True))
    return Trial(
        end - start, lost / 1e9, briefly_lost / 1e9, work, cpu, kilobytes / 1024, messages=messages
    )


def profile(
    target: Target,
    tool: Tool | None,
    rate: int,
    seconds: int,
    wall: bool = False,
    core: int = TOOL_CORE,
) -> Trial:
    """Without a tool, a quiet run of the same length."""
    if not tool:
        return measure(target, ["sleep", seconds], core)
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "output")
        command = tool.arguments(target.pid, rate, seconds, output, wall)
        trial = measure(target, command, core)
        trial.stacks = tool.stacks(output.read_text(errors="replace") if output.exists() else "")
    if not trial.stacks:
        sys.exit(f"bench: this took no samples: {' '.join(command)}")
    return trial
