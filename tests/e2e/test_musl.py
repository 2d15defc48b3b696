"""What differs under musl. scripts/platforms/musl-test runs these, and the usual tests too."""

import os
import platform
import shutil
import signal
import time
from pathlib import Path

import pytest
from harness import (
    GAP,
    ON_MUSL,
    dump,
    functions,
    memspy,
    names,
    record,
    run,
    status_of,
    thread_named,
)
from heaps import MB, exact_snapshot, heap_snapshot, resident_parts, retained_under, total
from leaks import finish, holders, wait_for_evidence
from pytest import approx

pytestmark = pytest.mark.skipif(not ON_MUSL, reason="needs MEMSPY_PYTHONS=musl")

LOADER = f"ld-musl-{platform.machine()}.so.1"
CAPTURE = "leak.mspy"


@pytest.fixture(params=["libc.so", LOADER], ids=["debian", "alpine"])
def libc(request, tmp_path):
    """A copy of musl, which is its own loader, under the name that each distribution gives it."""
    return Path(shutil.copy(f"/lib/{LOADER}", tmp_path / request.param))


@pytest.fixture
def scene(start, stuck_library, libc):
    def scene(python, name):
        target = start(python, "on_musl.py", stuck_library, name, prefix=[libc])
        assert str(libc) in Path(f"/proc/{target.pid}/maps").read_text()
        return target

    return scene


def test_sleepers_have_whole_stacks(python, scene, libc):
    target = scene(python, "sleepers")
    target.wait_asleep()
    before = [
        status_of(target.pid, tid)["voluntary_ctxt_switches"] for tid in target.facts.values()
    ]
    result = dump(target, "--native")
    after = [status_of(target.pid, tid)["voluntary_ctxt_switches"] for tid in target.facts.values()]
    assert after == before
    for name, tid in target.facts.items():
        thread = thread_named(result, name)
        found = functions(thread)
        assert thread["tid"] == tid
        assert name in found
        assert any(each.endswith("_bootstrap") for each in found)
        assert GAP not in found
        assert {thread["frames"][end]["module"] for end in (0, -1)} == {libc.name}
        assert not any(frame.get("guessed") for frame in thread["frames"])
    assert GAP not in functions(thread_named(result, "MainThread"))


def test_a_runner_is_unwound_from_anywhere_in_libc(system_python, scene, libc):
    stacks = record(scene(system_python, "runner"), "--native", samples=500)
    in_libc = [names(stack) for stack in stacks if stack[-1].place == libc.name]
    in_printf = [stack for stack in in_libc if "vfprintf" in stack]
    assert len(in_printf) > 10
    assert all("snprintf" in stack and "churn" in stack for stack in in_printf)
    assert not [stack for stack in in_libc if GAP in stack]


def test_a_stopped_thread_is_unwound_from_the_vdso(python, start, stuck_library):
    """The vDSO needs the frame pointer, so libc is first reached while the thread is in a stop."""
    target = start(python, "on_musl.py", stuck_library, "clock")
    for _ in range(30):
        target.process.send_signal(signal.SIGSTOP)
        os.waitpid(target.pid, os.WUNTRACED)
        (thread,) = dump(target, "--native")["threads"]
        assert GAP not in functions(thread)
        target.process.send_signal(signal.SIGCONT)
        time.sleep(0.005)


def test_a_mutex_without_a_record_of_its_owner_gets_none(system_python, scene):
    target = scene(system_python, "mutexes")
    target.wait_asleep()
    result = dump(target)
    plain, left = (thread_named(result, name)["wait"] for name in ("plain", "left"))
    assert (plain["kind"], plain["address"], plain["owner"]) == ("mutex", target.facts, None)
    assert "held by" not in plain["text"]
    assert left["kind"] == "mutex"
    assert "a thread that has ended" in left["text"]


def test_blocks_of_each_kind_go_to_their_holders(python, scene):
    target = scene(python, "blocks")
    result = exact_snapshot(target)
    for name, size in target.facts.items():
        assert retained_under(result, f"__main__.{name}") == approx(size, rel=0.02, abs=1.5 * MB)
    assert (result["suspects"], result["notes"]) == ([], [])
    assert resident_parts(target)["native_heap"] == approx(sum(target.facts.values()), rel=0.02)


def test_large_blocks_without_pointers_are_not_copied(system_python, start):
    result = exact_snapshot(start(system_python, "heap_scenes.py", "mappings"))
    assert result["copied_bytes"] < 12 * MB
    assert total(result, "bytes")["bytes"] > 100 * 2**20


def test_a_program_with_many_modules_has_no_suspects(python, start, stuck_library):
    result = exact_snapshot(start(python, "on_musl.py", stuck_library, "imports"))
    assert (result["suspects"], result["notes"]) == ([], [])
    assert result["objects"] > 40_000


def test_blocks_in_a_core(system_python, start, stuck_library, need):
    target = start(system_python, "on_musl.py", stuck_library, "blocks")
    run(need(shutil.which("gcore"), "gdb"), "-o", "core", target.pid, capture_output=True)
    result = heap_snapshot(f"--core=core.{target.pid}")
    assert result["resident"]["native_heap"] == approx(sum(target.facts.values()), rel=0.02)


def test_free_space_gets_no_cure_of_glibcs(system_python, scene):
    target = scene(system_python, "holes")
    assert resident_parts(target)["malloc_free"] == approx(target.facts, rel=0.03)
    assert exact_snapshot(target)["arenas"][0]["allocator"] == "musl"
    text = memspy("heap", target.pid).stdout
    assert "is in musl's malloc" in text
    assert "MALLOC_ARENA_MAX" not in text
    assert "malloc_trim" not in text


def test_the_line_that_keeps_large_strings(system_python, scene, background):
    target = scene(system_python, "strings")
    options = ["--memory", "--native", "--max-overhead", 40, "-o", CAPTURE]
    recording = background("attach", target.pid, *options)
    wait_for_evidence(recording, CAPTURE, lambda seen: seen.is_enough(3))
    verdict = finish(recording, CAPTURE)
    assert {each.function for each in holders(verdict)} == {"leak"}, verdict
    assert "Not seen: blocks from the malloc" not in verdict
    assert "unknown C code" not in verdict
    assert "glibc" not in verdict
