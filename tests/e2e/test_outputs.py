"""No output destroys an input or another command's result, or is counted twice."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from captures import START, Capture
from harness import MEMSPY, ROOT, complaint, memspy, stacks_in, wait_sampling

SNAPSHOT = ROOT / "tests" / "captures" / "version-1.mheap"


def ring_path(number):
    return Path(f"ring/ring-20260301T0300{number}0.000Z.mspy")


@pytest.fixture
def ring():
    """Three captures of ten seconds. The daemon was restarted before the third."""
    os.mkdir("ring")
    for number, recording in enumerate((1, 1, 2)):
        capture = Capture(start=START + 10 * number, recording_id=recording)
        main, worker = capture.thread(), capture.thread(101, "worker")
        capture.run(0, 10, [f"main{number}"], main).run(0, 10, [f"work{number}"], worker)
        capture.save(ring_path(number), 10)


def all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "arguments",
    [
        "report a.mspy -f text -o a.mspy",
        "report a.mspy --from 1 -o ./ring/../a.mspy",
        "report a.mspy -o symbolic.txt",
        "report symbolic.txt -o a.mspy",
        "report a.mspy -o hard.txt",
        "report a.mspy",
        "report - -f text -o a.mspy",
        "report ring --diff a.mspy -f text -o a.mspy",
        f"report ring -o {ring_path(1)}",
        f"report a.mspy --diff ring -f text -o {ring_path(1)}",
        "heap a.mheap -f text -o a.mheap",
        f"heap {SNAPSHOT} --diff a.mheap -o a.mheap",
        "heap --core core -o core",
        "heap --core core --exe a.mheap -o a.mheap",
    ],
    ids=lambda arguments: arguments.replace(str(SNAPSHOT), "other.mheap"),
)
def test_an_output_that_is_an_input_is_refused(story, ring, arguments):
    shutil.copy(story, "a.mspy")
    shutil.copy(SNAPSHOT, "a.mheap")
    Path("core").write_text("precious")
    os.symlink("a.mspy", "symbolic.txt")
    os.symlink("a.mspy", "a.html")
    os.link("a.mspy", "hard.txt")
    before = all_files()
    with open("a.mspy", "rb") as capture:
        assert "would destroy the input" in complaint(*arguments.split(), status=2, stdin=capture)
    assert all_files() == before


@pytest.mark.parametrize("output", ["-", "/dev/stdout"])
def test_standard_output_is_not_appended_to_an_input(story, output):
    shutil.copy(story, "a.mspy")
    with open("a.mspy", "ab") as capture:
        command = [MEMSPY, "report", "a.mspy", "-f", "text", "-o", output]
        assert subprocess.run(command, stdout=capture, check=False).returncode == 2
    assert Path("a.mspy").read_bytes() == story.read_bytes()


@pytest.mark.parametrize("name", ["a.mspy", "a.html"])
@pytest.mark.parametrize("exists", [False, True], ids=["new", "existing"])
def test_a_file_has_one_writer_at_a_time(busy, background, story, name, exists):
    os.symlink(".", "here")
    if exists:
        Path(name).write_text("old")
    first = background("attach", busy.pid, "--nonblocking", "-o", name)
    wait_sampling(first)
    second = ["attach", busy.pid, "--nonblocking", "-d", 0.1, "-o"]
    for command in [*second, name], [*second, f"here/{name}"], ["report", story, "-o", name]:
        assert "another memspy is writing it" in complaint(*command)
    memspy(*second, f"other-{name}")
    first.terminate()
    assert f"Wrote {name}." in first.communicate()[1]
    memspy(*second, name)
    assert sorted(os.listdir()) == [name, "here", f"other-{name}"]


@pytest.mark.parametrize(
    "options", ["", "--from 3 --to 7", "--from 5 --to 25", "--thread worker", "--from 15"]
)
def test_a_cut_saved_into_a_ring_counts_once(ring, options):
    before = memspy("report", "ring", "-f", "text").stdout
    memspy("report", "ring", *options.split(), "-o", "ring/cut.mspy")
    after = memspy("report", "ring", "-f", "text")
    assert after.stdout == before
    assert "the part of ring/cut.mspy that other captures" in after.stderr


def test_a_cut_supplies_what_the_ring_has_dropped(ring):
    before = stacks_in("ring", "--from", 5)
    assert before.total() == 2 * 25 * 100
    memspy("report", "ring", "--from", 5, "--to", 25, "-o", "ring/cut.mspy")
    for number in 0, 1:
        ring_path(number).unlink()
        assert stacks_in("ring") == before


def test_copies_and_cuts_in_any_folder_count_once(story):
    os.mkdir("folder")
    for name in "a", "b":
        shutil.copy(story, f"folder/{name}.mspy")
    memspy("report", story, "--thread", "worker-1", "-o", "folder/0.mspy")
    assert stacks_in("folder") == stacks_in(story)
    assert stacks_in("folder").total() == 2 * 10 * 100


def test_another_recording_of_the_same_time_still_counts(ring):
    before = stacks_in("ring").total()
    other = Capture(start=START + 1).run(0, 1, ["other"]).flush(1).run(1, 2, ["other"])
    other.save(Path("ring/other.mspy"), 2)
    assert stacks_in("ring").total() == before + 200


@pytest.mark.parametrize("name", ["x.svg", "x.SVG", "x.png", "x.mspy", "x.pb.gz", "x.csv"])
def test_a_snapshot_is_not_written_under_the_name_of_another_format(name):
    assert "heap cannot write the format" in complaint("heap", SNAPSHOT, "-o", name, status=2)
    assert os.listdir() == []
    memspy("heap", SNAPSHOT, "-o", name, "-f", "snapshot")
    assert Path(name).read_bytes().startswith(b"\x89MSPYHEAP")


@pytest.mark.parametrize(
    ("name", "opening"),
    [("x.HTML", b"<!doctype"), ("heap.1", b"\x89MSPYHEAP"), ("x.snap", b"\x89MSPYHEAP")],
)
def test_other_names_for_the_output_of_heap(name, opening):
    memspy("heap", SNAPSHOT, "-o", name)
    assert Path(name).read_bytes().startswith(opening)
