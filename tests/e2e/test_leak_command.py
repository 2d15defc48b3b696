"""memspy leak, on a part of the gallery."""

import ctypes
import fnmatch
import json
import os
import re
import signal
import time
from pathlib import Path

import pytest
from harness import MEMSPY, PERF_EVENT_OPEN, ROOT, complaint, memspy, wait_until
from pytest import approx
from witness import assert_runs_free, counter, ignored_signals

GALLERY = ROOT / "tests" / "gallery"
SECONDS = 4
PR_SET_THP_DISABLE = 41


@pytest.fixture
def program(launch, system_python):
    def program(name, python=system_python, **options):
        command = [python.path, "-B", GALLERY / f"{name}.py"]
        target = launch(*command, start_new_session=True, **options)
        target.hear()
        target.source = (GALLERY / f"{name}.py").read_text()
        return target

    return program


def answer_for(target, *options, seconds=SECONDS, **more):
    return json.loads(memspy("leak", target.pid, "-d", seconds, "--json", *options, **more).stdout)


def first_cause(target, answer):
    """Checks the verdict and the cause against the program's docstring."""
    assert answer["verdict"] == "growing"
    cause = answer["causes"][0]
    wanted = re.search(r"^Cause: (.*)", target.source, re.M)[1]
    assert fnmatch.fnmatchcase(f"{cause['kind']} {cause['name']}", wanted), cause
    return cause


def assert_guilty(target, line):
    assert target.source.splitlines()[line["line"] - 1].endswith("# CAUSE"), line
    assert line["source"].endswith("# CAUSE")


def test_the_holder_its_line_and_the_rate(python, program):
    target = program("dict_cache", python)
    answer = answer_for(target)
    cause = first_cause(target, answer)
    assert_guilty(target, cause["line"])
    assert (cause["line"]["basis"], cause["line"]["inferred"]) == ("write", False)
    assert [each["function"] for each in cause["frames"]] == [
        "<module>",
        "repeat",
        "serve",
        "place",
    ]
    assert (cause["pid"], cause["path"], cause["type"]) == (target.pid, "__main__.ORDERS", "dict")
    assert len(answer["causes"]) == 1
    assert cause["bytes"] + answer["unexplained"] == approx(answer["grew"], abs=2)
    assert not target.is_traced()


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("cached_method", "A cache on a method"),
        ("log_handlers", "A handler is added again"),
        ("stored_exceptions", "A stored exception"),
        ("slow_consumer", "give it a maxsize"),
        ("shared_items", None),
        ("thread_per_request", None),
    ],
)
def test_the_line_is_seen_at_the_write(program, name, advice):
    target = program(name)
    cause = first_cause(target, answer_for(target))
    assert_guilty(target, cause["line"])
    assert cause["line"]["basis"] == "write"
    assert advice in cause["advice"] if advice else cause["advice"] is None


@pytest.mark.parametrize(
    "name",
    [
        "growing_string",
        "reraised_exception",
        "abandoned_tasks",
        "piling_threads",
        "piling_descriptors",
    ],
)
def test_a_line_that_cannot_be_seen_is_inferred(program, name):
    target = program(name)
    line = first_cause(target, answer_for(target))["line"]
    assert_guilty(target, line)
    assert line["inferred"]


@pytest.mark.parametrize("name", ["dict_cache", "default_argument", "log_handlers"])
def test_without_perf_events_the_line_is_inferred(program, confine, name):
    target = program(name)
    answer = answer_for(target, prefix=[confine, "refuse", PERF_EVENT_OPEN])
    line = first_cause(target, answer)["line"]
    assert_guilty(target, line)
    assert line["inferred"]
    assert any("without hardware breakpoints" in note for note in answer["notes"])


@pytest.mark.parametrize("name", ["disabled_collector", "unfreed_strings", "piling_mappings"])
def test_growth_that_no_object_holds(program, name):
    # One huge page would add half to the growth that the cause is compared with.
    target = program(
        name, preexec_fn=lambda: ctypes.CDLL(None).prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0)
    )
    # The kernel's figure lags by up to 64 pages, so large pages need more growth.
    answer = answer_for(target, seconds=max(SECONDS, os.sysconf("SC_PAGESIZE") // 3000))
    assert first_cause(target, answer)["bytes"] == approx(answer["grew"], rel=0.25)


@pytest.mark.plain
@pytest.mark.parametrize("name", ["flask_session_kept", "torch_losses"])
def test_real_libraries(program, data_python, name):
    target = program(name, data_python)
    assert_guilty(target, first_cause(target, answer_for(target))["line"])


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("healthy_full_cache", None),
        ("healthy_cycles", None),
        ("healthy_ring", "has a maximum length"),
        ("healthy_filling_cache", "has a maximum length"),
    ],
)
def test_a_healthy_program_is_steady(program, name, reason):
    answer = answer_for(program(name))
    assert (answer["verdict"], answer["causes"]) == ("steady", [])
    assert not reason or answer["not_leaks"][0]["reason"] == reason


def test_a_moment_is_too_short_to_call_anything_steady(program):
    answer = answer_for(program("healthy_cycles"), "--max-overhead", 100, seconds="100ms")
    assert (answer["verdict"] == "unknown") == (answer["seconds"] < 3)
    assert answer["watch_for"] == (30 if answer["seconds"] < 3 else None)


def test_a_master_alone_has_its_worst_worker_examined(program):
    target = program("one_worker_leaks")
    for _ in range(3):
        target.hear()
    workers = Path(f"/proc/{target.pid}/task/{target.pid}/children").read_text().split()
    answer = answer_for(target, seconds=9)
    assert first_cause(target, answer)["pid"] == int(workers[2])
    assert answer["workers"] == {"count": 5, "growing": 1, "checked": 1, "sharing": 1}
    assert f"Process {target.pid} is a master" in answer["notes"][0]


def test_one_step_of_copies_ranks_after_a_smaller_leak(start, system_python, background):
    target = start(system_python, "leak_and_copies.py")
    # At the usual 5%, slow snapshots prolong the watch, and so enlarge the leak.
    running = background("leak", target.facts, "-d", 6, "--max-overhead", 100, "--json")
    wait_until(lambda: "poll" in Path(f"/proc/{running.pid}/wchan").read_text())
    time.sleep(4)
    target.tell()
    leak, copies = json.loads(running.communicate()[0])["causes"][:2]
    assert (leak["name"], copies["kind"]) == ("__main__.SESSIONS", "copy-on-write")
    assert copies["bytes"] > leak["bytes"]


def test_workers_that_share_a_cause_are_counted(launch, system_python):
    one = f"{system_python.path} -B {GALLERY}/stored_exceptions.py <&3"
    target = launch("sh", "-c", f"exec 3<&0; {one} & {one} & wait", start_new_session=True)
    for _ in range(2):
        target.hear()
    assert answer_for(target, "-s")["workers"] == {
        "count": 2,
        "growing": 2,
        "checked": 2,
        "sharing": 2,
    }


@pytest.mark.parametrize("ending", ["interrupt", "death"])
def test_the_answer_so_far(program, background, ending):
    target = program("dict_cache")
    running = background("leak", target.pid, "-d", "1h", "--json")
    wait_until(lambda: "poll" in Path(f"/proc/{running.pid}/wchan").read_text())
    time.sleep(2)
    os.kill(
        *((running.pid, signal.SIGINT) if ending == "interrupt" else (target.pid, signal.SIGKILL))
    )
    answer = json.loads(running.communicate()[0])
    assert running.returncode == 0
    assert answer["notes"][0].startswith("This is the answer so far: ")
    assert answer["snapshots"] == (2 if ending == "interrupt" else 1)
    assert answer["verdict"] != "steady"
    if ending == "interrupt":
        assert (answer["causes"] + answer["not_leaks"])[0]["path"] == "__main__.ORDERS"


@pytest.mark.parametrize("kind", ["epoll", "sigtimedwait"])
def test_no_wait_is_disturbed(witness, kind):
    target = witness(f"allocate_and_wait:{kind}:1")
    with ignored_signals(target, 0.002):
        answer = answer_for(target)
    assert (answer["causes"] + answer["not_leaks"])[0]["path"] == "__main__.kept"
    assert_runs_free(target)
    assert counter(target, "interruptions") == 0


def test_text_in_a_terminal(program, terminal):
    terminal.open(MEMSPY, "leak", program("dict_cache").pid, "-d", SECONDS)
    terminal.wait_for(r"Watching process \d+: \d+ of \d+ s")
    screen = terminal.wait_for("^status 0")
    assert re.search(r"Growing by [\d.]+ [KM]iB/s: ", screen)
    assert re.search(
        r"% +__main__\.ORDERS  dict, \+[\d,]+ × __main__\.Order\n +added to by place \(", screen
    )
    assert "Watching" not in screen


@pytest.mark.plain
def test_the_page_shows_growth_by_holder(program, open_page):
    memspy("leak", program("dict_cache").pid, "-d", SECONDS, "-o", "leak.html")
    page = open_page(Path("leak.html")).wait_ready()
    assert page.text("#headline").startswith("Growing by ")
    assert "ORDERS[order.id] = order" in page.text("#causes")
    width, height = (page["#growth"].size[each] for each in ("width", "height"))
    assert page.colour_at("#growth", width - 60, height - 40) == "user"
    assert "__main__.ORDERS" in page.hover("#growth", width - 60, height - 40)


def test_an_output_of_another_format_is_refused():
    assert "end it in .html, .json or .txt" in complaint("leak", 1, "-o", "a.svg", status=2)
