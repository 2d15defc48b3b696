"""The heap snapshot, its holders and the suspects, against what the target knows of itself."""

import ctypes.util
from pathlib import Path

import pytest
from harness import compile_library, memspy, stripped_copy
from heaps import MB, exact_snapshot, holders, resident_parts, total
from pytest import approx


def assert_counts_what_is_planted(target):
    target.ask("300")
    few, before = target.ask("300"), exact_snapshot(target)
    many, after = target.ask("2000"), exact_snapshot(target)

    def growth(key):
        return {name: total(after, name)[key] - total(before, name)[key] for name in few["counts"]}

    def planted(key):
        return {name: many[key][name] - few[key][name] for name in few[key]}

    assert growth("count") == planted("counts")
    assert growth("bytes") == approx(planted("sizes"), rel=0.05)
    assert after["holders"][0]["path"] == "__main__.STOCK"
    assert after["suspects"] == []
    return after


@pytest.mark.quick
def test_counts_are_exact_and_sizes_are_pythons_own(python, start):
    assert_counts_what_is_planted(start(python, "stocked.py"))


@pytest.mark.pythons(test=lambda python: python.release in ("3.8", "3.14t"))
def test_a_stripped_interpreter(python, start, tmp_path):
    assert_counts_what_is_planted(start(stripped_copy(python, tmp_path), "stocked.py"))


def test_numpy_buffers(system_python, start, need):
    need(Path("/usr/lib/python3/dist-packages/numpy").exists(), "numpy")
    assert_counts_what_is_planted(start(system_python, "stocked.py", "numpy"))


@pytest.mark.parametrize("allocator", ["malloc", "debug", "jemalloc", "tcmalloc_minimal"])
def test_other_allocators(system_python, start, need, allocator):
    if allocator in ("malloc", "debug"):
        env = {"PYTHONMALLOC": allocator}
    else:
        env = {"LD_PRELOAD": need(ctypes.util.find_library(allocator), allocator)}
    result = assert_counts_what_is_planted(start(system_python, "stocked.py", env=env))
    assert any("does not know" in note for note in result["notes"]) == ("tcmalloc" in allocator)


def test_a_scrambled_link_of_mallocs_is_not_taken_for_a_plain_one(system_python, start):
    result = exact_snapshot(start(system_python, "heap_scenes.py", "misleading_link"))
    assert total(result, "__main__.Padded")["count"] == 20_000 - 2


def test_a_count_of_references_that_looks_like_a_pointer(system_python, start):
    result = exact_snapshot(start(system_python, "heap_scenes.py", "misleading_count"))
    assert total(result, "__main__.Token")["count"] == 1


def test_static_objects_whose_counts_look_like_pointers(system_python, start):
    target = start(system_python, "heap_scenes.py", "types_at_a_billion")
    before = exact_snapshot(target)
    target.ask()
    assert total(exact_snapshot(target), "code") == total(before, "code")


def test_objects_that_nothing_points_at(python, start):
    result = exact_snapshot(start(python, "heap_scenes.py", "orphans"))
    assert total(result, "complex")["count"] == approx(3000, abs=2)
    assert total(result, "bytearray")["bytes"] == approx(3000 * 2060, rel=0.02)
    assert {each["type"] for each in result["suspects"]} == {"complex", "bytearray"}


def test_objects_of_a_thread_that_has_ended(python, start):
    result = exact_snapshot(start(python, "heap_scenes.py", "left_by_a_thread"))
    assert total(result, "__main__.Token")["count"] == 20_000


@pytest.mark.pythons(test=lambda python: python.minor >= 12)
def test_a_subinterpreters_objects(python, start):
    target = start(python, "subinterpreter.py")
    target.hear()
    assert "interpreter 1: os" in holders(exact_snapshot(target))


def test_holders_have_paths_that_a_person_can_act_on(python, start):
    result = exact_snapshot(start(python, "holders.py"), "--why", "Order")
    found = holders(result)
    frame = ".gi_frame" * (python.minor < 11)
    least = {
        "app.cache.ORDERS": 11.5 * MB,
        "app.cache.SETTINGS[*]": 7 * MB,
        "__main__.SERVICE.store.index": 7.6 * MB,
        'thread "worker-3" → handle() → rows': 6.2 * MB,
        "__main__.CLOSURE.__closure__[0].cell_contents": 5 * MB,
        f"__main__.GENERATOR{frame} → paused() → batch": 4 * MB,
        "__main__.render (lru_cache)": 3 * MB,
        "(cycles that await collection) → __main__.Knot": 2.7 * MB,
        "__main__.LEFT[*]": 2 * MB,
    }
    for path, size in least.items():
        assert size <= found[path]["bytes"] < 1.12 * size, path
    assert found["__main__.LINKED"]["bytes"] > 100_000 * 48
    assert found["app.cache.ORDERS"]["type"] == "dict"
    # The first two are large only through one child, and the others share what they hold.
    for path in ["SERVICE", "SERVICE.store", "LEFT", "RIGHT"]:
        assert found.get(f"__main__.{path}", {"bytes": 0})["bytes"] < 20_000
    assert {each["path"]: each["count"] for each in result["why"]["chains"]} == {
        "app.cache.ORDERS[*]": 10_000,
        "__main__.SERVICE.store.index[*]": 7000,
        "__main__.QUEUE[*]": 50,
    }
    assert total(result, "__main__.Knot")["count"] == 2500
    for key in ("types", "holders"):
        sizes = [each["bytes"] for each in result[key]]
        assert sizes == sorted(sizes, reverse=True)


def test_holders_have_the_names_that_a_python_programmer_uses(python, start):
    result = exact_snapshot(start(python, "named_holders.py"), "--why", "bytes")
    thread = "threading._active[*]._context" if python.minor >= 14 else 'thread "worker"'
    assert {each["path"] for each in result["why"]["chains"] if each["bytes"] > MB} == {
        "__main__.Invoice.total (lru_cache)[*]",
        '__main__.CHANNEL.closed._waiters[*] → task "Task-*" in follow() → backlog',
        "__main__.LOCAL (thread-local).session",
        "__main__.NOTES[*]",
        "__main__.ERRORS[*].__traceback__ → load() → rows",
        f'{thread} → context variable "request"',
        'task "download" in serve() → fetch() → body',
    }
    assert holders(result)["(interned strings)"]["bytes"] > 3 * MB
    assert ("_ctypes._pointer_type_cache" in holders(result)) == (python.minor < 14)


def test_a_guessed_reference_loses_to_a_known_one(python, start):
    target = start(python, "heap_scenes.py", "stale_word")
    chains = exact_snapshot(target, "--why", "Token")["why"]["chains"]
    assert [(each["path"], "guessed" in each) for each in chains] == [
        ("__main__.kept[*][*][*][*]", False)
    ]


def test_a_path_that_rests_on_a_guess_says_so(system_python, start):
    target = start(system_python, "heap_scenes.py", "stale_word", "without a known reference")
    (chain,) = exact_snapshot(target, "--why", "Token")["why"]["chains"]
    assert chain["guessed"]
    assert " (guessed)\n" in memspy("heap", target.pid, "--why", "Token").stdout


def test_fragmentation_is_called_fragmentation(python, start):
    target = start(python, "heap_scenes.py", "fragmented")
    resident = resident_parts(target)
    assert resident["python_allocator_free"] > 60 * MB > 6 * resident["python_objects"]
    assert "is fragmentation, not a leak" in memspy("heap", target.pid).stdout


def test_the_native_heap_and_its_free_space(system_python, start):
    resident = resident_parts(start(system_python, "heap_scenes.py", "native"))
    assert resident["native_heap"] == approx(40 * MB, rel=0.03)
    assert resident["malloc_free"] == approx(40 * MB, rel=0.03)


@pytest.fixture
def careless_user(start, tmp_path):
    def careless_user(python, *flags):
        headers = f"-I{python.prefix}/include/python{python.release}"
        compile_library("careless.c", tmp_path / "careless.so", headers, "-O0", *flags)
        return start(python, "careless_user.py", env={"PYTHONPATH": str(tmp_path)})

    return careless_user


def test_both_leaks_of_an_extension_are_found(python, careless_user):
    target = careless_user(python)
    target.ask("100")
    frames, cycles = exact_snapshot(target)["suspects"]
    assert (cycles["kind"], cycles["type"]) == ("uncollectable-cycle", "careless.Channel")
    assert (cycles["count"], cycles["confidence"]) == (100, "high")
    assert cycles["bytes"] == approx(100 * 10_000, rel=0.06)
    assert cycles["ring"].startswith("careless.Channel → method → __main__.Connection → ")
    assert (frames["kind"], frames["type"]) == ("unowned-reference", "frame")
    # A stale word on a stack can pass for the owner of the latest ones.
    assert 148 <= frames["count"] <= 150
    assert [each["function"] for each in frames["functions"]] == ["log_request", "log_reply"]


def test_a_fixed_extension_is_not_suspected(python, careless_user):
    target = careless_user(python, "-DFIXED")
    target.ask("100")
    result = exact_snapshot(target)
    assert (result["suspects"], total(result, "careless.Channel")["count"]) == ([], 30)


def test_growth_raises_the_confidence(system_python, careless_user):
    target = careless_user(system_python)
    target.ask("8")
    before = exact_snapshot(target, "-o", "before.mheap")["suspects"]
    target.ask("6")
    after = exact_snapshot(target, "--diff", "before.mheap")["suspects"]
    assert [each["confidence"] for each in before + after] == ["medium"] * 2 + ["high"] * 2
    assert after[1]["growth"] == 6
    text = memspy("heap", target.pid).stdout
    assert "uncollectable-cycle: 14 × careless.Channel" in text
    assert " of log_request (" in text


def test_a_healthy_program_has_no_suspects(python, start):
    has_numpy = python.origin == "system" and Path("/usr/lib/python3/dist-packages/numpy").exists()
    target = start(python, "well_read.py", *["numpy"] * has_numpy)
    assert target.facts > 80
    assert exact_snapshot(target, "-o", "before.mheap")["suspects"] == []
    target.ask()
    result = exact_snapshot(target, "--diff", "before.mheap", "--why", "dict")
    assert result["suspects"] == []
    # Not even those that are too few to report, but for one that numpy keeps on purpose.
    ownerless = [
        each for each in result["why"]["chains"] if each["path"] == "(no owner found) → dict"
    ]
    assert sum(each["count"] for each in ownerless) <= has_numpy
