"""dump --core and heap --core, on the kernel's cores and on gcore's."""

import json
import os
import random
import resource
import shutil
import signal
import struct
from pathlib import Path

import pytest
from harness import (
    GAP,
    complaint,
    disown_debug_files,
    dump,
    functions,
    memspy,
    run,
    stripped_copy,
    thread_named,
)
from heaps import exact_snapshot, heap_snapshot, holders, total

DAMAGES = int(os.environ.get("MEMSPY_DAMAGES", "15"))


def allow_core():
    resource.setrlimit(resource.RLIMIT_CORE, (resource.RLIM_INFINITY,) * 2)


@pytest.fixture(autouse=True)
def leave_no_core(tmp_path):
    yield
    for core in tmp_path.glob("core*"):
        core.unlink()


@pytest.fixture
def die():
    """Waits for a target to end by a signal, and returns the kernel's core."""
    pattern = Path("/proc/sys/kernel/core_pattern").read_text().strip()
    if pattern != "core" or resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        pytest.skip("this machine does not leave cores in the working folder")

    def die(target, number=None):
        target.process.send_signal(number) if number else target.tell()
        assert target.process.wait() == -(number or signal.SIGSEGV)
        (core,) = Path().glob("core*")
        return core

    return die


def gcore(target):
    target.wait_asleep()
    run("gcore", "-o", "core", target.pid, capture_output=True)
    return Path(f"core.{target.pid}")


def dump_core(core, *options, **more):
    return json.loads(memspy("dump", "--core", core, "--json", *options, **more).stdout)


def stacks(result):
    return {each["tid"]: (each["name"], each["frames"]) for each in result["threads"]}


def test_a_segfault_in_c_is_explained(python, hang, die):
    target = hang(python, "crash", preexec_fn=allow_core)
    core = die(target)
    result = dump_core(core, "--native", "--locals")
    handler = thread_named(result, "handler")
    assert result["core"]["signal"] == {
        "number": signal.SIGSEGV,
        "name": "SIGSEGV",
        "tid": target.facts["handler"],
        "code": 1,
        "address": 8,
        "sender": None,
    }
    assert functions(handler)[-2:] == ["look_up", "read_value"]
    assert handler["frames"][-1]["file"].endswith("stuck.c")
    assert GAP not in functions(handler)
    assert [each["locals"] for each in handler["frames"] if "locals" in each][-1] == {
        "request": "{'user': 7}"
    }
    assert (handler["active"], handler["has_gil"]) == (True, not python.free_threaded)
    assert [each["tid"] for each in result["threads"] if each["kernel_name"]] == [target.pid]
    assert result["deadlocks"] == [[target.facts["rlock-0"], target.facts["rlock-1"]]]
    assert (result["pid"], result["notes"]) == (target.pid, [])
    text = memspy("dump", "--core", core).stdout
    assert text.startswith(
        f'fatal signal: "handler" ({target.facts["handler"]}) took SIGSEGV (Segmentation fault) '
        "at address 0x8, which is not mapped\n"
    )
    assert "    return with_gil.look_up(None)\n" in text


def test_a_signal_that_faulthandler_raises_again(system_python, hang, die):
    core = die(hang(system_python, "crash", "with faulthandler", preexec_fn=allow_core))
    assert "raised by the process itself" in dump_core(core)["verdicts"][0]["text"]


def test_a_core_of_nothing_but_notes():
    count, size = 60000, 64 << 20
    header = b"\x7fELF\2\1\1" + struct.pack("<9xHHIQQQIHHH6x", 4, 62, 1, 0, 64, 0, 0, 64, 56, count)
    Path("core").write_bytes(
        header + struct.pack("<IIQQQQQQ", 4, 0, 8 << 20, 0, 0, size, 0, 4) * count
    )
    os.truncate("core", 2 * size)
    assert "holds no memory" in complaint("dump", "--core", "core")


def test_gcore_gives_what_the_process_gave(python, start):
    target = start(python, "tasks.py", "variety")
    target.wait_asleep()
    options = "--native", "--locals", "--tasks"
    live = dump(target, *options)
    result = dump_core(gcore(target), *options)
    assert stacks(result) == stacks(live)
    assert result["tasks"] == live["tasks"]
    assert (result["core"]["signal"], result["verdicts"], result["notes"]) == (None, [], [])
    assert result["threads"][0]["wait"]["text"] == "in read on fd 0"


def test_deadlocks_and_the_sender_of_a_signal(system_python, hang, die):
    target = hang(system_python, "deadlocks", preexec_fn=allow_core)
    live = dump(target)
    result = dump_core(die(target, signal.SIGQUIT))
    assert result["deadlocks"] == live["deadlocks"] != []
    assert stacks(result) == stacks(live)
    assert result["verdicts"][0]["text"].endswith(f"SIGQUIT (Quit), sent by process {os.getpid()}")


@pytest.mark.pythons(test=lambda python: python.release in ("3.8", "3.11", "3.14t"))
@pytest.mark.parametrize("by", ["kernel", "gcore"])
def test_a_heap_snapshot_of_a_core(python, start, request, by):
    die = request.getfixturevalue("die") if by == "kernel" else None
    target = start(python, "holders.py", preexec_fn=allow_core)
    live = exact_snapshot(target)
    result = heap_snapshot(f"--core={die(target, signal.SIGABRT) if die else gcore(target)}")
    assert not result["partial"], result["notes"]
    for each in live["types"][:10]:
        assert total(result, each["name"])["count"] == pytest.approx(each["count"], abs=5)
    assert list(holders(result))[:3] == list(holders(live))[:3]
    assert result["suspects"] == []


def test_a_heap_snapshot_of_a_worker_whose_heap_has_grown_since_its_fork(system_python, start):
    child = start(system_python, "forked.py", start_new_session=True).facts
    assert Path(f"/proc/{child}/maps").read_text().count("[heap]") > 1
    run("gcore", "-o", "core", child, capture_output=True)
    result = heap_snapshot(f"--core=core.{child}")
    assert not result["partial"], result["notes"]
    assert total(result, "bytearray") == total(heap_snapshot(child), "bytearray")


@pytest.fixture
def moved(system_python, start, stuck_library, tmp_path):
    """The core of a process whose program and library are no longer where they were."""
    python = stripped_copy(system_python, tmp_path)
    library = shutil.copy(stuck_library, tmp_path)
    target = start(python, "hung.py", library, "deadlocks")
    core = gcore(target)
    live = dump(target)
    (tmp_path / "root" / str(tmp_path)[1:]).mkdir(parents=True)
    os.rename(library, f"root{library}")
    shutil.copy(python.path, "root/python")
    target.end()
    disown_debug_files(Path(python.path))
    return core, live


def test_binaries_that_have_moved_or_changed(moved, tmp_path):
    core, live = moved
    result = dump_core(core, "--native", "--locals")
    assert {tid: functions(each, "python") for tid, each in by_tid(result).items()} == {
        tid: functions(each) for tid, each in by_tid(live).items()
    }
    notes = "\n".join(result["notes"])
    assert f"{tmp_path}/bin/python is not the one that the process had, with the build id " in notes
    assert f"{tmp_path}/libstuck.so was not found" in notes
    assert "--exe or --root" in complaint("heap", "--core", core)

    notes = dump_core(core, "--native", "--exe", "root/python")["notes"]
    assert [each.split()[0] for each in notes] == [f"{tmp_path}/libstuck.so"]
    assert "/bin/sh was not used" in dump_core(core, "--exe", "/bin/sh")["notes"][0]
    result = dump_core(core, "--native", "--root", "root")
    assert (result["notes"], result["deadlocks"]) == ([], live["deadlocks"])
    assert "take" in functions(thread_named(result, "mutex-0"))


def by_tid(result):
    return {each["tid"]: each for each in result["threads"]}


def python_frames(result):
    return sorted(functions(each, "python") for each in result["threads"])


@pytest.mark.pythons(test=lambda python: python.release in ("3.9", "3.11", "3.14"))
def test_a_gcore_that_has_lost_its_notes(python, start):
    """They come last."""
    target = start(python, "tasks.py", "variety")
    core = gcore(target)
    with core.open("rb") as file:
        file.seek(64)
        kind, _, notes = struct.unpack("IIQ", file.read(16))
    assert kind == 4
    os.truncate(core, notes)
    result = dump_core(core, "--exe", python.path, "--tasks")
    assert python_frames(result) == python_frames(dump(target))
    assert result["threads"][0]["tid"] == (target.pid if python.minor >= 11 else None)
    assert result["notes"][0].endswith("and no thread's registers.")
    assert len(result["tasks"]) == len(target.facts)


def test_a_cut_core_gives_what_it_has(system_python, hang, die):
    core = die(hang(system_python, "crash", preexec_fn=allow_core))
    whole = dump_core(core, "--native")
    os.truncate(core, core.stat().st_size - 300_000)
    result = json.loads(memspy("dump", "--core", core, "--json", "--native", status=1).stdout)
    assert result["notes"][0].startswith("The core is cut short: it has ")
    assert result["core"] == whole["core"]
    assert thread_named(result, "handler") == thread_named(whole, "handler")
    assert "cannot read" in thread_named(result, "MainThread")["error"]
    os.truncate(core, 100_000)
    assert "cut short" in complaint("dump", "--core", core)
    os.truncate(core, 100)
    assert "holds no memory" in complaint("dump", "--core", core)


def test_what_is_no_core(launch, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("hello")
    (tmp_path / "packed").write_bytes(b"\x28\xb5\x2f\xfd" + bytes(100))
    os.mkfifo("fifo")
    cases = {
        "missing": "No such file",
        "empty": "is empty",
        "text": "not a core file",
        "packed": "coredumpctl",
        "fifo": "not a regular file",
        "/bin/sh": "a program or a library",
    }
    for path, words in cases.items():
        assert words in complaint("dump", "--core", path)
    core = gcore(launch("cat"))
    assert "no Python was found" in complaint("dump", "--core", core)
    assert "cannot open the folder" in complaint("dump", "--core", core, "--root", "missing")


def test_damage_never_crashes_memspy(system_python, start):
    core = gcore(start(system_python, "tasks.py", "variety"))
    size, chance = core.stat().st_size, random.Random(DAMAGES)
    regions = [(0, 8000), (size - 30000, size), (0, size)]
    with core.open("r+b", buffering=0) as file:
        for round_ in range(DAMAGES):
            start_, end = regions[round_ % 3]
            places = [
                chance.randrange(start_, end) & -8
                for _ in range(5 if end - start_ < size else 5000)
            ]
            before = [(place, os.pread(file.fileno(), 8, place)) for place in places]
            for place in places:
                word = chance.choice([bytes(8), chance.randbytes(8), chance.choice(before)[1]])
                os.pwrite(file.fileno(), word, place)
            for command in ["dump", "--native", "--locals", "--tasks"], ["heap"]:
                result = memspy(*command, "--core", core, status=None)
                assert result.returncode in (0, 1), result.stderr
                assert "memspy: " in result.stderr if result.returncode else result.stdout
                assert "Sanitizer" not in result.stderr
                assert "runtime error" not in result.stderr
            for place, word in before:
                os.pwrite(file.fileno(), word, place)
