"""What each thread waits for, and the verdict."""

import re
import signal

import pytest
from harness import compile_library, dump, functions, memspy, preloading, thread_named, wait_until

CYCLES = {
    "rlock": 3,
    "lock": 2,
    "wrapped": 2,
    "stacked": 2,
    "mutex": 4,
    "self": 1,
    "join": 2,
    "import": 2,
}
HAS_GIL = pytest.mark.pythons(test=lambda python: not python.free_threaded)


def cycle_tids(target, name, size):
    return [target.facts[f"{name}-{n}"] for n in range(size)]


def waits(result):
    return {thread["name"]: thread["wait"] for thread in result["threads"]}


def verdicts(result):
    return [(each["kind"], each["threads"]) for each in result["verdicts"]]


def test_deadlocks(python, hang):
    target = hang(python, "deadlocks")
    expected = sorted(sorted(cycle_tids(target, name, size)) for name, size in CYCLES.items())
    for options in [], ["--native"], ["--locals"], ["--nonblocking"]:
        result = dump(target, *options)
        assert sorted(map(sorted, result["deadlocks"])) == expected, options
    owners = {thread["tid"]: thread["wait"]["owner"] for thread in result["threads"]}
    for cycle in result["deadlocks"]:
        assert [owners[tid] for tid in cycle] == cycle[1:] + cycle[:1]
    inferred = {
        name.split("-")[0] for name, wait in waits(result).items() if wait["owner_inferred"]
    }
    assert inferred == {"lock", "wrapped", "stacked", "self"}
    assert waits(result)["import-1"]["module"] == "needs_lock"


def test_the_dump_opens_with_the_verdict(system_python, hang):
    target = hang(system_python, "deadlocks")
    text = memspy("dump", target.pid).stdout
    opening = text.split("\n\n")[0].splitlines()
    a, b = (f'"lock-{n}" ({tid})' for n, tid in enumerate(cycle_tids(target, "lock", 2)))
    assert len(opening) == len(CYCLES)
    assert (
        f"probable deadlock: {a} waits for a lock held by {b} (inferred), "
        f"which waits for a lock held by {a} (inferred)"
    ) in opening
    assert re.search(r'\n  Waits for an RLock at 0x\w+, held by "rlock-1" \(\d+\)\n', text)


def test_the_global_import_lock(python, hang):
    target = hang(python, "global_import_lock")
    result = dump(target)
    assert [set(each) for each in result["deadlocks"]] == [set(cycle_tids(target, "import", 2))]
    assert waits(result)["import-1"]["kind"] == "import"


def test_what_python_waits_for(python, hang):
    target = hang(python, "python_waits")
    facts, result = target.facts, dump(target)
    found = waits(result)
    expected = {
        "rlock": ("rlock", facts["holds rlock"]),
        "timed": ("rlock", facts["holds rlock"]),
        "lock": ("lock", facts["holds lock"]),
        "file": ("file-lock", facts["holds file"]),
        "join": ("join", facts["holds rlock"]),
        "mutex": ("mutex", target.pid),
        "process": ("process-lock", None),
        **dict.fromkeys(["unowned", "left", "given up"], ("lock", None)),
        **dict.fromkeys(["get", "simple", "put", "done"], ("queue", None)),
        **{name: (name, None) for name in ["condition", "event", "semaphore", "barrier", "future"]},
    }
    assert {name: (found[name]["kind"], found[name]["owner"]) for name in expected} == expected
    assert {name: found[name]["address"] for name in facts["addresses"]} == facts["addresses"]
    assert [name for name, wait in found.items() if wait["timeout"]] == ["timed"]
    assert [name for name, wait in found.items() if wait["owner_inferred"]] == ["lock"]
    assert found["pthread"]["kind"] == "join"
    assert found["pthread"]["owner"] not in [None, *(each["tid"] for each in result["threads"])]
    assert (result["deadlocks"], result["verdicts"]) == ([], [])


def test_system_calls(system_python, hang):
    target = hang(system_python, "system_calls")
    facts, found = target.facts, waits(dump(target))
    server = f"TCP listening on 127.0.0.1:{facts['server']}"
    client = f"TCP 127.0.0.1:{facts['client']} → 127.0.0.1:{facts['server']}"
    pipe = f"pipe:[{facts['pipe_inode']}]"
    expected = {
        "accept": ("accept", [server]),
        "recv": ("recv", [client]),
        "unix": ("accept", ["Unix socket local.sock"]),
        "read": ("read", [pipe]),
        "poll": ("poll", [pipe]),
        "epoll": ("epoll", [client]),
        "select": ("select", [server, pipe]),
        "sleep": ("sleep", []),
    }
    for name, (call, targets) in expected.items():
        assert call in found[name]["syscall"]
        assert [each["target"] for each in found[name]["descriptors"]] == targets
    assert found["read"]["text"] == f"in read on fd {facts['pipe']} ({pipe})"
    assert found["flock"]["descriptors"][0]["target"].endswith("/lock")
    assert found["open"]["text"] in ("in openat of fifo", "in open of fifo")
    assert found["wait"]["text"] == f"in wait4 for process {facts['child']}"


def test_a_lock_whose_owner_has_ended(python, hang):
    target = hang(python, "abandoned")
    result = dump(target)
    assert verdicts(result) == [("abandoned lock", [target.facts["waiter"]])]
    assert waits(result)["waiter"]["owner_ended"]


def test_a_program_that_cannot_exit(python, hang):
    result = dump(hang(python, "shutdown"))
    assert (result["threads"][0]["wait"]["kind"], result["verdicts"]) == ("shutdown", [])
    result = dump(hang(python, "shutdown", "with a lock"))
    assert result["deadlocks"] == [[result["pid"], thread_named(result, "worker")["tid"]]]
    assert 'not daemons, among them "worker"' in result["verdicts"][0]["text"]


def test_waits_that_another_can_end_get_no_verdict(python, hang):
    target = hang(python, "look_alikes")
    result = dump(target)
    assert result["verdicts"] == []
    assert waits(result)["handoff"]["owner"] == target.facts["handoff"]
    assert waits(result)["shared"]["text"].endswith(
        f"held by thread {target.facts['child']}, which is not in this process"
    )


def test_recursion_through_c_is_folded(system_python, hang):
    text = memspy("dump", hang(system_python, "recursion").pid, "--native").stdout
    assert re.search(r"\n  \[Previous \d+ frames repeated 4\d more times\]\n", text)
    assert text.count("descend\n") <= 6


def when_stuck(target, name):
    """The target gets stuck some time after it has spoken, and can then say no more."""

    def is_stuck():
        threads = dump(target, "--nonblocking")["threads"]
        stuck = next(each for each in threads if each["name"] == name)
        # A thread that is only starting can also hold the GIL, wait, and have others ask for it.
        has_begun = "sit_on_gil" in functions(stuck) and stuck["has_gil"]
        return has_begun and any(each["wants_gil"] for each in threads) and stuck["wait"]

    wait_until(is_stuck, "the GIL to be kept")


@HAS_GIL
def test_a_deadlock_through_the_gil(python, start, stuck_library):
    target = start(python, "hung.py", stuck_library, "gil_deadlock")
    when_stuck(target, "gil-1")
    result = dump(target)
    assert verdicts(result) == [("deadlock", sorted(cycle_tids(target, "gil", 2)))]
    assert 'waits for the GIL held by "gil-1"' in result["verdicts"][0]["text"]


def test_a_waiter_for_the_gil_that_is_slow_to_get_a_cpu(
    system_python, start, stuck_library, tmp_path
):
    busy_machine = preloading(compile_library("late_sleepers.c", tmp_path / "liblate.so"))
    # The waiter must not wake meanwhile, since one without a CPU uses no CPU time.
    target = start(system_python, "hung.py", stuck_library, "gil_deadlock", 1000)
    when_stuck(target, "gil-1")
    for options in [], ["--native"], ["--locals"], ["--nonblocking"]:
        result = dump(target, *options, env=busy_machine)
        assert verdicts(result) == [("deadlock", sorted(cycle_tids(target, "gil", 2)))], options


@HAS_GIL
def test_a_call_that_sleeps_on_the_gil(python, start, stuck_library):
    target = start(python, "hung.py", stuck_library, "hog", "pause")
    when_stuck(target, "hog")
    result = dump(target)
    assert verdicts(result) == [("stall", [target.facts["hog"]])]
    assert waits(result)["ticker"]["owner"] == target.facts["hog"]


def test_a_call_that_works_on_the_gil(system_python, start, stuck_library):
    target = start(system_python, "hung.py", stuck_library, "hog", "spin")
    wait_until(
        lambda: (
            "spin" in memspy("dump", target.pid, "--native").stdout
            and thread_named(dump(target), "ticker")["wants_gil"]
        )
    )
    assert re.match(
        r'stall: "hog" \(\d+\) holds the GIL in a C call '
        r"from .*sit_on_gil \(targets/hung.py:\d+\), "
        r"for .* at least, while 1 thread waits for it\n",
        memspy("dump", target.pid).stdout,
    )


def test_a_healthy_process_gets_no_verdict(python, start, stuck_library):
    target = start(python, "hung.py", stuck_library, "healthy")
    for _ in range(15):
        assert dump(target)["verdicts"] == []
    for _ in range(3):
        target.process.send_signal(signal.SIGSTOP)
        assert dump(target)["verdicts"] == []
        target.process.send_signal(signal.SIGCONT)


def test_idle_workers_are_folded(system_python, hang):
    target = hang(system_python, "idle_pool")
    text = memspy("dump", target.pid).stdout
    assert len(text.splitlines()) < 45
    assert '\n500 threads: "worker-0" to "worker-499" (idle), most recent call last:\n' in text
    assert text.count("Waits for an item from a queue") == 1
    readers = ", ".join(f'{target.facts[f"reader {n}"]} "reader {n}"' for n in range(0, 10, 2))
    assert f"\n5 threads: {readers} (idle)" in text
    assert "\n  2 more wait in the same way; --json has each\n" in text
    assert len(dump(target)["threads"]) == 506
    assert memspy("dump", target.pid, "--locals").stdout.count("\nThread ") == 506
