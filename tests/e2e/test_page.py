"""The HTML page, in Chromium."""

import os
import re
from pathlib import Path

import pytest
from captures import HOSTILE_SHOWN, Capture, before_and_after, hostile_story, leak_story
from harness import ROOT, memspy
from selenium.webdriver import Keys

pytestmark = pytest.mark.plain

ALL_SHARES = {
    "wait": "40.0%",
    "parse": "20.0%",
    "decode": "15.0%",
    "walk": "15.0%",
    "dgemm": "10.0%",
}


@pytest.fixture
def page(open_report, story):
    return open_report(story, "--mode", "wall")


def test_what_it_opens_with(page):
    assert page.text("h1") == "python app.py"
    assert page.own_shares() == ALL_SHARES
    assert page.rows("functions")[1] == ["35.0%", "20.0%", "35.0%", "7.00 s", "parse", "srv/app.py"]
    assert page.rows("lines")[1][:4] == ["35.0%", "20.0%", "35.0%", "fields = line.split()"]
    assert ["10.0%", "10.0%", "10.0%", "dot", "numpy/core.py:3"] in page.rows("lines")
    assert page.text("#flame-detail") == "all100.0% · 20.0 s · 2,000 samples"
    assert "Took 2000 samples" in page.text("#quality")
    assert page.run("return performance.getEntriesByType('resource')") == []


def test_colours_tell_whose_code_it_is(page):
    boxes = [(0.3, 1), (0.95, 1), (0.95, 2), (0.1, 3), (0.7, 2)]
    expected = ["user", "library", "native", "standard", None]
    assert [page.box_colour(*box) for box in boxes] == expected
    light = page["body"].value_of_css_property("background-color")
    page["#theme"].click()
    assert page["body"].value_of_css_property("background-color") != light
    assert [page.box_colour(*box) for box in boxes] == expected


def test_it_follows_the_systems_theme(page):
    for scheme in ("dark", "light"):
        feature = {"name": "prefers-color-scheme", "value": scheme}
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [feature]})
        assert page.settle()["html"].value_of_css_property("color-scheme") == scheme


def test_zoom(page):
    assert page.hover("#flame", *page.box(0.2, 2)).startswith("parse\n35.0% · 7.00 s")
    page.point("#flame", *page.box(0.2, 2)).click().perform()
    assert page.hover("#flame", *page.box(0.95, 2)).startswith("parse\n")
    assert page.hover("#flame", *page.box(0.4, 3)).startswith("decode\n")
    page["#flame-unzoom"].click()
    assert page.hover("#flame", *page.box(0.95, 2)).startswith("dgemm\n")


def test_inversion(page):
    page["#invert"].click()
    assert page.hover("#flame", *page.box(0.3, 1)).startswith("wait\n40.0%")
    assert page.hover("#flame", *page.box(0.5, 1)).startswith("parse\n20.0%")
    assert page.hover("#flame", *page.box(0.5, 2)).startswith("<module>\n20.0%")


@pytest.mark.parametrize(
    ("text", "share", "names"),
    [
        ("WALK", "15.0%", {"walk"}),
        ("numpy/", "10.0%", {"dot"}),
        ("/^(parse|decode)$/", "35.0%", {"parse", "decode"}),
        ("/(/", "0.0%", set()),
    ],
)
def test_search(page, text, share, names):
    page.press("/", text)
    assert page.text("#matched") == f"{share} match"
    assert {row[4] for row in page.rows("functions")} == names
    assert (page.box_colour(0.45, 2) == "match") == ("walk" in names)


def test_the_timeline_shows_each_measure(page):
    early, late = (page.hover("#timeline", page.timeline_x(at), 20) for at in (0.2, 0.9))
    assert early.splitlines()[1:] == [
        "Running 100.0%",
        "GIL held 100.0%",
        "GIL awaited 0.0%",
        "Collections 0.0%",
        "Resident size 40.0 MiB",
    ]
    assert {"Running 200.0%", "Collections 100.0%", "Resident size 90.0 MiB"} < {*late.splitlines()}
    colours = [page.colour_at("#timeline", page.timeline_x(at), 50) for at in (0.2, 0.5)]
    assert colours == ["user", "standard"]


def test_dragging_a_range_redraws_everything(page):
    page.drag(0.45, 0.65)
    assert page.own_shares() == {"decode": "50.0%", "wait": "50.0%"}
    assert page.box_colour(0.4, 3) == "standard"
    page.drag(0.55, 0.15)
    assert page.own_shares() == {"parse": "50.0%", "wait": "50.0%"}
    page["#whole"].click()
    assert page.own_shares() == ALL_SHARES


def test_a_typed_range_agrees_with_the_command_line(page, open_report, story):
    for selector, text in (("#from", "3.005"), ("#to", "8.505")):
        page[selector].send_keys(Keys.CONTROL, "a", Keys.NULL, text, Keys.ENTER)
        page.settle()
    typed = sorted(page.rows("functions"))
    part = open_report(story, "--mode", "wall", "--from", 3.005, "--to", 8.505)
    assert sorted(part.rows("functions")) == typed


def test_filters(page):
    page.choose("#thread", "worker-1")
    assert page.own_shares() == {"wait": "80.0%", "dgemm": "20.0%"}
    page.choose("#mode", "time on a CPU")
    assert page.own_shares() == {"dgemm": "100.0%"}
    page["#native"].click()
    assert page.own_shares() == {"dot": "100.0%"}
    page.choose("#mode", "time with the GIL")
    assert (page.rows("functions"), page.text("#functions tfoot")) == ([], "Nothing here.")


def test_the_process_filter(open_report, tmp_path):
    capture = Capture()
    for pid, function in ((100, "master"), (200, "worker")):
        process = capture.process(pid)
        capture.run(0, 1, [function], capture.thread(pid, process=process))
        capture.resident(0, pid, process)
    page = open_report(capture.save(tmp_path / "a.mspy", 1))
    assert "300 MiB" in page.hover("#timeline", page.timeline_x(0.5), 20)
    page.choose("#process", "200:")
    assert page.own_shares() == {"worker": "100.0%"}
    assert "200 MiB" in page.hover("#timeline", page.timeline_x(0.6), 20)


def test_tables_sort_and_pick(page):
    page["#functions th:nth-child(3) button"].click()
    assert page.rows("functions")[0][4] == "<module>"
    page["#functions th:nth-child(5) button"].click()
    page["#functions th:nth-child(5) button"].click()
    assert [row[4] for row in page.rows("functions")[:3]] == ["walk", "wait", "parse"]
    page["#functions tbody tr:nth-child(3)"].click()
    assert page.rows("source") == [["20.0%", "35.0%", "7", "fields = line.split()"]]
    assert (page.text("#matched"), page.box_colour(0.3, 2)) == ("35.0% match", "match")


def test_the_keyboard_alone(page):
    page.press("g", Keys.DOWN, Keys.DOWN, Keys.RIGHT)
    assert page.text("#flame-detail").startswith("walk15.0%")
    page.press(Keys.ENTER)
    assert page.box_colour(0.9, 4) == "user"
    page.press(Keys.ESCAPE, "i", Keys.DOWN)
    assert page.text("#flame-detail").startswith("wait40.0%")
    page.press("t", Keys.END)
    assert page.own_shares() == {"walk": "50.0%", "dgemm": "50.0%"}
    page.press("n")
    assert page.own_shares() == {"walk": "50.0%", "dot": "50.0%"}
    page.press(Keys.ESCAPE, "n", "g", *[Keys.TAB] * 6, Keys.DOWN, Keys.ENTER)
    assert (page.own_shares(), page.text("#source-title")) == (ALL_SHARES, "Source of parse")


def test_two_seconds_in_an_hour_can_be_found(open_report, tmp_path):
    capture = Capture(rate=10).run(0, 2160, ["steady"]).run(2162, 3600, ["steady"])
    capture.run(2160, 2162, ["spike"], capture.thread(101, "other"))
    page = open_report(capture.save(tmp_path / "a.mspy", 3600))
    page.drag(0.59, 0.61)
    page["#magnify"].click()
    first, last = (float(page[each].get_attribute("value")) for each in ("#from", "#to"))
    page.drag(*((time - first) / (last - first) for time in (2160.3, 2161.7)))
    assert page.own_shares() == {"spike": "100.0%"}


def test_a_stack_5000_deep(open_report, tmp_path):
    stack = [f"level_{depth % 2500}" for depth in range(5000)]
    capture = Capture().run(0, 1, [*stack, "bottom"]).run(1, 1.5, stack[:4000])
    page = open_report(capture.save(tmp_path / "a.mspy", 1.5))
    assert {row[2] for row in page.rows("functions")} == {"100.0%", "66.7%"}
    page.press("g", Keys.END)
    assert page.text("#flame-detail").startswith("bottom66.7%")
    assert page.hover("#flame", 50, page["#flame"].size["height"] - 10).startswith("bottom\n")
    page.press("i", Keys.END, Keys.ENTER)
    assert page.text("#flame-detail").startswith("level_066.7%")


def test_names_stay_text(open_report, tmp_path):
    page = open_report(hostile_story(tmp_path / "a.mspy"))
    assert page.text("h1") == page.rows("functions")[0][4] == page.rows("lines")[0][3]
    assert page.text("h1") == HOSTILE_SHOWN
    assert HOSTILE_SHOWN in page.driver.title
    assert HOSTILE_SHOWN in page.text("#thread")
    assert HOSTILE_SHOWN in page.text("#findings")
    assert HOSTILE_SHOWN in page.hover("#flame", *page.box(0.5, 1))
    assert page.run("return document.images.length") == 0


def test_gaps_cuts_and_emptiness_are_said(open_report, tmp_path):
    capture = Capture().run(0, 1, ["f"]).flush(1).run(3, 4, ["f"]).flush(4, after_gap=2)
    (tmp_path / "a.mspy").write_bytes(capture.data)
    page = open_report("a.mspy")
    assert "was cut short" in page.text("#caveats")
    assert "Not sampled" in page.hover("#timeline", page.timeline_x(0.5), 20)
    page = open_report(Capture().save(tmp_path / "b.mspy", 1))
    assert "the target was asleep" in page.text("#caveats")
    page.press("i", "g", Keys.END, Keys.ENTER, "t", Keys.RIGHT, Keys.ENTER)


def test_diff(open_report, tmp_path):
    old, new = before_and_after(tmp_path)
    page = open_report(new, "--diff", os.path.basename(old))
    assert [row[:6] for row in page.rows("functions")[:3]] == [
        ["+40.0", "+40.0", "+40.0", "10.0%", "50.0%", "grown"],
        ["−30.0", "−30.0", "−30.0", "40.0%", "10.0%", "shrunk"],
        ["−10.0", "−10.0", "−10.0", "10.0%", "–", "gone"],
    ]
    assert [page.box_colour(at, 2) for at in (0.4, 0.8, 0.99)] == ["slower", "none", "faster"]
    page["#by-baseline"].click()
    assert "10.0% of the time before, 0.0% after" in page.hover("#flame", *page.box(0.99, 2))


def test_memory_beside_time(open_page, tmp_path):
    memspy("report", leak_story(tmp_path / "a"), "-o", "a.html")
    page = open_page(tmp_path / "a.html").wait_ready()
    assert page.text("#headline").startswith("Resident size grew by 100 MiB in 20.00 s")
    assert [row[0] for row in page.rows("holders")] == ["57.0 MiB", "19.0 MiB"]
    assert "ORDERS.append(order)" in page.text("#holders")
    time, memory = page["#flame"].rect, page["#memory"].rect
    assert time["y"] == memory["y"]
    assert time["x"] + time["width"] < memory["x"]
    assert page.hover("#memory", 20, 50).splitlines()[:2] == [
        "keep",
        "75.0% · 57.0 MiB held · 75.0% own",
    ]

    page.drag(0.25, 0.5)
    assert re.fullmatch(r"(19|20)\.\d MiB, of what was .* in the range", page.text("#memory-hint"))
    page.choose("#view", "allocated")
    assert page.hover("#memory", 20, 50).startswith("parse")
    page.choose("#thread", "worker-1")
    assert page.hover("#memory", 20, 50).startswith("decode")


@pytest.fixture
def open_snapshot(open_page):
    def open_snapshot(*arguments):
        memspy("heap", *arguments, "-o", "page.html")
        return open_page(Path("page.html")).wait_ready()

    return open_snapshot


def test_a_heaps_page_zooms_searches_and_explains(system_python, start, open_snapshot):
    page = open_snapshot(start(system_python, "holders.py").pid)
    assert [row[1:] for row in page.rows("heap-holders")[:2]] == [
        ["__main__", "module"],
        ["app.cache", "module"],
    ]
    width = page["#retained"].size["width"]
    assert page.hover("#retained", 0.55 * width, 50).startswith("app.cache.ORDERS\n")
    page.point("#retained", 0.55 * width, 50).click().perform()
    assert page.hover("#retained", 0.05 * width, 70).startswith("app.cache.ORDERS[*]\n")
    page["#retained-unzoom"].click()
    assert page.hover("#retained", 0.05 * width, 30).startswith("__main__\n")

    page["#search"].send_keys("main__.order")
    assert [row[1:] for row in page.rows("heap-types")] == [["17,050", "__main__.Order"]]
    page["#heap-types tbody tr"].click()
    assert page.rows("why")[0][1:] == ["10,000", "app.cache.ORDERS[*]"]
    assert page.text("#why-rest") == ""
    assert page.run("return performance.getEntriesByType('resource')") == []


def test_a_heaps_page_with_suspects_a_diff_and_hostile_names(system_python, start, open_snapshot):
    stored = ROOT / "tests" / "captures" / "version-1.mheap"
    assert "uncollectable-cycle: 100 × careless.Channel" in open_snapshot(stored).text("#suspects")
    page = open_snapshot(start(system_python, "heap_scenes.py", "hostile").pid, "--diff", stored)
    growth, _, _, path, _ = page.rows("heap-holders")[0]
    assert growth.startswith("+")
    assert "</script><x>" in path


def test_a_heaps_page_finds_what_the_graph_shows_and_counts_what_chains_leave_out(
    system_python, start, open_snapshot
):
    page = open_snapshot(start(system_python, "holders.py").pid, "--why", "str")
    shown = sum(int(row[1].replace(",", "")) for row in page.rows("why"))
    rest, whole = (int(each.replace(",", "")) for each in page.text("#why-rest").split()[0:3:2])
    assert 0 < rest == whole - shown
    assert "app.cache.ORDERS[*]" not in [row[1] for row in page.rows("heap-holders")]
    page["#search"].send_keys("cache.orders[*]")
    assert page.rows("heap-holders")[0][1:] == ["app.cache.ORDERS[*]", "10,000 × __main__.Order"]


def test_a_heaps_page_shows_workers_counts_and_what_shrank(system_python, start, open_snapshot):
    master = start(system_python, "heap_workers.py", start_new_session=True)
    memspy("heap", master.pid, "-s", "-o", "small")
    master.ask()
    memspy("heap", master.pid, "-s", "-o", "large")
    page = open_snapshot("large", "--diff", "small")
    assert page.rows("heap-processes")[0][0] == str(master.facts[-1])
    assert page.rows("heap-processes")[0][-1].endswith(" __main__.SEEN")
    assert page.rows("heap-holders")[0][1::2] == ["+2,000", "__main__.SEEN"]
    assert page.rows("heap-types")[0][1::3] == ["+2,000", "bytes"]
    assert " shared" in page.text("#resident-title")
    page = open_snapshot("small", "--diff", "large")
    assert page.rows("heap-shrunk")[0][:2] == ["−19.2 MiB", "__main__.SEEN"]
