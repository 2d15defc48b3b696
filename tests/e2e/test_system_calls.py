"""No stop reaches a system call, with perf events or without, and time in calls is still seen."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from daemons import status
from harness import (
    AS_NOBODY,
    MEMSPY,
    PATIENCE,
    PERF_EVENT_OPEN,
    WITH_PRIORITY,
    compile_library,
    dump,
    functions,
    memspy,
    names,
    on_another_cpu,
    preloading,
    record,
    share,
    wait_until,
)
from heaps import heap_snapshot
from witness import counter, ignored_signals, wait_for_progress

# scripts/soak asks for 100,000 and 2,000.
STOPS = int(os.environ.get("MEMSPY_STOPS", "1500"))
PAUSES = int(os.environ.get("MEMSPY_PAUSES", "5"))


@pytest.fixture(params=["clock", "interrupt"])
def way(request, confine):
    """A prefix for memspy that leaves it this way of stopping a thread."""
    return [] if request.param == "clock" else [confine, "refuse", PERF_EVENT_OPEN]


def stop_often(target, *options, command=(MEMSPY,)):
    """A busy machine has the thread off a CPU at most ticks, where it needs no stop."""
    stops = 0
    for _ in range(max(STOPS // 10, 150)):
        arguments = [*command, "attach", target.pid, "-r", 5000, "-d", 0.5, "-f", "text", *options]
        said = subprocess.run(
            list(map(str, arguments)), capture_output=True, text=True, check=True, timeout=PATIENCE
        ).stderr
        found = re.search(r"in (\d+) stops?", said)
        stops += int(found[1]) if found else 0
        if stops >= STOPS:
            print(f"{stops} stops")
            return
    pytest.fail(f"only {stops} stops")


def assert_whole(target):
    facts = target.ask()
    print(facts)
    assert facts["rounds"] > 0
    assert facts["faults"] == {}


@pytest.fixture
def transfers(system_python, start):
    return start(system_python, "transfers.py", start_new_session=True)


@pytest.mark.parametrize("options", [[], ["--native"]], ids=["python", "native"])
def test_no_short_count(transfers, way, options):
    stop_often(transfers, *options, command=[*way, MEMSPY])
    assert_whole(transfers)


def test_no_short_count_as_an_ordinary_user(root, system_python, start, public_folder, way):
    script = public_folder / "transfers.py"
    target = start(system_python, script, prefix=AS_NOBODY, start_new_session=True)
    stop_often(target, "--native", command=[*way, *AS_NOBODY, shutil.copy(MEMSPY, public_folder)])
    assert_whole(target)


def test_no_short_count_with_memory(transfers):
    stop_often(transfers, "--memory", "--native", "--max-overhead", 100)
    assert_whole(transfers)


def test_no_short_count_from_an_ignored_signal(transfers, way):
    with ignored_signals(transfers, 0.001):
        stop_often(transfers, "--native", command=[*way, MEMSPY])
    assert_whole(transfers)


def test_no_short_count_from_top(transfers, way):
    samples = 0
    while samples < 2 * STOPS:
        arguments = ["top", transfers.pid, "--batch", "--native", "-r", 5000, "-d", 1]
        samples += int(re.findall(r"(\d+) samples", memspy(*arguments, prefix=way).stdout)[-1])
    assert_whole(transfers)


def test_no_short_count_from_a_daemon(transfers, way, background):
    options = ["--dir", "ring", "--native", "-r", 5000, "--max-overhead", 100]
    background("attach", transfers.pid, "--daemon", "--foreground", *options, prefix=way)
    for samples in range(1000, 2 * STOPS + 1, 1000):
        wait_until(lambda least=samples: (status(transfers) or {}).get("samples", 0) >= least)
    assert_whole(transfers)


@pytest.mark.parametrize("command", ["dump --native", "dump --locals", "heap"])
def test_no_short_count_from_one_pause(transfers, way, command):
    for _ in range(PAUSES):
        result = memspy(*command.split(), transfers.pid, "--json", prefix=way)
        assert json.loads(result.stdout)["pid"] == transfers.pid
    assert_whole(transfers)


def test_unbuffered_output_is_whole(system_python, way):
    program = "for _ in range(300): print('x' * 200_000); sum(range(3000))"
    arguments = ["run", "-r", 5000, "-o", "out.mspy", "--", system_python.path, "-u", "-c", program]
    assert len(memspy(*arguments, prefix=way).stdout) == 300 * 200_001


def test_a_fuse_server_sees_no_interrupt(root, system_python, start, way):
    if not Path("/dev/fuse").exists():
        pytest.skip("needs FUSE")
    target = start(system_python, "fuse_client.py", prefix=["unshare", "--mount"])
    if not target.facts:
        pytest.skip("may not mount FUSE")
    for options in ([], ["--native"]):
        for _ in range(max(STOPS // 1500, 1)):
            stacks = record(target, *options, samples=1500, rate=5000, prefix=way)
            assert share(stacks, "think") > 0
    for command in ("dump --native", "dump --locals", "heap"):
        memspy(*command.split(), target.pid, prefix=way)
    facts = target.ask()
    assert facts["rounds"] > 0
    assert facts["interrupts"] == 0


@pytest.mark.parametrize("options", [[], ["--native"]], ids=["python", "native"])
def test_time_in_calls_keeps_its_share(system_python, start, way, options):
    target = start(system_python, "in_calls.py", prefix=WITH_PRIORITY)
    prefix = [*WITH_PRIORITY, *on_another_cpu(target), *way]
    target.ask()
    stacks = record(target, *options, samples=2000, prefix=prefix)
    for function, truth in target.ask().items():
        assert share(stacks, function) == pytest.approx(truth, abs=7), function


def test_time_in_calls_has_native_frames(root, system_python, start):
    target = start(system_python, "in_calls.py", prefix=WITH_PRIORITY)
    stacks = record(
        target, "--native", samples=1000, prefix=[*WITH_PRIORITY, *on_another_cpu(target)]
    )
    for function, call in [("without_gil", "readv"), ("with_gil", "getrandom")]:
        inside = {stack: count for stack, count in stacks.items() if function in names(stack)}
        # musl makes the call two nameless frames further in.
        whole = sum(count for stack, count in inside.items() if call in str(names(stack)[-3:]))
        assert whole > sum(inside.values()) / 2, function


@pytest.mark.parametrize("kind", ["epoll", "sigtimedwait", "socket"])
def test_an_ignored_signal_does_not_reach_a_sleeper_beside_a_runner(witness, way, kind):
    target = witness(f"wait:{kind}", "busy")
    wait_until(lambda: sorted(state[0] for state in target.each_status("State")) == ["R", "S"])
    with ignored_signals(target, 0.0005):
        stacks = record(target, "--native", samples=STOPS, rate=5000, prefix=way)
    assert share(stacks, "busy") > 90
    assert counter(target, "interruptions") == 0


@pytest.mark.parametrize("is_delayed", [False, True], ids=["prompt", "delayed"])
def test_nor_does_one_during_a_heap_snapshot(witness, way, tmp_path, is_delayed):
    slowly = preloading(compile_library("slow_ptrace.c", tmp_path / "libslow.so"))
    target = witness("wait:epoll", "allocate")
    wait_for_progress(target, by=200_000)
    with ignored_signals(target, 0.002):
        result = heap_snapshot(target, prefix=way, env=slowly if is_delayed else None)
    assert result["objects"] > 10_000
    assert not result["approximate"]
    assert counter(target, "interruptions") == 0


def test_a_sample_that_no_stop_could_confirm_is_marked(witness):
    target = witness("wait:epoll", "allocate")
    arguments = ["attach", target.pid, "-d", 1, "-r", 1000, "-f", "text"]
    said = memspy(*arguments, prefix=on_another_cpu(target)).stderr
    assert "of the samples are approximate" in said
    assert "never paused" in said


def test_a_thread_that_wakes_during_every_read_is_dumped(witness, tmp_path):
    target = witness("doze")
    slowly = preloading(compile_library("slow_reads.c", tmp_path / "libslow.so"))
    for _ in range(5):
        (thread,) = dump(target, env=slowly)["threads"]
        assert "doze" in functions(thread)
