"""heap -s: each process of a tree, and the whole."""

import re
from pathlib import Path

import pytest
from harness import memspy
from heaps import MB, PARTS, heap_snapshot, holders
from pytest import approx


@pytest.fixture
def master(start, system_python):
    return start(system_python, "heap_workers.py", start_new_session=True)


def rollup(pid, *fields):
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(int(re.search(rf"^{each}: +(\d+)", text, re.M)[1]) * 1024 for each in fields)


def test_the_parts_tell_shared_from_private(master):
    result = heap_snapshot(master.facts[0])
    private, shared = result["sharing"]["private"], result["sharing"]["shared"]
    assert {part: private[part] + shared[part] for part in private} == result["resident"]
    assert sum(shared[part] for part in PARTS) == shared["total"]
    assert shared["python_objects"] > 20 * MB > 10 * private["python_objects"]
    assert private["total"] == approx(
        rollup(master.facts[0], "Private_Clean", "Private_Dirty"), abs=MB
    )


def test_each_worker_is_shown_and_shared_pages_count_once(master):
    pids = [master.pid, *master.facts]
    result = heap_snapshot(master, "-s", "-o", "whole")
    assert sorted(each["pid"] for each in result["processes"]) == sorted(pids)
    assert (result["partial"], result["notes"]) == (False, [])
    assert {each["holders"][0]["path"] for each in result["processes"]} == {"__main__.TABLE"}
    assert result["objects"] == sum(each["objects"] for each in result["processes"])
    # What other programs map of the same files changes as they come and go.
    anonymous = result["resident"]["total"] - result["resident"]["files"]
    assert anonymous == approx(sum(rollup(pid, "Pss_Anon") for pid in pids), rel=0.1)
    assert heap_snapshot("whole") == result


def test_a_diff_names_the_worker_that_grew(master):
    heap_snapshot(master, "-s", "-o", "before")
    master.ask()
    result = heap_snapshot(master, "-s", "--diff", "before", "-o", "after")
    grown = [each for each in result["processes"] if each["growth"] > 2 * MB]
    assert [each["pid"] for each in grown] == master.facts[-1:]
    assert holders(grown[0])["__main__.SEEN"]["growth"] == approx(20 * MB, rel=0.03)
    assert result["diff"]["holders"][0]["path"] == "__main__.SEEN"
    text = memspy("heap", "after", "--diff", "before").stdout
    assert re.search(rf"HOLDERS\n +{master.facts[-1]} .*\n +\+19\.\d MiB +__main__\.SEEN\n", text)


def test_what_shrank_is_listed(master):
    worker = master.facts[-1]
    heap_snapshot(worker, "-o", "small")
    master.ask()
    heap_snapshot(worker, "-o", "large")
    first = heap_snapshot("small", "--diff", "large")["diff"]["shrunk"][0]
    assert (first["path"], first["bytes"]) == ("__main__.SEEN", approx(-20 * MB, rel=0.03))
    text = memspy("heap", "small", "--diff", "large").stdout
    assert "__main__.SEEN  list, mostly 2,000 × bytes (-2,000)" in text
