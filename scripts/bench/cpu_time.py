"""Compares cpu mode with the kernel's figures, on the scenes of tests/targets/cpu_users.py."""

from __future__ import annotations

import json
import subprocess
import tempfile

from tools import MEMSPY, ROOT, python

# Each scene's title, and the function that is hard to count in it.
CPU_SCENES = {
    "crowd": ("16 busy threads", "hashes"),
    "pollers": ("50 threads that poll", "polls"),
    "brief_threads": ("threads that live 2 ms", "lives_briefly"),
    "fork": ("fork of 512 MiB", "forks"),
    "munmap": ("munmap of 256 MiB", "frees"),
}


def cpu_time_ratio(scene: str) -> float:
    """The function's time in a default recording, divided by that on its threads' CPU clocks."""
    _, function = CPU_SCENES[scene]
    program = [python("3.13"), "-B", ROOT / "tests" / "targets" / "cpu_users.py", scene]
    with tempfile.NamedTemporaryFile(suffix=".json") as output:
        command = map(str, [MEMSPY, "run", "-o", output.name, "--", *program])
        truth = json.loads(subprocess.run(list(command), capture_output=True, check=True).stdout)
        with open(output.name, encoding="utf-8") as report:
            rows = json.load(report)["functions"]
    seconds = sum(row["total_seconds"] for row in rows if row["function"] == function)
    return float(seconds / truth["functions"][function])
