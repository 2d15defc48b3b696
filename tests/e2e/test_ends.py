"""How each process ended, and the limit of its cgroup."""

import ctypes
import os
import re
import signal
import time
from pathlib import Path

import pytest
from accounts import CAPTURE, MIB, functions_of, recording, summary, text
from harness import memspy, wait_sampling
from leaks import record_for

LIMIT = 200 * MIB


@pytest.fixture
def master(start, system_python):
    return start(system_python, "mortal.py", start_new_session=True)


@pytest.mark.parametrize("options", [[], ["--memory"]], ids=str)
def test_each_end_is_told(master, background, options):
    with recording(background, master, "-s", *options) as process:
        pids = {fate: master.ask(fate) for fate in ("SIGKILL", "SIGTERM", "nap", "3", "0")}
    ends = {end["pid"]: end for end in summary()["ends"]}
    assert [(ends[pid]["signal"], ends[pid]["status"]) for pid in pids.values()] == [
        ("SIGKILL", None),
        ("SIGTERM", None),
        ("SIGALRM", None),
        (None, 3),
        (None, 0),
    ]
    assert functions_of(ends[pids["SIGKILL"]]) == ["<module>", "live", "spin"]
    assert functions_of(ends[pids["nap"]])[-1] == "nap"
    for end in ends.values():
        assert 60 * MIB < end["resident"] < 80 * MIB
        assert not end["oom_killed"]
    sentence = (
        rf"Worker {pids['SIGKILL']} was killed by SIGKILL at \d\d:\d\d:\d\d, at [\d.]+ MiB, "
        r"in spin \(targets/mortal.py:\d+\)\."
    )
    assert re.search(sentence, process.said)
    assert re.search(sentence, text())
    assert f"Worker {pids['3']} exited with status 3" in process.said


@pytest.mark.plain
def test_the_page_tells_an_end(master, background, open_page):
    with recording(background, master, "-s"):
        pid = master.ask("SIGKILL")
    memspy("report", CAPTURE, "-o", "page.html")
    page = open_page(Path("page.html")).wait_ready()
    assert re.match(rf"Worker {pid} was killed by SIGKILL .* in spin", page.text("#ends"))


def test_an_end_just_before_memspys_own_is_told(busy, background):
    """systemd stops a daemon as soon as its service has died, well before the next tick."""
    recorder = background("attach", busy.pid, "-r", 1, "-o", CAPTURE)
    wait_sampling(recorder, sleeps=10)
    os.kill(busy.pid, signal.SIGKILL)
    os.waitid(os.P_PID, busy.pid, os.WEXITED | os.WNOWAIT)
    recorder.terminate()
    recorder.wait()
    assert [end["signal"] for end in summary()["ends"]] == ["SIGKILL"]


def test_a_process_that_is_killed_and_slow_to_die_is_told(busy, background):
    """systemd stops a daemon when the cgroup counts an OOM kill, before the victim has died."""
    ptrace, seize, detach, stop_at_exit = ctypes.CDLL(None).ptrace, 0x4206, 17, 0x40
    recorder = background("attach", busy.pid, "--nonblocking", "-o", CAPTURE)
    wait_sampling(recorder)
    assert ptrace(seize, busy.pid, None, ctypes.c_void_p(stop_at_exit)) == 0
    os.kill(busy.pid, signal.SIGKILL)
    os.waitid(os.P_PID, busy.pid, os.WSTOPPED)
    recorder.terminate()
    time.sleep(0.2)
    assert ptrace(detach, busy.pid, None, None) == 0
    recorder.wait()
    assert [end["signal"] for end in summary()["ends"]] == ["SIGKILL"]


def test_exec_is_no_end(system_python):
    program = (
        "import os, sys, time; time.sleep(0.2); "
        "os.execv(sys.executable, ['python', '-c', 'import time; time.sleep(0.2); exit(4)'])"
    )
    memspy("run", "-o", CAPTURE, "--", system_python.path, "-c", program, status=4)
    assert [end["status"] for end in summary()["ends"]] == [4]


def test_the_oom_killer(master, limit, watch):
    limit(master, LIMIT)
    daemon = watch(master, "-s")
    victim, bystander = master.ask("oom"), master.ask("SIGKILL")
    daemon.terminate()
    log = daemon.communicate()[1]
    assert re.search(rf"Worker {victim} was killed by the OOM killer's SIGKILL .* in export", log)
    assert f"Worker {bystander} was killed by SIGKILL" in log
    result = summary(capture="ring")
    assert [(end["pid"], end["oom_killed"]) for end in result["ends"]] == [
        (victim, True),
        (bystander, False),
    ]
    assert result["ends"][0]["resident"] == pytest.approx(LIMIT, rel=0.1)
    assert result["memory"]["limit"] == LIMIT
    assert result["memory"]["peak_lines"][0]["function"] == "export"


@pytest.mark.plain
def test_when_the_limit_will_be_reached(start, system_python, limit, background):
    target = start(system_python, "growers.py", "short_threads")
    limit(target, LIMIT)
    with recording(background, target, "--memory") as process:
        target.tell()
        record_for(process, CAPTURE, 4)
    result = summary()
    memory, seconds = result["memory"], result["seconds"]
    assert memory["limit_at"] == pytest.approx(LIMIT / (memory["grew"] / seconds), rel=0.5)
    assert "The cgroup's limit is 200 MiB, with" in text()
    assert "At this rate it is reached in" in text()
