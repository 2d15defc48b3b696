"""The promises of docs/safety.md hold under --memory, which keeps threads traced."""

import os
import random
import signal
import subprocess
import time

import pytest
from harness import memspy, shared_bytes, status_of, wait_until
from leaks import finish, record_for, record_until
from witness import (
    assert_runs_free,
    counter,
    ignored_signals,
    numbered_signals,
    repeatedly,
    wait_for_progress,
)

KILLS = int(os.environ.get("MEMSPY_KILLS", "20"))
CAPTURE = "memory.mspy"


@pytest.fixture
def track(background):
    """Starts --memory, and waits until it has sampled an allocation."""

    def track(target, *options):
        recording = background("attach", target.pid, "--memory", "-o", CAPTURE, *options)
        record_until(recording, CAPTURE, allocations)
        return recording

    return track


def allocations(verdict):
    lines = [line for line in verdict.splitlines() if " sampled over " in line]
    return int(lines[0].split()[0]) if lines else 0


def wait_for_more_allocations(recording):
    counts = []

    def has_more(verdict):
        counts.append(allocations(verdict))
        return len(counts) > 2 and counts[-1] > counts[2] + 5

    record_until(recording, CAPTURE, has_more)


def has_perf_events(recording):
    try:
        folder = f"/proc/{recording.pid}/fd"
        return sum("perf_event" in os.readlink(f"{folder}/{fd}") for fd in os.listdir(folder)) >= 5
    except FileNotFoundError:
        return False


def test_killed_at_random_moments(witness, background):
    target = witness("wait:epoll", "wait:sigtimedwait", "allocate", "allocate")
    chance = random.Random(KILLS)
    with numbered_signals(target, burst=1, pause=0.01):
        for _ in range(KILLS):
            options = ["--memory", "--max-overhead", chance.choice([5, 100, 100]), "-f", "text"]
            recording = background("attach", target.pid, *options, stderr=subprocess.DEVNULL)
            wait_until(lambda recording=recording: has_perf_events(recording), "breakpoints")
            time.sleep(chance.uniform(0, 0.25))
            recording.kill()
            recording.wait()
            assert_runs_free(target)
    assert counter(target, "waits_done") == 0
    print(f"{KILLS} kills under --memory, and the target ran on")


@pytest.mark.parametrize("kind", ["epoll", "sigtimedwait"])
def test_no_ignored_signal_wakes_a_sleeper_beside_a_main_thread_that_allocates(witness, kind):
    target = witness(f"wait:{kind}", "allocate")
    with ignored_signals(target, 0.0005):
        for _ in range(5):
            memspy("attach", target.pid, "--memory", "-d", "300ms", "-f", "text")
    assert counter(target, "interruptions") == 0


def test_frequent_ignored_signals_leave_the_main_thread_untraced(witness, track):
    """Another traced thread could take the signal that cut its call, and so prevent the repair."""
    target = witness("allocate", "allocate")
    recording = track(target, "--max-overhead", 100)
    with ignored_signals(target, 0.0005):
        record_for(recording, CAPTURE, 2)
    assert "under frequent ignored signals" in " ".join(finish(recording, CAPTURE).split())


def test_a_program_gets_its_own_signals_and_none_of_memspys(witness, track):
    target = witness("allocate_and_handle:SIGURG:SIGWINCH")
    recording = track(target, "--max-overhead", 50)
    target.ask()
    for sent in range(1, 51):
        target.process.send_signal(signal.SIGURG)
        wait_until(lambda sent=sent: counter(target, "signals_seen") >= sent)
    wait_for_more_allocations(recording)

    target.ask()
    record_for(recording, CAPTURE, 1)
    assert "handle both SIGURG and SIGWINCH" in finish(recording, CAPTURE)
    assert counter(target, "signals_seen") == 50
    assert "handles both" in memspy("doctor", target.pid).stdout


def test_a_storm_of_signals_arrives_whole(witness, track):
    target = witness("allocate")
    recording = track(target)
    with numbered_signals(target, burst=50, pause=0.001):
        wait_for_progress(target, "signals_seen", by=20000)
    wait_for_more_allocations(recording)


@pytest.mark.parametrize("kind", ["epoll", "sigtimedwait", "socket"])
def test_c_code_gets_no_eintr(witness, background, kind):
    target = witness(f"allocate_and_wait:{kind}:1")
    recording = background("attach", target.pid, "--memory", "-o", CAPTURE)
    wait_until(lambda: has_perf_events(recording), "breakpoints")
    with ignored_signals(target, 0.0005):
        wait_for_progress(target, "waits_done", by=400)
        if kind == "socket":
            # The signals use up much of the budget, so the first sample can take longer than that.
            record_until(recording, CAPTURE, allocations)
        else:
            record_for(recording, CAPTURE, 0.5)
    verdict = finish(recording, CAPTURE)
    assert kind == "socket" or "Not seen: threads that wait" in verdict
    assert counter(target, "interruptions") == 0


@pytest.mark.parametrize("number", [signal.SIGWINCH, signal.SIGCONT], ids=lambda each: each.name)
def test_timeouts_stand_in_a_thread_that_stays_traced_asleep(witness, track, number):
    target = witness("allocate_and_poll:600")
    track(target)
    wait_until(lambda: status_of(target.pid)["State"][0] == "S" and target.is_traced())
    with repeatedly(lambda: target.process.send_signal(number), 0.02):
        wait_for_progress(target, "waits_done", by=2)
    assert counter(target, "interruptions") == 0
    assert counter(target, "longest_wait_ms") < 1100


def test_fork_and_exec_in_children(witness, track):
    target = witness("allocate_and_fork")
    recording = track(target, "--subprocesses", "--max-overhead", 50)
    wait_for_progress(target, "waits_done", by=40)
    finish(recording, CAPTURE)
    assert counter(target, "interruptions") == 0
    assert_runs_free(target)


def test_exec_with_breakpoints_set(witness, track):
    target = witness("allocate_and_exec:3")
    recording = track(target, "--max-overhead", 50)
    for _ in range(3):
        target.ask()
        wait_for_more_allocations(recording)
    target.tell()
    assert (target.process.wait(), recording.wait()) == (42, 0)


def test_a_stopped_memspy_does_not_hold_the_target(witness, track):
    target = witness("allocate")
    recording = track(target, "--max-overhead", 50)
    for _ in range(5):
        recording.send_signal(signal.SIGSTOP)
        time.sleep(0.02)
        wait_for_progress(target, by=20000)
    finish(recording, CAPTURE)


def test_the_target_can_be_stopped_and_continued(witness, track):
    target = witness("allocate", "allocate")
    recording = track(target, "--max-overhead", 50)
    for _ in range(10):
        target.process.send_signal(signal.SIGSTOP)
        assert os.WIFSTOPPED(os.waitpid(target.pid, os.WUNTRACED)[1])
        wait_until(lambda: {state[0] for state in target.each_status("State")} == {"T"})
        rounds = counter(target, "rounds")
        assert {counter(target, "rounds") for _ in range(200)} == {rounds}
        target.process.send_signal(signal.SIGCONT)
        wait_for_progress(target, by=20000)
    wait_for_more_allocations(recording)


def test_pages_shared_since_a_fork_stay_shared(system_python, start, background):
    child = start(system_python, "forked.py", start_new_session=True).facts
    before = shared_bytes(child)
    recording = background("attach", child, "--memory", "-o", CAPTURE)
    record_for(recording, CAPTURE, 1.2)
    assert "No leak seen" in finish(recording, CAPTURE)
    assert before > 30e6
    assert shared_bytes(child) > 0.9 * before
