"""What a report of time opens with, from captures whose contents are known."""

import json
import re

import pytest
from captures import (
    BUSY,
    DECODE,
    DOT,
    GC,
    IN_CALLBACK,
    MODULE,
    PARSE,
    SAME_CALLBACK,
    Capture,
    Place,
    blocked_story,
)
from harness import memspy

AWAITS_CPU = 256
IMPORT = Place("_find_and_load", "<frozen importlib._bootstrap>")


def summary(path, *options):
    return json.loads(memspy("report", path, "-f", "json", *options).stdout)


def text(path, *options):
    return memspy("report", path, "-f", "text", *options).stdout


def module(path):
    return Place("<module>", path)


def test_the_longest_pause_comes_first(tmp_path):
    path = blocked_story(tmp_path / "a.mspy")
    lines = text(path).splitlines()
    assert lines[4].startswith(
        "The event loop was blocked for 400 ms in lookup (srv/api.py:11), at 3"
    )
    assert lines[4].endswith("It is the longest of 2, which took 600 ms.")
    assert lines[5].strip() == "return requests.get(url)"
    pauses = summary(path)["pauses"]
    assert [(each["start"], each["seconds"]) for each in pauses] == [(3, 0.4), (6, 0.2)]
    assert (pauses[0]["tid"], pauses[0]["line"]["function"]) == (100, "lookup")
    assert "lookup" not in [row["function"] for row in summary(path)["functions"]]


def test_a_pause_that_a_range_cuts_is_a_lower_bound(tmp_path):
    path = blocked_story(tmp_path / "a.mspy")
    assert "blocked for at least 200 ms in lookup" in text(path, "--to", 3.2)
    memspy("report", path, "--from", 1, "--to", 5, "-o", "part.mspy")
    assert [each["seconds"] for each in summary("part.mspy")["pauses"]] == [0.4]


@pytest.mark.parametrize(
    "state", [IN_CALLBACK, BUSY | IN_CALLBACK, BUSY | IN_CALLBACK | SAME_CALLBACK | AWAITS_CPU]
)
def test_short_callbacks_and_a_lack_of_cpu_are_no_pause(tmp_path, state):
    path = Capture().run(0, 2, [MODULE, PARSE], state=state).save(tmp_path / "a.mspy", 2)
    assert summary(path)["pauses"] == []


@pytest.mark.parametrize(("on_cpu", "lengths"), [(0.02, []), (0.3, [0.3])])
def test_a_callback_that_gets_little_cpu_is_judged_by_what_it_got(tmp_path, on_cpu, lengths):
    capture = Capture().run(1, 1.01, [MODULE, PARSE], state=BUSY | IN_CALLBACK, on_cpu=on_cpu)
    capture.run(1.01, 1.3, [MODULE, PARSE], state=BUSY | IN_CALLBACK | SAME_CALLBACK, on_cpu=on_cpu)
    pauses = summary(capture.save(tmp_path / "a.mspy", 2))["pauses"]
    assert [each["seconds"] for each in pauses] == lengths


def test_own_lines_get_the_time_of_libraries_but_not_of_collections(tmp_path):
    capture = Capture().run(0, 1, [MODULE]).run(1, 4, [MODULE, PARSE, DOT, DECODE])
    capture.run(4, 6, [MODULE, PARSE, DECODE]).run(6, 10, [MODULE, GC])
    path = capture.save(tmp_path / "a.mspy", 10)
    assert re.search(
        r"YOUR LINE.*\n 50.0% +5.00s  parse \(srv/app.py:7\)\n.*\n 10.0% +1.00s  <module>",
        text(path),
    )
    assert "Garbage collection took 4.00 s, 40% of the time." in text(path)
    assert "By package: [garbage collection] 40%, numpy 30%, json 20%, [your code] 10%." in text(
        path
    )


def test_imports_by_module(tmp_path):
    pandas, core, numpy = (
        module(f"/venv/lib/python3.13/site-packages/{name}")
        for name in ("pandas/__init__.py", "pandas/core/api.py", "numpy/__init__.py")
    )
    capture = Capture().run(0, 1, [MODULE, IMPORT, pandas, IMPORT, core, IMPORT])
    capture.run(1, 3, [MODULE, IMPORT, pandas, IMPORT, core, IMPORT, numpy, DOT])
    capture.run(3, 3.5, [MODULE, IMPORT, module("/srv/shop/__init__.py")]).run(3.5, 5, [MODULE])
    path = capture.save(tmp_path / "a.mspy", 5)
    assert [tuple(row.values()) for row in summary(path)["imports"]] == [
        ("pandas", 1, 3),
        ("numpy", 2, 2),
        ("shop", 0.5, 0.5),
    ]
    assert "Imports took 3.50 s. The slowest, with what they import: pandas 3.00 s," in text(path)


def test_text_is_short_unless_more_rows_are_asked_for(tmp_path):
    capture = Capture()
    for number in range(500):
        capture.run(number / 10, number / 10 + 0.1, [Place(f"f{number}", "/a.py", source="x")])
    path = capture.save(tmp_path / "a.mspy", 50)
    assert len(text(path).splitlines()) <= 50
    assert "... and 485 more" in text(path)
    assert "f499 (/a.py)" in text(path, "--rows", 500)
    assert len(summary(path)["functions"]) == 500


def test_fractions_of_samples_add_up_in_collapsed_stacks(tmp_path):
    capture = Capture()
    for number in range(100):
        capture.run(number / 100, number / 100 + 0.01, [f"f{number}"], on_cpu=0.25)
    lines = memspy("report", capture.save(tmp_path / "a", 1), "-f", "collapsed").stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in lines) == 25
