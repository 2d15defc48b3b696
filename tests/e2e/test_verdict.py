"""From samples and allocator statistics to a verdict, on captures whose truth is known exactly."""

import json
import re
from pathlib import Path

import pytest
from captures import (
    DECODE,
    DESCRIPTORS,
    HOSTILE,
    HOSTILE_SHOWN,
    KEEP,
    LARGE,
    MAPPINGS,
    MIB,
    MODULE,
    PARSE,
    REPEATS,
    RESIDENT,
    SMALL,
    Capture,
    leak_story,
)
from harness import ROOT, TARGETS, complaint, memspy, names, share, stacks_in
from leaks import MAPPED, holders


@pytest.fixture
def leak(tmp_path):
    return leak_story(tmp_path / "leak.mspy")


def verdict(capture, *options):
    return memspy("report", capture, "-f", "text", *options).stdout


def by_function(capture, *options):
    return {
        names(stack)[-1]: round(held / MIB) for stack, held in stacks_in(capture, *options).items()
    }


def story(levels, *actors, **more):
    """Twenty seconds, with `levels` and each actor called for every tenth of one."""
    capture = Capture(memory=True)
    capture.thread()
    for time in (tenth / 10 for tenth in range(201)):
        capture.allocator_stats(time, levels(time), **more)
        for actor in actors:
            actor(capture, time)
    return capture.save(Path("story.mspy"), 40)


def keeps(place=KEEP, bucket=SMALL, **fate):
    def actor(capture, time):
        capture.allocation(time, [MODULE, place], bucket, MIB // 10, **{"watched": 1, **fate})

    return actor


def steady_growth(time):
    return {SMALL: MIB * time, RESIDENT: MIB * (50 + time)}


def test_the_verdict(leak):
    text = verdict(leak)
    assert "Resident size grew by 100 MiB in 20.00 s, from 50.0 MiB to 150 MiB: 5.00 MiB/s." in text
    keep, store = holders(text)
    assert [(each.function, each.bytes / MIB) for each in (keep, store)] == [
        ("keep", 57),
        ("store", 19),
    ]
    assert 30 < keep.low / MIB < 60 < keep.high / MIB < 80
    assert re.search(r"CACHE\[key\] = .*\n +in decode \(json/decoder.py:338\)", text)
    assert "Unexplained: 24.0 MiB. 19.0 MiB may be free space" in text
    assert "Blocks from the last 1.00 s are too young to judge" in text


def test_the_views_of_one_capture(leak):
    assert by_function(leak) == by_function(leak, "--memory") == {"keep": 57, "decode": 19}
    assert by_function(leak, "--view", "allocated") == {"keep": 60, "decode": 20, "parse": 10000}
    assert (
        stacks_in(leak, "--view", "time").total()
        == stacks_in(leak, "--mode", "cpu").total()
        == 2000
    )
    assert "57.0 MiB held, 75.0%" in memspy("report", leak, "-f", "svg", "-o", "-").stdout
    speedscope = json.loads(memspy("report", leak, "-f", "speedscope", "-o", "-").stdout)
    assert [(each["unit"], round(each["endValue"] / MIB)) for each in speedscope["profiles"]] == [
        ("bytes", 57),
        ("bytes", 19),
    ]


@pytest.mark.parametrize(("sampled", "allocated"), [(1, 19), (19, 19), (30, 30)])
def test_what_a_line_probe_and_a_sample_both_saw_is_allocated_once(sampled, allocated):
    def sampled_once(capture, time):
        if time == 10:
            capture.allocation(time + 0.06, [MODULE, KEEP], SMALL, sampled * MIB)

    capture = story(steady_growth, keeps(by_line=True), sampled_once)
    assert by_function(capture) == {"keep": 19}
    assert by_function(capture, "--view", "allocated") == {"keep": allocated}


def test_a_mapping_that_is_filled_just_before_the_end_is_no_reservation():
    def levels(time):
        return {MAPPED: MIB * (20 + 8 * (time >= 18.8)), RESIDENT: MIB * (50 + 8 * (time >= 19.5))}

    def maps(capture, time):
        if time == 18.8:
            capture.allocation(time, [MODULE, KEEP], MAPPED, 8 * MIB, watched=1)

    assert by_function(story(levels, maps)) == {"keep": 8}


@pytest.mark.parametrize(
    ("kept", "blamed"), [(0, {"parse": 10}), (2, {"parse": 8, "keep": 2}), (10, {"keep": 10})]
)
def test_a_line_that_gives_most_pages_back_is_not_blamed_for_what_another_keeps(kept, blamed):
    def touches(capture, time):
        if time > 19:
            return
        capture.first_touch(time, [MODULE, PARSE], MIB)
        if not 5 <= time < 6:
            capture.first_touch(time + 0.01, [MODULE, PARSE], -MIB, age=0.01)
        if time < kept / 10:
            capture.first_touch(time + 0.02, [MODULE, KEEP], MIB)

    assert by_function(story(lambda time: {RESIDENT: MIB * (50 + time)}, touches)) == blamed


def test_a_line_that_churns_in_one_call_and_keeps_in_another_is_blamed_for_both():
    def touches(capture, time):
        if time > 19:
            return
        capture.first_touch(time, [MODULE, PARSE], MIB)
        if not 5 <= time < 6:
            capture.first_touch(time + 0.01, [MODULE, PARSE], -MIB, age=0.01)
        if time < 1:
            capture.first_touch(time + 0.02, [MODULE, PARSE, DECODE], MIB)

    capture = story(lambda time: {RESIDENT: MIB * (50 + time)}, touches)
    assert by_function(capture) == {"parse": 10, "decode": 10}


def test_a_range_and_a_thread(leak):
    assert by_function(leak, "--from", 5, "--to", 15.25) == {"keep": 29, "decode": 10}
    assert by_function(leak, "--thread", "worker-1") == {"decode": 19}
    assert "Other threads hold 57.0 MiB" in verdict(leak, "--thread", "worker-1")


def test_a_copy_says_the_same(leak):
    memspy("report", leak, "-o", "copy.mspy")
    assert verdict("copy.mspy") == verdict(leak)
    assert [each.function for each in holders(verdict("copy.mspy"))] == ["keep", "store"]


def test_a_stored_capture_still_opens():
    stored = ROOT / "tests" / "captures" / "version-1-memory.mspy"
    assert share(stacks_in(stored), "leak") == 100


def test_a_capture_without_memory():
    path = Capture().run(0, 1, [MODULE]).save(Path("a.mspy"), 1)
    assert "recorded without --memory" in complaint("report", path, "--view", "held")


@pytest.mark.parametrize(
    "levels",
    [lambda _: {SMALL: 9 * MIB}, lambda time: {SMALL: 30 * MIB * (time % 3), RESIDENT: 99 * MIB}],
    ids=["flat", "sawtooth"],
)
def test_blocks_that_only_replace_others_are_no_leak(levels):
    path = story(levels, keeps())
    assert "No leak seen in 20.00 s" in verdict(path)
    assert not stacks_in(path)


def test_a_leak_under_a_sawtooth():
    path = story(lambda time: {SMALL: MIB * (time + 20 * (round(time * 10) % 20) / 10)}, keeps())
    (holder,) = holders(verdict(path))
    assert holder.low < 20 * MIB < holder.high
    assert 16 < holder.bytes / MIB < 24


def test_a_resize_is_no_swing():
    """A table doubles at 3.5, 6 and 14 s, and for a moment both copies are there."""

    def levels(time):
        copies = [(4, 0, 4), (8, 3.5, 6.5), (16, 6, 14.5), (32, 14, 99)]
        held = MIB * sum(size for size, start, end in copies if start <= time < end)
        return {SMALL: held, RESIDENT: 50 * MIB + held}

    (holder,) = holders(verdict(story(levels, keeps())))
    assert holder.bytes == 28 * MIB


@pytest.mark.parametrize(
    "actor",
    [
        keeps(watched=None),
        keeps(watched=0.1),
        keeps(watched=3, freed=True),
        keeps(bucket=LARGE),
        lambda capture, time: time > 19.2 and keeps()(capture, time),
    ],
    ids=["unwatched", "watched briefly", "freed late", "another size", "young"],
)
def test_growth_is_not_given_to_a_line_without_proof(actor):
    text = verdict(story(steady_growth, actor))
    assert holders(text) == []
    assert "19.0 MiB is in use, most in Python blocks of 64 bytes, but no line was seen" in text


@pytest.mark.parametrize(
    ("grows", "actor", "is_charged"),
    [
        (SMALL, keeps(PARSE, watched=0.0001, freed=True), False),
        (SMALL, keeps(PARSE, bucket=SMALL + 1, watched=None), False),
        (SMALL, keeps(PARSE, watched=None), True),
        (None, keeps(PARSE, watched=0.0001, freed=True), True),
    ],
    ids=["it frees all", "another size", "it may keep", "another allocator"],
)
def test_the_line_that_touches_pages_first(grows, actor, is_charged):
    def touches(capture, time):
        capture.first_touch(time, [MODULE, PARSE], MIB // 10)

    text = verdict(
        story(lambda time: {grows: MIB * time, RESIDENT: MIB * (50 + time)}, actor, touches)
    )
    assert "Resident size grew by 20.0 MiB" in text
    assert ("parse (" in text) == is_charged, text


def test_one_sample_leaves_a_wide_range():
    def once(capture, time):
        if time == 3:
            capture.allocation(time, [KEEP], SMALL, 10 * MIB, watched=1)

    (holder,) = holders(verdict(story(steady_growth, once)))
    assert holder.low < holder.bytes / 4


def test_a_line_that_keeps_a_few_of_its_blocks():
    def mostly_frees(capture, time):
        is_kept = round(time * 10) % 10 == 0
        fate = {"watched": 1} if is_kept else {"watched": 0.0001, "freed": True}
        capture.allocation(time, [PARSE], SMALL, MIB, **fate)

    assert by_function(story(steady_growth, keeps(), mostly_frees)) == {"keep": 9, "parse": 10}


def test_a_spurt_is_not_given_to_a_steady_line():
    path = story(lambda time: {SMALL: MIB * (time + 200 * (time > 3))}, keeps())
    assert 15 < by_function(path)["keep"] < 25


def test_a_steady_leak_that_was_seldom_read_has_no_spurt():
    """The readings divide it into parts of 7, 3 and 1 seconds, and samples fall evenly in those."""
    capture = Capture(memory=True)
    capture.thread()
    for time in range(12):
        if time in (0, 1, 7, 10, 11):
            capture.allocator_stats(time, steady_growth(time))
        if time in (2, 5, 9):
            capture.allocation(time, [KEEP], SMALL, 3 * MIB, watched=1)
    assert by_function(capture.save(Path("a.mspy"), 12)) == {"keep": 11}


def test_growth_that_has_levelled_off():
    assert "Nothing grew in the last third" in verdict(
        story(lambda time: steady_growth(min(time, 9)))
    )


def test_counts_and_hostile_names():
    def levels(time):
        return {MAPPINGS: 100 + 50 * time, REPEATS: 50 * time, DESCRIPTORS: 5 + time}

    text = verdict(story(levels, blind_spots=2, name=HOSTILE))
    assert f"Mappings grew from 100 to 1100; 1000 are of {HOSTILE_SHOWN}." in text
    assert "Open descriptors grew from 5 to 25." in text
    assert f"Not seen: blocks from the malloc of {HOSTILE_SHOWN}," in text
    assert "Threads" not in text


def test_run_judges_a_program_before_it_shuts_down(system_python):
    result = memspy("run", "--memory", system_python.path, "-B", TARGETS / "grower.py", 3)
    assert "grow" in [holder.function for holder in holders(result.stdout)], result.stdout
    assert sorted(path.suffix for path in Path().iterdir()) == [".html", ".mspy"]


def test_one_wrong_reading_is_no_growth():
    capture = Capture(memory=True)
    capture.thread()
    for step in range(25):
        capture.allocator_stats(
            step * 0.15, {SMALL: (34 if step == 2 else 35) * MIB, RESIDENT: MIB}
        )
    assert "No leak seen" in verdict(capture.save(Path("a.mspy"), 4))


def test_the_range_includes_growth_that_an_exact_sample_cannot_explain():
    def allocates_once(capture, time):
        if time == 1:
            capture.allocation(time, [MODULE, KEEP], SMALL, 64, watched=1)

    (keep,) = holders(verdict(story(steady_growth, allocates_once)))
    assert keep.bytes < MIB
    assert keep.high > 19 * MIB


def test_floors_that_rise_by_less_than_they_swing_are_no_growth_in_a_flat_process():
    def levels(time):
        floor = 10 * MIB + int(time / 7) * MIB // 4
        return {RESIDENT: 50 * MIB, SMALL: floor + MIB * (int(time) % 2)}

    assert "No leak seen" in verdict(story(levels))


def test_swings_that_are_faster_than_the_readings_count_in_full():
    def levels(time):
        usual = 10 * MIB + int(time / 7) * MIB // 4 + (int(time) % 2) * MIB // 3
        return {RESIDENT: 50 * MIB, SMALL: 11 * MIB if round(time * 10) % 5 == 2 else usual}

    assert "No leak seen" in verdict(story(levels))


def tree_with_a_replaced_worker(levels):
    """The first process lasts. The second is read a little later, and gives way to a third."""
    capture = Capture(memory=True)
    for pid in 100, 101, 102:
        capture.thread(tid=pid, process=capture.process(pid) if pid > 100 else 0)
    for tenth in range(201):
        time = tenth / 10
        capture.allocator_stats(time, levels(time))
        capture.resident(time, 30)
        if time < 10:
            capture.resident(time + 0.02, 50, process=1)
        elif time == 10:
            capture.resident(time, 0, process=1)
            capture.resident(time, 20, process=2)
        else:
            capture.resident(time, 40, process=2)
    return capture.save(Path("tree.mspy"), 20.1)


def test_a_tree_starts_at_the_size_of_all_its_processes():
    capture = tree_with_a_replaced_worker(lambda time: {RESIDENT: 30 * MIB})
    assert "did not grow in 20.10 s: they went from 80.0 MiB to 70.0 MiB" in verdict(capture)


def test_a_replaced_worker_does_not_hide_growth_into_free_space():
    capture = tree_with_a_replaced_worker(lambda time: {RESIDENT: 30 * MIB, SMALL: time * MIB / 10})
    assert "in the processes that ran throughout" in verdict(capture)
    assert (
        json.loads(memspy("report", capture, "-f", "json").stdout)["memory"]["verdict"] == "growing"
    )
