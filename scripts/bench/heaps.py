"""What a heap snapshot costs the target and the machine, beside a bare copy of as many bytes."""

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
from pathlib import Path

from tools import MEMSPY
from trial import HERE, TARGET_CORE, pinned

CHUNK = 2**30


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


def one_round(target: subprocess.Popen[str]) -> list[float]:
    def longest_gap() -> float:
        assert target.stdin and target.stdout
        print(file=target.stdin, flush=True)
        return float(target.stdout.readline())

    bare = bare_seconds_a_byte(target.pid)
    longest_gap()
    command = ["/usr/bin/time", "-f", "%M", str(MEMSPY), "heap", str(target.pid), "--json"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    gap, snapshot = longest_gap(), json.loads(result.stdout)
    objects, copied = snapshot["objects"], snapshot["copied_bytes"]
    beyond = (int(result.stderr.split()[-1]) * 1024 - copied) / objects
    seconds = snapshot["analysis_seconds"]
    return [objects, copied, snapshot["pause_seconds"], gap, gap / (bare * copied), seconds, beyond]


def snapshot_cells(python: Path, objects: int, rounds: range) -> list[str]:
    command = pinned(TARGET_CORE, [python, "-B", HERE / "heap_subject.py", objects])
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as target:
        try:
            assert target.stdout
            target.stdout.readline()
            rows = [one_round(target) for _ in rounds]
        finally:
            target.kill()
    found, copied, pause, gap, ratio, seconds, beyond = map(
        statistics.median, zip(*rows, strict=True)
    )
    return [
        f"{found / 1e6:.1f} million",
        f"{copied / 1e6:.0f} MB",
        f"{pause * 1000:.0f} ms",
        f"{gap * 1000:.0f} ms ({ratio:.2f}×)",
        f"{seconds:.1f} s ({seconds / found * 1e9:.0f} ns each)",
        f"{beyond:.0f} B",
    ]
