"""top, in a pipe and on a real terminal."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness import MEMSPY, TARGETS, WITH_PRIORITY, memspy, share, stacks_in, wait_until


@pytest.fixture
def target(busy):
    return busy


@pytest.fixture
def top(terminal, target):
    terminal.open(MEMSPY, "top", target.pid, "-r", 500)
    terminal.wait_for(r"FUNCTION\n.* half \((.*\n){3}.*<module>")
    return terminal


def names_shown(screen):
    return re.findall(r"^ *[\d.]+%(?: +[\d.]+[%s])*  (\S+)", screen, re.MULTILINE)


def samples_shown(terminal):
    return int(re.search(r"(\d+) samples? over", terminal.wait_for(" over "))[1])


@pytest.mark.quick
def test_batch(system_python, start):
    target = start(system_python, "shares.py", prefix=WITH_PRIORITY)
    text = memspy("top", target.pid, "--batch", "-d", 1.5, "-r", 500, prefix=WITH_PRIORITY).stdout
    assert "\x1b" not in text
    last = text[text.rindex("Process ") :]
    assert re.search(r"Active \d+% .*GIL \d+% .*Threads 2", last)
    rows = re.findall(r"([\d.]+)% +([\d.]+)% .*s  (\S+)", last)
    assert [name for _, _, name in rows] == ["half", "long_third", "fifth", "<module>"]
    assert rows[-1][1] == "100.0"


def test_batch_on_a_sleeping_target(system_python, start):
    target = start(system_python, "parked.py")
    target.wait_asleep()
    text = memspy("top", target.pid, "--batch", "-d", 0.2).stdout
    assert re.search(r"Active 0% .*GIL 0%", text)
    assert "--mode wall" in text


def test_batch_ends_with_its_reader(system_python, start, background):
    top = background("top", start(system_python, "shares.py").pid, "--batch")
    assert top.stdout.readline().startswith("Process ")
    top.stdout.close()
    assert (top.wait(), top.stderr.read()) == (0, "")


def test_heading(top, target):
    screen = top.wait_for(r"^CPU +[1-9]\d*%  [▁-█]{2,}$")
    assert f"Process {target.pid}" in screen
    assert re.search(r"^GIL +\d+%  [▁-█]+\nResident +[\d.]+ MiB  [▁-█]+$", screen, re.MULTILINE)
    assert "Since the start, 2 threads" in screen


def test_sorting_and_filtering(top):
    top.press("s")
    top.wait_for(r"FUNCTION\n.* <module> \(")
    top.press("s")
    top.wait_for(r"FUNCTION\n.* <module> .*\n.* fifth .*\n.* half .*\n.* long_third ")
    top.press("/", "HALq", "BSpace", "Enter")
    assert names_shown(top.wait_for("filter: HAL$")) == ["half"]
    top.press("Escape")
    top.wait_for("fifth")


def test_views(top, target):
    top.press("v")
    top.wait_for(r"LINE\n(.*\n)*.*long_third \(long.py:500[34]\)")
    top.wait_for(r"half \(targets/shares.py:\d+\)  \w")
    top.press("v")
    top.wait_for(rf"THREAD\n100.0% .* thread {target.pid} \(MainThread\)")
    top.press("Enter")
    top.wait_for(r"in thread \d+ \(MainThread\)\n.*FUNCTION\n.* half ")
    top.press("Escape")
    top.wait_for("THREAD")


def test_callers_and_callees(top):
    top.press("Enter")
    screen = top.wait_for("Calls nothing")
    assert re.search(r"([\d.]+%) .* half .*\nCalled by\n *\1 .* <module> ", screen)
    top.press("Down", "Enter")
    screen = top.wait_for("Called by nothing")
    assert sorted(names_shown(screen)) == ["<module>", "fifth", "half", "long_third"]
    top.press("Left", "Left", "End", "Enter")
    top.wait_for("Called by nothing")


def test_pause_window_and_reset(top):
    top.press("p")
    held = top.wait_for("Paused")
    # Saving shows that sampling goes on.
    wait_until(lambda: top.press("c") or saved_samples() > samples_shown(top) + 600)
    assert top.screen().splitlines()[:-1] == held.splitlines()[:-1]
    top.press("w")
    assert "half" in top.wait_for("Last 10 s")
    before = samples_shown(top)
    top.press("p")
    wait_until(lambda: samples_shown(top) > before + 600)
    top.press("p", "r")
    assert names_shown(top.wait_for("^0 samples")) == []


def saved_samples():
    return max((stacks_in(path).total() for path in Path().glob("*.mspy")), default=0)


def test_saving(top):
    top.press("c")
    name = re.search(r"Saved (\S+)", top.wait_for("Saved"))[1]
    assert share(stacks_in(name), "half") > 0
    assert memspy("report", name, "-f", "text").stderr == ""
    top.press("q")
    top.wait_for(f"Wrote {name}.\nstatus 0")


def test_help(top):
    top.press("?")
    screen = top.wait_for("Any key goes back")
    assert re.search("callers and callees(.*\n)*.*save(.*\n)*.*quit(.*\n)*.*OWN is", screen)
    top.press("s")
    top.wait_for(r"FUNCTION\n.* half ")


def test_resizing(top):
    for columns, rows in ((120, 40), (30, 6), (8, 2), (80, 24)):
        top.tmux("resize-window", "-x", columns, "-y", rows)
        top.press("End", "Home")
        screen = top.wait_for(rf"\AProcess(.*\n){{{rows - 1}}}q quit")
    assert len(names_shown(screen)) == 4


@pytest.mark.parametrize(
    ("locale", "name", "history"),
    [("C.UTF-8", "(计算){11}", "[▁-█]"), ("C", r"(\\u8ba1\\u7b97){3}", "[_.:=+*#-]")],
)
def test_wide_characters(system_python, start, terminal, locale, name, history):
    terminal.open(MEMSPY, "top", start(system_python, "wide_names.py").pid, locale=locale)
    screen = terminal.wait_for(rf"%  \.\.\..*{name}.* \(wide.py\)\n.*%  <module>")
    assert re.search(rf"^CPU .*%  {history}+$", screen, re.MULTILINE)
    assert screen.isascii() == (locale == "C")
    terminal.press("/", "算", "Enter")
    assert len(names_shown(terminal.wait_for("filter: "))) == 1


def test_the_last_picture_outlasts_the_target(top, target):
    target.process.kill()
    assert names_shown(top.wait_for("The process has ended"))[0] == "half"
    top.press("Enter", "c")
    top.wait_for("Called by(.*\n)*Saved")
    assert saved_samples() == samples_shown(top)
    top.press("q")
    top.wait_for(r" half \((.*\n)*.*has ended(.*\n)*status 0")


def process_in(terminal):
    shell = terminal.ask("#{pane_pid}")
    return int(Path(f"/proc/{shell}/task/{shell}/children").read_text())


@pytest.mark.parametrize(
    "ending", ["q", "C-c", "C-\\", signal.SIGTERM, signal.SIGABRT, signal.SIGKILL], ids=str
)
def test_the_terminal_is_restored_however_it_ends(top, target, ending):
    assert not top.is_as_a_shell_wants_it()
    if isinstance(ending, str):
        top.press(ending)
    else:
        os.kill(process_in(top), ending)
    wait_until(top.is_as_a_shell_wants_it, "the terminal to be restored")
    wait_until(lambda: not target.is_traced())
    if ending in ("q", "C-c", signal.SIGTERM):
        top.wait_for("status 0")


def test_binary_output_is_kept_from_a_terminal(terminal, story):
    terminal.open(MEMSPY, "report", story, "-f", "pprof", "-o", "-")
    terminal.wait_for("pprof is not text(.*\n)*status 2")


def test_progress_line(system_python, start, terminal, tmp_path):
    target = start(system_python, "shares.py")
    terminal.open(MEMSPY, "attach", target.pid, "-o", tmp_path / "a.txt")
    terminal.wait_for(r"Sampling \d+: [\d.]+ s, [1-9]\d* samples")
    terminal.press("C-c")
    assert "Sampling" not in terminal.wait_for("status 0")


def test_memory(terminal, system_python, start):
    target = start(system_python, "grower.py")
    terminal.open(MEMSPY, "top", target.pid, "--memory")
    screen = terminal.wait_for(
        r"size grew(.*\n)+grow .* holds .* likely .* to(.*\n)+.*MiB  grow \("
    )
    assert "Bytes still held" in screen
    terminal.press("m")
    terminal.wait_for("Bytes allocated")
    terminal.press("m")
    terminal.wait_for(r"Peak [\d.]+ MiB at")
    terminal.press("m")
    terminal.wait_for("Since the start")
    terminal.press("c")
    terminal.wait_for("Saved")
    (capture,) = Path().glob("*.mspy")
    assert share(stacks_in(capture), "grow") > 80


def test_names_win_over_numbers(terminal, system_python, launch, tmp_path):
    function = "reconcile_every_outstanding_invoice"
    folder = tmp_path / "a_folder_with_a_long_name"
    folder.mkdir()
    script = folder / "monthly_statements.py"
    script.write_text(
        f"import common\ndef {function}():\n  while True: pass\ncommon.say()\n{function}()"
    )
    target = launch(system_python.path, "-B", script, env={"PYTHONPATH": str(TARGETS)})
    target.hear()
    terminal.open(MEMSPY, "top", target.pid)
    terminal.wait_for("FUNCTION\n.*%")
    terminal.press("v")
    row = terminal.wait_for("LINE\n.*%").split("LINE\n")[1].splitlines()[0]
    assert row.split()[:3] == ["100.0%", function, "(.../monthly_statements.py:3)"]
