"""attach --daemon, status and stop."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest
from daemons import status, wait_for_samples
from harness import (
    AS_NOBODY,
    MEMSPY,
    NO_PID,
    complaint,
    dump,
    memspy,
    on_another_cpu,
    share,
    stacks_in,
    status_of,
    wait_sampling,
    wait_until,
)
from leaks import wait_for_evidence
from witness import assert_runs_free, counter, numbered_signals

SOAK_SECONDS = float(os.environ.get("MEMSPY_SOAK_SECONDS", "8"))


def ring_files(folder="ring"):
    return sorted(Path(folder).glob("ring-*.mspy"))


def ring_size():
    total = 0
    for path in ring_files():
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def has_ended(pid):
    try:
        return status_of(pid)["State"][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture
def target(busy):
    return busy


@pytest.fixture
def detach():
    """Starts a daemon in the background, and gives its id."""
    pids = []

    def detach(target, *options, **more):
        result = memspy("attach", target.pid, "--daemon", *options, **more)
        pids.append(int(re.search(r"The daemon (\d+) is watching", result.stderr)[1]))
        return pids[-1]

    yield detach
    for pid in pids:
        if not has_ended(pid):
            os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("by", ["target_pid", "pid"])
@pytest.mark.quick
def test_start_status_report_stop(target, detach, tmp_path, by):
    pid = detach(target, "--dir", "new/ring", "-r", 50)
    facts = status(target)
    assert (facts["pid"], facts["dir"]) == (pid, str(tmp_path / "new" / "ring"))
    assert (facts["state"], facts["asked_rate"], facts["errors"]) == ("sampling", 50, [])
    assert (facts["samples"] > 0, facts["max_overhead_percent"]) == (True, 2)
    assert os.getsid(pid) == pid
    assert re.search(
        rf"{pid} +{target.pid}  sampling .* Hz .*% .*/new/ring$", memspy("status").stdout, re.M
    )
    wait_until(lambda: share_so_far("new/ring", "half"), "a report while it runs")

    memspy("stop", facts[by])
    assert not target.is_traced()
    assert status(target) is None
    assert "cut short" not in memspy("report", "new/ring", "-f", "text").stderr
    assert {path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")} == {0}
    assert "no daemon is or watches" in complaint("stop", target.pid)


def share_so_far(folder, function):
    stacks = stacks_in(folder)
    return stacks and share(stacks, function)


def test_the_usual_folder(target, detach, tmp_path):
    detach(target, env={**os.environ, "XDG_STATE_HOME": str(tmp_path)})
    assert ring_files(tmp_path / "memspy" / str(target.pid))


def test_it_fails_with_the_reason(target, launch, watch, tmp_path):
    def reason(pid, folder):
        return complaint("attach", pid, "--daemon", "--dir", folder)

    assert "no such process" in reason(NO_PID, "a")
    assert "is not Python" in reason(launch("sleep", 100).pid, "a")
    assert "cannot keep captures in /proc/a" in reason(target.pid, "/proc/a")
    assert "cannot write" in reason(target.pid, "/proc")
    assert list(tmp_path.iterdir()) == []
    daemon = watch(target)
    assert f"the daemon {daemon.pid} already watches" in reason(target.pid, "a")
    assert "already watches" in complaint("attach", os.getpid(), "-s", "--daemon", "--dir", "a")
    other = launch(*target.process.args)
    other.hear()
    assert "another daemon keeps its captures in ring" in reason(other.pid, "ring")


def test_it_ends_with_its_target(target, detach):
    pid = detach(target, "--dir", "ring")
    target.process.kill()
    wait_until(lambda: has_ended(pid), "the daemon to end")
    end, last = Path("ring/daemon.log").read_text().splitlines()
    assert f"Process {target.pid} was killed by SIGKILL at" in end
    assert last == f"Process {target.pid} has ended."
    assert "cut short" not in memspy("report", "ring", "-f", "text").stderr


def test_one_that_was_killed_is_in_nobodys_way(target, watch):
    first = watch(target)
    wait_until(lambda: stacks_in("ring"))
    first.kill()
    first.wait()
    before = stacks_in("ring").total()
    assert status(target) is None
    second = watch(target)
    wait_for_samples(target)
    second.terminate()
    assert second.wait() == 0
    assert stacks_in("ring").total() > before


def test_the_ring_is_bounded_by_age(target, watch, tmp_path):
    (tmp_path / "ring").mkdir()
    (tmp_path / "ring" / "mine.mspy.txt").write_text("precious")
    daemon = watch(target, "--max-age", 1)
    first = min(ring_files())
    wait_until(lambda: not first.exists(), "the first capture to go")
    daemon.terminate()
    assert daemon.wait() == 0
    result = memspy("report", "ring", "-f", "collapsed")
    assert (len(ring_files()) > 1, result.stderr) == (True, "")
    assert (tmp_path / "ring" / "mine.mspy.txt").exists()


def test_the_ring_is_bounded_by_size(target, watch):
    # The limit holds while a second of samples is less than an eighth of it.
    watch(target, "--max-size", "32K", "-r", 800)
    first = min(ring_files())
    sizes = []
    wait_until(lambda: sizes.append(ring_size()) or not first.exists(), "the first capture to go")
    assert 16 << 10 < max(sizes) <= 32 << 10


def test_captures_join_without_loss(system_python, start, watch):
    target = start(system_python, "parked.py")
    target.wait_asleep()
    daemon = watch(target, "--mode", "wall", "--native", "--max-age", 4, "-d", 1.8)
    assert daemon.wait() == 0
    assert len(ring_files()) > 1
    whole = stacks_in("ring", "-t")
    assert len(whole) == len(target.each_status("State"))
    assert len(set(whole.values())) == 1
    assert all(set(stacks_in(path, "-t")) <= set(whole) for path in ring_files())


def test_a_full_disk_drops_the_oldest_and_says_so(root, target, background, tmp_path):
    (tmp_path / "ring").mkdir()
    mounted = [
        "unshare",
        "-m",
        "sh",
        "-c",
        'mount -t tmpfs -o size=20k none ring && exec "$@"',
        "-",
    ]
    options = ["--dir", "ring", "-r", "3000", "--max-overhead", "100", "--max-size", "32K"]
    command = [*mounted, MEMSPY, "attach", str(target.pid), "--daemon", "--foreground", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            daemon.stderr.readline()
            assert "the disk was full, so the oldest data was dropped" in daemon.stderr.readline()
            assert any("disk was full" in each for each in status(target)["errors"])
            ring = f"/proc/{daemon.pid}/cwd"
            dropped = status(target)["dropped_captures"]
            wait_until(lambda: status(target)["dropped_captures"] > dropped)
            daemon.send_signal(signal.SIGSTOP)
            assert share(stacks_in(ring), "half") > 0
        finally:
            daemon.kill()


def test_every_command_works_on_a_watched_process(target, watch):
    daemon = watch(target, "-r", 2000)
    for _ in range(10):
        assert dump(target, "--native")["threads"][0]["error"] is None
    for command in (["attach", "-d", 0.2, "-f", "text"], ["top", "-d", 0.2]):
        text = memspy(*command, target.pid).stdout
        assert " 0 dropped" in text
        assert "half (" in text
    assert "FAIL" not in memspy("doctor", target.pid).stdout
    wait_for_samples(target)
    assert status(target)["dropped_samples"] == 0
    daemon.terminate()
    assert daemon.wait() == 0
    assert "The recording has gaps" in memspy("report", "ring", "-f", "text").stderr


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTSTP], ids=str)
def test_it_returns_however_the_other_command_goes(witness, watch, background, ending):
    target = witness("wait:epoll", "busy")
    daemon = watch(target)
    with numbered_signals(target, burst=1, pause=0.005):
        other = background("attach", target.pid, "-f", "text", preexec_fn=os.setpgrp)
        wait_sampling(other)
        assert (status(target)["state"], status(target)["aside_for"]) == ("aside", other.pid)
        other.send_signal(ending)
        wait_for_samples(target)
    priorities = {
        os.getpriority(os.PRIO_PROCESS, int(tid)) - os.getpriority(os.PRIO_PROCESS, 0)
        for tid in os.listdir(f"/proc/{daemon.pid}/task")
        if int(tid) != daemon.pid and not has_ended(tid)
    }
    assert priorities == {0}
    memspy("stop", target.pid)
    assert_runs_free(target)
    assert counter(target, "waits_done") == 0


def test_it_steps_aside_for_its_workers_only(system_python, tree, target, watch, background):
    master = tree(system_python)
    orphan = master.ask("grandchild")
    watch(master, "-s", "--mode", "wall")
    wait_until(lambda: status(master)["processes"] == 3)
    assert f"`memspy stop {master.pid}` releases them all" in complaint("stop", orphan)
    os.kill(int(status_of(orphan)["PPid"]), signal.SIGKILL)
    wait_until(lambda: status(master)["processes"] == 2)
    wait_sampling(background("attach", target.pid, "-f", "text"))
    assert status(master)["state"] == "sampling"
    wait_sampling(background("attach", orphan, "-f", "text"))
    wait_until(lambda: status(master)["state"] == "aside")


def test_only_its_owner_and_root_may_use_it(root, target, watch, public_folder):
    daemon = watch(target)
    program = shutil.copy(MEMSPY, public_folder)

    def as_nobody(*arguments):
        command = [*AS_NOBODY, program, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=False, cwd="/")

    listing = as_nobody("status", "--json")
    assert json.loads(listing.stdout)["daemons"] == []
    assert (
        f"the daemon {daemon.pid}, which watches process {target.pid}, is another" in listing.stderr
    )
    for command in ("stop", "dump"):
        result = as_nobody(command, target.pid)
        assert (result.returncode, "another user's" in result.stderr) == (1, True)
    wait_for_samples(target)
    assert "gaps" not in memspy("report", "ring", "-f", "text").stderr


def test_callers_who_talk_nonsense_or_not_at_all(target, watch):
    watch(target)
    address = f"\0memspy/{os.stat('/proc/self/ns/pid').st_ino}/{target.pid}"
    with contextlib.ExitStack() as stack:
        for text in (b"\xff" * 5000, b"aside-if x", b"sto", None):
            caller = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            caller.connect(address)
            if text:
                caller.send(text)
                assert caller.recv(100) == b""
        wait_for_samples(target)


def test_silent_sockets_do_not_hold_up_a_dump(target):
    prefix = f"\0memspy/{os.stat('/proc/self/ns/pid').st_ino}"
    with contextlib.ExitStack() as stack:
        for number in range(500):
            impostor = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
            impostor.bind(f"{prefix}/{2_000_000_000 + number}+")
            impostor.listen(1)
        assert dump(target)["pid"] == target.pid


def test_max_overhead_lowers_the_rate_and_keeps_the_shares(target, watch):
    daemon = watch(target, "-r", 20000, "--max-overhead", 3, prefix=on_another_cpu(target))
    # The first second, in which the rate settles, is left out below.
    time.sleep(2.5)
    wait_for_samples(target, 1500)
    daemon.terminate()
    assert daemon.wait() == 0
    result = memspy("report", "ring", "--from", 1, "-f", "text")
    assert "the rate was lowered" in result.stderr
    assert int(re.search(r"over .* (\d+) Hz", result.stdout)[1]) < 5000
    cpu = json.loads(memspy("report", "ring", "--from", 1, "-f", "json").stdout)["cpu"]
    total = float(re.search(r"100.0% +[\d.]+s +([\d.]+)s  <module>", result.stdout)[1])
    assert total == pytest.approx(cpu["seconds"], rel=0.2)
    stacks = stacks_in("ring")
    for function, truth in target.facts.items():
        assert share(stacks, function) == pytest.approx(truth, abs=7 if truth else 0)


def footprint(pid):
    return {
        "kB": int(status_of(pid)["VmRSS"].split()[0]),
        "mappings": len(Path(f"/proc/{pid}/maps").read_text().splitlines()),
        "descriptors": len(os.listdir(f"/proc/{pid}/fd")),
    }


def test_the_daemon_does_not_grow(system_python, tree, watch):
    target = tree(system_python)
    # The sanitizer would hold on to freed memory.
    env = {**os.environ, "ASAN_OPTIONS": "quarantine_size_mb=0"}
    daemon = watch(target, "-s", "--native", "--max-age", SOAK_SECONDS / 2, env=env)
    lifetime = 0.1 if SOAK_SECONDS > 60 else 0.03
    readings, workers = [], 0
    for _ in range(6):
        end = time.monotonic() + SOAK_SECONDS / 6
        while time.monotonic() < end:
            workers += len(target.ask(f"brief 10 {lifetime}"))
        wait_until(lambda: status(target)["processes"] == 1)
        readings.append(footprint(daemon.pid))
        print(f"{workers} workers: {readings[-1]}")
    print(status(target))
    settled = {key: max(each[key] for each in readings[:3]) for key in readings[0]}
    assert readings[-1]["descriptors"] <= settled["descriptors"] + 8
    assert readings[-1]["mappings"] <= settled["mappings"] + 20
    assert readings[-1]["kB"] <= settled["kB"] * 1.15
    daemon.terminate()
    assert daemon.wait() == 0
    assert share(stacks_in("ring"), "brief_work") > 50


def test_memory_across_captures_and_a_pause(system_python, start, watch):
    target = start(system_python, "grower.py")
    daemon = watch(target, "--memory", "--max-age", 8)
    wait_for_samples(target, 1)
    dump(target)
    resumed = time.time()
    wait_for_evidence(
        daemon, "ring", lambda seen: seen.is_enough(2) and len(ring_files()) >= 3, since=resumed
    )
    since = f"-{time.time() - resumed:.3f}s"
    assert "  grow (" in memspy("report", "ring", "-f", "text", "--from", since).stdout
    assert status(target)["overhead_percent"] > 0
