"""Scores `memspy leak`, `attach --memory` and memray on the programs of tests/gallery.

Each program's docstring names its cause, as a kind and a shell pattern for its name, and the
environment that it needs, if any. Its guilty lines end in "# CAUSE". If another line allocates
what they keep, it ends in "# ALLOCATES", and is a right answer from a tool that traces allocations.
"""

from __future__ import annotations

import fnmatch
import json
import os
import re
import signal
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tools import ENVIRONMENTS, MEMSPY, ROOT

FOLDER = ROOT / "tests" / "gallery"
PROGRAMS = sorted(each for each in FOLDER.glob("*.py") if each.name != "load.py")
AT_ONCE = 5
# In seconds. `memray attach` waits for ever in some programs, and then counts as finding nothing.
MEMRAY_PATIENCE = 30
# memray gives no verdict, so it counts as accusing a line that has kept this many bytes.
MEMRAY_ACCUSES = 2**20
MEMRAY_LINES = """
import sys, memray
for record in memray.FileReader(sys.argv[1]).get_leaked_allocation_records():
    lines = [line for _, file, line in record.stack_trace() if file == sys.argv[2]]
    print(lines[0] if lines else 0, record.size)
"""


@dataclass
class Score:
    accuses: bool
    has_cause: bool | None  # None for a tool that names no holder
    has_line: bool


def cause_of(program: Path) -> str:
    found = re.search(r"^Cause: (.*)", program.read_text(), re.MULTILINE)
    assert found
    return found[1]


def programs_for(program: Path) -> Path:
    """The folder with its Python, and with memray."""
    found = re.search(r"^Python: (.*)", program.read_text(), re.MULTILINE)
    return ENVIRONMENTS / (found[1] if found else "data") / "bin"


def guilty_lines(program: Path, *marks: str) -> set[int]:
    lines = program.read_text().splitlines()
    return {number for number, text in enumerate(lines, 1) if text.endswith(("# CAUSE", *marks))}


@contextmanager
def started(program: Path) -> Iterator[int]:
    command = [str(programs_for(program) / "python"), "-B", str(program)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            assert process.stdout and process.stdout.readline(), f"{program.name} did not start"
            yield process.pid
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def output_of(*command: object) -> str:
    words = [str(each) for each in command]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout


def by_leak(program: Path, pid: int, seconds: int) -> Score:
    answer = json.loads(output_of(MEMSPY, "leak", pid, "-d", seconds, "--json"))
    first: dict[str, Any] = [*answer["causes"], {"kind": "", "name": "", "line": None}][0]
    line: dict[str, Any] = first["line"] or {"file": None, "line": None}
    return Score(
        accuses=answer["verdict"] == "growing",
        has_cause=fnmatch.fnmatchcase(f"{first['kind']} {first['name']}", cause_of(program)),
        has_line=line["file"] == str(program) and line["line"] in guilty_lines(program),
    )


def by_memory(program: Path, pid: int, seconds: int) -> Score:
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "capture.mspy")
        output_of(MEMSPY, "attach", pid, "-s", "--memory", "-d", seconds, "-o", capture)
        text = output_of(MEMSPY, "report", capture, "-f", "text").partition("\nPeak ")[0]
        verdict = json.loads(output_of(MEMSPY, "report", capture, "-f", "json"))["memory"][
            "verdict"
        ]
    first = re.search(rf"{re.escape(program.name)}:(\d+)", text)
    line = int(first[1]) if first else 0
    return Score(verdict == "growing", None, line in guilty_lines(program, "# ALLOCATES"))


def by_memray(program: Path, pid: int, seconds: int) -> Score:
    """It cannot follow a tree, so it is given the last worker, if there is one."""
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    with tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "capture")
        options = ["--aggregate", "--trace-python-allocators", "--duration", seconds]
        attach = [programs_for(program) / "memray", "attach", [pid, *children][-1], "-o", capture]
        try:
            output_of("timeout", "-s", "KILL", MEMRAY_PATIENCE, *attach, *options)
        except subprocess.CalledProcessError:
            return Score(False, None, False)
        time.sleep(seconds + 1)
        rows = output_of(
            programs_for(program) / "python", "-c", MEMRAY_LINES, capture, program
        ).splitlines()
    kept: Counter[int] = Counter({0: 0})
    for row in rows:
        line, size = map(int, row.split())
        kept[line] += size
    ((line, size),) = kept.most_common(1)
    return Score(size >= MEMRAY_ACCUSES, None, line in guilty_lines(program, "# ALLOCATES"))


SCORERS: dict[str, Callable[[Path, int, int], Score]] = {
    "memspy leak": by_leak,
    "memspy attach --memory": by_memory,
    "memray attach": by_memray,
}


def score_all(scorer: Callable[[Path, int, int], Score], seconds: int) -> dict[Path, Score]:
    """The programs are mostly idle, so several share the machine's cores."""

    def score(program: Path) -> Score:
        os.sched_setaffinity(0, range(os.cpu_count() or 1))
        with started(program) as pid:
            return scorer(program, pid, seconds)

    with ThreadPoolExecutor(AT_ONCE) as pool:
        return dict(zip(PROGRAMS, pool.map(score, PROGRAMS), strict=True))


def summary_cells(scores: dict[Path, Score]) -> list[str]:
    leaks = {each: score for each, score in scores.items() if cause_of(each) != "none"}
    healthy = {each: score for each, score in scores.items() if each not in leaks}
    names_causes = any(score.has_cause is not None for score in leaks.values())
    missed = [
        each.stem
        for each, score in scores.items()
        if (score.accuses if each in healthy else not score.has_line or score.has_cause is False)
    ]
    return [
        f"{sum(bool(each.has_cause) for each in leaks.values())} of {len(leaks)}"
        if names_causes
        else "",
        f"{sum(each.has_line for each in leaks.values())} of {len(leaks)}",
        f"{sum(each.accuses for each in healthy.values())} of {len(healthy)}",
        ", ".join(missed),
    ]
