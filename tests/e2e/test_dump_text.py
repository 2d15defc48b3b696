"""dump reads like a traceback."""

import os
import time

import pytest
from harness import TARGETS, memspy

RECURSIVE = """\
import sys
sys.path.append({!r})
from common import listen, say
def descend(depth):
    return descend(depth - 1) if depth else (say(), listen())
descend(9)
"""


def start_recursive(system_python, start, folder, newline="\n"):
    script = folder / "app.py"
    script.write_text(RECURSIVE.format(str(TARGETS)), newline=newline)
    target = start(system_python, script)
    target.wait_asleep()
    return target, script


@pytest.mark.quick
def test_traceback_with_source(system_python, start, tmp_path):
    target, script = start_recursive(system_python, start, tmp_path, newline="\r\n")
    lines = memspy("dump", target.pid).stdout.splitlines()
    descend = [
        f'  File "{script}", line 5, in descend',
        "    return descend(depth - 1) if depth else (say(), listen())",
    ]
    assert lines[:13] == [
        f"Process {target.pid}: {system_python.path} {script}",
        f"Python {system_python.version}",
        "",
        f'Thread {target.pid} "MainThread" (idle), most recent call last:',
        f'  File "{script}", line 6, in <module>',
        "    descend(9)",
        *descend * 3,
        "  [Previous line repeated 7 more times]",
    ]


def test_changed_or_missing_source(system_python, start, tmp_path):
    target, script = start_recursive(system_python, start, tmp_path)
    os.utime(script, (time.time() + 60,) * 2)
    assert "descend(9)  [the file changed" in memspy("dump", target.pid).stdout
    script.unlink()
    text = memspy("dump", target.pid).stdout
    assert "line 6, in <module>" in text
    assert "descend(9)" not in text
