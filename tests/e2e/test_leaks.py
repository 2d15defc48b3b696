"""--memory names the line that leaks, beside one that allocates over a hundred times more."""

import ctypes.util
import importlib.util
import re
import time
from pathlib import Path

import pytest
from harness import (
    compile_library,
    memspy,
    names,
    on_another_cpu,
    preloading,
    resident_bytes,
    share,
    stacks_in,
    stripped_copy,
    wait_until,
)
from leaks import EDGE, MAPPED, Evidence, finish, holders, record_for, wait_for_evidence

pytestmark = pytest.mark.plain

CAPTURE = "leak.mspy"
SECONDS = 3
# At the usual 5%, a busy machine can take minutes to gather the samples.
OVERHEAD = 40


@pytest.fixture
def check_leak(background):
    """Records a set amount of evidence, and checks the one verdict against the target's truth."""

    def check_leak(target, *options, overhead=OVERHEAD, **enough):
        totals = [(time.time(), target.ask())]
        limit = ["--max-overhead", overhead] if overhead else []
        recording = background("attach", target.pid, "--memory", "-o", CAPTURE, *limit, *options)

        def is_enough(evidence):
            totals.append((time.time(), target.ask()))
            return evidence.is_enough(SECONDS, **enough)

        (data,) = wait_for_evidence(recording, CAPTURE, is_enough)
        finish(recording, CAPTURE)
        # The verdict is of exactly what was counted, whatever came while memspy was ending.
        Path(CAPTURE).write_bytes(data)
        verdict = memspy("report", CAPTURE, "-f", "text").stdout

        first_reading, *_, last_reading = Evidence(data).readings
        start, end = first_reading.date + EDGE, last_reading.date - EDGE
        inside = [each["leaked"] for date, each in totals if start <= date <= end]
        least = inside[-1] - inside[0]
        most, churned = (totals[-1][1][key] - totals[0][1][key] for key in ("leaked", "churned"))
        assert churned > 50 * most

        assert holders(verdict), verdict
        first = holders(verdict)[0]
        assert first.function == "leak", verdict
        assert share(stacks_in(CAPTURE), "leak") > 80, verdict
        assert least / 1.5 < first.bytes < most * 1.5, verdict
        assert first.low <= most, verdict
        assert first.high >= least, verdict
        return verdict

    return check_leak


@pytest.mark.parametrize(
    "kind",
    [
        "objects",
        "floats",
        "bytes",
        "list",
        "table",
        "malloc",
        "grown",
        "calloc",
        "realloc",
        "aligned",
        "mmap",
    ],
)
def test_each_kind_of_leak(leaky, check_leak, kind):
    enough = {"mappings": 15} if kind == "mmap" else {}
    assert "Not seen" not in check_leak(leaky(kind), **enough)


def test_a_slow_resize_is_no_free(leaky, background):
    target = leaky("slow_table", "ratio=1")
    recording = background("attach", target.pid, "--memory", "--max-overhead", 100, "-o", CAPTURE)
    (data,) = wait_for_evidence(
        recording, CAPTURE, lambda seen: seen.is_enough(SECONDS, mappings=3)
    )
    assert holders(finish(recording, CAPTURE))[0].function == "leak"
    mapped = {key[0][-1][0]: site for key, site in Evidence(data).sites.items() if key[1] == MAPPED}
    assert mapped[b"leak"].oldest_freed == 0


def test_a_line_whose_addresses_another_maps_again_is_not_blamed(leaky, background):
    """Too short for breakpoints to find the leak as a rule, so page faults are all the evidence."""
    recording = background("attach", leaky("mmap").pid, "--memory", "-o", CAPTURE)
    record_for(recording, CAPTURE, SECONDS)
    verdict = finish(recording, CAPTURE)
    assert "Resident size grew" in verdict
    assert "by decoy" not in verdict


def test_a_thread_that_waits_for_its_last_sample_is_stopped_less(leaky, tmp_path):
    slowly = preloading(compile_library("slow_pagemap.c", tmp_path / "libslow.so"))
    target = leaky("mmap", "pace=decoy", "size=4096")
    options = ["--memory", "--max-overhead", OVERHEAD, "-d", SECONDS, "-o", CAPTURE]

    def time_not_runnable():
        """The thread never sleeps, so this grows only while it is stopped."""
        on_cpu, awaiting_cpu, _ = Path(f"/proc/{target.pid}/schedstat").read_text().split()
        return time.monotonic() - (int(on_cpu) + int(awaiting_cpu)) / 1e9

    before = time_not_runnable()
    said = memspy("attach", target.pid, *options, env=slowly, prefix=on_another_cpu(target)).stderr
    # Unless its waits are charged, it is stopped nearly all the time.
    assert time_not_runnable() - before < 0.8 * SECONDS
    assert int(re.search(r"(\d+) page faults?", said)[1]) > 0


def test_at_the_usual_overhead(leaky, check_leak):
    check_leak(leaky("malloc"), overhead=None)


@pytest.mark.pythons(test=lambda python: not python.free_threaded and python.origin == "conda")
def test_objects_that_python_recycles_on_every_release_stripped(
    python, leaky, check_leak, tmp_path
):
    """The decoy frees each object to a list, where the leak finds it without any allocator."""
    check_leak(leaky("mixed", python=stripped_copy(python, tmp_path)))


def test_numpy_beside_a_decoy_that_runs_flat_out(leaky, check_leak, need):
    need(importlib.util.find_spec("numpy"), "numpy")
    check_leak(leaky("numpy", "pace=decoy"))
    assert share(stacks_in(CAPTURE, "--view", "allocated"), "decoy") > 80


def test_new_in_another_thread_with_native_frames(leaky, check_leak):
    verdict = check_leak(leaky("new", "thread=1"), "--native")
    assert re.search(r"in \S*take \(targets/blocks.cpp:\d+\)", verdict), verdict
    ((heaviest, _),) = stacks_in(CAPTURE, "--threads").most_common(1)
    assert heaviest[0].place == "leaker"
    assert "keep_block" in names(heaviest)


def test_blocks_that_are_written_to_in_a_thread_that_sleeps_in_epoll(leaky, check_leak):
    check_leak(leaky("buffers", "scribble=1", "pace=epoll"))


def test_an_event_loop_is_not_taken_for_unknown_c_code(system_python, start, background):
    """Its thread has often woken and overwritten its stack before its wait is judged."""
    target = start(system_python, "loop_beside_main.py")
    recording = background("attach", target.pid, "--memory", "-o", CAPTURE)
    record_for(recording, CAPTURE, SECONDS)
    assert "unknown C code" not in finish(recording, CAPTURE)


def test_a_decoy_whose_blocks_live_for_a_while(leaky, check_leak):
    check_leak(leaky("bytes", "lifetime=0.2"))


@pytest.mark.parametrize("settings", [["mixed"], ["bytes", "lifetime=0.2"]], ids=" ".join)
def test_without_the_leak_nothing_is_blamed(leaky, background, settings):
    options = ["--memory", "--max-overhead", OVERHEAD, "-o", CAPTURE]
    recording = background("attach", leaky(*settings, "rate=0").pid, *options)
    wait_for_evidence(
        recording, CAPTURE, lambda seen: seen.seconds() >= SECONDS and seen.samples() >= 100
    )
    assert "No leak seen" in finish(recording, CAPTURE)
    assert not stacks_in(CAPTURE)
    assert share(stacks_in(CAPTURE, "--view", "allocated"), "decoy") > 50


@pytest.fixture
def watch_unseen(background):
    def watch_unseen(target):
        recording = background("attach", target.pid, "--memory", "-o", CAPTURE)
        wait_for_evidence(recording, CAPTURE, lambda seen: seen.readings)
        enough = resident_bytes(target) + (5 << 20)
        wait_until(lambda: resident_bytes(target) > enough, "the target to grow")
        record_for(recording, CAPTURE, 0.5)
        verdict = finish(recording, CAPTURE)
        assert "size grew" in verdict
        assert holders(verdict) == [], verdict
        assert "An allocator can pass such pages on to another line" in verdict
        return verdict

    return watch_unseen


@pytest.mark.pythons(test=lambda python: python.free_threaded)
def test_free_threaded(python, leaky, check_leak, watch_unseen, tmp_path):
    assert "Not seen: Python objects" in watch_unseen(leaky("objects", "rate=3e6", python=python))
    (tmp_path / CAPTURE).unlink()
    check_leak(leaky("malloc", python=python))


@pytest.mark.parametrize("name", ["jemalloc", "tcmalloc_minimal"])
def test_another_malloc_is_named_as_not_seen(leaky, watch_unseen, need, name):
    library = need(ctypes.util.find_library(name), name)
    target = leaky("malloc", "rate=3e6", env={"LD_PRELOAD": library})
    assert f"Not seen: blocks from the malloc of lib{name}" in watch_unseen(target)


def test_growth_of_mappings_threads_and_descriptors_is_named(system_python, start, background):
    target = start(system_python, "hoarder.py")
    recording = background("attach", target.pid, "--memory", "-o", CAPTURE)
    wait_for_evidence(recording, CAPTURE, lambda seen: seen.readings)
    enough = len(target.each_status("State")) + 12
    wait_until(lambda: len(target.each_status("State")) >= enough, "the target to grow")
    record_for(recording, CAPTURE, 0.5)
    verdict = finish(recording, CAPTURE)
    for count in "Threads", "Open descriptors", "Mappings":
        assert f"{count} grew from" in verdict
    assert f"are of {target.facts}" in verdict
    assert "No leak seen" not in verdict
    # The threads' stacks, of 8 MiB each, are no blocks that a line could hold.
    assert Evidence(Path(CAPTURE).read_bytes()).growth(MAPPED) < 12 * (4 << 20)
