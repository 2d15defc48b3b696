"""How well each tool divides the peak of a pandas job among its steps, and what that costs."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tools import ENVIRONMENTS, MEMSPY, collapsed_stacks
from trial import HERE

PYTHON = ENVIRONMENTS / "dataframes" / "bin" / "python"
STEPS = ["load", "label", "join", "scale"]
MEMRAY_PEAK = """
import sys, memray
for record in memray.FileReader(sys.argv[1]).get_high_watermark_allocation_records():
    print(";".join(f"{frame[0]} ({frame[1]}" for frame in record.stack_trace()), record.size)
"""
# The words before the job's script. {output} is the tool's file.
COMMANDS = {
    "no profiler": "{python}",
    "memspy run": "{memspy} run -f capture -o {output} -- {python}",
    "memspy run --memory": "{memspy} run --memory -f capture -o {output} -- {python}",
    "memray run": "{python} -m memray run -o {output}",
    "memray run --trace-python-allocators": (
        "{python} -m memray run --trace-python-allocators -o {output}"
    ),
}


@dataclass
class Peak:
    """Sizes are the tool's figures divided by the kernel's, in the same run."""

    seconds: float
    sizes: list[float]
    file_size: int


def output_of(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, check=True
    ).stdout


def stacks_at_peak(tool: str, output: Path) -> Counter[str]:
    if tool.startswith("memspy"):
        return collapsed_stacks(
            output_of(MEMSPY, "report", output, "--view", "peak", "-f", "collapsed")
        )
    return collapsed_stacks(output_of(PYTHON, "-c", MEMRAY_PEAK, output))


def measure_peak(tool: str) -> Peak:
    with tempfile.TemporaryDirectory() as folder:
        output, result = Path(folder, "output"), Path(folder, "result")
        paths = {"python": PYTHON, "memspy": MEMSPY, "output": output}
        words = [word.format(**paths) for word in COMMANDS[tool].split()]
        output_of("taskset", "--cpu-list", "0-1023", *words, HERE / "peak_subject.py", result)
        truth = json.loads(result.read_text())
        if not output.exists():
            return Peak(truth["seconds"], [], 0)
        stacks = stacks_at_peak(tool, output)
        sizes = [
            sum(
                size
                for stack, size in stacks.items()
                if re.search(rf"\b{step} \([^;]*peak_subject", stack)
            )
            / truth["steps"][step]
            for step in STEPS
        ]
        return Peak(truth["seconds"], sizes, output.stat().st_size)
