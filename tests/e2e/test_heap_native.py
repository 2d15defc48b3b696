"""Native memory in a heap snapshot: its holders, what is leaked, and what only looks leaked."""

import ctypes.util

import pytest
from harness import memspy
from heaps import MB, exact_snapshot, holders, resident_parts, retained_under, total
from pytest import approx

IN_MALLOC = ["tensors", "images", "xml_tree", "messages", "tls_contexts", "database", "validators"]
IN_BUNDLED_ALLOCATORS = ["arrow_table", "arrow_slice", "strings", "polars_frame", "polars_series"]


def assert_finds_what_is_planted(target, tolerance):
    result = exact_snapshot(target)
    found = {name: retained_under(result, f"__main__.{name}") for name in target.facts}
    assert found == approx(target.facts, rel=tolerance)
    assert result["suspects"] == []
    return result


@pytest.mark.plain
@pytest.mark.parametrize("kind", [*IN_MALLOC, "small_tensors", "autograd_chain", "tensor_view"])
def test_blocks_of_malloc_count_toward_their_holder(data_python, start, kind):
    assert_finds_what_is_planted(start(data_python, "native_holders.py", 1, kind), 0.2)


@pytest.mark.parametrize("kind", IN_BUNDLED_ALLOCATORS)
def test_blocks_of_a_bundled_allocator_count_toward_their_holder(data_python, start, kind):
    assert_finds_what_is_planted(start(data_python, "native_holders.py", 1, kind), 0.3)


@pytest.mark.parametrize("kind", ["database", "compressors", "addresses"])
def test_holders_in_the_standard_library(python, start, kind):
    assert_finds_what_is_planted(start(python, "native_holders.py", 1, kind), 0.2)


@pytest.mark.parametrize("allocator", ["jemalloc", "mimalloc"])
@pytest.mark.parametrize("kind", ["xml_tree", "database"])
def test_holders_in_a_preloaded_allocator(data_python, start, need, allocator, kind):
    library = need(ctypes.util.find_library(allocator), allocator)
    target = start(data_python, "native_holders.py", 1, kind, env={"LD_PRELOAD": library})
    result = assert_finds_what_is_planted(target, 0.3)
    assert result["resident"]["native_heap"] > 0.7 * sum(target.facts.values())
    assert allocator in [each["allocator"] for each in result["arenas"]]


def test_memory_of_an_unknown_allocator_gets_no_holder(system_python, start, need):
    env = {"LD_PRELOAD": need(ctypes.util.find_library("tcmalloc_minimal"), "tcmalloc")}
    result = exact_snapshot(start(system_python, "native_holders.py", 1, "compressors", env=env))
    assert retained_under(result, "__main__") < MB
    assert result["suspects"] == []
    assert "has no holder" in result["notes"][0]


@pytest.mark.plain
def test_a_buffer_that_slices_share_counts_once(data_python, start):
    result = exact_snapshot(start(data_python, "native_faults.py", "shared_buffer"))
    assert retained_under(result, "__main__.SLICES") == approx(40 * MB, rel=0.1)


@pytest.mark.plain
def test_tensors_that_autograd_saved_are_no_garbage(data_python, start):
    target = start(data_python, "native_faults.py", "autograd")
    result = exact_snapshot(target, "--why", "Tensor")
    assert holders(result)["__main__.HISTORY"]["native"] == approx(100 * 2 * 256 * 1024, rel=0.1)
    assert [each for each in result["why"]["chains"] if "await collection" in each["path"]] == []
    assert result["suspects"] == []


def test_blocks_that_nothing_points_at_are_leaked(python, start):
    target = start(python, "native_faults.py", "lost_blocks")
    (suspect,) = exact_snapshot(target)["suspects"]
    assert (suspect["kind"], suspect["confidence"]) == ("leaked-block", "high")
    assert suspect["type"] == "block of 10,008 bytes"
    # A stale word can pass for the owner of a few.
    assert 980 <= suspect["count"] <= 1000
    assert "× block of 10,008 bytes" in memspy("heap", target.pid).stdout


def test_a_pointer_that_was_not_copied_or_aligned_is_found(system_python, start):
    result = exact_snapshot(start(system_python, "native_faults.py", "packed_pointers"))
    assert result["suspects"] == []
    assert holders(result)["__main__.kept[*]"]["native"] == approx(10 * MB, rel=0.03)
    assert holders(result)["__main__.kept[*]"]["estimate"]


def test_what_only_a_library_leads_to_has_its_name(system_python, start):
    result = exact_snapshot(start(system_python, "native_faults.py", "library_data"))
    assert result["holders"][0]["path"] == "(static data of libc.so.6)"
    assert result["holders"][0]["bytes"] == approx(10 * MB, rel=0.03)
    assert result["suspects"] == []


def test_records_with_unaligned_references(data_python, start):
    result = exact_snapshot(start(data_python, "native_faults.py", "records"), "--why", "str")
    assert result["suspects"] == []
    first = result["why"]["chains"][0]
    assert (first["path"], first["count"]) == ("__main__.ROWS[*]", 50_000)


def test_a_few_large_objects_are_weighed_by_their_bytes(python, start):
    result = exact_snapshot(start(python, "native_faults.py", "few_large_objects"), "--why", "str")
    (suspect,) = result["suspects"]
    assert (suspect["kind"], suspect["type"]) == ("unowned-reference", "str")
    assert 10 <= suspect["count"] <= 14
    heaviest = {each["path"] for each in result["why"]["chains"][:2]}
    assert heaviest == {"(no owner found) → str", "__main__.kept[*]"}


def test_ujsons_missing_decref(data_python, start):
    result = exact_snapshot(start(data_python, "native_faults.py", "unfinished_replies"))
    (suspect,) = result["suspects"]
    assert (suspect["type"], suspect["count"]) == ("str", approx(100, abs=3))


def test_frozen_garbage_does_not_await_collection(python, start):
    result = exact_snapshot(start(python, "native_faults.py", "frozen_garbage"))
    assert result["holders"][0]["path"] == "(garbage that gc.freeze() keeps) → list"
    assert total(result, "bytes")["bytes"] > result["holders"][0]["bytes"] * 0.9 > 2.7 * MB


def test_fragmentation_names_its_arenas_and_the_cure(system_python, start):
    target = start(system_python, "native_faults.py", "thread_arenas")
    assert resident_parts(target)["malloc_free"] == approx(60 * MB, rel=0.05)
    arenas = exact_snapshot(target)["arenas"][:3]
    assert [(each["allocator"], each["free"]) for each in arenas] == [
        ("glibc-thread", approx(20 * MB, rel=0.05))
    ] * 3
    text = memspy("heap", target.pid).stdout
    assert "is in 3 arenas of malloc's threads" in text
    assert "MALLOC_ARENA_MAX=2" in text
