"""The verdict comes from the kernel's account, and its parts add up, whatever the allocator."""

import os
import re
import signal
from pathlib import Path

import pytest
from accounts import CAPTURE, MIB, functions_of, recording, summary, text
from harness import PERF_EVENT_OPEN, memspy, status_of
from leaks import SIZE, record_for, size

pytestmark = pytest.mark.plain

SECONDS = 3


@pytest.fixture
def grower(start, system_python):
    def grower(kind, python=system_python, **options):
        return start(python, "growers.py", kind, start_new_session=True, **options)

    return grower


@pytest.fixture
def watch_growth(background):
    """Returns the account of a recording, and the bytes that the target says it took in it."""

    def watch_growth(target, *options, seconds=SECONDS, **more):
        with recording(background, target, "--memory", *options, **more) as process:
            target.tell()
            record_for(process, CAPTURE, seconds)
            taken = target.ask()
        memory = summary()["memory"]
        assert sum(part["bytes"] for part in memory["parts"]) == memory["grew"]
        return memory, taken

    return watch_growth


def main_part(memory):
    assert memory["verdict"] == "growing", text()
    part = memory["parts"][0]
    assert part["bytes"] > 0.6 * memory["grew"], text()
    return part


@pytest.mark.parametrize("kind", ["arrow", "polars", "pandas"])
def test_a_leak_in_a_bundled_allocator(grower, data_python, watch_growth, kind):
    memory, taken = watch_growth(grower(kind, data_python))
    line = main_part(memory)["lines"][0]
    assert Path(line["file"]).name == "growers.py"
    assert "handle" in functions_of(line)
    assert 0.7 * taken < memory["grew"] < 2 * taken


def test_the_users_line_leads_and_the_librarys_follows(grower, data_python, watch_growth):
    memory, _ = watch_growth(grower("sqlalchemy", data_python))
    line = main_part(memory)["lines"][0]
    assert Path(line["file"]).name == "growers.py"
    assert re.search(r"growers.py:\d+\)\n.*\n +in \S+ \(sqlalchemy/engine/\w+.py:\d+\)", text())


def test_a_string_that_grows(grower, watch_growth):
    memory, _ = watch_growth(grower("string"))
    assert memory["verdict"] == "growing"
    assert 'log += "x"' in text()


def test_a_thread_for_each_request(grower, watch_growth):
    memory, taken = watch_growth(grower("short_threads"), "--max-overhead", 20, seconds=5)
    assert main_part(memory)["lines"][0]["function"].endswith("<lambda>")
    assert memory["grew"] == pytest.approx(taken, rel=0.3)


def test_a_temporary_that_touches_the_leaks_pages_first_is_not_blamed(grower, watch_growth):
    """The low limit leaves breakpoints too few samples to prove the leak's line at once."""
    watch_growth(grower("behind_a_buffer"), "--max-overhead", 1)
    for end in 1.5, 2, 2.5, SECONDS:
        memory = summary("--to", end)["memory"]
        lines = [line for part in memory["parts"] for line in part["lines"]]
        blamed = sum(line["bytes"] for line in lines if line["function"] == "receive")
        assert blamed <= memory["grew"] / 4, text("--to", end)


def test_free_space_in_malloc(grower, watch_growth):
    memory, _ = watch_growth(grower("arenas", env={"MALLOC_ARENA_MAX": "1000"}))
    assert main_part(memory)["kind"] == "free-in-malloc"
    assert "MALLOC_ARENA_MAX" in text()


def test_address_space_is_no_growth(grower, watch_growth):
    memory, _ = watch_growth(grower("reservation"), seconds=2)
    assert (memory["verdict"], memory["grew"]) == ("steady", 0)


def proportional_size(pids):
    texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(1024 * int(re.search(r"\nPss: +(\d+)", each)[1]) for each in texts)


def tree_of(target):
    children = Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text()
    return [target.pid, *map(int, children.split())]


@pytest.mark.parametrize("kind", ["copies", "copies_between_workers"])
def test_copies_of_shared_pages(grower, watch_growth, kind):
    target = grower(kind)
    before = proportional_size(tree_of(target))
    memory, _ = watch_growth(target, "-s")
    after = proportional_size(tree_of(target))
    part = main_part(memory)
    assert (part["kind"], part["lines"][0]["function"]) == ("copy-on-write", "fetch")
    assert 0.6 * (after - before) < memory["grew"] < 1.15 * (after - before)
    assert memory["peak"] < 1.1 * after
    assert [each["pid"] for each in memory["processes"] if not each["grew"]] == [target.pid]
    assert "gc.freeze()" in text()


def test_top_counts_shared_pages_once(grower):
    target = grower("copies")
    target.wait_asleep()
    shown = re.findall(f"Resident {SIZE}", memspy("top", target.pid, "-s", "-d", 1.5).stdout)
    assert size(shown[-1]) == pytest.approx(proportional_size(tree_of(target)), rel=0.1)


def test_one_leaking_worker_among_hundreds(grower, watch_growth):
    target = grower("one_among_many")
    memory, _ = watch_growth(target, "-s", seconds=4)
    assert memory["verdict"] == "growing"
    assert len(memory["processes"]) == 302
    (grown,) = [each for each in memory["processes"] if each["grew"] != 0]
    assert (grown["pid"], grown["line"]["function"]) == (target.facts, "leak_in_worker")


def test_workers_that_are_recycled(grower, watch_growth):
    memory, _ = watch_growth(grower("recycled"), "-s", seconds=5)
    assert memory["verdict"] == "steady", text()
    assert memory["peak"] < 60 * MIB
    assert sum((each["grew"] or 0) > 10 * MIB for each in memory["processes"]) >= 3
    assert "No leak seen" not in text()


def test_a_master_without_its_children(grower, watch_growth):
    target = grower("master")
    memory, _ = watch_growth(target, seconds=1.5)
    assert memory["verdict"] == "unknown"
    assert "has a Python child, which was not recorded. Add -s." in text()
    said = memspy("attach", target.pid, "-d", 0.5, "-f", "text").stderr
    assert "-s includes children" in said


def test_without_perf_events(grower, watch_growth, confine):
    target = grower("arenas", env={"MALLOC_ARENA_MAX": "1000"})
    memory, _ = watch_growth(target, prefix=[confine, "refuse", PERF_EVENT_OPEN])
    assert main_part(memory)["kind"] == "free-in-malloc"
    assert "Not seen: single allocations and page faults" in text()


def test_new_threads_run_on_when_memspy_is_killed(grower, background):
    target = grower("short_threads")
    target.tell()
    for round_number in range(5):
        process = background(
            "attach", target.pid, "--memory", "-o", f"{round_number}.mspy", "--max-overhead", 100
        )
        record_for(process, f"{round_number}.mspy", 0.6)
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
        assert target.ask() < target.ask()
        assert status_of(target.pid)["TracerPid"] == "0"
    assert summary(capture="4.mspy")["memory"]["peak_lines"]
