"""A real terminal, through tmux."""

import re
import shlex

from harness import run, wait_until


class Terminal:
    def __init__(self, socket):
        self.socket = socket

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments]
        return run(*command, capture_output=True, text=True).stdout

    def open(self, *command, locale="C.UTF-8"):
        """Runs the command, then shows its status."""
        script = f"LC_ALL={locale} {shlex.join(map(str, command))}; echo status $?; exec cat"
        self.tmux("new-session", "-d", "-x", 80, "-y", 24, "sh", "-c", f"trap : INT QUIT; {script}")

    def ask(self, question):
        return self.tmux("display-message", "-p", question).strip()

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def screen(self):
        return self.tmux("capture-pane", "-p")

    def wait_for(self, pattern):
        def showing():
            screen = self.screen()
            return re.search(pattern, screen, re.MULTILINE) and screen

        return wait_until(showing, f"the screen to show {pattern}")

    def is_as_a_shell_wants_it(self):
        modes = run("stty", "-a", "-F", self.ask("#{pane_tty}"), capture_output=True, text=True)
        flags = self.ask("#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}")
        return flags == "0 1 0" and {"icanon", "echo"} <= set(modes.stdout.split())
