"""top, in a pipe and on a real terminal."""

import re
import shlex

import pytest
from harness import MEMSPY, memspy, run, wait_until


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments]
        return run(*command, capture_output=True, text=True).stdout

    def open(self, *command):
        """Runs the command, then shows its status and the terminal's settings."""
        script = f"{shlex.join(map(str, command))}; echo status $?; stty -a; exec cat"
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, "sh", "-c", f"trap : INT; {script}")

    def wait_for(self, pattern):
        def showing():
            screen = self.tmux("capture-pane", "-p")
            return re.search(pattern, screen, re.MULTILINE) and screen

        return wait_until(showing, f"the screen to show {pattern}")


@pytest.fixture
def terminal(tmp_path):
    terminal = Terminal(tmp_path / "tmux")
    yield terminal
    terminal.tmux("kill-server")


def test_batch(system_python, start):
    target = start(system_python, "shares.py")
    text = memspy("top", target.pid, "--batch", "-d", 1.5, "-r", 500).stdout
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
    top.stdout.readline()
    top.stdout.close()
    assert (top.wait(), top.stderr.read()) == (0, "")


@pytest.mark.parametrize("key", ["q", "C-c"])
def test_screen(system_python, start, terminal, key):
    target = start(system_python, "shares.py")
    terminal.open(MEMSPY, "top", target.pid)
    screen = terminal.wait_for(r"FUNCTION\n.* half \(")
    assert f"Process {target.pid}" in screen
    assert "GIL" in screen
    terminal.tmux("send-keys", "s")
    terminal.wait_for(r"FUNCTION\n.* <module> \(")
    terminal.tmux("send-keys", "v")
    terminal.wait_for(r"long_third \(long.py:500[34]\)")
    terminal.tmux("resize-window", "-x", 100, "-y", 40)
    terminal.wait_for(r"\A(.*\n){39}q quit")
    terminal.tmux("send-keys", key)
    screen = terminal.wait_for(r"status 0\n(.*\n)*.* echo ")
    assert " icanon" in screen
    assert not target.is_traced()


def test_progress_line(system_python, start, terminal, tmp_path):
    target = start(system_python, "shares.py")
    terminal.open(MEMSPY, "attach", target.pid, "-o", tmp_path / "a.txt")
    terminal.wait_for(r"Sampling \d+: [\d.]+ s, [1-9]\d* samples")
    terminal.tmux("send-keys", "C-c")
    assert "Sampling" not in terminal.wait_for("status 0")
