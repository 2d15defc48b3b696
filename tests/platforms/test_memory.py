"""--memory where breakpoints and readings of the allocators are slow, as under emulation."""

import json
import re

from harness import memspy
from pytest import approx


def test_the_verdict_covers_the_whole_recording(start, system_python):
    target = start(system_python, "grower.py")
    said = memspy("attach", target.pid, "--memory", "--max-overhead", 50, "-d", 15, "-o", "a.mspy")
    result = json.loads(memspy("report", "a.mspy", "-f", "json").stdout)
    judged = float(re.search(r" grew by .*? in ([\d.]+) s", said.stderr)[1])
    assert judged == approx(result["seconds"], rel=0.2)
    assert result["memory"]["verdict"] == "growing"
