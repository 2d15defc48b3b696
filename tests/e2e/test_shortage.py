"""When memspy runs out of descriptors or memory, it never reports that as the target's fault."""

import json
import os
import re
import resource
import signal
from itertools import chain, count
from pathlib import Path

import pytest
from daemons import status, wait_for_samples
from harness import (
    PATIENCE,
    compile_library,
    dump,
    memspy,
    names,
    parse_collapsed,
    preloading,
    stacks_in,
    wait_sampling,
    wait_until,
)

CAUSE = re.compile(r"out of (file descriptors|memory): |Too many open files")
FALSEHOOD = re.compile(r"target was asleep|not Python|has ended|no such process|no running Python")


def limited(soft, hard=None):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard or soft))}


def assert_blames_itself(result):
    assert result.returncode == 1, result.stderr
    assert CAUSE.search(result.stderr), result.stderr
    assert not FALSEHOOD.search(result.stderr + result.stdout), result.stderr


def sampled_processes(stacks):
    return {int(stack[0].function.split()[1]) for stack in stacks}


def dumped_processes(result):
    return {result["pid"]}.union(*map(dumped_processes, result.get("children", [])))


@pytest.fixture(scope="module")
def failing_calls(tmp_path_factory):
    return compile_library("failing_calls.c", tmp_path_factory.mktemp("failing") / "libfailing.so")


@pytest.fixture
def master(system_python, tree):
    def master(workers):
        target = tree(system_python)
        target.workers = target.ask(f"many {workers}")
        target.everyone = {target.pid, *target.workers}
        target.wait_asleep()
        return target

    return master


@pytest.mark.parametrize("options", [[], ["--native"]], ids=["python", "native"])
def test_a_worker_costs_one_descriptor(master, options):
    target = master(60)
    arguments = ["attach", target.pid, "-s", "--mode", "wall", "-d", 0.3, "-f", "collapsed"]
    recorded = memspy(*arguments, "-o", "-", *options, **limited(128))
    assert sampled_processes(parse_collapsed(recorded.stdout)) == target.everyone
    assert dumped_processes(dump(target, "-s", *options, **limited(128))) == target.everyone


def test_the_command_of_run_gets_the_limit_that_memspy_got(system_python):
    code = (
        "import os, resource, time\n"
        "for pid in 0, os.getppid(): print(*resource.prlimit(pid, resource.RLIMIT_NOFILE))\n"
        "time.sleep(0.2)"
    )
    result = memspy(
        "run", "-o", "a.mspy", "--", system_python.path, "-c", code, status=None, **limited(50, 500)
    )
    assert result.stdout.splitlines() == ["50 500", "500 500"]


def test_heap_raises_its_limit_too(master):
    target = master(0)
    assert json.loads(memspy("heap", target.pid, "--json", **limited(5, 500)).stdout)["pid"]


# The sanitizers need descriptors of their own.
@pytest.mark.plain
@pytest.mark.parametrize("command", ["attach", "top", "dump"])
def test_under_any_limit_the_result_is_whole_or_says_why_not(master, command):
    target = master(8)
    options = {
        "attach": ["--mode", "wall", "-d", 0.1, "-f", "collapsed", "-o", "-"],
        "top": ["--mode", "wall", "-d", 0.1],
        "dump": ["--json"],
    }[command]
    for limit in [*range(4, 12), *range(12, 48, 4)]:
        result = memspy(command, target.pid, "-s", *options, status=None, **limited(limit))
        if result.returncode == 0:
            break
        assert_blames_itself(result)
    assert result.returncode == 0
    assert limit > len(target.everyone)
    if command == "attach":
        assert sampled_processes(parse_collapsed(result.stdout)) == target.everyone
    if command == "dump":
        assert dumped_processes(json.loads(result.stdout)) == target.everyone


@pytest.mark.plain
def test_breakpoints_that_do_not_fit_are_not_blamed_on_a_debugger(leaky):
    target = leaky("malloc", "rate=3e6")
    arguments = ["attach", target.pid, "--memory", "-d", 2, "-f", "text"]
    result = memspy(*arguments, status=None, **limited(12))
    assert_blames_itself(result)
    assert "debugger" not in result.stdout + result.stderr


def test_workers_that_do_not_fit_are_counted(master):
    target = master(60)
    result = memspy("dump", target.pid, "-s", "--json", status=None, **limited(48))
    assert_blames_itself(result)
    left_out = target.everyone - dumped_processes(json.loads(result.stdout))
    assert f"Left out {len(left_out)} processes" in result.stderr
    assert_blames_itself(
        memspy("attach", target.pid, "-s", "-d", 0.1, "-o", "a.mspy", status=None, **limited(48))
    )
    assert "Left out" in memspy("report", "a.mspy", "-f", "text", status=None).stderr


def test_a_daemon_takes_on_workers_when_there_is_room(master, watch):
    target = master(60)
    watch(target, "-s", "--mode", "wall", **limited(48))
    assert CAUSE.search(" ".join(status(target)["errors"]))
    for pid in target.workers[:-5]:
        os.kill(pid, signal.SIGKILL)
    wanted = set(target.workers[-5:])
    wait_until(lambda: wanted <= sampled_processes(stacks_in("ring", "-s", status=None)))


@pytest.mark.plain
@pytest.mark.parametrize(
    "arguments", [["dump", "-s"], ["dump", "--native", "--locals"], ["heap"]], ids=" ".join
)
def test_whichever_call_is_refused_the_cause_is_given(master, failing_calls, arguments):
    target = master(1)
    # Most of the later calls are reads of the target's memory, which are all alike.
    for number in chain(range(1, 30), (int(30 * 1.3**step) for step in count())):
        env = preloading(failing_calls, FAIL_AT=number)
        result = memspy(*arguments, target.pid, status=None, env=env)
        if not Path("failed").exists():
            break
        Path("failed").rmdir()
        assert_blames_itself(result)
    assert result.returncode == 0
    assert number > 30


def test_a_recording_ends_at_a_shortage_and_keeps_what_it_has(master, failing_calls, background):
    target = master(1)
    env = preloading(failing_calls, FAIL_WHILE=Path("short").absolute())
    recording = background("attach", target.pid, "-s", "--mode", "wall", "-o", "a.mspy", env=env)
    wait_sampling(recording)
    wait_until(lambda: stacks_in("a.mspy", status=None))
    Path("short").touch()
    _, errors = recording.communicate(timeout=PATIENCE)
    assert recording.returncode == 1
    assert CAUSE.search(errors.splitlines()[-2])
    assert not FALSEHOOD.search(errors)
    assert any("rest" in names(stack) for stack in stacks_in("a.mspy"))


def test_a_daemon_reports_a_shortage_and_outlasts_it(master, failing_calls, watch):
    target = master(0)
    env = preloading(failing_calls, FAIL_WHILE=Path("short").absolute())
    daemon = watch(target, "-s", "--mode", "wall", env=env)
    Path("short").touch()
    (during,) = target.ask("many 1")
    wait_until(lambda: status(target)["dropped_samples"] > 2, "ticks to fail")
    Path("short").unlink()
    wait_until(lambda: during in sampled_processes(stacks_in("ring", "-s", status=None)))
    os.kill(during, signal.SIGKILL)
    wait_until(lambda: status(target)["processes"] == 1, "only the master to be left")
    wait_for_samples(target, 100)
    assert CAUSE.search(status(target)["errors"][0])
    daemon.terminate()
    assert CAUSE.search(daemon.communicate()[1])
    assert daemon.returncode == 0
