"""What is particular to version 2. scripts/test-platforms adds the tests that fit both versions."""

import os
import signal
from pathlib import Path

import pytest
from accounts import MIB, recording, summary
from harness import memspy, wait_some_ticks

# After a line of input, it takes memory until it is killed.
VICTIM = """
import sys
print("null", flush=True)
kept = []
sys.stdin.readline()
while True:
    kept.append(b"x" * 2**20)
"""


@pytest.fixture
def pod():
    """A cgroup with two below it, as a pod has for its containers."""
    pod = Path("/sys/fs/cgroup/pod")
    pod.mkdir()
    (pod / "cgroup.subtree_control").write_text("+cpu +memory")
    for name in ("app", "other"):
        (pod / name).mkdir()
    yield pod
    for group in [*pod.glob("*/"), pod]:
        if group.is_dir():
            group.rmdir()


def inside(group):
    return ["sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "sh"]


@pytest.fixture
def victim(pod, launch, system_python):
    def victim(name):
        (pod / name / "memory.max").write_text(str(50 * MIB))
        target = launch(*inside(pod / name), system_python.path, "-c", VICTIM)
        target.hear()
        return target

    return victim


def test_the_limit_is_that_of_an_ancestor_and_never_a_soft_one(pod, victim, background):
    (pod / "memory.max").write_text(str(40 * MIB))
    (pod / "app" / "memory.high").write_text(str(30 * MIB))
    with recording(background, victim("app"), "--memory"):
        pass
    assert summary()["memory"]["limit"] == 40 * MIB


@pytest.mark.parametrize("by_oom", [True, False])
def test_a_kill_in_a_cgroup_that_is_then_removed(pod, victim, background, by_oom):
    """The pod's count of kills, which includes an earlier one, is all that is left to read."""
    earlier = victim("other")
    earlier.tell()
    assert earlier.process.wait() == -signal.SIGKILL
    target = victim("app")
    recorder = background("attach", target.pid, "-o", "a.mspy")
    wait_some_ticks(recorder)
    recorder.send_signal(signal.SIGSTOP)
    target.tell() if by_oom else os.kill(target.pid, signal.SIGKILL)
    os.waitid(os.P_PID, target.pid, os.WEXITED | os.WNOWAIT)
    (pod / "app").rmdir()
    recorder.send_signal(signal.SIGCONT)
    assert recorder.wait() == 0
    (end,) = summary(capture="a.mspy")["ends"]
    assert (end["signal"], end["oom_killed"]) == ("SIGKILL", by_oom)


@pytest.mark.parametrize(("quota", "has_helpers"), [("max", True), ("150000", False)])
def test_heap_uses_no_more_threads_than_its_quota_has_cpus(pod, victim, quota, has_helpers):
    target = victim("other")
    (pod / "cpu.max").write_text(quota)
    # Only the helpers ask how many CPUs are idle.
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=openat", "-o", "calls"]
    memspy("heap", target.pid, prefix=[*inside(pod / "app"), *trace])
    assert ("/proc/loadavg" in Path("calls").read_text()) == has_helpers
