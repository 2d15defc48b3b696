"""What a heap snapshot costs the target and the machine, beside the floor of each cost."""

from __future__ import annotations

import ctypes
import json
import mmap
import os
import re
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tools import ENVIRONMENTS, MEMSPY
from trial import CORES, HERE, TARGET_CORE, pinned

CHUNK = 2**30
DATA_PYTHON = ENVIRONMENTS / "data" / "bin" / "python"


def resident_spans(pid: int) -> Iterator[tuple[int, int]]:
    pattern = r"^(\w+)-(\w+) rw-p 0+ 00:00 "
    maps = Path(f"/proc/{pid}/maps").read_text()
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for first, last in re.findall(pattern, maps, re.MULTILINE):
            for start in range(int(first, 16), int(last, 16), CHUNK):
                pages = min(CHUNK, int(last, 16) - start) // mmap.PAGESIZE
                entries = os.pread(pagemap.fileno(), pages * 8, start // mmap.PAGESIZE * 8)
                # The top bit of an entry says that its page is present.
                for run in re.finditer(rb"[\x80-\xff]+", entries[7::8]):
                    yield start + run.start() * mmap.PAGESIZE, len(run[0]) * mmap.PAGESIZE


def bare_seconds_a_byte(pid: int) -> float:
    """Of process_vm_readv from resident pages, into pages that are too."""
    spans = list(resident_spans(pid))
    total = sum(size for _, size in spans)
    with mmap.mmap(-1, total, mmap.MAP_PRIVATE) as copy:
        copy.madvise(mmap.MADV_HUGEPAGE)
        place = ctypes.addressof(ctypes.c_char.from_buffer(copy))
        ctypes.memset(place, 1, total)
        read, vector = ctypes.CDLL(None).process_vm_readv, ctypes.c_size_t * 2
        began = time.perf_counter()
        for start, size in spans:
            assert read(pid, vector(place, size), 1, vector(start, size), 1, 0) == size
            place += size
        return (time.perf_counter() - began) / total


@contextmanager
def holding(python: Path, shape: str, count: int) -> Iterator[subprocess.Popen[str]]:
    command = pinned(TARGET_CORE, [python, "-B", HERE / "heap_subject.py", shape, count])
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as target:
        try:
            assert target.stdout
            target.stdout.readline()
            yield target
        finally:
            target.kill()


def ask(target: subprocess.Popen[str], request: str) -> float:
    assert target.stdin and target.stdout
    print(request, file=target.stdin, flush=True)
    return float(target.stdout.readline())


def take_snapshot(pid: int) -> dict[str, float]:
    """memspy may use every core, and must itself keep off that of a busy target."""
    cores = ["taskset", "-c", ",".join(map(str, CORES))]
    command = [*cores, "/usr/bin/time", "-f", "%M", str(MEMSPY), "heap", str(pid), "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return {**json.loads(result.stdout), "peak_bytes": int(result.stderr.split()[-1]) * 1024}


def medians(rows: list[list[float]]) -> Iterator[float]:
    return map(statistics.median, zip(*rows, strict=True))


def time_cell(seconds: float, objects: float, walk: float) -> str:
    return f"{seconds:.2f} s ({seconds / objects * 1e9:.0f} ns each, {seconds / walk:.1f}×)"


def cost_round(target: subprocess.Popen[str]) -> list[float]:
    walk = ask(target, "walk")
    bare = bare_seconds_a_byte(target.pid)
    ask(target, "gap")
    snapshot = take_snapshot(target.pid)
    gap = ask(target, "gap")
    objects, copied = snapshot["objects"], snapshot["copied_bytes"]
    beyond = (snapshot["peak_bytes"] - copied) / objects
    pause, seconds = snapshot["pause_seconds"], snapshot["analysis_seconds"]
    return [objects, copied, pause, gap, gap / (bare * copied), walk, seconds, beyond]


def snapshot_cells(python: Path, objects: int, rounds: range) -> list[str]:
    """Of a busy target."""
    with holding(python, "orders", objects) as target:
        rows = [cost_round(target) for _ in rounds]
    found, copied, pause, gap, ratio, walk, seconds, beyond = medians(rows)
    return [
        f"{found / 1e6:.1f} million",
        f"{copied / 1e6:.0f} MB",
        f"{pause * 1000:.0f} ms",
        f"{gap * 1000:.0f} ms ({ratio:.2f}×)",
        f"{walk:.2f} s",
        time_cell(seconds, found, walk),
        f"{beyond:.0f} B",
    ]


def shape_round(target: subprocess.Popen[str]) -> list[float]:
    walk = ask(target, "walk")
    busy = take_snapshot(target.pid)
    ask(target, "rest")
    idle = take_snapshot(target.pid)
    return [idle["objects"], walk, busy["analysis_seconds"], idle["analysis_seconds"]]


def shape_cells(python: Path, shape: str, count: int, rounds: range) -> list[str]:
    """Of a busy target, and of one that leaves its core to memspy."""
    with holding(python, shape, count) as target:
        found, walk, busy, idle = medians([shape_round(target) for _ in rounds])
    return [
        f"{found:,.0f}",
        f"{walk:.3f} s",
        time_cell(busy, found, walk),
        time_cell(idle, found, walk),
    ]
