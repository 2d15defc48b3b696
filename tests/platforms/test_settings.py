"""What an ordinary user can do under Yama and perf_event_paranoid, and what memspy tells them."""

import subprocess
from pathlib import Path

import pytest
from harness import AS_NOBODY, PATIENCE, memspy

# Those of tests/targets allow anyone to trace them.
READER = "import sys; print('null', flush=True); sys.stdin.read()"
SPINNER = """
import time
def spin():
    while time.process_time() < 3:
        sum(range(1000))
spin()
"""


@pytest.fixture
def sysctl():
    before = {}

    def sysctl(name, value):
        path = Path("/proc/sys/kernel", name)
        before.setdefault(path, path.read_text())
        path.write_text(str(value))

    yield sysctl
    for path, value in before.items():
        path.write_text(value)


@pytest.fixture
def reader(launch, system_python):
    target = launch(*AS_NOBODY, system_python.path, "-c", READER, cwd="/")
    target.hear()
    return target


def as_nobody(*arguments, status=0):
    command = [*AS_NOBODY, "memspy", *map(str, arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, check=False, cwd="/", timeout=PATIENCE
    )
    assert result.returncode == status, result.stderr
    return result


@pytest.mark.parametrize(("scope", "remedy"), [(1, "`memspy run`"), (2, "sudo")])
def test_yama_is_named(sysctl, reader, scope, remedy):
    assert "<module>" in as_nobody("dump", reader.pid).stdout
    sysctl("yama/ptrace_scope", scope)
    commands = [["dump"], ["attach", "-f", "text"], ["heap"]]
    refusals = [as_nobody(*each, reader.pid, status=1).stderr for each in commands]
    for text in [*refusals, as_nobody("doctor", reader.pid, status=1).stdout]:
        assert f"Yama (kernel.yama.ptrace_scope = {scope})" in text
        assert remedy in text
    assert "<module>" in memspy("dump", reader.pid).stdout


def test_run_gets_past_yama(sysctl, system_python):
    sysctl("yama/ptrace_scope", 1)
    result = as_nobody("run", "-n", "-f", "collapsed", "-o", "-", system_python.path, "-c", SPINNER)
    assert "__libc_start_main" in result.stdout
    assert "spin (<string>" in result.stdout


def test_run_names_the_yama_that_it_cannot_pass(sysctl, system_python):
    sysctl("yama/ptrace_scope", 2)
    result = as_nobody("run", "-f", "text", system_python.path, "-c", SPINNER, status=1)
    assert "Yama (kernel.yama.ptrace_scope = 2)" in result.stderr


def test_debians_perf_event_paranoid_is_named(start, system_python, public_folder):
    target = start(system_python, public_folder / "grower.py", prefix=AS_NOBODY)
    assert "kernel.perf_event_paranoid is 3" in as_nobody("doctor").stdout
    result = as_nobody("attach", target.pid, "--memory", "-d", 3, "-f", "text")
    assert "`memspy doctor` names the remedy" in result.stdout
    assert "Not seen: single allocations and page faults" in result.stdout


def test_without_perf_events_stacks_are_still_sampled(start, system_python, public_folder):
    target = start(system_python, public_folder / "shares.py", prefix=AS_NOBODY)
    assert "half (" in as_nobody("attach", target.pid, "-n", "-d", 2, "-f", "text").stdout


def test_the_setting_that_memspy_suggests_is_enough(sysctl, reader):
    assert "`sysctl kernel.perf_event_paranoid=2`" in as_nobody("doctor").stdout
    sysctl("perf_event_paranoid", 2)
    assert "ok    breakpoints for --memory" in as_nobody("doctor", reader.pid).stdout
    assert (
        "Not seen: single"
        not in as_nobody("attach", reader.pid, "--memory", "-d", 2, "-f", "text").stdout
    )
