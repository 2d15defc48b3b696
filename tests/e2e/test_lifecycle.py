"""Targets that change, end or freeze while they are sampled."""

import os
import shutil
import time
from pathlib import Path

import interpreters
import pytest
from harness import (
    GAP,
    TARGETS,
    dump,
    functions,
    memspy,
    names,
    parse_collapsed,
    record,
    share,
    status_of,
    thread_named,
    wait_sampling,
    wait_some_ticks,
    wait_until,
)
from witness import assert_runs_free, counter, wait_for_progress


def test_threads_by_the_thousand(python, witness, background):
    target = witness("thread_churn", python=python)
    recording = background(
        "attach", target.pid, "-nt", "-r", 1000, "--mode", "wall", "-f", "collapsed"
    )
    wait_sampling(recording)
    wait_for_progress(target, "waits_done", by=200)
    recording.terminate()
    stacks = parse_collapsed(recording.communicate()[0])
    assert recording.returncode == 0
    assert len({stack[0].function for stack in stacks}) > 10
    for stack in stacks:
        is_main = stack[0].function == f"thread {target.pid}"
        assert ("thread_churn" in names(stack)) == is_main or "play" not in names(stack)
        assert stack[0].place != ("brief" if is_main else "MainThread")
    assert_runs_free(target)


def test_main_thread_ended_already(python, witness):
    target = witness("busy", "leave", python=python)
    wait_until(lambda: status_of(target.pid)["State"][0] == "Z")

    def running_thread():
        (thread,) = dump(target, "--native")["threads"]
        return "busy" in functions(thread) and thread

    thread = wait_until(running_thread)
    assert (thread["name"], GAP in functions(thread)) == ("busy", False)
    assert share(record(target, samples=50), "busy") == 100


def test_main_thread_ends_in_mid_recording(witness, background):
    target = witness("busy", "leave_when_told")
    recording = background("attach", target.pid, "-r", 1000, "-t", "-f", "collapsed")
    wait_some_ticks(recording)
    target.tell()
    wait_until(lambda: status_of(target.pid)["State"][0] == "Z")
    wait_sampling(recording)
    target.process.kill()
    assert parse_collapsed(recording.communicate()[0])
    assert (recording.returncode, target.process.wait()) == (0, -9)


@pytest.mark.parametrize("where", ["main", "other"])
def test_exec_into_another_python(witness, background, where):
    other = interpreters.present()[-1]
    scene = f"exec_later:{other.path}:{TARGETS / 'shares.py'}"
    target = witness(*(["busy", scene] if where == "main" else [scene, "busy"]))
    recording = background("attach", target.pid, "-n", "-r", 1000, "-f", "text", "--rows", 1000)
    wait_some_ticks(recording)
    target.ask()
    for _ in range(10):
        wait_until(lambda: any(target.is_traced() for _ in range(200)), "a stop of the new program")
        wait_until(lambda: not target.is_traced(), "the end of that stop")
    recording.terminate()
    text = recording.communicate()[0]
    assert f"Python {other.version}" in text
    assert " busy (" in text
    assert "(targets/shares.py)" in text


def test_exec_again_and_again_from_a_thread(witness, background):
    target = witness("exec_again:15", "busy", "busy")
    recording = background(
        "attach", target.pid, "-n", "-r", 5000, "--mode", "wall", "-f", "collapsed"
    )
    stacks = parse_collapsed(recording.communicate()[0])
    assert (recording.returncode, target.process.wait()) == (0, 42)
    assert share(stacks, "exec_again") > 0


def test_exec_into_something_else_keeps_the_duration(witness, background):
    target = witness("busy", f"exec_later:{shutil.which('sleep')}:1000")
    recording = background("attach", target.pid, "-d", 1.5, "-f", "collapsed")
    wait_some_ticks(recording)
    target.tell()
    assert share(parse_collapsed(recording.communicate()[0]), "busy") > 0
    assert recording.returncode == 0


def test_uninterruptible_sleep(witness):
    target = witness("uninterruptible", "busy")
    wait_until(lambda: "D" in (state[0] for state in target.each_status("State")))
    found = functions(thread_named(dump(target, "--native"), "uninterruptible"))
    assert "uninterruptible" in found
    assert "vfork" in found
    assert "in uninterruptible sleep" in memspy("dump", target.pid).stdout
    assert share(record(target, "-n", "--mode", "wall", samples=100), "uninterruptible") > 0
    assert_runs_free(target)


FREEZERS = {
    "v1": (["/sys/fs/cgroup/freezer"], "freezer.state", "FROZEN", "THAWED"),
    "v2": (["/sys/fs/cgroup/unified", "/sys/fs/cgroup"], "cgroup.freeze", "1", "0"),
}


@pytest.mark.parametrize("version", FREEZERS)
def test_frozen_cgroup(root, witness, background, version):
    mounts, switch, frozen, thawed = FREEZERS[version]
    mount = next((each for each in mounts if os.access(f"{each}/cgroup.procs", os.W_OK)), None)
    if not mount:
        pytest.skip(f"needs a writable cgroup {version} hierarchy")
    target = witness("busy")
    group = Path(mount, f"memspy-test-{target.pid}")
    group.mkdir()
    try:
        (group / "cgroup.procs").write_text(str(target.pid))
        recording = background(
            "attach", target.pid, "-n", "-r", 1000, "--mode", "wall", "-f", "collapsed"
        )
        wait_sampling(recording)
        (group / switch).write_text(frozen)
        time.sleep(1)
        recording.terminate()
        assert share(parse_collapsed(recording.communicate()[0]), "busy") > 0
        assert recording.returncode == 0
        assert "busy" in functions(dump(target, "--native")["threads"][0])
        rounds = counter(target, "rounds")
        assert share(record(target, "-n", "--mode", "wall"), "busy") == 100
        assert counter(target, "rounds") == rounds
        (group / switch).write_text(thawed)
        assert_runs_free(target)
    finally:
        (group / switch).write_text(thawed)
        target.end()
        group.rmdir()


def test_memory_that_blocks_its_reader(witness):
    target = witness("bottomless_name")
    if not target.hear():
        pytest.skip("needs userfaultfd")
    # LeakSanitizer would wait for the thread that is blocked.
    env = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
    assert "blocked" in memspy("dump", target.pid, status=1, env=env).stderr
    assert_runs_free(target)


def test_a_debugger_is_named(witness, launch, need):
    target = witness("busy")
    debugger = launch(
        need(shutil.which("strace"), "strace"), "-qq", "-e", "trace=none", "-p", target.pid
    )
    wait_until(target.is_traced)
    for command in ("dump", "attach", "top"):
        message = memspy(command, target.pid, status=1).stderr
        assert f"strace (process {debugger.pid})" in message
        assert "--nonblocking" in message
    assert share(record(target, "--nonblocking"), "busy") > 0
    assert (
        f"ok    process {target.pid} with --nonblocking"
        in memspy("doctor", target.pid, status=1).stdout
    )
