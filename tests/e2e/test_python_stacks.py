"""Python frames, threads and their states, against what the target itself says."""

import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest
from harness import (
    ROOT,
    TARGETS,
    dump,
    functions,
    names,
    on_another_cpu,
    record,
    run,
    share,
    stripped_copy,
    thread_named,
    wait_until,
)


def assert_dump_is_true(target, *options):
    target.wait_asleep()
    result = dump(target, *options)
    seen = {
        thread["name"]: {
            "tid": thread["tid"],
            "frames": [
                [frame["function"], frame["file"], frame["line"]]
                for frame in thread["frames"]
                if frame["kind"] == "python"
            ],
        }
        for thread in result["threads"]
    }
    assert seen == target.facts
    for thread in result["threads"]:
        assert not any(thread[key] for key in ("active", "has_gil", "wants_gil", "in_gc"))
    return result


def test_dump_equals_current_frames(python, start):
    target = start(python, "parked.py")
    for options in ((), ("--native",), ("--nonblocking",)):
        result = assert_dump_is_true(target, *options)
    assert (result["schema"], result["pid"]) == (1, target.pid)
    assert result["python_version"] == python.version
    assert result["free_threaded"] == python.free_threaded


@pytest.mark.pythons(test=lambda python: python.origin in ("system", "conda"))
def test_stripped_interpreter(python, start, tmp_path):
    assert_dump_is_true(start(stripped_copy(python, tmp_path), "parked.py"), "--native")


def test_shared_libpython(system_python, start, tmp_path):
    library = f"-lpython{sysconfig.get_config_var('LDVERSION')}"
    run("cc", "-o", tmp_path / "embed", TARGETS / "embed.c", library)
    assert_dump_is_true(start(replace(system_python, path=tmp_path / "embed"), "parked.py"), "-n")


def test_layout_table_matches_headers(python):
    derived = run(
        ROOT / "scripts" / "derive_layout.py", python.path, capture_output=True, text=True
    )
    stored = Path(ROOT, "src", "python", "layouts", f"{python.release}.inc")
    assert derived.stdout == stored.read_text()


@pytest.mark.parametrize("spins", [300, 2_000_000])
def test_reused_code_addresses(python, start, spins):
    target = start(python, "recompile.py", spins)
    seen = set()
    for stack in record(target, samples=2000, rate=3000):
        top = stack[-1]
        if top.function.startswith("spin_"):
            number = int(top.function[-1])
            seen.add(number)
            assert (stack[-2].function, top.place) == (f"caller_{number}", f"file_{number}.py")
            assert top.line in (1, number + 2, None)
    assert len(seen) > 1


def dump_when(target, condition, *options):
    """The first dump taken once the target has got to where the test wants it."""

    def attempt():
        result = dump(target, *options)
        return condition({each["name"]: each for each in result["threads"]}) and result

    return wait_until(attempt)


def is_in(threads, name, function):
    return name in threads and function in functions(threads[name])


def test_gil_holder_and_waiter(python, start, hops):
    scene = ["without_gil", "waiter", "sitting_on_gil"]
    target = start(python, "activity.py", hops, *scene, env={"PYTHON_GIL": "1"})
    result = dump_when(
        target,
        lambda threads: (
            is_in(threads, "sitting_on_gil", "spin_in_c")
            and threads["waiter"]["wants_gil"]
            and not threads["waiter"]["active"]
        ),
        "--native",
    )
    holder = thread_named(result, "sitting_on_gil")
    assert (holder["active"], holder["has_gil"], holder["wants_gil"]) == (True, True, False)
    assert [each for each in result["threads"] if each["has_gil"]] == [holder]
    free = thread_named(result, "without_gil")
    assert (free["active"], free["wants_gil"]) == (True, False)


def test_a_thread_that_is_starting_has_its_name(python, start, hops):
    target = start(python, "activity.py", hops, "starter")

    def starting():
        return [each for each in dump(target)["threads"] if "_set_native_id" in str(each)]

    wait_until(starting)
    assert [each["name"] for each in starting()] == ["starting"]


@pytest.mark.pythons(test=lambda python: python.free_threaded)
def test_nobody_holds_a_gil_that_is_off(python, start, hops):
    target = start(python, "activity.py", hops, "with_gil", "without_gil")
    result = dump_when(target, lambda threads: is_in(threads, "without_gil", "spin_in_c"), "-n")
    assert not any(each["has_gil"] or each["wants_gil"] for each in result["threads"])


def test_collector_is_named(python, start, hops):
    target = start(python, "activity.py", hops, "sleeper", "collector")
    assert target.hear() == "collecting"
    target.wait_busy()
    results = [dump(target) for _ in range(5)]
    # A dump can fall between two collections.
    assert sum(bool(thread_named(each, "collector")["in_gc"]) for each in results) >= 3
    for name in "sleeper", "MainThread":
        assert not any(thread_named(each, name)["in_gc"] for each in results)


def test_gil_holder_is_not_blamed_for_a_finalizer(python, start, hops):
    target = start(python, "activity.py", hops, "stuck_in_finalizer", "with_gil")
    target.wait_asleep()
    target.tell()
    result = dump_when(target, lambda threads: is_in(threads, "with_gil", "with_gil"))
    verdicts = [thread_named(result, name)["in_gc"] for name in ("stuck_in_finalizer", "with_gil")]
    assert verdicts == ([None, None] if python.free_threaded else [True, False])


def test_subinterpreters(python, start):
    target = start(python, "subinterpreter.py")
    target.hear()
    cases = ["own"]
    if python.minor >= 10:
        target.ask()
        cases.append("borrowed")
    target.wait_asleep()
    for options in ((), ("--native",)):
        result = dump(target, *options)
        for name in cases:
            found = functions(thread_named(result, name), "python")
            assert found[-3:] == [name, "<module>", f"inside_{name}"]
        assert functions(thread_named(result, "MainThread"), "python") == ["<module>", "listen"]


def test_nonblocking_profile(python, start, hops):
    target = start(python, "activity.py", hops, "with_gil")
    stacks = record(target, "--nonblocking", samples=200)
    assert names(stacks.most_common(1)[0][0])[-1] == "with_gil"


def test_nonblocking_does_not_mix_two_calls(python, start):
    target = start(python, "brief_calls.py")
    wait_until(lambda: "alternate" in functions(dump(target)["threads"][0]), "its loop to begin")
    # One torn copy can let eight wrong stacks pass, so a share of 1% takes this many to measure.
    stacks = record(target, "--nonblocking", samples=8000, rate=4000, prefix=on_another_cpu(target))
    possible = [chain[:depth] for chain in target.facts for depth in range(2, 6)]
    mixed = sum(count for stack, count in stacks.items() if list(names(stack)) not in possible)
    assert mixed < stacks.total() / 100
    # Dropping every frame that is in doubt would pass the first check.
    assert share(stacks, "a2") + share(stacks, "b2") > 20


def test_nonblocking_believes_implicit_calls(python, start):
    target = start(python, "implicit_calls.py")
    wait_until(lambda: len(functions(dump(target)["threads"][0])) == 5, "the innermost call")
    stacks = record(target, "--nonblocking", samples=100)
    assert [name.split(".")[-1] for name in names(stacks.most_common(1)[0][0])] == target.facts
