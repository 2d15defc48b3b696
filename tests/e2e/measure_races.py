"""Measures the races that docs/safety.md admits to, each under conditions made to provoke it."""

import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from harness import MEMSPY, TARGETS, Target, compile_library, wait_sampling
from witness import counter, repeatedly

SECONDS = 10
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
def sampled(target, rate):
    command = [MEMSPY, "attach", str(target.pid), "--native", "--rate", str(rate), "-f", "text"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as memspy:
        try:
            wait_sampling(memspy)
            yield
        finally:
            memspy.kill()


def ignored_signal_goes_to_a_sleeper(library):
    sent = []
    with witness(library, "wait:epoll", "busy") as target:
        with (
            sampled(target, 100),
            repeatedly(lambda: sent.append(os.kill(target.pid, signal.SIGWINCH)), 0.001),
        ):
            time.sleep(SECONDS)
        return (
            f"{counter(target, 'interruptions')} EINTRs from {len(sent)} ignored signals at 100 Hz"
        )


def killed_before_mending_a_wait(library):
    with witness(library, "wait:epoll:1:0.05") as target:
        for _ in range(KILLS):
            with sampled(target, 5000):
                time.sleep(random.uniform(0, 0.01))
        return f"{counter(target, 'interruptions')} EINTRs from {KILLS} kills at 5000 Hz"


def transfer_cut_short(library):
    with witness(library, "write_to_pipe") as target:
        with sampled(target, 100):
            time.sleep(SECONDS)
        short, done = counter(target, "interruptions"), counter(target, "waits_done")
        return f"{short} short writes among {done} of 1 MiB to a pipe at 100 Hz"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        library = compile_library("witness.c", Path(folder, "libwitness.so"))
        for race in (
            ignored_signal_goes_to_a_sleeper,
            killed_before_mending_a_wait,
            transfer_cut_short,
        ):
            print(f"{race.__name__.replace('_', ' ')}: {race(library)}", flush=True)
