"""report: choosing a part of a capture, and comparing two."""

import json
import os
import re
import time
from collections import Counter

import pytest
from captures import START, Capture, Place, before_and_after, whole_runs
from harness import complaint, memspy, stacks_in

UTC = {**os.environ, "TZ": "UTC"}
EVERYTHING = {"parse": 400, "decode": 300, "walk": 300, "wait": 800, "dgemm": 200}


def tops(*arguments, **options):
    result = Counter()
    for stack, count in stacks_in(*arguments, **options).items():
        result[stack[-1].function] += count
    return result


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", EVERYTHING),
        ("--from 0 --to 1h", EVERYTHING),
        ("--mode cpu", {"parse": 400, "decode": 300, "walk": 300, "dgemm": 200}),
        ("--mode gil", {"parse": 400, "decode": 300, "walk": 300}),
        ("--from 3 --to 4500ms", {"parse": 100, "decode": 50, "wait": 150}),
        ("--from -1s", {"walk": 100, "dgemm": 100}),
        ("--to -9.5s", {"parse": 50, "wait": 50}),
        ("--from 03:00:09", {"walk": 100, "dgemm": 100}),
        ("--from 02:55 --to 03:00:01", {"parse": 100, "wait": 100}),
        ("--to 03:05", EVERYTHING),
        ("--from 2026-03-01 --to 2026-03-01T04:00:02+01:00", {"parse": 200, "wait": 200}),
        ("--thread worker-1", {"wait": 800, "dgemm": 200}),
        ("--thread work* --to 2", {"wait": 200}),
        ("--thread 101 --mode cpu", {"dgemm": 200}),
        ("--thread 101 --thread MainThread --process 100", EVERYTHING),
        ("--no-native --from 9", {"walk": 100, "dot": 100}),
    ],
)
def test_selection(story, options, expected):
    assert tops(story, *options.split(), env=UTC) == expected


@pytest.mark.parametrize(
    "moment",
    [
        "0m9s",
        "9.00 s",
        "-1 sec",
        "4:00:09 AM",
        "04:00:08,995",
        "03:00:09Z",
        "2026-03-01 04:00:08,995",
        "2026-03-01 04:00:09 CET",
        "2026-03-01 03:00:09 UTC",
        "1 Mar 2026, 05:00:09 GMT+2",
        "20260301-040009",
        "20260301T030009.000Z",
        str(START + 9),
    ],
)
def test_moments_as_people_type_them_and_as_memspy_prints_them(story, moment):
    paris = {**os.environ, "TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}
    assert tops(story, "--from", moment, env=paris) == {"walk": 100, "dgemm": 100}


def test_moments_that_count_from_now(tmp_path):
    capture = Capture(rate=1, start=time.time() - 7200).run(0, 10, ["old"]).run(6000, 6010, ["new"])
    path = capture.save(tmp_path / "a.mspy", 6010)
    assert tops(path, "--to", "now") == {"old": 10, "new": 10}
    assert tops(path, "--from", "1 hour ago") == tops(path, "--from", "now-1h") == {"new": 10}


def test_the_clock_is_local_and_ranges_cross_midnight(tmp_path):
    capture = Capture(rate=1, start=START - 600).run(0, 600, ["late"]).run(600, 1200, ["early"])
    path = capture.save(tmp_path / "a.mspy", 1200)
    west = {**os.environ, "TZ": "WEST3"}
    assert tops(path, "--from", "23:59", "--to", "00:02", env=west) == {"late": 60, "early": 120}


@pytest.mark.parametrize(
    ("options", "status", "expected"),
    [
        ("--from 11", 1, "nothing in that range: it runs from 2026-03-01 03:00:00 to"),
        ("--to 02:00", 1, "nothing in that range"),
        ("--from 5 --to 2", 2, "ends before it starts"),
        ("--thread nobody", 1, "no sample in"),
        ("--process 7", 1, "no sample in"),
        ("--from noon", 2, "'noon' is not a time"),
        ("--from 25:00", 2, "is not a time"),
        ("--from 2026-02-30", 2, "is not a time"),
        ("--from 13pm", 2, "hours go from 1 to 12"),
        ("--from 01/03/2026", 2, "day and month is ambiguous"),
        ("--from 03:00CST", 2, "neither UTC nor the local one"),
        ("-o a.yaml", 2, "cannot tell the format"),
        ("-f capture", 2, "needs a name"),
        ("--diff a -f pprof", 2, "--diff writes html, svg, collapsed, text or json"),
        ("--fail-over 10%", 2, "need --diff"),
        ("--diff a --fail-over much", 2, "a percentage"),
        ("--diff a --compare sums", 2, "total or rate"),
        ("--base-to 3", 2, "need --diff"),
        ("other.mspy", 2, "two captures"),
        ("-o none/a.html", 1, "cannot write none/a.html"),
    ],
)
def test_mistakes(story, options, status, expected):
    assert expected in complaint("report", story, *options.split(), status=status, env=UTC)
    assert os.listdir() == []


def test_only_wall_mode_can_be_read_as_another(tmp_path):
    path = Capture("cpu").run(0, 1, ["f"]).save(tmp_path / "a.mspy", 1)
    assert tops(path, "--mode", "cpu") == {"f": 100}
    for mode in ("wall", "gil"):
        assert "was recorded in cpu mode" in complaint("report", path, "--mode", mode)


def test_where_results_go(story):
    for options, name in [
        ([], "story.html"),
        (["-f", "pprof"], "story.pb.gz"),
        (["--diff", story], "story-diff.html"),
    ]:
        result = memspy("report", story, *options)
        assert (result.stdout, result.stderr) == ("", f"Wrote {name}.\n")
        assert os.path.getsize(name)


def test_a_part_can_be_saved_as_a_capture(story):
    options = ["--from", 3, "--to", 9, "--thread", "worker-1"]
    memspy("report", story, *options, "-o", "part.mspy")
    for kind in ("text", "chrome"):
        output = ["-f", kind, "-o", "-", "--threads"]
        whole = memspy("report", story, *options, *output)
        assert "dgemm" in whole.stdout
        assert memspy("report", "part.mspy", *output).stdout == whole.stdout


def test_text(story):
    text = memspy("report", story, "-f", "text", "--threads", "--mode", "cpu", env=UTC).stdout
    assert text.startswith(
        "Process 100, Python 3.13.1: python app.py\nFrom 2026-03-01 03:00:00 UTC\n"
        "1200 samples over 10.00 s, mode cpu, 100 Hz, 0 dropped"
    )
    assert re.search(r"16\.7% +16\.7% +2\.00s +2\.00s  thread 101 \(worker-1\)", text)
    assert re.search(r"33\.3% +58\.3% +4\.00s +7\.00s  parse \(srv/app.py\)", text)
    assert re.search(r"25\.0% +25\.0% .* walk \(srv/app.py\)", text)
    assert re.search(r"parse \(srv/app.py:7\)\n +fields = line.split\(\)", text)


def changes(text):
    """By function: its heading, and its own share before and after."""
    return {
        name: (heading, float(before), float(after))
        for heading, rows in re.findall(r"^(Slower|Faster)\n((?:.+\n)+)", text, re.MULTILINE)
        for before, after, name in re.findall(r"^ *([\d.]+)% +([\d.]+)%.*  (\w+) \(", rows, re.M)
    }


def test_diff_is_normalised_and_follows_moved_code(tmp_path):
    old, new = before_and_after(tmp_path)
    text = memspy("report", new, "--diff", old, "-f", "text").stdout
    assert changes(text) == {
        "grown": ("Slower", 10, 50),
        "shrunk": ("Faster", 40, 10),
        "gone": ("Faster", 10, 0),
    }
    assert "\ngrown (new/app.py) got slower: 10.0% of the time before, 50.0% after.\n" in text
    assert "Stretches are compared, for each second recorded" in text
    assert "2 other functions changed by no more than sampling explains" in text


def test_diff_keeps_files_of_one_name_apart(tmp_path):
    for name, order in (("old", "ab"), ("new", "ba")):
        capture = Capture()
        capture.run(0, 9, [Place("f", f"/{name}/{order[0]}/util.py")])
        capture.run(9, 10, [Place("f", f"/{name}/{order[1]}/util.py")])
        capture.save(tmp_path / name, 10)
    lines = memspy("report", "new", "--diff", "old", "-f", "collapsed").stdout.splitlines()
    assert lines == ["f (/new/b/util.py:1) 100 900", "f (/new/a/util.py:1) 900 100"]


def test_diff_calls_a_small_change_noise(tmp_path):
    for name, length in (("old", 0.5), ("new", 0.6)):
        Capture().run(0, length, ["f"]).save(tmp_path / name, 1)
    text = memspy("report", "new", "--diff", "old", "-f", "text").stdout
    assert changes(text) == {}
    assert "sampling explains" in text


def test_diff_within_one_capture(story):
    options = ["--from", 4, "--to", 7, "--base-to", 4, "--thread", "MainThread", "-f", "text"]
    assert changes(memspy("report", story, "--diff", story, *options).stdout) == {
        "decode": ("Slower", 0, 100),
        "parse": ("Faster", 100, 0),
    }


def test_diff_needs_one_mode(story, tmp_path):
    old, _ = before_and_after(tmp_path)
    assert "compared only in one" in complaint("report", story, "--diff", old)
    assert "--no-native" in memspy("report", story, "--diff", old, "--mode", "cpu").stderr


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_whole_runs_are_compared_in_seconds(tmp_path, mode):
    old, new = whole_runs(tmp_path, mode)
    text = memspy("report", new, "--diff", old, "-f", "text").stdout
    assert text.splitlines()[5:8] == [
        "parse (srv/app.py) got slower: 1.00 s before, 4.00 s after.",
        f"Total {mode.replace('cpu', 'CPU')} time: 2.00 s before, 5.00 s after (+150%).",
        "Whole runs are compared, in seconds. They lasted 2.00 s and 5.00 s.",
    ]
    diff = json.loads(memspy("report", new, "--diff", old, "-f", "json").stdout)["diff"]
    assert (diff["compare"], diff["before"], diff["after"]) == ("total", 2, 5)
    assert [row["function"] for row in diff["functions"]] == ["decode", "<module>", "parse"]
    lines = memspy("report", new, "--diff", old, "-f", "collapsed").stdout.splitlines()
    assert [line.split()[-2:] for line in lines] == [["100", "400"], ["100", "100"]]


@pytest.mark.parametrize("options", ["--compare rate", "--from 0.5", "--base-to 1.5"])
def test_parts_of_runs_are_compared_as_stretches(tmp_path, options):
    old, new = whole_runs(tmp_path)
    assert (
        "Stretches" in memspy("report", new, "--diff", old, "-f", "text", *options.split()).stdout
    )


def test_fail_over(tmp_path):
    old, new = whole_runs(tmp_path)
    result = memspy("report", new, "--diff", old, "--fail-over", "10%", status=3)
    assert (
        "more than 10%: 2.00 s before, 5.00 s after. parse (srv/app.py) got slower" in result.stderr
    )
    assert os.path.getsize("new-diff.html")
    memspy("report", new, "--diff", old, "--fail-over", "151%")
    memspy("report", old, "--diff", new, "--fail-over", "0")


def test_run_records_a_whole_run(system_python):
    for name, seconds in (("old", 0.2), ("new", 0.8)):
        code = f"import time\ndef f():\n  while time.process_time() < {seconds}: pass\nf()"
        memspy("run", "-o", f"{name}.mspy", system_python.path, "-c", code)
    result = memspy("report", "new.mspy", "--diff", "old.mspy", "--fail-over", 100, status=3)
    assert "s after. f (<string>) got slower" in result.stderr


def test_fail_over_does_not_pass_a_run_that_never_ended(tmp_path):
    old, _ = whole_runs(tmp_path)
    new = Capture(launched=True).run(0, 9, ["f"]).save(tmp_path / "killed.mspy", 9)
    options = ["report", new, "--diff", old, "--fail-over", 10]
    assert "killed.mspy was killed or is only a stretch" in complaint(*options)
    memspy(*options, "--compare", "total", status=3)


def test_a_later_step_that_sleeps_is_no_idle_thread(tmp_path):
    for name, seconds in (("old", 2), ("new", 8)):
        capture = Capture("wall", launched=True).run(0, 1, ["first"]).exit(1)
        step = capture.thread(200, process=capture.process(200))
        capture.run(1, 1 + seconds, ["second"], step, state=0).save(tmp_path / name, 1 + seconds)
    result = memspy("report", "new", "--diff", "old", "--fail-over", 10, status=3)
    assert "second (srv/app.py) got slower" in result.stderr
