"""Saved heap snapshots, comparisons, --why, and the output formats."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import zstandard
from harness import MEMSPY, ROOT, complaint, is_in_call, memspy, run, wait_until
from heaps import exact_snapshot, heap_snapshot, holders, total

STORED = ROOT / "tests" / "captures" / "version-1.mheap"
HEADER_SIZE = 16
SHOWN_TROUBLE = r'a;b\x0a\x1b[31m\u009b\u202e"</script><x>&' + "\\"


def contents(path):
    return zstandard.decompress(path.read_bytes()[HEADER_SIZE:]).decode()


def test_a_snapshot_says_all_that_the_process_did(system_python, start, tmp_path):
    target = start(system_python, "holders.py")
    live = exact_snapshot(target, "-o", "saved")
    target.end()
    assert heap_snapshot("saved") == live
    with open("saved", "rb") as file:
        assert heap_snapshot("-", stdin=file) == live
    assert (
        "app.cache.ORDERS  dict, mostly 10,000 × __main__.Order" in memspy("heap", "saved").stdout
    )
    assert "hunter2" not in contents(tmp_path / "saved")


def test_keys_are_shown_and_saved_only_when_asked_for(system_python, start):
    exact_snapshot(start(system_python, "holders.py"), "--strings", "-o", "saved")
    assert "app.cache.SETTINGS['hunter2']" in holders(heap_snapshot("saved"))


def test_version_1_opens_whole():
    assert heap_snapshot(STORED) == json.loads(STORED.with_suffix(".json").read_text())


def test_a_diff_names_the_types_and_holders_that_grew(system_python, start):
    target = start(system_python, "holders.py")
    exact_snapshot(target, "-o", "before")
    target.ask("3000")
    diff = exact_snapshot(target, "--diff", "before", "-o", "after")["diff"]
    assert total(diff, "__main__.Order")["count"] == 3000
    assert diff["types"][0]["name"] == "bytes"
    assert diff["holders"][0]["path"] == "app.cache.ORDERS"
    assert diff["holders"][0]["bytes"] == pytest.approx(3.6e6, rel=0.1)
    assert [each for each in diff["holders"][1:] if each["bytes"] > 50_000] == []
    assert heap_snapshot("after", "--diff", "before")["diff"] == diff
    assert "+3,000" in memspy("heap", "after", "--diff", "before").stdout
    assert "No type grew.\n\nNo holder grew." in memspy("heap", "after", "--diff", "after").stdout


def test_watch_takes_two(witness):
    diff = heap_snapshot(witness("allocate"), "--watch", "300ms")["diff"]
    assert diff["seconds"] > 0.2
    assert diff["holders"][0]["path"] == "__main__.kept"


def test_watch_in_a_terminal_shows_progress_and_can_be_cut_short(witness, terminal):
    terminal.open(MEMSPY, "heap", witness("allocate").pid, "--watch", "1h", "--rows", 2)
    terminal.wait_for(r"Waiting \d+ s for the second snapshot")
    terminal.press("C-c")
    screen = terminal.wait_for("^status 0")
    assert "__main__.kept" in screen
    assert "Waiting" not in screen


def waits_on_no_descriptor(pid):
    """memspy also polls a socket, earlier, when it asks another test's daemon to step aside."""
    return is_in_call(pid, "ppoll", 0, 0)


@pytest.fixture
def watching(background):
    """Starts heap --watch, and returns once it waits for the second snapshot."""

    def watching(target, *options):
        process = background("heap", target.pid, "--watch", "1h", *options)
        wait_until(lambda: waits_on_no_descriptor(process.pid))
        return process

    return watching


@pytest.mark.parametrize("saved", ["a.mheap", "a.mheap.part"])
def test_watch_of_a_process_that_ends_keeps_the_first_snapshot(
    system_python, start, watching, saved
):
    target = start(system_python, "holders.py")
    if saved != "a.mheap":
        Path("a.mheap").write_text("precious")
    process = watching(target, "-o", "a.mheap")
    target.end()
    text, messages = process.communicate()
    assert process.returncode == 1
    assert f"only the first snapshot was taken: process {target.pid} has ended" in messages
    assert f"Wrote {saved}" in messages
    assert "app.cache.ORDERS" in text
    assert total(heap_snapshot(saved), "__main__.Order")["count"] >= 10_000
    assert "has ended" in heap_snapshot(saved)["notes"][-1]
    assert saved == "a.mheap" or Path("a.mheap").read_text() == "precious"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP], ids=lambda each: each.name)
def test_watch_quits_on_a_signal_without_a_second_snapshot(system_python, start, watching, ending):
    target = start(system_python, "holders.py")
    process = watching(target, "--json")
    target.ask("3000")
    process.send_signal(ending)
    text, messages = process.communicate()
    assert process.returncode == 1
    assert f"memspy got {ending.name}" in messages
    first = json.loads(text)
    assert "diff" not in first
    counts = [total(each, "__main__.Order")["count"] for each in (first, heap_snapshot(target))]
    assert counts[1] - counts[0] == 3000


def test_why_as_text_and_as_a_graph(need):
    text = memspy("heap", STORED, "--why", "Connection").stdout
    assert "30  __main__.OPEN[*]\n" in text
    memspy("heap", STORED, "--why", "Connection", "-o", "why.dot")
    need(shutil.which("dot"), "Graphviz")
    drawn = run("dot", "-Tplain", "why.dot", capture_output=True, text=True).stdout
    assert '"30 × __main__.Connection"' in drawn
    assert '".OPEN"' in drawn


def test_why_of_an_unknown_type_offers_names_and_keeps_the_snapshot(witness, tmp_path):
    assert "did you mean __main__.Connection?" in complaint("heap", STORED, "--why", "connect")
    assert "no object" in complaint("heap", witness("busy").pid, "--why", "Nil", "-o", "kept")
    assert heap_snapshot("kept")["objects"] > 10_000


def test_names_stay_text(system_python, start, need, tmp_path):
    result = exact_snapshot(
        start(system_python, "heap_scenes.py", "hostile"), "--strings", "-o", "s"
    )
    name = f"{SHOWN_TROUBLE}.{SHOWN_TROUBLE}"
    assert total(result, name)["count"] == 20_000
    assert heap_snapshot("s") == result
    text = memspy("heap", "s").stdout
    assert f"__main__.{SHOWN_TROUBLE}  list" in text
    assert not {"\x1b", "\x9b", "\u202e"} & set(text)
    assert "</script><x>" not in memspy("heap", "s", "-f", "html").stdout
    need(shutil.which("dot"), "Graphviz")
    graph = memspy("heap", "s", "--why", name, "-f", "dot").stdout
    drawn = run("dot", "-Tplain", input=graph, stdout=subprocess.PIPE, text=True).stdout
    assert drawn.count("\nnode ") == 3


def rewritten(change):
    data = json.loads(contents(STORED))
    change(data)
    return STORED.read_bytes()[:HEADER_SIZE] + zstandard.compress(json.dumps(data).encode())


@pytest.mark.parametrize(
    ("damage", "expected"),
    [
        (lambda data: b"", "is not a heap snapshot"),
        (lambda data: data[:14], "is cut short"),
        (lambda data: data[:-100], "is cut short or damaged"),
        (lambda data: data[:900] + bytes(4) + data[904:], "is cut short or damaged"),
        (lambda data: data[:12] + b"\x09" + data[13:], "version 9"),
        (lambda _: rewritten(lambda data: data["chains"][1].update(parent=1)), '"chains"'),
        (lambda _: rewritten(lambda data: data["holdings"][1].update(chain=10**6)), '"holdings"'),
        (lambda _: rewritten(lambda data: data.pop("types")), '"types"'),
    ],
)
def test_a_damaged_snapshot_is_refused_with_the_cause(tmp_path, damage, expected):
    (tmp_path / "bad").write_bytes(damage(STORED.read_bytes()))
    assert expected in complaint("heap", "bad")


def test_each_kind_of_file_names_its_reader():
    assert "`memspy heap` reads it" in complaint("report", STORED)
    assert "`memspy report` reads it" in complaint("heap", STORED.with_suffix(".mspy"))
