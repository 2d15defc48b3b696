"""The peak, and the lines that raised memory to it, against what the target measures itself."""

import ctypes.util
import json
import re
from collections import Counter
from pathlib import Path

import pytest
from accounts import CAPTURE, MIB, recording, summary, text
from harness import AS_NOBODY, MEMSPY, PERF_EVENT_OPEN, memspy, names, stacks_in, wait_sampling

pytestmark = pytest.mark.plain

STEPS = ("first", "second", "third")


def raised_by_step():
    raised = Counter()
    for stack, count in stacks_in(CAPTURE, "--view", "peak").items():
        raised[next((step for step in STEPS if step in names(stack)), "other")] += count
    return raised


@pytest.fixture
def make_peak(start, system_python, background):
    def make_peak(*kind, options=("--memory",), python=system_python, env=None, **more):
        target = start(python, "peaks.py", *kind, env=env)
        with recording(background, target, *options, **more) as process:
            truth = target.ask()
        assert 0.97 * truth["peak"] < summary()["memory"]["peak"] < 1.03 * truth["highest"]
        return truth, process.said

    return make_peak


def assert_sizes(truth):
    raised = raised_by_step()
    # The peak can be a moment within `third`, before a temporary or `first`'s memory is given back.
    truth = {**truth, "third": truth["third"] + summary()["memory"]["peak"] - truth["peak"]}
    assert raised.most_common(1)[0][0] == "third", raised
    assert raised.total() == pytest.approx(sum(truth[step] for step in STEPS), rel=0.2)
    # An allocator that keeps what `first` freed may give it back at any time, unseen by the target.
    for step in STEPS if truth["first"] < 20 * MIB else []:
        assert raised[step] == pytest.approx(truth[step], rel=0.2, abs=20 * MIB), (raised, truth)


@pytest.mark.parametrize("kind", ["large", "small", "objects", "read", "temporary"])
def test_pythons_and_glibcs_allocators(make_peak, kind):
    assert_sizes(make_peak(kind)[0])


@pytest.mark.parametrize("kind", ["numpy", "arrow", "polars", "torch"])
def test_data_libraries(make_peak, data_python, kind):
    assert_sizes(make_peak(kind, python=data_python)[0])


@pytest.mark.parametrize("name", ["jemalloc", "tcmalloc_minimal", "mimalloc"])
def test_other_mallocs_whose_frames_are_not_blamed(make_peak, need, name):
    library = need(ctypes.util.find_library(name), name)
    truth, _ = make_peak("small", env={"LD_PRELOAD": library}, options=["--memory", "--native"])
    assert_sizes(truth)
    stacks = stacks_in(CAPTURE, "--view", "peak")
    assert not [stack for stack in stacks if name in (stack[-1].place or "")]


@pytest.mark.pythons(test=lambda python: python.release in ("3.8", "3.14t"))
def test_other_pythons(make_peak, python):
    assert_sizes(make_peak("objects", python=python)[0])


def test_beside_a_thread_that_churns(make_peak, data_python):
    assert_sizes(make_peak("numpy", "churn", python=data_python)[0])


@pytest.mark.parametrize("kind", ["ring", "convert", "fork", "realloc"])
def test_addresses_that_fault_again(start, system_python, background, kind):
    target = start(system_python, "reused_addresses.py", kind)
    # On a busy machine, one sample at the default rate can stand for half of the ring.
    with recording(background, target, "--memory", "--max-overhead", 20):
        truth = target.ask()
    raised = raised_by_step()
    for step in STEPS:
        assert raised[step] == pytest.approx(truth[step], rel=0.25, abs=20 * MIB), raised


def test_as_an_ordinary_user(root, system_python, start, public_folder, background, monkeypatch):
    public_folder.chmod(0o777)
    monkeypatch.chdir(public_folder)
    target = start(system_python, public_folder / "peaks.py", "objects", prefix=AS_NOBODY)
    copy = public_folder / "memspy"
    copy.write_bytes(Path(MEMSPY).read_bytes())
    copy.chmod(0o755)
    monkeypatch.setattr("conftest.MEMSPY", str(copy))
    with recording(background, target, "--memory", prefix=AS_NOBODY):
        truth = target.ask()
    assert_sizes(truth)


@pytest.mark.parametrize("options", [["--memory"], [], ["--nonblocking"]], ids=str)
def test_from_proc_alone(make_peak, confine, options):
    truth, said = make_peak("objects", options=options, prefix=[confine, "refuse", PERF_EVENT_OPEN])
    ((step, raised),) = raised_by_step().most_common(1)
    assert step == "third"
    assert truth["third"] / 2 < raised < truth["third"] * 1.5
    assert re.search(r"Peak \d+ MiB at \d+\.\d s ", said)
    assert "raised memory by about" in text("--view", "peak")


def test_every_format_has_the_peak(make_peak, pprof):
    make_peak("read")
    raised = raised_by_step().total()

    def report(name):
        return memspy("report", CAPTURE, "--view", "peak", "-f", name, "-o", "-").stdout

    assert re.search(r"third.*\n[\d.]+ MiB at the peak", report("svg"))
    assert sum(each["endValue"] for each in json.loads(report("speedscope"))["profiles"]) == raised
    events = json.loads(report("chrome"))["traceEvents"]
    widths = [each["dur"] for each in events if each["name"].startswith("<module>")]
    assert sum(widths) == pytest.approx(raised / 1000, rel=0.01)
    memspy("report", CAPTURE, "--view", "peak", "-o", "peak.pb.gz")
    assert re.search(r"Type: peak_space(.|\n)* third\n", pprof("-top", "peak.pb.gz"))
    assert re.search(r"RAISED  LINE\n.*<lambda>(.|\n)*from third", text("--view", "peak"))

    memspy("report", CAPTURE, "-o", "copy.mspy")
    assert summary(capture="copy.mspy") == summary()
    peak_at = summary()["memory"]["peak_at"]
    assert summary("--from", peak_at + 0.01)["memory"]["peak"] <= summary()["memory"]["peak"]


def test_dragging_over_a_spike_names_its_cause(make_peak, data_python, open_page):
    make_peak("numpy", "churn", python=data_python)
    result = summary()
    memspy("report", CAPTURE, "-o", "page.html")
    page = open_page(Path("page.html")).wait_ready()
    assert page.text("#peak-title").endswith(f" at {result['memory']['peak_at']:.1f} s")
    top = result["memory"]["peak_at"] / result["seconds"]
    page.drag(0.02, min(top + 0.03, 0.99))
    assert page.text("#peak-title").endswith("in the range")
    assert "numpy" in page.rows("peak-lines")[0][1]
    page.choose("#view", "at the peak")
    assert "MiB at the peak" in page.text("#memory-detail")


def test_top_shows_the_peak(start, system_python, background):
    target = start(system_python, "peaks.py", "read")
    top = background("top", target.pid, "--view", "peak")
    wait_sampling(top)
    truth = target.ask()
    top.terminate()
    peak = re.findall(r"Peak (\d+) MiB at .* raised memory by", top.communicate()[0])[-1]
    assert int(peak) * MIB == pytest.approx(truth["peak"], rel=0.03)
