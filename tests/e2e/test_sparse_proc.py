"""Kernels whose /proc tells less about threads than Linux's, such as gVisor."""

import signal

import pytest
from harness import (
    compile_library,
    complaint,
    dump,
    functions,
    memspy,
    names,
    preloading,
    record,
    share,
    stacks_in,
    wait_sampling,
    wait_until,
)

GVISOR = "schedstat syscall switches"


@pytest.fixture(scope="module")
def hiding(tmp_path_factory):
    library = compile_library("sparse_proc.c", tmp_path_factory.mktemp("proc") / "libsparse.so")
    return lambda what: preloading(library, HIDE=what)


@pytest.fixture
def sleeper(system_python, start):
    target = start(system_python, "two_waits.py")
    target.wait_asleep()
    return target


@pytest.mark.parametrize("hidden", [GVISOR, "schedstat switches", "schedstat syscall"])
def test_a_sleeper_is_seen_to_move(sleeper, hiding, background, hidden):
    def is_recorded(function):
        return any(function in names(stack) for stack in stacks_in("a.mspy", status=None))

    # At this rate a tick all but never finds the thread running.
    arguments = ["--mode", "wall", "-r", 20, "-o", "a.mspy"]
    recording = background("attach", sleeper.pid, *arguments, env=hiding(hidden))
    wait_sampling(recording)
    wait_until(lambda: is_recorded("first"))
    assert sleeper.ask() == "second"
    wait_until(lambda: is_recorded("second"))
    recording.send_signal(signal.SIGINT)
    assert "Dropped 0 samples" in recording.communicate()[1]


def test_cpu_time_leaves_sleepers_out(busy, hiding):
    stacks = record(busy, samples=100, env=hiding(GVISOR))
    assert share(stacks, "half") > 0
    assert share(stacks, "sleeper") == 0


def test_a_dump_says_what_it_cannot_see(sleeper, hiding):
    assert dump(sleeper)["notes"] == []
    for options in [], ["--native"], ["--locals"]:
        result = dump(sleeper, *options, env=hiding(GVISOR))
        assert "first" in functions(result["threads"][0])
        assert "deadlock" in " ".join(result["notes"])
    assert result["approximate"]
    text = memspy("dump", sleeper.pid, "--locals", env=hiding(GVISOR)).stdout
    assert "does not show whether the process ran" in text


def test_what_needs_run_counts_is_refused(sleeper, hiding):
    assert "schedstat" in complaint("heap", sleeper.pid, env=hiding(GVISOR))
    assert "schedstat" in complaint("top", sleeper.pid, "--memory", "-d", 1, env=hiding(GVISOR))
