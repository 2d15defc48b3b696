"""A heap snapshot does not harm its target, and no state of the target breaks a snapshot."""

import ctypes.util
import json
import os
import random
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import complaint, memspy, shared_bytes, status_of, wait_until
from heaps import MB, PARTS, exact_snapshot, heap_snapshot, total
from witness import assert_runs_free, counter, ignored_signals, numbered_signals

KILLS = int(os.environ.get("MEMSPY_KILLS", "20"))
SCRIBBLES = int(os.environ.get("MEMSPY_SCRIBBLES", "3"))


def test_sleepers_are_left_asleep(witness):
    target = witness("wait:epoll", "wait:sigtimedwait", "wait:socket", "wait:nanosleep")
    target.wait_asleep()
    switches = target.each_status("voluntary_ctxt_switches")
    result = exact_snapshot(target)
    assert (result["stopped_threads"], result["pause_seconds"]) == (0, 0)
    assert target.each_status("voluntary_ctxt_switches") == switches


@pytest.mark.parametrize("kind", ["epoll", "sigtimedwait", "socket"])
def test_no_eintr_in_a_thread_that_keeps_entering_waits(witness, kind):
    target = witness(f"allocate_and_wait:{kind}:1", f"wait:{kind}")
    with ignored_signals(target, 0.002):
        for _ in range(10):
            assert heap_snapshot(target)["objects"] > 10_000
    assert_runs_free(target)
    assert counter(target, "interruptions") == 0


@pytest.mark.parametrize("pause", [0, 0.002], ids=["running", "waking"])
def test_the_copy_is_of_one_moment(python, start, pause):
    target = start(python, "heap_scenes.py", "shuffling", pause)
    for _ in range(2):
        result = heap_snapshot(target)
        assert (result["approximate"], result["partial"], result["suspects"]) == (False, False, [])
        # Each thread may have made a token that is not yet in its place.
        assert 20_000 <= total(result, "__main__.Token")["count"] <= 20_002


def test_the_pause_is_reported(witness):
    result = memspy("heap", witness("busy").pid)
    assert "The target was paused for " in result.stdout


@pytest.mark.parametrize("kind", ["data", "objects"])
def test_a_pause_too_short_for_the_copy_gives_an_approximate_result(system_python, start, kind):
    target = start(system_python, "heap_scenes.py", "large_and_busy", kind)
    whole = heap_snapshot(target, "--max-pause", "1m")
    assert not whole["approximate"]
    # No machine copies 150 MB in that time.
    result = heap_snapshot(target, "--max-pause", "2ms")
    assert result["approximate"]
    assert "To keep within --max-pause" in result["notes"][0]
    assert total(result, "__main__.Token")["count"] == 20_000
    assert result["holders"][0]["bytes"] == pytest.approx(whole["holders"][0]["bytes"], rel=0.01)


def test_nonblocking_never_stops_the_target(system_python, start, tmp_path):
    target = start(system_python, "heap_scenes.py", "shuffling", 0)
    result = heap_snapshot(target, "--nonblocking")
    assert (result["approximate"], result["stopped_threads"]) == (True, 0)
    assert total(result, "__main__.Token")["count"] == pytest.approx(20_000, rel=0.2)
    assert "(approximate)" in memspy("heap", target.pid, "--nonblocking").stdout


def test_killed_at_random_moments(witness, background):
    target = witness("wait:epoll", "wait:sigtimedwait", "allocate", "allocate")
    chance = random.Random(KILLS)
    while_tracing = 0
    with numbered_signals(target, burst=1, pause=0.01):
        for _ in range(KILLS):
            running = background("heap", target.pid, stdout=subprocess.DEVNULL)
            while not target.is_traced() and running.poll() is None:
                pass
            time.sleep(chance.uniform(0, 0.004))
            while_tracing += target.is_traced_by(running)
            running.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
            running.wait()
            assert_runs_free(target)
    assert counter(target, "waits_done") == 0
    assert while_tracing >= KILLS / 4
    print(f"{KILLS} kills, {while_tracing} of them while tracing, and the target ran on")


def test_a_stopped_target_stays_stopped(witness):
    target = witness("busy")
    target.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: status_of(target.pid)["State"][0] == "T")
    assert not heap_snapshot(target)["approximate"]
    wait_until(lambda: status_of(target.pid)["State"][0] == "T")
    target.process.send_signal(signal.SIGCONT)
    assert_runs_free(target)


def test_pages_shared_since_a_fork_stay_shared(system_python, start):
    child = start(system_python, "forked.py", start_new_session=True).facts
    before = shared_bytes(child)
    result = heap_snapshot(child)
    assert total(result, "str")["count"] > 300_000
    assert shared_bytes(child) > 0.9 * before > 27 * MB
    assert result["resident"]["python_objects"] > 35 * MB


def resident_data(target):
    """Leaves out libraries, whose pages memspy may read, and the kernel may reclaim."""
    smaps = Path(f"/proc/{target.pid}/smaps").read_text()
    in_file = re.findall(r"/large\n(?:.*\n)*?Rss: +(\d+)", smaps)
    assert len(in_file) == 2
    return sum(map(int, in_file)) + int(status_of(target.pid)["RssAnon"].split()[0])


def test_what_holds_no_references_is_not_copied(system_python, start):
    target = start(system_python, "heap_scenes.py", "mappings")
    target.wait_asleep()
    before = resident_data(target)
    result = exact_snapshot(target)
    assert result["copied_bytes"] < 12 * MB
    assert total(result, "bytes")["bytes"] > 100 * 2**20
    assert result["resident"]["files"] + result["resident"]["shared_memory"] > 100 * 2**20
    assert resident_data(target) <= before


def test_without_enough_memory_it_spills_or_refuses(system_python, start, tmp_path):
    target = start(system_python, "holders.py")
    whole = exact_snapshot(target)
    spilled = exact_snapshot(target, "--max-memory", "1M", env={**os.environ, "TMPDIR": "/var/tmp"})
    assert "the copy went to a disk" in spilled["notes"][0]
    assert (spilled["types"], spilled["holders"]) == (whole["types"], whole["holders"])
    for folder in ["/dev/shm", tmp_path / "missing"]:
        env = {**os.environ, "TMPDIR": str(folder)}
        assert "set TMPDIR to" in complaint("heap", target.pid, "--max-memory", "1M", env=env)


@pytest.mark.pythons(test=lambda python: python.release in ("3.8", "3.14t", "3.15"))
def test_a_collection_that_never_ends_gives_a_marked_result(python, start):
    result = heap_snapshot(start(python, "heap_scenes.py", "collecting"))
    assert result["partial"]
    assert "A collection was under way" in result["notes"][0]
    assert result["objects"] > 10_000


def scribble(target, chance, count):
    """Overwrites words of the heap with numbers, and with other words from nearby."""
    spans = []
    for line in Path(f"/proc/{target.pid}/maps").read_text().splitlines():
        span, permissions, *_, name = line.split()
        if permissions == "rw-p" and name in ("0", "[heap]"):
            spans.append([int(each, 16) for each in span.split("-")])
    with open(f"/proc/{target.pid}/mem", "r+b", buffering=0) as memory:
        for _ in range(count):
            start, end = chance.choice(spans)
            place, other = (chance.randrange(start, min(end, start + 2**27), 8) for _ in range(2))
            number = chance.choice(
                [0, 1, 2**64 - 1, place, chance.getrandbits(chance.randint(1, 64))]
            )
            word = chance.choice(
                [number.to_bytes(8, "little"), os.pread(memory.fileno(), 8, other)]
            )
            os.pwrite(memory.fileno(), word, place)


@pytest.mark.pythons(test=lambda python: python.release in ("3.10", "3.11", "3.14t", "3.15"))
@pytest.mark.parametrize("seed", range(SCRIBBLES))
def test_a_corrupt_heap_gives_a_marked_result_or_an_error(python, start, background, seed):
    target = start(python, "stocked.py")
    target.ask("300")
    target.wait_asleep()
    scribble(target, random.Random(seed), [5000, 30_000, 100_000][seed % 3])
    running = background("heap", target.pid)
    text, errors = running.communicate()
    assert running.returncode in (0, 1), errors
    assert errors.startswith("memspy: ") if running.returncode else "(partial)" in text


@pytest.mark.parametrize("allocator", ["jemalloc", "mimalloc"])
@pytest.mark.parametrize("seed", range(SCRIBBLES))
def test_corrupt_records_of_another_allocator(
    system_python, start, need, background, allocator, seed
):
    env = {"LD_PRELOAD": need(ctypes.util.find_library(allocator), allocator)}
    target = start(system_python, "native_holders.py", 1, "database", env=env)
    target.wait_asleep()
    scribble(target, random.Random(seed), [5000, 30_000, 100_000][seed % 3])
    running = background("heap", target.pid, "--json")
    text, errors = running.communicate()
    assert running.returncode in (0, 1), errors
    if running.returncode:
        assert errors.startswith("memspy: ")
    else:
        resident = json.loads(text)["resident"]
        assert sum(resident[part] for part in PARTS) == resident["total"] < 500 * MB
