"""Other tools' formats, each in its real reader where there is a package of one."""

import itertools
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from captures import HOSTILE_SHOWN, Capture, before_and_after, hostile_story, leak_story
from harness import ROOT, memspy, parse_collapsed, pprof_rows, wait_until

SPEEDSCOPE = ROOT / "node_modules" / "speedscope" / "dist" / "release"
SVG = "{http://www.w3.org/2000/svg}"


def convert(capture, name, *options):
    memspy("report", capture, "-o", name, *options)
    return Path(name)


def test_pprof(pprof, story):
    path = convert(story, "a.pb.gz")
    text = pprof("-top", path)
    assert re.search(r"Type: wall\nTime: .*2026.*\nDuration: 10s, Total samples = 20s", text)
    rows = pprof_rows(text)
    assert rows["<module>"] == ("0", "10s")
    assert (rows["parse"], rows["walk"], rows["dgemm"]) == (("4s", "7s"), ("3s",) * 2, ("2s",) * 2)
    assert pprof_rows(pprof("-top", "-lines", "-sample_index=samples", path))[
        "parse /srv/app.py:7"
    ] == ("400", "700")
    focused = pprof_rows(pprof("-top", "-tagfocus=thread_name=worker-1", path))
    assert set(focused) == {"wait", "dot", "dgemm"}


def test_pprof_of_memory(pprof, tmp_path):
    path = convert(leak_story(tmp_path / "a"), "a.pb.gz")
    held = pprof("-top", "-unit=MB", path)
    assert "Type: inuse_space" in held
    assert pprof_rows(held)["keep"][0] == "57MB"
    assert "parse" not in pprof_rows(held)
    allocated = pprof_rows(pprof("-top", "-unit=MB", "-sample_index=alloc_space", path))
    assert allocated["parse"][0] == "10000MB"


def test_pprof_with_hostile_names_and_with_nothing(pprof, tmp_path):
    assert HOSTILE_SHOWN in pprof_rows(
        pprof("-top", convert(hostile_story(tmp_path / "a"), "a.pb.gz"))
    )
    assert "Samples:" in pprof("-raw", convert(Capture().save(tmp_path / "b", 1), "b.pb.gz"))


@pytest.fixture
def speedscope(need, open_page):
    """The total and own share of each function, as speedscope's table has them."""
    need(SPEEDSCOPE.exists(), "speedscope")

    def read(path):
        page = open_page(SPEEDSCOPE / "index.html")
        wait_until(lambda: page.run("return document.querySelector('input[type=file]')"))
        page["input[type=file]"].send_keys(str(path.resolve()))
        wait_until(lambda: "Sandwich" in page.text("body"), "speedscope to take the file")
        page.press("3")
        pattern = r"\(([\d.<]+)%\)\s.*\(([\d.<]+)%\)\s(.*)"
        rows = wait_until(lambda: re.findall(pattern, page["body"].text))
        # It logs warnings about its own graphics.
        page.problems()
        return {name: (total, own) for total, own, name in rows}

    return read


def test_speedscope(speedscope, story):
    path = convert(story, "a.speedscope.json", "--mode", "cpu")
    data = json.loads(path.read_text())
    jsonschema.validate(data, json.loads((SPEEDSCOPE / "file-format-schema.json").read_text()))
    assert [(each["name"], each["weights"]) for each in data["profiles"]] == [
        ("thread 100 (MainThread)", [4 * 10**9, 3 * 10**9, 3 * 10**9]),
        ("thread 101 (worker-1)", [2 * 10**9]),
    ]
    rows = speedscope(path)
    assert (rows["parse"], rows["walk"], rows["<module>"][0]) == (("70", "40"), ("30", "30"), "100")


def test_chrome_in_speedscope(speedscope, story):
    rows = speedscope(convert(story, "a.trace.json", "--thread", "MainThread"))
    assert (rows["parse (srv/app.py)"], rows["walk (srv/app.py)"]) == (("70", "40"), ("30", "30"))


def events(capture, kind):
    found = json.loads(convert(capture, "a.trace.json").read_text())["traceEvents"]
    return [event for event in found if event["ph"] == kind]


def slices(capture):
    return [
        (each["tid"], each["name"].split()[0], each["ts"] / 1e6, each["dur"] / 1e6)
        for each in events(capture, "X")
    ]


def test_chrome(story):
    assert slices(story) == [
        (100, "<module>", 0, 10),
        (100, "parse", 0, 7),
        (100, "decode", 4, 3),
        *[(100, "walk", 7, 3)] * 3,
        (101, "wait", 0, 8),
        (101, "dot", 8, 2),
        (101, "dgemm", 8, 2),
    ]
    names = [each["args"]["name"] for each in events(story, "M")]
    assert names == ["python app.py", "MainThread", "worker-1"]
    sizes = [(each["ts"], each["args"]["bytes"] >> 20) for each in events(story, "C")]
    assert sizes == [(0, 40), (5 * 10**6, 90)]


def test_chrome_leaves_a_threads_rests_empty(tmp_path):
    capture = Capture().run(0, 1, ["f", "g"]).run(2, 3, ["f", "g"]).run(3, 4, ["f"])
    assert [each[1:] for each in slices(capture.save(tmp_path / "a", 4))] == [
        ("f", 0, 1),
        ("g", 0, 1),
        ("f", 2, 2),
        ("g", 2, 1),
    ]


def test_chrome_with_a_sample_that_came_late(tmp_path):
    """A stop that is slow to happen yields its sample after those of later ticks."""
    capture = Capture("wall", rate=1).run(5, 6, ["f"]).run(0, 3, ["g"], state=0).run(6, 7, ["h"])
    found = slices(capture.save(tmp_path / "a", 9))
    assert [name for _, name, _, _ in found] == ["f", "g", "h"]
    assert all(a[2] + a[3] <= b[2] + 1e-9 for a, b in itertools.pairwise(found))


def test_chrome_slices_of_a_real_recording_nest(system_python, start):
    target = start(system_python, "shares.py")
    memspy("attach", target.pid, "-n", "-r", 2000, "-d", 0.5, "--mode", "wall", "-o", "a.mspy")
    open_slices, times = {}, {}
    for each in events("a.mspy", "X"):
        ends = [end for end in open_slices.get(each["tid"], []) if end > each["ts"]]
        assert each["ts"] >= times.get(each["tid"], 0)
        assert each["ts"] < each["ts"] + each["dur"] <= min(ends, default=10**9)
        open_slices[each["tid"]] = [*ends, each["ts"] + each["dur"]]
        times[each["tid"]] = each["ts"]
    assert len(times) == 2


def svg_boxes(path):
    """By the first word of each box's label: its share of the width, and its colour."""
    boxes = ElementTree.parse(path).getroot().findall(f"{SVG}g/{SVG}svg")
    return [
        (
            box.find(f"{SVG}text").text,
            round(100 * float(box.get("width")) / float(boxes[0].get("width"))),
            box.find(f"{SVG}rect").get("class"),
        )
        for box in boxes
    ]


def test_svg(story):
    assert svg_boxes(convert(story, "a.svg")) == [
        ("all", 100, "none"),
        ("<module> (srv/app.py)", 50, "user"),
        ("parse (srv/app.py)", 35, "user"),
        ("decode (json/decoder.py)", 15, "standard"),
        *[("walk (srv/app.py)", 15, "user")] * 3,
        ("wait (srv/app.py)", 40, "user"),
        ("dot (numpy/core.py)", 10, "library"),
        ("dgemm (libblas.so)", 10, "native"),
    ]
    assert ("thread 101 (worker-1)", 50, "none") in svg_boxes(convert(story, "a.svg", "-t"))


def test_svg_diff(tmp_path):
    old, new = before_and_after(tmp_path)
    boxes = svg_boxes(convert(new, "a.svg", "--diff", old))
    assert [colour for _, _, colour in boxes] == ["none", "none", "slower", "none", "faster"]


def test_svg_zooms_and_searches(open_page, story):
    page = open_page(convert(story, "a.svg"))
    boxes = page.driver.find_elements("css selector", "#frames rect")
    boxes[2].click()
    assert boxes[2].size["width"] == boxes[0].size["width"]
    assert [box.is_displayed() for box in boxes[:5]] == [True] * 4 + [False]
    page.run("window.prompt = () => 'walk'")
    page["#search"].click()
    assert page.text("#search") == "15.0% match"


def test_names_stay_text(tmp_path):
    capture = hostile_story(tmp_path / "a.mspy")
    assert svg_boxes(convert(capture, "a.svg", "-t"))[2][0].startswith(f"{HOSTILE_SHOWN} (")
    frames = json.loads(convert(capture, "a.speedscope.json").read_text())["shared"]["frames"]
    assert frames == [{"name": HOSTILE_SHOWN, "file": HOSTILE_SHOWN}]
    assert events(capture, "X")[0]["name"].startswith(HOSTILE_SHOWN)
    ((thread, frame),) = parse_collapsed(convert(capture, "a.folded", "-t").read_text())
    assert HOSTILE_SHOWN.replace(";", r"\x3b") in f"{frame.function} ({frame.place}"
    assert thread.function == "thread 100"
    text = convert(capture, "a.txt", "-t").read_text()
    assert text.replace("\n", "").isprintable()


@pytest.mark.parametrize("kind", ["svg", "collapsed", "speedscope", "pprof", "chrome", "text"])
def test_the_deepest_stack_and_none_at_all(tmp_path, kind):
    deep = Capture().run(0, 0.1, ["f"] * 100_000).save(tmp_path / "deep", 1)
    for capture in (deep, Capture().save(tmp_path / "empty", 1)):
        data = convert(capture, "out", "-f", kind).read_bytes()
        if kind in ("speedscope", "chrome"):
            assert json.loads(data)
        elif kind == "svg":
            assert len(svg_boxes("out")) == 100_001 * (capture == deep)
        elif kind == "collapsed":
            assert data.count(b"f (") == 100_000 * (capture == deep)
        else:
            assert data
