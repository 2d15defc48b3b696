"""Measures the race that docs/safety.md admits to: memspy is killed while it repairs a call."""

import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from harness import MEMSPY, PERF_EVENT_OPEN, TARGETS, Target, compile_library, wait_sampling
from witness import counter

KILLS = 500


@contextmanager
def witness(library, *scenes):
    target = Target([sys.executable, "-B", TARGETS / "witness.py", library, *scenes])
    try:
        target.facts = target.hear()
        yield target
    finally:
        target.end()


@contextmanager
def sampled(target, prefix):
    command = [*prefix, MEMSPY, "attach", str(target.pid), "--native", "-r", "5000", "-f", "text"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as memspy:
        try:
            wait_sampling(memspy)
            yield
        finally:
            memspy.kill()


def kill_often(target, prefix):
    for _ in range(KILLS):
        with sampled(target, prefix):
            time.sleep(random.uniform(0, 0.01))
    return counter(target, "interruptions")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        library = compile_library("witness.c", Path(folder, "libwitness.so"))
        confine = Path(folder, "confine")
        subprocess.run(["cc", "-o", confine, TARGETS / "confine.c"], check=True)
        for way, prefix in [("with", []), ("without", [confine, "refuse", str(PERF_EVENT_OPEN)])]:
            for scene, harm in [("wait:epoll:1:0.05", "EINTRs"), ("write_to_pipe", "wrong counts")]:
                with witness(library, scene) as target:
                    count = kill_often(target, prefix)
                print(f"{way} perf events: {count} {harm} from {KILLS} kills", flush=True)
