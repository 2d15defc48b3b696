"""Blocked event loops, long collections and calls that keep the GIL, in a default recording."""

import json
import re
import subprocess

import interpreters
import pytest
from harness import TARGETS, WITH_PRIORITY, memspy, names, stacks_in

TICK = 0.01


def pauses_of(python, *scene, options=()):
    """Checks each pause's length against the target's own clock. Returns them by function."""
    command = [python.path, "-B", TARGETS / "pauses.py", *scene]
    # A loop that other tests keep off the CPU has true pauses that nobody planted.
    recording = memspy("run", "-o", "a.mspy", *options, "--", *command, prefix=WITH_PRIORITY)
    lengths = json.loads(recording.stdout)
    # A tick that is missed on a busy machine moves an end of the pause by as much.
    missed = sum(map(int, re.findall(r"Missed (\d+) tick", recording.stderr)))
    found = {}
    for pause in json.loads(memspy("report", "a.mspy", "-f", "json").stdout)["pauses"]:
        functions = [frame["function"] for frame in pause["frames"]]
        planted = [name for name in functions if name in lengths]
        assert planted or (missed and pause["seconds"] <= (missed + 2) * TICK), pause
        for name in planted:
            assert name not in found
            assert pause["seconds"] == pytest.approx(lengths[name], abs=(missed + 2) * TICK)
            found[name] = pause
    return found, lengths


def check_loop(python, kind, *options):
    found, _ = pauses_of(python, "loop", kind, options=options)
    assert {name: pause["kind"] for name, pause in found.items()} == dict.fromkeys(
        ("sleeps", "computes", "sleeps_often"), "loop"
    )
    text = memspy("report", "a.mspy", "-f", "text").stdout
    assert re.search(
        r"^The event loop was blocked for .* in sleeps \(targets/pauses.py:\d+\), at .*\n"
        r" +time.sleep\(0.4\)\n",
        text,
        re.MULTILINE,
    )


def test_a_blocked_asyncio_loop(python):
    check_loop(python, "asyncio")


@pytest.mark.parametrize("options", [["--mode", "wall", "--native"], ["--nonblocking"]], ids=str)
def test_a_blocked_loop_in_other_recordings(system_python, options):
    check_loop(system_python, "asyncio", *options)


@pytest.mark.parametrize("kind", ["uvloop", "gevent"])
@pytest.mark.parametrize("with_loops", interpreters.with_loops(), ids=str)
def test_other_blocked_loops(with_loops, kind):
    check_loop(with_loops, kind)


@pytest.mark.parametrize(
    ("scene", "expected"),
    [
        ("first_callback", {"sleeps": "loop"}),
        ("busy_hub", {"sleeps": "loop"}),
        ("starved_loop", {"sleeps_with_gil": "gil"}),
        ("stopped_loop", {}),
    ],
)
def test_only_the_guilty_line_has_a_pause(system_python, scene, expected):
    found, _ = pauses_of(system_python, scene)
    assert {name: pause["kind"] for name, pause in found.items()} == expected


def test_a_wait_for_a_cpu_is_not_put_down_to_the_sleep_before(system_python):
    if subprocess.run(["chrt", "--fifo", "1", "true"], check=False).returncode:
        pytest.skip("needs real-time priority")
    assert pauses_of(system_python, "preempted_loop")[0] == {}


@pytest.mark.pythons(test=lambda python: python.release in ("3.8", "3.11", "3.13", "3.15"))
def test_calls_that_keep_the_gil(python):
    found, _ = pauses_of(python, "gil")
    assert {name: pause["kind"] for name, pause in found.items()} == dict.fromkeys(
        ("sleeps_with_gil", "sums_with_gil"), "gil"
    )


def test_collections_in_a_row_are_told_apart(python):
    found, _ = pauses_of(python, "collections")
    generations = {"young": 0, "first_full": 2, "second_full": 2}
    assert {"first_full", "second_full"} <= set(found)
    for name, pause in found.items():
        known = None if python.free_threaded else generations[name]
        assert (pause["kind"], pause["generation"]) == ("gc", known)
    collecting = [
        names(stack)[-2] for stack in stacks_in("a.mspy") if "[garbage collection]" in names(stack)
    ]
    assert {"first_full", "second_full"} <= set(collecting)


def test_a_collection_has_its_frame_everywhere(system_python, start, hops):
    target = start(system_python, "activity.py", hops, "collector")
    target.hear()
    memspy("attach", target.pid, "--native", "-d", 0.5, "-o", "a.mspy")
    for kind in ("collapsed", "svg", "speedscope", "chrome", "text", "json", "html"):
        report = memspy("report", "a.mspy", "-f", kind, "--rows", 1000, "-o", "-")
        assert "[garbage collection]" in report.stdout
    stack, _ = stacks_in("a.mspy").most_common(1)[0]
    after = names(stack)[names(stack).index("collector") + 1 :]
    assert after[0] == "[garbage collection]"
    assert len(after) > 1
    table = memspy("top", target.pid, "--batch", "-d", 0.5).stdout
    assert re.search(r"FUNCTION\n.*  \[garbage collection\]\n", table)
