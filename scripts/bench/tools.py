"""How to run each profiler, and how to count the samples that it took."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENTS = Path(os.environ.get("MEMSPY_TOOLS", Path.home() / ".cache" / "memspy"))
PEERS = ENVIRONMENTS / "peers" / "bin"
BUILD = ROOT / os.environ.get("BUILD", "build")
MEMSPY = BUILD / "memspy"
PERF_EVENT_OPEN = 298


def python(release: str) -> Path:
    return ENVIRONMENTS / f"python-{release}" / "bin" / "python"


def collapsed_stacks(text: str) -> Counter[str]:
    stacks: Counter[str] = Counter()
    for line in text.splitlines():
        stack, _, count = line.rpartition(" ")
        if count.isdigit():
            stacks[stack] += int(count)
    return stacks


def austin_stacks(text: str) -> Counter[str]:
    """Austin writes a line for each sample."""
    return Counter(line.rpartition(" ")[0] for line in text.splitlines() if line.startswith("P"))


@dataclass(frozen=True)
class Tool:
    name: str
    # With {pid}, {rate}, {interval} in microseconds, {seconds} and {output}.
    command: str
    stacks: Callable[[str], Counter[str]] = collapsed_stacks
    # What it needs to sample sleeping threads too.
    all_threads: str = ""

    def arguments(self, pid: int, rate: int, seconds: int, output: Path, wall: bool) -> list[str]:
        words = f"{self.command} {self.all_threads if wall else ''}".split()
        values = {"pid": pid, "rate": rate, "interval": 10**6 // rate, "seconds": seconds}
        paths = {
            "build": BUILD,
            "peers": PEERS,
            "environments": ENVIRONMENTS,
            "python": python("3.15"),
            "output": output,
        }
        return [word.format(**values, **paths) for word in words]


def memspy(*options: str) -> Tool:
    command = "{build}/memspy attach {pid} -r {rate} -d {seconds} -f collapsed -o {output} "
    return Tool(
        " ".join(["memspy", *options]), command + " ".join(options), all_threads="--mode wall"
    )


def without_perf_events(tool: Tool) -> Tool:
    """As under Docker's seccomp filter."""
    command = f"{{build}}/confine refuse {PERF_EVENT_OPEN} {tool.command}"
    return replace(tool, name=f"{tool.name}, no perf events", command=command)


def py_spy(*options: str) -> Tool:
    command = "{peers}/py-spy record -p {pid} -r {rate} -d {seconds} -f raw -o {output} "
    return Tool(" ".join(["py-spy", *options]), command + " ".join(options), all_threads="--idle")


def austin(program: str) -> Tool:
    options = " -p {pid} -i {interval} -x {seconds} -o {output}"
    return Tool(program, "{environments}/austin/bin/" + program + options, austin_stacks)


def standard_library(*options: str) -> Tool:
    command = "{python} -m profiling.sampling attach {pid} -r {rate} -d {seconds} "
    command += "--collapsed -o {output} "
    return Tool(
        " ".join(["profiling.sampling", *options]),
        command + " ".join(options),
        all_threads="--all-threads",
    )


FLOOR = Tool("floor", "{build}/floor {pid} {rate} {seconds} {output}")


def is_impossible(stack: str) -> bool:
    """For the subject's two families: only a1, a2, a3 in that order, or b1, b2, b3, ever ran."""
    calls = "".join(re.findall(r"\b[ab][123]\b(?!\.)", stack.replace("subject.py", "")))
    return not ("a1a2a3".startswith(calls) or "b1b2b3".startswith(calls))


def impossible_share(stacks: Counter[str]) -> float:
    return sum(count for stack, count in stacks.items() if is_impossible(stack)) / max(
        stacks.total(), 1
    )


def workers_seen(stacks: Counter[str]) -> int:
    """py-spy starts a stack with the whole line of ancestors, and memspy with the process alone."""
    return len(
        {tuple(re.findall(r"process (\d+)", each)) for each in stacks if "brief_work " in each}
    )
