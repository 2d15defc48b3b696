"""attach and run: shares, modes, output and the closing summary."""

import re
import signal
from pathlib import Path

import pytest
from harness import (
    WITH_PRIORITY,
    dump,
    functions,
    memspy,
    names,
    on_another_cpu,
    parse_collapsed,
    record,
    share,
    stacks_in,
    wait_some_ticks,
    wait_until,
)

EVERY_THREAD = {"with_gil", "without_gil", "sleeper"}


# Shares do not depend on the release. These have each format of line table.
@pytest.mark.pythons(test=lambda python: python.minor in (8, 10, 11, 14))
def test_shares_of_cpu_time(python, start):
    target = start(python, "shares.py")
    # Where memspy shares the thread's CPU, a few samples stand for most of the time.
    prefix = [*WITH_PRIORITY, *on_another_cpu(target)]
    stacks = record(target, samples=6000, rate=2000, prefix=prefix)
    for function, truth in target.facts.items():
        assert share(stacks, function) == pytest.approx(truth, abs=3 if truth else 0)
    lines = {frame.line for stack in stacks for frame in stack if frame.function == "long_third"}
    assert {5003, 5004} <= lines <= {1, 2, 5003, 5004, None}


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        ("wall", EVERY_THREAD),
        ("cpu", {"with_gil", "without_gil"}),
        ("gil", {"with_gil"}),
    ],
)
def test_modes(python, start, hops, mode, expected):
    target = start(python, "activity.py", hops, "without_gil", "with_gil")

    def in_place():
        tops = {functions(each)[-1]: each for each in dump(target)["threads"] if each["frames"]}
        return set(tops) == EVERY_THREAD and not (
            tops["sleeper"]["active"] or tops["sleeper"]["wants_gil"]
        )

    wait_until(in_place)
    stacks = record(target, "--mode", mode, samples=150)
    assert {stack[-1].function for stack in stacks} == expected
    if python.origin == "system":
        memspy("attach", target.pid, "--mode", "wall", "-r", 500, "-d", 0.3, "-o", "a.mspy")
        assert {stack[-1].function for stack in stacks_in("a.mspy", "--mode", mode)} == expected


@pytest.mark.quick
def test_wall_mode_counts_every_thread_alike(system_python, start):
    target = start(system_python, "shares.py")
    stacks = record(target, "--mode", "wall", "--threads", samples=600)
    threads = {stack[0].place for stack in stacks}
    assert threads == {"MainThread", "sleeper"}
    assert f"thread {target.pid}" in {stack[0].function for stack in stacks}
    assert share(stacks, "sleeper") == pytest.approx(50, abs=1)


def test_summary_agrees_with_the_profile(system_python, start, tmp_path):
    target = start(system_python, "shares.py")
    arguments = ["attach", "-d", "500ms", "--mode", "gil", "-o", "out.folded", "-p", target.pid]
    result = memspy(*arguments, cwd=tmp_path, prefix=on_another_cpu(target))
    assert result.stdout == ""
    assert [path.name for path in tmp_path.iterdir()] == ["out.folded"]
    total = parse_collapsed((tmp_path / "out.folded").read_text()).total()
    assert 0 < total <= 51
    taken = int(re.search(r"Took (\d+) samples in .* at a rate of [\d.]+ Hz", result.stderr)[1])
    missed = sum(map(int, re.findall(r"Missed (\d+) tick", result.stderr)))
    assert taken <= total <= taken + missed
    assert "Dropped 0 samples" in result.stderr
    assert re.search(r"paused for \d", result.stderr)
    assert "\r" not in result.stderr


def test_nonblocking_never_pauses(system_python, start):
    target = start(system_python, "shares.py")
    result = memspy("attach", target.pid, "-d", 0.3, "--nonblocking")
    assert "never paused" in result.stderr
    assert "half (targets/shares.py)" in result.stdout


def test_sleepers_are_not_touched(system_python, start):
    target = start(system_python, "parked.py")
    target.wait_asleep()
    switches = target.each_status("voluntary_ctxt_switches")
    assert share(record(target, "--mode", "wall", samples=500), "park") == 100
    assert target.each_status("voluntary_ctxt_switches") == switches


def test_a_tripwire_notices_the_briefest_waking(system_python, start, background):
    (finding,) = re.findall(r"^(\w+) +perf events", memspy("doctor").stdout, re.MULTILINE)
    if finding != "ok":
        pytest.skip("needs perf events")
    target = start(system_python, "crowd.py")
    top = background("top", target.pid, "--mode", "wall", "--batch")
    # memspy keeps one more, on itself.
    tripwires = len(target.each_status("State")) + 1
    wait_until(lambda: Path(f"/proc/{top.pid}/maps").read_text().count("[perf_event]") == tripwires)
    target.ask()
    wait_until(lambda: "second_wait" in top.stdout.readline(), "the thread's new place")


def test_empty_profile_points_to_wall_mode(system_python, start):
    target = start(system_python, "parked.py")
    target.wait_asleep()
    result = memspy("attach", target.pid, "-d", 0.2, "-f", "collapsed")
    assert result.stdout == ""
    assert re.search("empty.*asleep.*--mode wall", result.stderr)


def test_text_report_counts_recursion_once(system_python):
    program = "import time\ndef f(n):\n  if n: return f(n-1)\n  time.sleep(.5)\nf(9)"
    result = memspy("run", "--mode", "wall", "-f", "text", "--", system_python.path, "-c", program)
    own, total = re.search(r"([\d.]+)% +([\d.]+)% .* f \(<string>\)", result.stdout).groups()
    assert 0 < float(own) == float(total) <= 100


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_the_profile(system_python, start, background, tmp_path, number):
    target = start(system_python, "shares.py")
    recording = background("attach", target.pid, "-o", tmp_path / "out.folded")
    wait_some_ticks(recording)
    recording.send_signal(number)
    assert recording.wait() == 0
    assert parse_collapsed((tmp_path / "out.folded").read_text())
    assert not target.is_traced()


def test_the_targets_end_saves_the_profile(system_python, start, background):
    target = start(system_python, "shares.py")
    recording = background("attach", target.pid, "-f", "collapsed")
    wait_some_ticks(recording)
    target.process.kill()
    out, messages = recording.communicate()
    assert recording.returncode == 0
    assert parse_collapsed(out)
    assert "has ended" in messages
    assert target.process.wait() == -signal.SIGKILL


BUSY = "import time\ndef busy():\n  while time.process_time() < .3: pass\nbusy()\n"


@pytest.mark.parametrize(
    ("ending", "status"),
    [("", 0), ("raise SystemExit(7)", 7), ("import os; os.kill(os.getpid(), 15)", 128 + 15)],
)
@pytest.mark.quick
def test_run_returns_the_commands_status(system_python, tmp_path, ending, status):
    output = tmp_path / "out.folded"
    memspy("run", "-o", output, system_python.path, "-c", BUSY + ending, status=status)
    assert share(parse_collapsed(output.read_text()), "busy") > 0


def test_run_follows_a_launcher(python):
    launcher = ["sh", "-c", 'exec "$0" -c "$1"', python.path, BUSY]
    stacks = parse_collapsed(memspy("run", "-n", "-f", "collapsed", "--", *launcher).stdout)
    assert any("busy" in names(stack) for stack in stacks)


def test_run_outlasts_its_duration_and_passes_input(system_python):
    program = BUSY + "print(input())"
    result = memspy(
        "run",
        "-d",
        0.2,
        "-o",
        "/dev/null",
        "-f",
        "text",
        system_python.path,
        "-c",
        program,
        input="echo",
    )
    assert result.stdout == "echo\n"


def test_run_hands_down_the_settings_that_it_was_given():
    shown = ["grep", "-E", "SigBlk|SigIgn|open files", "/proc/self/status", "/proc/self/limits"]
    direct = memspy("--version", prefix=["sh", "-c", " ".join(map(repr, shown))]).stdout
    assert memspy("run", "--", *shown, status=1).stdout == direct


def test_names_stay_text(system_python, start):
    target = start(system_python, "hostile_names.py")
    escaped = r'a\x3bb\x0a\x1b[31m\u009b\u202e\xff"<x>'
    (stack, _), *_ = record(target, "--threads").most_common()
    assert (stack[0].place, stack[-1].function, stack[-1].place) == (escaped,) * 3
    for command in (
        ["dump"],
        ["dump", "--json"],
        ["top", "-t", "-d", 0.2],
        ["attach", "-t", "-d", 0.2, "-f", "text"],
    ):
        text = memspy(*command, target.pid).stdout
        assert "<x>" in text
        assert text.replace("\n", "").isprintable()
