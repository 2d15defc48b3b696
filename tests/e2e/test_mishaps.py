"""Whatever happens to memspy, the target runs on."""

import fcntl
import os
import random
import resource
import signal
import subprocess
import time

import pytest
from harness import is_in_call, memspy, parse_collapsed, status_of, wait_sampling, wait_until
from witness import assert_runs_free, counter, numbered_signals, wait_for_progress

KILLS = int(os.environ.get("MEMSPY_KILLS", "40"))
ENDINGS = [signal.SIGKILL] * 6 + [signal.SIGSEGV, signal.SIGINT, signal.SIGTERM, signal.SIGHUP]


def without_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


# Beside such sleepers memspy never stops the main thread, so there it needs a second busy one.
@pytest.mark.parametrize(
    "scenes",
    [["busy"], ["wait:epoll", "wait:sigtimedwait", "busy", "busy"]],
    ids=["alone", "beside sleepers"],
)
def test_killed_at_random_moments(witness, background, scenes):
    target = witness(*scenes)
    # memspy traces only a thread that it finds on a CPU, which cannot be its own.
    cpus = sorted(os.sched_getaffinity(0))
    for tid in os.listdir(f"/proc/{target.pid}/task"):
        os.sched_setaffinity(int(tid), cpus[:1])

    def prepare():
        without_cores()
        os.sched_setaffinity(0, cpus[-1:])

    chance = random.Random(KILLS)
    kills, while_tracing = KILLS // 2, 0
    with numbered_signals(target, burst=3, pause=0.004):
        for kill in range(10 * kills):
            # On a busy machine memspy has often let go again by then, so more kills are needed.
            if kill >= kills and while_tracing >= kills / 4:
                break
            # One kill in four is timed from the launch, so that it can land in the start-up.
            is_early = kill % 4 == 0
            options = ["-r", chance.choice([100, 20000]) if is_early else 20000]
            options += ["--mode", chance.choice(["cpu", "wall"])]
            options += chance.choice([[], ["--native"]])
            nowhere = subprocess.DEVNULL
            recording = background(
                "attach",
                target.pid,
                *options,
                stdout=nowhere,
                stderr=nowhere,
                preexec_fn=prepare,
                # Its handler deadlocks when the signal lands inside the sanitizer itself.
                env={**os.environ, "ASAN_OPTIONS": "handle_segv=0"},
            )
            time.sleep(chance.uniform(0, 0.06))
            if not is_early:
                wait_tracing(recording, target)
                time.sleep(chance.uniform(0, 0.001))
            while_tracing += target.is_traced_by(recording)
            recording.send_signal(chance.choice(ENDINGS))
            recording.wait()
            assert_runs_free(target)
    assert counter(target, "waits_done") == 0
    assert while_tracing >= kills / 4
    print(f"{kills} kills, {while_tracing} of them while tracing, and the target ran on")


def wait_tracing(recording, target):
    def is_tracing():
        assert recording.poll() is None, "memspy ended before it was killed"
        return target.is_traced_by(recording)

    wait_until(is_tracing, "memspy to trace the target")


def test_ctrl_z_lets_go_and_fg_takes_the_target_again(witness, background):
    target = witness("busy")
    # In a group of its own it is a job; the kernel does not stop an orphaned one.
    recording = background(
        "attach", target.pid, "-r", 1000, "-f", "collapsed", preexec_fn=os.setpgrp
    )
    for _ in range(3):
        wait_sampling(recording)
        recording.send_signal(signal.SIGTSTP)
        wait_until(lambda: status_of(recording.pid)["State"][0] == "T")
        with numbered_signals(target, burst=1, pause=0.001):
            assert_runs_free(target)
        recording.send_signal(signal.SIGCONT)
    wait_sampling(recording)
    recording.terminate()
    assert parse_collapsed(recording.communicate()[0])


def test_a_pipe_that_nobody_reads(witness, background):
    target = witness("busy")
    reader, writer = os.pipe()
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    top = background("top", target.pid, "--batch", "-r", 1000, stdout=writer)
    os.close(writer)
    wait_until(lambda: is_in_call(top.pid, "write", 1))
    with numbered_signals(target, burst=1, pause=0.005):
        wait_for_progress(target, "signals_seen", by=50)
    top.terminate()
    assert top.wait() == 0
    os.close(reader)
    assert_runs_free(target)


def test_a_full_disk(witness, tmp_path):
    target = witness("busy")
    output = tmp_path / "out.folded"
    output.write_text("precious")

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10))

    result = memspy("attach", target.pid, "-d", 0.2, "-o", output, preexec_fn=no_room, status=1)
    assert f"cannot write {output}" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
    assert_runs_free(target)
