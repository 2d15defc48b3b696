"""Captures: what a recording leaves, whatever happens to it, and what a bad file gets."""

import json
import os
import re
import resource
import shutil
import signal
import subprocess

import pytest
from captures import (
    START,
    Capture,
    block,
    block_offsets,
    field,
    file_header,
    message,
    sample_story,
    table,
)
from harness import (
    MEMSPY,
    ROOT,
    complaint,
    memspy,
    parse_collapsed,
    share,
    stacks_in,
    status_of,
    wait_sampling,
    wait_some_ticks,
    wait_until,
)

STORED = ROOT / "tests" / "captures"


def samples_so_far(path):
    command = [MEMSPY, "report", path, "-f", "collapsed"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return parse_collapsed(result.stdout).total()


def test_by_default_a_capture_a_page_and_the_hottest_functions(system_python, start, tmp_path):
    target = start(system_python, "shares.py")
    result = memspy("attach", target.pid, "-d", 0.5, "-r", 500)
    page, capture = sorted(tmp_path.iterdir())
    assert re.fullmatch(rf"memspy-{target.pid}-\d{{8}}-\d{{6}}\.mspy", capture.name)
    assert page == capture.with_suffix(".html")
    assert f"Wrote {capture.name} and {page.name}." in result.stderr
    assert "half (targets/shares.py)" in result.stdout
    cpu = json.loads(memspy("report", capture, "-f", "json").stdout)["cpu"]
    assert stacks_in(capture).total() == pytest.approx(cpu["seconds"] * 500, rel=0.05, abs=3)
    assert memspy("report", capture, "-o", "-").stdout == page.read_text()


def test_default_names_never_collide(system_python, start, tmp_path):
    target = start(system_python, "shares.py")
    for _ in range(3):
        memspy("attach", target.pid, "-d", "10ms", "-f", "svg")
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".mspy"] * 3 + [".svg"] * 3


@pytest.mark.parametrize(
    ("name", "opening"),
    [
        ("a.mspy", b"\x89MSPY"),
        ("a.html", b"<!doctype html>"),
        ("a.svg", b"<?xml"),
        ("a.speedscope.json", b'{"$schema"'),
        ("a.pb.gz", b"\x1f\x8b"),
        ("a.trace.json", b'{"displayTimeUnit"'),
        ("a.txt", b"Process "),
    ],
)
def test_a_named_output_is_the_only_file(system_python, start, tmp_path, name, opening):
    target = start(system_python, "shares.py")
    assert memspy("attach", target.pid, "-d", 0.1, "-o", name).stdout == ""
    (path,) = tmp_path.iterdir()
    assert (path.name, path.read_bytes()[: len(opening)]) == (name, opening)


def test_through_a_pipe(system_python, start, background):
    target = start(system_python, "shares.py")
    recording = background("attach", target.pid, "-d", 0.3, "-f", "capture", "-o", "-")
    result = memspy("report", "-", "-f", "collapsed", stdin=recording.stdout)
    assert share(parse_collapsed(result.stdout), "<module>") == 100
    assert (recording.wait(), result.stderr) == (0, "")


def test_it_needs_neither_the_process_nor_its_files(system_python, tmp_path):
    script = tmp_path / "gone.py"
    script.write_text("import time\nwhile time.process_time() < .3: secret = 1\n")
    memspy("run", "-o", "with.mspy", system_python.path, script)
    memspy("run", "-o", "without.mspy", "--no-source", system_python.path, script)
    script.unlink()
    assert "secret = 1" in memspy("report", "with.mspy", "-f", "text").stdout
    for arguments in (["without.mspy"], ["with.mspy", "--no-source"]):
        text = memspy("report", *arguments, "-f", "text").stdout
        assert "gone.py:2" in text
        assert "secret" not in text


def test_after_kill_9_what_was_saved_opens(system_python, start, background):
    target = start(system_python, "shares.py")
    recording = background("attach", target.pid, "-o", "a.mspy")
    saved = wait_until(lambda: samples_so_far("a.mspy"), "samples in the file")
    wait_until(lambda: samples_so_far("a.mspy") > saved, "more samples in the file")
    recording.kill()
    recording.wait()
    result = memspy("report", "a.mspy", "-f", "collapsed")
    assert parse_collapsed(result.stdout).total() > saved
    assert "was cut short" in result.stderr


def test_an_old_file_goes_only_when_the_new_one_is_whole(
    system_python, start, background, tmp_path
):
    target = start(system_python, "shares.py")
    old = tmp_path / "a.mspy"
    old.write_text("precious")
    old.chmod(0o600)
    for draft, ending in (("a.mspy.part", signal.SIGKILL), ("a.mspy.part2", signal.SIGINT)):
        recording = background("attach", target.pid, "-o", "a.mspy")
        wait_until(lambda draft=draft: samples_so_far(draft), f"samples in {draft}")
        assert old.read_text() == "precious"
        recording.send_signal(ending)
        assert f"Recording to {draft}" in recording.communicate()[1]
    assert sorted(os.listdir()) == ["a.mspy", "a.mspy.part"]
    assert (old.stat().st_mode & 0o777, memspy("report", old, "-f", "text").stderr) == (0o600, "")


@pytest.mark.parametrize("kept", ["a.mspy", "a.mspy.part"])
def test_a_full_disk_ends_the_recording_and_keeps_its_start(system_python, start, tmp_path, kept):
    target = start(system_python, "shares.py")
    if kept != "a.mspy":
        (tmp_path / "a.mspy").write_text("precious")

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    result = memspy(
        "attach", target.pid, "-r", 200, "-o", "a.mspy", preexec_fn=little_room, status=1
    )
    assert "cannot write a.mspy: File too large" in result.stderr
    assert f"What was recorded is in {kept}." in result.stderr
    assert not target.is_traced()
    assert "was cut short" in memspy("report", kept, "-f", "text").stderr
    assert stacks_in(kept)
    assert kept == "a.mspy" or (tmp_path / "a.mspy").read_text() == "precious"


def test_a_failed_recording_leaves_nothing(tmp_path):
    assert "no running Python" in complaint("run", "sleep", 0.1)
    assert "no running Python" in complaint("run", "-o", "a.mspy", "sleep", 0.1)
    assert list(tmp_path.iterdir()) == []


def test_an_unwritable_folder_fails_before_the_command_starts(tmp_path):
    line = complaint("run", "touch", tmp_path / "started", cwd="/proc")
    assert re.search("cannot write in the current folder.*-o", line)
    assert list(tmp_path.iterdir()) == []


def test_ctrl_z_leaves_a_marked_gap(system_python, start, background):
    target = start(system_python, "shares.py")
    recording = background("attach", target.pid, "-o", "a.mspy", preexec_fn=os.setpgrp)
    wait_some_ticks(recording)
    recording.send_signal(signal.SIGTSTP)
    wait_until(lambda: status_of(recording.pid)["State"][0] == "T")
    assert samples_so_far("a.mspy")
    recording.send_signal(signal.SIGCONT)
    wait_sampling(recording)
    recording.terminate()
    assert recording.wait() == 0
    assert "The recording has gaps" in memspy("report", "a.mspy", "-f", "text").stderr


@pytest.mark.parametrize("path", sorted(STORED.glob("*.mspy")), ids=lambda path: path.name)
def test_every_version_still_opens_whole(path):
    result = memspy("report", path, "-f", "collapsed", "--threads")
    assert result.stderr == ""
    assert parse_collapsed(result.stdout) == parse_collapsed(
        path.with_suffix(".folded").read_text()
    )


def test_the_current_version_is_stored(tmp_path):
    memspy("report", sample_story(tmp_path / "a.mspy"), "-o", "b.mspy")
    version = (tmp_path / "b.mspy").read_bytes()[8]
    assert (STORED / f"version-{version}.mspy").read_bytes()[:16] == file_header(version)


def test_a_cut_anywhere_keeps_the_whole_blocks(tmp_path):
    data = sample_story(tmp_path / "a.mspy").read_bytes()
    ends = block_offsets(data)[1:-1]
    for end, samples in zip(ends, (0, 800, 1500), strict=True):
        for rest in (b"", data[end : end + 7], data[end : end + 25], bytes(4096)):
            (tmp_path / "b.mspy").write_bytes(data[:end] + rest)
            result = memspy("report", "b.mspy", "-f", "collapsed")
            assert parse_collapsed(result.stdout).total() == samples
            assert "was cut short" in result.stderr
    for end in (3, 16, 30):
        (tmp_path / "b.mspy").write_bytes(data[:end])
        assert "cut before anything was recorded" in complaint("report", "b.mspy")


def test_damage_is_named_and_what_came_before_can_be_had(tmp_path):
    data = sample_story(tmp_path / "a.mspy").read_bytes()
    offset = block_offsets(data)[2]
    (tmp_path / "b.html").write_text("precious")
    for at in (0, 3, 4, 12, 16, 20, 40):
        damaged = bytearray(data)
        damaged[offset + at] ^= 0x40
        (tmp_path / "b.mspy").write_bytes(damaged)
        line = complaint("report", "b.mspy")
        assert f"b.mspy is damaged at byte {offset}: a checksum is wrong; --to 4000ms reads" in line
    assert stacks_in("b.mspy", "--to", "4000ms") == stacks_in("a.mspy", "--to", 4)
    assert (tmp_path / "b.html").read_text() == "precious"


SOUND = Capture().run(0, 1, ["f"]).flush(1).data
DATE = (START + 2) * 10**6


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"", "is empty"),
        (b"main;f 3\n", "is not a memspy capture"),
        (file_header(2) + bytes(50), "from a newer memspy: its format is version 2"),
        (file_header()[:8] + b"\2" + file_header()[9:], "damaged at byte 0"),
        (SOUND + block(field(12, True), DATE) + b"more", "something follows the capture's end"),
        (SOUND + block(bytes(20 << 20), DATE), "a block is too large"),
        (SOUND + block(b"\xff\xff", DATE), "are inconsistent"),
        (SOUND + block(field(2, b"no end"), DATE), "are inconsistent"),
        (SOUND + block(field(4, table([(0, 0)])), DATE), "are inconsistent"),
        (SOUND + block(field(4, table([(1, 1)])), DATE), "are inconsistent"),
        (SOUND + block(field(7, table([(0, 1, 0, 2, 0)])), DATE), "are inconsistent"),
        (SOUND + block(field(7, table([(0, 1, 1, 1, 0)])), DATE), "are inconsistent"),
        (SOUND + block(field(7, table([(0, 1 << 63, 0, 1, 0)])), DATE), "are inconsistent"),
        (SOUND + block(field(7, message([0, 0], [1])), DATE), "are inconsistent"),
        (SOUND + block(field(9, b"") * 4_000_000, DATE), "are inconsistent"),
        (file_header() + block(field(12, True), DATE), "are inconsistent"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(tmp_path, data, expected):
    (tmp_path / "a.mspy").write_bytes(data)
    line = complaint("report", "a.mspy")
    assert "a.mspy is " in line
    assert expected in line
    assert os.listdir() == ["a.mspy"]


def test_what_is_no_file_of_ours():
    assert "No such file" in complaint("report", "absent.mspy")
    assert "not a memspy capture" in complaint("report", "/dev/zero")
    assert "has no captures" in complaint("report", ".")


def test_fields_from_a_later_release_are_passed_over(tmp_path):
    (tmp_path / "a.mspy").write_bytes(SOUND + block(field(99, b"news") + field(12, True), DATE))
    assert stacks_in("a.mspy").total() == 100


def test_a_folder_reads_as_one_recording(tmp_path):
    folder = tmp_path / "ring"
    folder.mkdir()
    for name, offset in (("b", 0), ("a", 60)):
        Capture(start=START + offset).run(0, 10, [name]).save(folder / f"{name}.mspy", 10)
    shutil.copy(__file__, folder / "junk.mspy")
    result = memspy("report", folder, "--from", 8, "--to", "-7s", "-f", "collapsed")
    assert result.stdout == "b (/srv/app.py:1) 200\na (/srv/app.py:1) 300\n"
    assert re.search(
        r"Left out: .*junk.mspy is not a memspy capture.*\n.*gaps: for 50", result.stderr
    )
    assert "Wrote ring.html." in memspy("report", f"{folder}/").stderr
