"""The daemon's events: stalls, deadlocks, peaks, deaths and restarts, and their saved files."""

import json
import os
import shutil
import stat
import time
from pathlib import Path

import pytest
from daemons import metrics, status
from harness import NO_PID, TARGETS, complaint, memspy, names, stacks_in, wait_until

PATIENCE = 1
LINES = (TARGETS / "service.py").read_text().splitlines()


def lines_of(mark):
    return [number for number, line in enumerate(LINES, 1) if line.endswith(f"# {mark}")]


def report():
    return json.loads(memspy("report", "ring", "-f", "json").stdout)


def wait_recorded(seconds):
    """Until the captures reach that much further."""
    before = report()["seconds"]
    wait_until(lambda: report()["seconds"] >= before + seconds, "the daemon to record")


def wait_for_dumps(daemon):
    """Until a stall is past its patience, and the daemon's commands have ended."""

    def has_no_command():
        tasks = Path(f"/proc/{daemon.pid}/task")
        return not any(path.read_text() for path in tasks.glob("*/children"))

    def at_rest():
        was_idle = has_no_command()
        time.sleep(0.3)
        return was_idle and has_no_command()

    wait_recorded(PATIENCE + 2)
    wait_until(at_rest, "the daemon's commands to end")


def stop(daemon):
    memspy("stop", daemon.pid)
    assert daemon.wait() == 0


@pytest.fixture
def service(system_python, start, watch):
    def service(*options, **more):
        target = start(system_python, "service.py", start_new_session=True)
        daemon = watch(target, "--dump-after", PATIENCE, *options, **more)
        wait_until(lambda: memspy("report", "ring", "-f", "json", status=None).returncode == 0)
        return target, daemon

    return service


@pytest.mark.parametrize(
    ("job", "kind", "words"),
    [
        ("query", "stall", "waiting in recvfrom on fd"),
        ("nap", "stall", "waiting in clock_nanosleep"),
        ("spin", "stall", "kept running in one function"),
        ("hog", "stall", "kept the GIL from other threads"),
        ("block_loop", "stall", "blocked its event loop"),
        ("deadlock", "deadlock", 'Probable deadlock: "worker"'),
    ],
)
def test_a_stall_is_an_event_with_a_dump(service, job, kind, words):
    target, daemon = service()
    target.ask("load")
    target.tell(job)
    wait_for_dumps(daemon)
    counts = status(target)["events"]
    stop(daemon)
    (event,) = report()["events"]
    # Either thread of a deadlock may be noticed first.
    assert event["tid"] == target.facts or (job == "deadlock" and event["tid"])
    assert (event["kind"], event["pid"], event["partial"]) == (kind, target.pid, True)
    assert words in event["text"]
    assert event["seconds"] >= PATIENCE + 1
    assert job in [frame["function"].split(".")[0] for frame in event["frames"]]
    assert any(f"service.py:{line})" in event["text"] for line in lines_of(job))
    assert counts[kind] == 1

    saved = Path("ring", event["file"])
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert f'Thread {target.facts} "worker"' in saved.read_text()
    assert saved.read_text().startswith("probable deadlock: ") == (job == "deadlock")
    assert "job = '" not in saved.read_text()
    for options in [], ["-f", "text"]:
        text = memspy("report", "ring", *options).stdout
        assert f"  {kind}, for at least " in text
        assert f"\n    {event['text']}\n    Saved {event['file']}.\n" in text


def test_an_idle_service_triggers_nothing(service):
    target, daemon = service()
    wait_for_dumps(daemon)
    target.ask("load")
    wait_for_dumps(daemon)
    stop(daemon)
    assert report()["events"] == []
    assert [path.suffix for path in Path("ring").iterdir()] == [".mspy"]


@pytest.mark.parametrize("job", ["answer_pings", "start_up", "back_off", "use_pool"])
def test_healthy_habits_trigger_nothing(service, job):
    target, daemon = service("-s")
    target.ask(job)
    wait_recorded(2)
    wait_for_dumps(daemon)
    stop(daemon)
    assert report()["events"] == []


def test_a_call_that_was_always_quick(service):
    target, daemon = service()
    target.ask("ask_server")
    wait_recorded(1.5)
    wait_for_dumps(daemon)
    stop(daemon)
    (event,) = report()["events"]
    assert f"service.py:{lines_of('ask_server')[0]}), waiting in recvfrom" in event["text"]


def test_a_hang_that_forms_late_in_a_wait(service):
    target, daemon = service("-s")
    target.ask("lose_result")
    wait_recorded(3)
    wait_for_dumps(daemon)
    stop(daemon)
    (event,) = [each for each in report()["events"] if each["kind"] == "deadlock"]
    assert "lost result" in event["text"]
    assert f"service.py:{lines_of('lose_result')[0]})" in event["text"]


def test_waits_are_kept_but_what_ran_is_the_default(service):
    target, daemon = service("--dump-after", "never")
    target.ask("load")
    target.ask("nap")
    wait_recorded(PATIENCE + 1.5)
    stop(daemon)
    assert (report()["mode"], report()["events"]) == ("cpu", [])
    memspy("report", "ring", "-o", "part.mspy")
    for capture in "ring", "part.mspy":
        naps = [
            sum(count for stack, count in stacks.items() if "nap" in names(stack))
            for stacks in (stacks_in(capture), stacks_in(capture, "--mode", "wall"))
        ]
        assert naps[0] <= 2 < 100 <= naps[1]


def test_a_death_and_a_restart(service):
    target, daemon = service("-s", "--listen", 0)
    first = target.ask("child")
    wait_until(lambda: status(target)["processes"] == 2)
    second = target.ask()
    wait_recorded(1.5)
    counted = metrics(status(target)["listen"])
    stop(daemon)
    events = [(each["kind"], each["pid"]) for each in report()["events"]]
    assert events == [("death", first), ("restart", second)]
    for kind, count in ("death", 1), ("restart", 1), ("stall", 0):
        assert counted[f'memspy_events_total{{kind="{kind}"}}'] == count


def test_a_new_daemon_in_the_same_folder_is_a_restart(service, watch):
    target, daemon = service()
    stop(daemon)
    daemon = watch(target)
    wait_recorded(1)
    assert "events: 1 restart\n" in memspy("status").stdout
    stop(daemon)
    assert [each["kind"] for each in report()["events"]] == ["restart"]


def test_a_heap_snapshot_at_a_size(service):
    target, daemon = service("--heap-at", "80M", "--dump-after", "never")
    target.ask("grow")
    target.ask("load")
    wait_for_dumps(daemon)
    stop(daemon)
    (event,) = [each for each in report()["events"] if each["file"]]
    assert event["kind"] == "peak"
    assert f"in grow (targets/service.py:{lines_of('grow')[0]})" in event["text"]
    saved = Path("ring", event["file"])
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert (
        json.loads(memspy("heap", saved, "--json").stdout)["holders"][0]["path"] == "__main__.KEPT"
    )


@pytest.mark.plain
@pytest.mark.parametrize("options", [[], ["--heap-at", "50%"]], ids=str)
def test_nearing_the_limit(system_python, start, watch, limit, options):
    target = start(system_python, "service.py")
    limit(target, 110 << 20)
    daemon = watch(target, "--dump-after", "never", *options)
    # The daemon steps aside for the snapshot, and would not see a growth that went on meanwhile.
    for job in "grow_by_60", "grow_by_40":
        target.ask(job)
        target.ask("load")
        wait_for_dumps(daemon)
    stop(daemon)
    assert target.process.poll() is None
    events = report()["events"]
    assert [bool(each["file"]) for each in events] == [True] * bool(options) + [False]
    assert "of the limit of 110 MiB" in events[-1]["text"]
    assert events[-1]["frames"][-1]["function"] == "grow"


@pytest.mark.plain
def test_an_event_keeps_a_stack_from_an_earlier_capture(service):
    target, daemon = service("--heap-at", "85M", "--dump-after", "never", "--max-age", "16s")
    target.ask("grow_by_60")
    target.ask("load")
    for _ in range(2):
        known = set(Path("ring").glob("*.mspy"))
        wait_until(lambda known=known: set(Path("ring").glob("*.mspy")) - known, "a new capture")
    target.ask("jump_by_20")
    assert "Memory passed 85" in daemon.stderr.readline()
    stop(daemon)
    (event,) = [each for each in report()["events"] if each["file"]]
    assert [frame["function"] for frame in event["frames"][-2:]] == ["grow_by_60", "grow"]


def test_saved_files_count_toward_the_limits(service):
    Path("ring").mkdir()
    old = Path("ring/dump-20200101T000000.000Z-1.txt")
    large = Path("ring/heap-20200101T000000.000Z-1.mheap")
    own = Path("ring/dump-of-mine.txt")
    for path in old, large, own:
        path.write_bytes(b"x" * (2 << 20 if path is large else 1))
    for path in old, own:
        os.utime(path, (0, 0))
    _, daemon = service("--max-size", "1M")
    stop(daemon)
    assert [path.exists() for path in (old, large, own)] == [False, False, True]


def test_default_folders_of_daemons_that_are_long_gone(system_python, start, background, tmp_path):
    def daemon_of(target, *options):
        env = {**os.environ, "XDG_STATE_HOME": str(tmp_path)}
        daemon = background("attach", target.pid, "--daemon", "--foreground", *options, env=env)
        assert "is watching" in daemon.stderr.readline()
        return daemon

    def age(folder, days):
        for path in folder.iterdir():
            os.utime(path, (time.time() - days * 86400,) * 2)

    cases = {
        "old": (8, []),
        "recent": (6, []),
        "kept longer": (8, ["--max-age", "30d"]),
        "named": (8, ["--dir", tmp_path / "memspy" / "8080"]),
        "has a file of the user's": (8, []),
    }
    folders = {}
    for name, (_, options) in cases.items():
        target = start(system_python, "service.py")
        stop(daemon_of(target, *options))
        folders[name] = tmp_path / "memspy" / ("8080" if name == "named" else str(target.pid))
    (folders["has a file of the user's"] / "incident.mspy").touch()
    copy = shutil.copytree(folders["old"], tmp_path / "memspy" / "20261201")
    age(copy, 8)
    for name, (days, _) in cases.items():
        age(folders[name], days)
    stop(daemon_of(start(system_python, "service.py")))
    assert [name for name, folder in folders.items() if not folder.exists()] == ["old"]
    assert os.listdir(folders["has a file of the user's"]) == ["incident.mspy"]
    assert all(any(folders[name].glob("ring-*")) for name in ("recent", "kept longer", "named"))
    assert any(copy.glob("ring-*"))


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [
        ("--heap-at", "80", "less than 1M"),
        ("--heap-at", "120%", "out of range"),
        ("--heap-at", "much", "a size such as 2G, or a percentage"),
        ("--dump-after", "soon", "a time such as 10s"),
    ],
)
def test_bad_values(option, value, cause):
    assert cause in complaint("attach", NO_PID, "--daemon", option, value, status=2)


def test_the_page_opens_with_the_events(service, open_report):
    target, daemon = service()
    target.ask("load")
    target.tell("query")
    wait_for_dumps(daemon)
    stop(daemon)
    page = open_report("ring")
    assert page["#mode"].get_attribute("value") == "cpu"
    assert "stall, for at least" in page["#findings button"].text
    page["#findings button"].click()
    page.settle()
    assert page["#mode"].get_attribute("value") == "wall"
    assert "query" in page.text("#functions")
