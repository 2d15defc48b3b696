"""cpu mode adds up to the kernel's figures, and says when a CPU was lacking."""

import json
import os
import re
import signal
import time
from pathlib import Path

import pytest
from captures import MODULE, Capture
from harness import ON_FIRST_CPU, ON_LAST_CPU, TARGETS, WITH_PRIORITY, memspy, wait_sampling

pytestmark = pytest.mark.plain


def summary(*options):
    return json.loads(memspy("report", "a.mspy", "-f", "json", *options).stdout)


def totals(result):
    return {row["function"]: row["total_seconds"] for row in result["functions"]}


def run_scene(python, scene, *options, launcher=(), **more):
    command = [*launcher, python.path, "-B", TARGETS / "cpu_users.py", scene]
    return json.loads(memspy("run", "-o", "a.mspy", *options, "--", *command, **more).stdout)


@pytest.mark.parametrize("mode", ["cpu", "wall"])
def test_threads_that_share_a_cpu(system_python, mode):
    truth = run_scene(system_python, "crowd", "--mode", mode, prefix=ON_FIRST_CPU)
    result = summary("--mode", "cpu")
    seconds = {str(thread["tid"]): thread["seconds"] for thread in result["threads"]}
    assert totals(result)["hashes"] == pytest.approx(truth["functions"]["hashes"], rel=0.1)
    for tid, used in truth["threads"].items():
        assert seconds[tid] == pytest.approx(used, rel=0.1)
    assert result["cpu"]["waiting_seconds"] == pytest.approx(truth["waited"], rel=0.1)
    assert "s for a CPU, beside " in memspy("report", "a.mspy", "-f", "text").stdout


def test_threads_that_only_poll(system_python):
    truth = run_scene(system_python, "pollers")["functions"]
    for function, used in truth.items():
        assert totals(summary())[function] == pytest.approx(used, rel=0.1)


@pytest.mark.parametrize(
    ("scene", "function"),
    [("fork", "forks"), ("munmap", "frees")],
)
def test_calls_that_lock_the_memory_map(root, system_python, scene, function):
    """With no CPU to spare, memspy runs only where the kernel switches. So it gets its own."""
    prefix = [*WITH_PRIORITY, *ON_FIRST_CPU]
    truth = run_scene(system_python, scene, "-r", 400, prefix=prefix, launcher=ON_LAST_CPU)
    assert totals(summary())[function] == pytest.approx(truth["functions"][function], rel=0.2)


def test_a_missed_tick_keeps_its_weight(system_python, start, background):
    target = start(system_python, "shares.py")
    recording = background("attach", target.pid, "--nonblocking", "--mode", "wall", "-o", "a.mspy")
    wait_sampling(recording)
    for _ in range(4):
        recording.send_signal(signal.SIGSTOP)
        time.sleep(0.3)
        recording.send_signal(signal.SIGCONT)
        time.sleep(0.1)
    recording.terminate()
    assert "later samples stand for that time" in recording.communicate()[1]
    result = summary()
    assert totals(result)["sleeper"] == pytest.approx(result["seconds"], rel=0.2)


def test_a_report_tells_the_time_that_no_sample_stands_for(system_python, start, background):
    target = start(system_python, "shares.py")
    recording = background("attach", target.pid, "--nonblocking", "-o", "a.mspy")
    wait_sampling(recording)
    recording.send_signal(signal.SIGSTOP)
    time.sleep(1.5)
    recording.send_signal(signal.SIGCONT)
    time.sleep(0.5)
    recording.terminate()
    assert recording.wait() == 0
    said = memspy("report", "a.mspy", "-f", "text").stderr
    assert float(re.search(r"held up, and has no samples for ([\d.]+) s", said)[1]) > 1.4


@pytest.mark.parametrize(("held_up", "cause"), [(0, "too briefly"), (4, "no sample saw")])
def test_brief_threads_are_blamed_only_if_memspy_kept_up(tmp_path, held_up, cause):
    capture = Capture().run(0, 6, [MODULE]).flush(10, last=True, held_up=held_up, unsampled_cpu=4)
    (tmp_path / "a.mspy").write_bytes(capture.data)
    said = memspy("report", "a.mspy", "-f", "text").stderr
    assert re.search(rf"Left out 4\.0+ s of CPU time.*{cause}", said), said


@pytest.fixture
def limited(root, system_python, start):
    """A busy target in a cgroup below the test's own, with a tenth of a CPU."""
    rows = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    controllers, own = next(row[1:] for row in rows if "cpu" in row[1].split(",") or not row[1])
    group = Path(f"/sys/fs/cgroup{'/cpu' * bool(controllers)}{own}", f"memspy-test-{os.getpid()}")
    target = start(system_python, "shares.py")
    try:
        group.mkdir()
    except OSError:
        pytest.skip("needs a writable cgroup")
    try:
        quota = group / ("cpu.cfs_quota_us" if controllers else "cpu.max")
        if not quota.exists():
            pytest.skip("needs the cpu controller")
        quota.write_text("10000")
        (group / "cgroup.procs").write_text(str(target.pid))
        yield target
    finally:
        target.end()
        group.rmdir()


def test_throttling_is_said(limited):
    memspy("attach", limited.pid, "-d", 2, "-o", "a.mspy")
    result = summary()
    assert result["cpu"]["limit"] == 0.1
    assert 0 < result["cpu"]["throttled_periods"] <= result["cpu"]["periods"]
    assert 0 < totals(result)["<module>"] < 0.15 * result["seconds"]
    text = memspy("report", "a.mspy", "-f", "text").stdout
    assert "throttled: its cgroup reached the limit of 0.1 CPU in" in text
