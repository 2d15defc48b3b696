"""How well each tool names a planted leak, beside a decoy that allocates far more."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tools import BUILD, ENVIRONMENTS, MEMSPY, PEERS, ROOT, collapsed_stacks
from trial import TARGET_CORE, TOOL_CORE, pinned

TARGETS = ROOT / "tests" / "targets"
UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
MEMRAY_LEAKS = """
import sys, memray
for record in memray.FileReader(sys.argv[1]).get_leaked_allocation_records():
    print(";".join(f"{frame[0]} (" for frame in record.stack_trace()), record.size)
"""


@dataclass
class Leaky:
    process: subprocess.Popen[str]

    def totals(self) -> dict[str, int]:
        assert self.process.stdin and self.process.stdout
        print(file=self.process.stdin, flush=True)
        totals: dict[str, int] = json.loads(self.process.stdout.readline())
        return totals


@contextmanager
def leaky(*settings: str) -> Iterator[Leaky]:
    library = BUILD / "libblocks.so"
    subprocess.run(
        ["c++", "-shared", "-fPIC", "-O2", "-o", library, TARGETS / "blocks.cpp"], check=True
    )
    command = pinned(
        TARGET_CORE, [PEERS / "python", "-B", TARGETS / "leaky.py", library, *settings]
    )
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            assert process.stdout
            process.stdout.readline()
            time.sleep(1)
            yield Leaky(process)
        finally:
            process.kill()


@dataclass
class Finding:
    stacks: Counter[str]
    bounds: tuple[float, float] | None = None
    truth: float = 0

    @property
    def held(self) -> int:
        return sum(size for stack, size in self.stacks.items() if re.search(r"\bleak[ :]", stack))

    def cells(self) -> list[str]:
        if not self.stacks.total():
            return ["nothing blamed", "", ""]
        bounds = self.bounds
        covers = "" if not bounds else "yes" if bounds[0] <= self.truth <= bounds[1] else "no"
        size = f"{self.held / self.truth:.2f}" if self.truth else "no leak"
        return [f"{self.held / self.stacks.total():.0%}", size, covers]


def output_of(*command: object) -> str:
    arguments = pinned(TOOL_CORE, command)
    result = subprocess.run(arguments, capture_output=True, text=True, check=False)
    if result.returncode:
        sys.exit(f"bench: this failed: {' '.join(arguments)}\n{result.stderr}")
    return result.stdout


def read_capture(capture: Path) -> Finding:
    verdict = output_of(MEMSPY, "report", capture, "-f", "text")
    row = re.search(r"  ([\d.]+) (\w+) to ([\d.]+) (\w+) +leak ", verdict)
    bounds = (float(row[1]) * UNITS[row[2]], float(row[3]) * UNITS[row[4]]) if row else None
    return Finding(
        collapsed_stacks(output_of(MEMSPY, "report", capture, "-f", "collapsed")), bounds
    )


Recorder = Callable[[int, int, Path], Callable[[], Finding]]


def by_memspy(pid: int, seconds: int, output: Path) -> Callable[[], Finding]:
    output_of(MEMSPY, "attach", pid, "--memory", "-d", seconds, "-f", "capture", "-o", output)
    return lambda: read_capture(output)


def by_memray(pid: int, seconds: int, output: Path) -> Callable[[], Finding]:
    """It injects itself with gdb, and returns at once."""
    options = ["--aggregate", "--trace-python-allocators", "--duration", seconds]
    output_of(PEERS / "memray", "attach", pid, "-o", output, *options)
    time.sleep(seconds + 0.2)
    return lambda: Finding(
        collapsed_stacks(output_of(PEERS / "python", "-c", MEMRAY_LEAKS, output))
    )


def by_austin(pid: int, seconds: int, output: Path) -> Callable[[], Finding]:
    """Each sample has the change in resident size since the one before."""
    program = ENVIRONMENTS / "austin" / "bin" / "austin"
    output_of(program, "--memory", "-p", pid, "-x", seconds, "-o", output)
    return lambda: Finding(collapsed_stacks(output.read_text(errors="replace")))


RECORDERS: dict[str, Recorder] = {"memspy": by_memspy, "memray": by_memray, "austin": by_austin}


def find(recorder: Recorder, seconds: int, *settings: str) -> Finding:
    with leaky(*settings) as target, tempfile.TemporaryDirectory() as folder:
        before, start = target.totals(), time.monotonic()
        read = recorder(target.process.pid, seconds, Path(folder, "output"))
        leaked = target.totals()["leaked"] - before["leaked"]
        # The leak is steady, and no tool sees it while attaching.
        truth = leaked * seconds / (time.monotonic() - start)
        finding = read()
    finding.truth = truth
    return finding


def seconds_to_find(limit: int, *settings: str) -> float | None:
    """Until the leak has over 80% of the bytes held."""
    with leaky(*settings) as target, tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "slow.mspy")
        command = [MEMSPY, "attach", target.process.pid, "--memory", "-o", capture]
        start = time.monotonic()
        with subprocess.Popen(pinned(TOOL_CORE, command), stderr=subprocess.DEVNULL) as recording:
            try:
                while time.monotonic() - start < limit:
                    time.sleep(5)
                    finding = read_capture(capture)
                    if finding.held > 0.8 * finding.stacks.total():
                        return time.monotonic() - start
            finally:
                recording.terminate()
    return None


# A title, the seconds, the target's settings, and whether the peers try it too.
LEAKS = [
    ("small objects", 30, "objects", True),
    ("dicts, which Python recycles", 30, "dicts", False),
    ("bytes of 4 kB", 10, "bytes", False),
    ("a growing list", 10, "list", False),
    ("a growing dict", 10, "table", False),
    ("malloc", 10, "malloc", True),
    ("malloc, decoy flat out", 10, "malloc pace=decoy", False),
    ("calloc", 10, "calloc", False),
    ("realloc", 10, "realloc", False),
    ("posix_memalign", 10, "aligned", False),
    ("C++ new", 10, "new", False),
    ("numpy", 10, "numpy", True),
    ("mmap", 10, "mmap", False),
    ("none: small objects", 10, "objects rate=0", False),
    ("none: malloc", 10, "malloc rate=0", True),
    ("small objects", 120, "objects", False),
    ("malloc", 120, "malloc", False),
]
