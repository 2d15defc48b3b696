"""Mistakes get one clear message and the right status; the docs match the options."""

import os
import re
import subprocess

import pytest
from harness import MEMSPY, NO_PID, ROOT, TARGETS, complaint, memspy, run, status_of, wait_until

COMMANDS = ["dump", "top", "attach", "heap", "leak"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("frobnicate", "unknown command 'frobnicate'"),
        ("dump", "needs a process id"),
        ("dump :0", "':0' is not a port"),
        ("dump :65536", "is not a port"),
        ("dump :http", "is not a port"),
        ("dump 12,13", "several process ids"),
        ("dump manage.py runserver", "'runserver' is a second target"),
        ("dump PID app.py", "'app.py' is a second target"),
        ("dump app.py PID", "is a second target"),
        ("dump app.py --core a", "both a core and a process"),
        ("top", "offers a list only on a terminal"),
        ("dump 0", "not a process id"),
        ("dump 99999999999", "not a process id"),
        (f"dump PID {NO_PID - 1}", "two process ids"),
        ("dump PID --bogus", "unknown option --bogus"),
        ("dump PID -x", "unknown option -x"),
        ("dump PID --js", "did you mean --json"),
        ("dump PID --json=yes", "--json takes no value"),
        ("dump PID --rate 5", "--rate is not an option of dump"),
        ("dump PID --core a", "both a core and a process"),
        ("dump PID --exe a", "need --core"),
        ("dump --core a --subprocesses", "--subprocesses needs a process"),
        ("heap --core a --watch 1s", "--watch needs a process"),
        ("attach PID --tasks --mode cpu", "needs --mode wall"),
        ("attach PID --rate", "--rate needs a value"),
        ("attach PID --rate 0", "--rate takes a number"),
        ("attach PID -r nan", "--rate takes a number"),
        ("attach PID -d -1", "--duration takes a time"),
        ("report a --from 5years", "its unit is not one of"),
        ("heap a --watch 1m30", "its last number has no unit"),
        ("heap a --watch 1:30", "minutes and seconds, or hours and minutes"),
        ("heap a --watch 0s", "it is zero"),
        ("heap a --max-memory 1,5G", "a comma could mark decimals or thousands"),
        ("attach --max-age 1M", "M could be minutes or months"),
        ("attach --rate 10ms", "its unit is unknown"),
        ("attach PID --mode fast", "cpu, wall or gil"),
        ("attach PID -f bmp", "--format takes"),
        ("attach PID -o out.bmp", "cannot tell the format"),
        ("attach PID --native --nonblocking", "cannot go with --nonblocking"),
        ("attach PID --memory --nonblocking", "cannot go with --nonblocking"),
        ("attach PID --view held", "needs --memory"),
        ("attach PID --memory --view all", "held, allocated, peak or time"),
        ("attach PID --memory --view held -f chrome", "chrome shows only time"),
        ("report a --memory --diff b", "--diff compares only time"),
        ("run", "needs a command"),
        ("report", "needs a capture"),
        ("heap", "needs a snapshot, or a process id"),
        ("heap PID a.mheap", "both a process and a snapshot"),
        ("heap a.mheap --watch 1s", "need a process"),
        ("heap PID --watch 1s --diff a", "cannot go with --diff"),
        ("heap PID -f dot", "--why TYPE"),
        ("heap PID -f svg", "snapshot, text, json, html or dot"),
        ("heap PID --rows 0", "--rows takes a whole number"),
        ("stop", "needs a process id"),
        ("ps PID", "lists all Python processes"),
        ("attach PID --dir a", "need --daemon"),
        ("attach PID --daemon -o a.html", "takes no -o"),
        ("attach PID --daemon --max-size 5", "--max-size takes a size"),
        ("attach PID --listen 6060", "need --daemon"),
        ("attach PID --daemon --listen 0.0.0.0:6060", "needs a bearer token"),
        ("attach PID --daemon --listen :6060", "needs a bearer token"),
        ("attach PID --daemon --listen [::]:6060", "needs a bearer token"),
        ("attach PID --daemon --listen 65536", "--listen takes a port"),
        ("attach PID --daemon --listen web:6060", "--listen takes a port"),
        ("attach PID --daemon --token-file a", "needs --listen"),
        ("attach PID --daemon --label a=b", "need --push"),
        ("attach PID --daemon --push file:///a", "http:// or https://"),
        ("attach PID --daemon --push http://a:b@localhost", "anyone could read a password"),
        ("attach PID --daemon --push http://localhost --label a", "NAME=VALUE"),
        ("attach PID --daemon --push http://localhost --label a=b,c=d", "no comma"),
        ("attach PID --daemon --push http://localhost --label a=b --label a=c", "twice"),
        ("attach PID --daemon --push http://localhost --service a{b}", "--service takes"),
        ("attach PID --daemon --push http://localhost --tenant a|b", "--tenant takes"),
        ("attach PID --daemon --push http://localhost --push-interval 1ms", "from 1s to 10m"),
        ("attach PID --max-overhead 0", "--max-overhead takes a percentage"),
    ],
)
def test_wrong_usage(arguments, expected):
    line = complaint(*arguments.replace("PID", str(NO_PID)).split(), status=2)
    assert expected in line
    assert "--help" in line


@pytest.mark.parametrize(
    "arguments",
    [
        ["attach", "-d", "1m30s", "-r", "100hz", "--max-overhead", "2 %"],
        ["attach", "-d", "30sec", "-r", "1 kHz", "--debuginfod-timeout", "5min"],
        ["attach", "--daemon", "--dir", "ring", "--max-age", "5 days", "--max-size", "2gb"],
        ["heap", "--watch", "2 min 5 s", "--max-memory", "2Gi"],
    ],
    ids=" ".join,
)
def test_options_take_values_as_people_type_them(arguments):
    assert "no such process" in complaint(*arguments, NO_PID)


@pytest.mark.parametrize("command", COMMANDS)
def test_no_such_process(command):
    assert f"no such process: {NO_PID}" in complaint(command, NO_PID)


@pytest.mark.parametrize("command", COMMANDS)
def test_not_python(launch, tmp_path, command):
    run("cc", "-o", tmp_path / "other", TARGETS / "impostor.c", "-DNOT_PYTHON")
    target = launch(tmp_path / "other", 0, 0)
    target.hear()
    assert f"process {target.pid} (other) is not Python" in complaint(command, target.pid)


def test_zombie(launch):
    target = launch("true")
    wait_until(lambda: status_of(target.pid)["State"][0] == "Z")
    assert "zombie" in complaint("dump", target.pid)


@pytest.mark.parametrize(
    ("published", "expected"),
    [
        ("0x031000f0 8", "Python 3.16.0 is not supported"),
        ("0x030707f0 8", "Python 3.7.7 is not supported"),
        ("0x030f00a3 8", "Python 3.15.0a3 is not supported"),
        ("0x030f01f0 8 t", "free-threaded Python 3.15.1 is not supported"),
        ("0x030d01f0 99999999", "Python 3.13.1 has a layout that memspy does not know"),
    ],
)
def test_unknown_version_or_layout_is_refused_by_name(launch, tmp_path, published, expected):
    run("cc", "-rdynamic", "-o", tmp_path / "impostor", TARGETS / "impostor.c")
    target = launch(tmp_path / "impostor", *published.split())
    target.hear()
    assert expected in complaint("dump", target.pid)


def test_no_permission(system_python, start):
    target = start(system_python, "undumpable.py")
    without_capabilities = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    line = complaint("dump", target.pid, prefix=without_capabilities)
    assert "no permission" in line
    assert re.search("sudo|SYS_PTRACE", line)


def test_output_that_cannot_be_written_fails_before_sampling(system_python, start, tmp_path):
    target = start(system_python, "shares.py")
    assert "No such file" in complaint("attach", target.pid, "-o", tmp_path / "none" / "a.folded")
    assert "folder" in complaint("attach", target.pid, "-f", "text", "-o", tmp_path)


def test_failed_run_keeps_the_old_file(tmp_path):
    old = tmp_path / "old.folded"
    old.write_text("precious")
    complaint("attach", NO_PID, "-o", old)
    assert "no running Python" in complaint("run", "-o", old, "true")
    assert "cannot run" in complaint("run", "-o", old, tmp_path / "absent", status=127)
    assert "cannot run" in complaint("run", "-o", old, old, status=126)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


def test_full_output_is_a_failure(system_python, start):
    target = start(system_python, "shares.py")
    with open("/dev/full", "w") as full:
        result = subprocess.run(
            [MEMSPY, "dump", str(target.pid)], stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert (result.returncode, b"No space left" in result.stderr) == (1, True)


@pytest.mark.parametrize("command", [*COMMANDS, "ps", "run", "report", "status", "stop", "doctor"])
def test_help_and_manual_cover_every_option(command):
    assert f"memspy {command}" in memspy("--help").stdout
    text = memspy(command, "--help").stdout
    assert "Examples:" in text
    manual = (ROOT / "man" / "memspy.1").read_text().replace("\\-", "-")
    assert [each for each in re.findall(r"--[a-z-]+", text) if each not in manual] == []
