"""What thousands of threads and hundreds of processes cost."""

from __future__ import annotations

import re
import subprocess
import tempfile
import time
from pathlib import Path

from tools import BUILD, MEMSPY, PERF_EVENT_OPEN, Tool
from trial import TOOL_CORE, Target, pinned, profile

# The daemon looks for deadlocks 10 and 20 s after a wait began, and then ever more seldom.
DAEMON_WARM_UP = 23
DAEMON_SECONDS = 10


def rate_and_cost(
    target: Target, tool: Tool, seconds: int, wall: bool
) -> tuple[float, float, float]:
    """The rate, the seconds beyond those of the recording, and the CPU seconds in all."""
    trial = profile(target, tool, 100, seconds, wall)
    (rate,) = re.findall(r"at a rate of ([\d.]+) Hz", trial.messages)
    return float(rate), trial.seconds - seconds, trial.cpu


def cpu_seconds(pid: int) -> float:
    tasks = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(path.read_text().split()[0]) for path in tasks) / 1e9


def daemon_share(target: Target, has_perf_events: bool) -> float:
    """The share of a core that a default daemon with --subprocesses takes."""
    prefix = [] if has_perf_events else [BUILD / "confine", "refuse", PERF_EVENT_OPEN]
    with tempfile.TemporaryDirectory() as folder:
        command = [*prefix, MEMSPY, "attach", target.pid, "-s", "--daemon", "--foreground"]
        arguments = pinned(TOOL_CORE, [*command, "--dir", folder])
        with subprocess.Popen(arguments, stderr=subprocess.DEVNULL) as daemon:
            time.sleep(DAEMON_WARM_UP)
            before = cpu_seconds(daemon.pid)
            time.sleep(DAEMON_SECONDS)
            used = cpu_seconds(daemon.pid) - before
            daemon.terminate()
    return used / DAEMON_SECONDS
