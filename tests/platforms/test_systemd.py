"""systemd/memspy@.service, beside a service of the test's own."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from accounts import summary
from daemons import wait_for_samples
from harness import ROOT, memspy, run, wait_until

UNITS = Path("/etc/systemd/system")
RING = Path("/var/lib/memspy/app")
APP = """
import os, signal, time
kept = []
def hoard(*_):
    while True:
        kept.append(b"x" * 2**20)
        time.sleep(0.02)
def serve():
    open(f"/tmp/serving-{os.getpid()}", "w").close()
    while True:
        sum(range(10_000))
signal.signal(signal.SIGUSR1, hoard)
serve()
"""
SERVICE = """
[Service]
ExecStart=/usr/bin/python3 /srv/app.py
User=nobody
MemoryMax=100M
Restart=on-failure
"""


def systemctl(*arguments):
    return run("systemctl", *arguments, capture_output=True, text=True).stdout.strip()


def show(unit, name):
    return systemctl("show", "--value", "-p", name, unit)


def wait_watched(other_than=None):
    """Returns the service's process, once a daemon has samples of it."""

    def watched():
        daemons = json.loads(memspy("status", "--json").stdout)["daemons"]
        return next(iter({each["target_pid"] for each in daemons} - {other_than}), None)

    pid = wait_until(watched, "a daemon to start")
    assert pid == int(show("app", "MainPID"))
    wait_until(Path(f"/tmp/serving-{pid}").exists, "the service to start")
    wait_for_samples(SimpleNamespace(pid=pid), more=5)
    return pid


@pytest.fixture(autouse=True)
def service():
    shutil.copy(ROOT / "systemd" / "memspy@.service", UNITS)
    (UNITS / "app.service").write_text(SERVICE)
    Path("/srv").mkdir(exist_ok=True)
    Path("/srv/app.py").write_text(APP)
    systemctl("enable", "memspy@app")
    systemctl("start", "app")
    yield
    systemctl("stop", "app", "memspy@app")
    print(run("journalctl", "-u", "app", "-u", "memspy@app", capture_output=True, text=True).stdout)
    shutil.rmtree(RING)


def test_it_starts_restarts_and_stops_with_its_service():
    first = wait_watched()
    systemctl("restart", "app")
    second = wait_watched(other_than=first)
    systemctl("stop", "app")
    wait_until(lambda: show("memspy@app", "MainPID") == "0", "the daemon to end")
    assert (show("memspy@app", "Result"), show("memspy@app", "NRestarts")) == ("success", "0")
    assert RING.stat().st_mode & 0o777 == 0o700
    for pid in (first, second):
        assert "serve (" in memspy("report", RING, "--process", pid, "-f", "collapsed").stdout


def test_stopping_it_leaves_the_service_running():
    pid = wait_watched()
    systemctl("stop", "memspy@app")
    assert show("memspy@app", "Result") == "success"
    assert (show("app", "ActiveState"), int(show("app", "MainPID"))) == ("active", pid)


def test_it_tells_of_an_oom_kill_and_watches_the_next_process():
    victim = wait_watched()
    systemctl("kill", "--signal=SIGUSR1", "app")
    wait_watched(other_than=victim)
    result = summary(capture=RING)
    assert [(end["pid"], end["oom_killed"]) for end in result["ends"]] == [(victim, True)]
    assert result["memory"]["limit"] == 100 * 2**20
