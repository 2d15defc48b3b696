"""The target cannot tell that it is being profiled."""

import os
import signal
from pathlib import Path

import pytest
from harness import (
    GAP,
    dump,
    functions,
    memspy,
    record,
    share,
    status_of,
    wait_sampling,
    wait_until,
)
from witness import assert_runs_free, counter, ignored_signals, numbered_signals, wait_for_progress

FRAGILE = ["epoll", "sigtimedwait", "socket"]
RSEQ_SIZE = 32


def writable_memory(target):
    contents = {}
    with open(f"/proc/{target.pid}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{target.pid}/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            start, end = (int(each, 16) for each in span.split("-"))
            if "w" in permissions and end - start < 2**28:
                contents[start] = data = bytearray(os.pread(memory.fileno(), end - start, start))
                for rseq in (each - start for each in target.facts["rseq"] if start <= each < end):
                    data[rseq : rseq + RSEQ_SIZE] = bytes(RSEQ_SIZE)
    return contents


def test_memory_is_the_same_byte_for_byte(python, witness):
    waits = [*FRAGILE, "select", "poll", "nanosleep"]
    target = witness(*(f"wait:{kind}" for kind in waits), python=python)
    target.wait_asleep()
    before = writable_memory(target)
    assert len(dump(target, "--native")["threads"]) == len(waits)
    assert share(record(target, "--native", "--mode", "wall", "--threads"), "wait") == 100
    target.wait_asleep()
    after = writable_memory(target)
    assert [
        hex(start) for start in {*before, *after} if before.get(start) != after.get(start)
    ] == []


@pytest.mark.parametrize(("burst", "pause"), [(50, 0.001), (1, 0.02)], ids=["storm", "trickle"])
def test_signals_arrive_once_and_in_order(witness, burst, pause):
    target = witness("busy")
    with numbered_signals(target, burst, pause):
        assert share(record(target, "--native", samples=1500, rate=2000), "busy") > 0


@pytest.mark.parametrize("kind", FRAGILE)
def test_a_sleeper_is_never_woken(witness, kind):
    target = witness(f"wait:{kind}")
    target.wait_asleep()
    switches = target.each_status("voluntary_ctxt_switches")
    with ignored_signals(target, 0.002):
        stacks = record(target, "--native", "--mode", "wall", samples=300)
        assert functions(dump(target, "--native")["threads"][0], "python")[-1] == "wait"
    assert share(stacks, "wait_in") == 100
    assert target.each_status("voluntary_ctxt_switches") == switches


@pytest.mark.parametrize("kind", FRAGILE)
def test_no_eintr_in_a_thread_that_keeps_entering_waits(witness, background, kind):
    target = witness(f"wait:{kind}:1:0.3")
    recording = background("attach", target.pid, "-n", "-r", 4000, "--mode", "wall")
    wait_sampling(recording)
    with ignored_signals(target, 0.002):
        wait_for_progress(target, "waits_done", by=250)
        recording.terminate()
        assert recording.wait() == 0
        wait_for_progress(target, "waits_done", by=5)
    assert counter(target, "interruptions") == 0


def test_timeouts_are_not_started_again(witness, background):
    """One stop in mid-wait would make it last half as long again, and many would starve it."""
    target = witness("wait:epoll:1000:50")
    wait_sampling(background("attach", target.pid, "-n", "-r", 500, "--mode", "wall"))
    with ignored_signals(target, 0.01):
        wait_for_progress(target, "waits_done", by=2)
    assert counter(target, "interruptions") == 0
    assert counter(target, "longest_wait_ms") < 1500


def test_a_thread_is_let_go_once_it_sleeps(witness, background):
    target = witness("busy_until_told")
    wait_sampling(background("attach", target.pid, "--native", "-r", 10_000))
    target.tell()
    target.wait_asleep()
    wait_until(lambda: not target.is_traced())
    assert counter(target, "waits_done") == 0


def test_ignored_signal_to_a_seized_thread_that_has_just_gone_to_sleep(witness, background):
    """--memory keeps a running thread seized."""
    target = witness("busy_until_told")
    recording = background("attach", target.pid, "--memory", "-r", 1)
    with ignored_signals(target, 0.001):
        wait_until(target.is_traced)
        target.tell()
        wait_until(lambda: not target.is_traced() and status_of(target.pid)["State"][0] == "S")
    assert recording.poll() is None
    assert counter(target, "waits_done") == 0


def is_stopped(target):
    return {state[0] for state in target.each_status("State")} == {"T"}


def test_a_stopped_target_is_readable_and_stays_stopped(python, witness):
    target = witness("busy", python=python)
    wait_for_progress(target)
    target.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: is_stopped(target))
    rounds = counter(target, "rounds")

    (thread,) = dump(target, "--native")["threads"]
    assert "busy" in functions(thread)
    assert GAP not in functions(thread)
    assert "(stopped" in memspy("dump", target.pid).stdout
    assert share(record(target, "--native", "--mode", "wall", samples=50), "busy") == 100

    wait_until(lambda: is_stopped(target))
    assert counter(target, "rounds") == rounds
    target.process.send_signal(signal.SIGCONT)
    assert_runs_free(target)


def test_stop_and_continue_during_a_recording(witness, background):
    target = witness("busy", "busy")
    recording = background("attach", target.pid, "-n", "-r", 2000, "--mode", "wall")
    wait_sampling(recording)
    for _ in range(40):
        target.process.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(target.pid, os.WUNTRACED)[1])
        wait_until(lambda: is_stopped(target))
        rounds = counter(target, "rounds")
        assert {counter(target, "rounds") for _ in range(100)} == {rounds}
        target.process.send_signal(signal.SIGCONT)
        wait_for_progress(target, by=20000)
    recording.terminate()
    assert recording.wait() == 0
    assert_runs_free(target)
