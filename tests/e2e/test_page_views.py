"""The HTML page: what it opens on, what it keeps, and that it agrees with the command line."""

import json

import pytest
from captures import (
    DECODE,
    DOT,
    GEMM,
    MODULE,
    PARSE,
    RUNNING,
    WAIT,
    Capture,
    Place,
    blocked_story,
    whole_runs,
)
from harness import memspy
from selenium.webdriver import Keys

pytestmark = pytest.mark.plain

FUTEX = Place("futex_wait", None, 0, module="libc.so.6")
POOL = Place("blas_thread", None, 0, module="libblas.so")
EXPORT = Place("export", "/srv/app.py", 25, source="total = matrix @ matrix")
ROWS = Place("export", "/srv/app.py", 22, source="rows = load()")


@pytest.fixture
def job(tmp_path):
    """Three processes with idle threads. One has a spike from 4 to 6 s, all of it in libraries."""
    capture = Capture("wall", native=True)
    for pid in (100, 200, 300):
        process = capture.process(pid)
        main = capture.thread(pid, process=process)
        capture.run(0, 10, [POOL, FUTEX], capture.thread(pid + 1, f"pool-{pid}", process), state=0)
        capture.run(0, 10, [WAIT, FUTEX], capture.thread(pid + 2, f"idle-{pid}", process), state=0)
        capture.run(0, 1, [MODULE, PARSE], main)
        if pid == 200:
            capture.run(4, 4.2, [MODULE, ROWS, DECODE], main)
            capture.run(4.2, 6, [MODULE, POOL, EXPORT, DOT, GEMM], main, RUNNING)
    return capture.save(tmp_path / "job.mspy", 10)


@pytest.fixture
def page(open_report, job):
    return open_report(job)


def options_of(page, menu):
    page.settle()
    return page.run("return [...document.querySelector(arguments[0])].map((o) => o.text)", menu)


def is_clear_of_toolbar(page, selector):
    return page.run(
        """const box = document.querySelector(arguments[0]).getBoundingClientRect();
        const toolbar = document.querySelector("#toolbar").getBoundingClientRect();
        return box.top >= toolbar.bottom - 1 && box.bottom <= innerHeight + 1""",
        selector,
    )


@pytest.fixture
def small_window(chromium):
    size = chromium.get_window_size()
    chromium.set_window_size(1024, 600)
    yield
    chromium.set_window_size(**size)


def test_a_spike_puts_the_users_line_on_top(page):
    assert page.text("#findings p").startswith("parse (srv/app.py:7) took 3.00 s, 60% of the CPU")
    lanes = page.hover("#timeline", page.timeline_x(0.5), 20).splitlines()
    assert lanes[2:5] == ["Process 200 100.0%", "Process 100 0.0%", "Process 300 0.0%"]
    page.drag(0.35, 0.65)
    assert page.rows("functions")[0][4] == "export"
    assert page.rows("lines")[0][:4] == ["90.0%", "–", "90.0%", "total = matrix @ matrix"]
    page["#functions tbody tr"].click()
    assert [row[1:] for row in page.rows("source")] == [
        ["10.0%", "22", "rows = load()"],
        ["90.0%", "25", "total = matrix @ matrix"],
    ]


@pytest.mark.parametrize(("mode", "words"), [("cpu", "time on a CPU"), ("wall", "all the time")])
def test_without_native_frames_it_agrees_with_the_command_line(page, job, mode, words):
    page.choose("#mode", words)
    page["#native"].click()
    report = memspy("report", job, "--mode", mode, "--no-native", "-f", "json")
    own = {row["function"]: row["own_seconds"] for row in json.loads(report.stdout)["functions"]}
    assert page.own_shares() == {
        name: f"{seconds / sum(own.values()):.1%}" for name, seconds in own.items() if seconds
    }
    assert page.box_colour(0.99, 1) == "user"


def test_the_view_survives_a_reload_and_back_undoes_it(page):
    def view():
        page.settle()
        search = page["#search"].get_attribute("value")
        return search, page.rows("functions"), page.text("#flame-detail"), page.text("#range-text")

    first = view()
    page.choose("#process", "200")
    page.drag(0.35, 0.65)
    page.point("#flame", *page.box(0.5, 3)).click().perform()
    zoomed = view()
    page.run("search.value = 'dot'; search.dispatchEvent(new Event('input'))")
    found = view()
    assert [row[4] for row in found[1]] == ["dot"]
    page.driver.refresh()
    page.wait_ready()
    assert view() == found
    page.driver.back()
    assert view() == zoomed
    for _ in range(3):
        page.driver.back()
    assert view() == first


def test_an_address_that_was_edited_gets_defaults(page):
    shares = page.own_shares()
    page.run("location.hash = 'thread=99&pick=1e9&range=x&zoom=-1.a&mode=no&process=<b>&shown=5_1'")
    assert page.own_shares() == shares


def test_a_picked_function_can_always_be_cleared(page):
    page["#functions tbody tr"].click()
    page.drag(0.35, 0.65)
    assert "parse" not in [row[4] for row in page.rows("functions")]
    assert page.text("#unpick") == "× parse"
    page["#unpick"].click()
    assert page.text("#matched") == ""


def test_the_menus_follow_each_other_and_the_mode(page):
    assert options_of(page, "#process")[1] == "200: python app.py, 60.0%"
    page.choose("#thread", "idle-100")
    page.choose("#process", "200")
    assert options_of(page, "#thread")[:2] == ["all 3", "MainThread (200), 100.0%"]
    assert page.rows("functions")[0][4] == "export"
    page.choose("#mode", "all the time")
    assert options_of(page, "#thread")[1] == "MainThread (200), 13.0%"


def test_the_native_switch_keeps_the_zoom(page):
    page.point("#flame", *page.box(0.8, 3)).click().perform()
    for depth, share in ((2, "40.0%"), (3, "36.0%")):
        page["#native"].click()
        assert page.hover("#flame", *page.box(0.02, depth)).startswith(f"export\n{share}")


def test_a_finding_leads_to_its_moment_and_stack(open_report, tmp_path):
    page = open_report(blocked_story(tmp_path / "a.mspy"))
    assert page.text("#findings p").startswith("The event loop was blocked for 400 ms in lookup")
    page["#findings button"].click()
    assert page.text("#range-text").startswith("400 ms")
    assert page.text("#flame-detail").startswith("lookup100.0% · 400 ms")
    assert page.rows("lines")[0][3] == "return requests.get(url)"
    page.driver.back()
    assert page.rows("lines")[0][3] == "fields = line.split()"


def test_searching_sorting_and_keys_keep_things_in_view(open_report, small_window, tmp_path):
    stack = [f"level_{depth}" for depth in range(80)]
    capture = Capture().run(0, 60, stack).run(60, 60.01, [*stack[:70], "needle"])
    page = open_report(capture.save(tmp_path / "a.mspy", 61))
    page.press("/", "needle", Keys.ENTER)
    assert page.run("return document.activeElement.id") == "flame"
    assert page.text("#flame-detail").startswith("needle")
    assert 0 <= 71 * 20 - page.run("return document.querySelector('#flame-window').scrollTop") < 300
    page.press("/", Keys.ESCAPE)
    assert (page.run("return document.activeElement.id"), page.text("#matched")) == ("flame", "")

    page["#functions tbody tr"].send_keys(Keys.END)
    assert page.run("return document.activeElement.sectionRowIndex") == 80
    assert is_clear_of_toolbar(page, ":focus")
    page.press("g")
    assert is_clear_of_toolbar(page, "#flame-window")
    page.run("document.querySelector('#functions th:nth-child(2) button').click()")
    assert page.run("return document.querySelector('#functions').parentElement.scrollTop") == 0


def test_a_diff_of_whole_runs(open_report, small_window, tmp_path):
    old, new = whole_runs(tmp_path, "wall")
    page = open_report(new, "--diff", old)
    assert page.text("#findings p").startswith("parse (srv/app.py) got slower: 1.00 s before, 4.00")
    assert page.rows("functions")[0][:6] == ["+3.00 s", "~", "+3.00 s", "1.00 s", "4.00 s", "parse"]
    assert "wait" not in [row[5] for row in page.rows("functions")]
    assert page["#functions tbody td:last-child"].size["width"] > 400
    assert options_of(page, "#process")[1] == "the main process, 100.0%"
    page.choose("#thread", "heartbeat")
    assert page.rows("functions") == []
    page.choose("#thread", "MainThread")
    assert page.rows("functions")[0][3] == "1.00 s"
