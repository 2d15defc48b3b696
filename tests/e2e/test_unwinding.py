"""Native stacks where unwind tables are missing or have no index, or a thread is slow to stop."""

import platform
import re
from pathlib import Path

import pytest
from harness import (
    GAP,
    ON_FIRST_CPU,
    OUTERMOST,
    compile_library,
    dump,
    functions,
    in_order,
    memspy,
    names,
    record,
)

NO_TABLES = ["-fno-asynchronous-unwind-tables", "-fno-unwind-tables", "-fno-omit-frame-pointer"]


@pytest.fixture(scope="module")
def without_tables(tmp_path_factory):
    return compile_library("hops.c", tmp_path_factory.mktemp("hops") / "libbare.so", *NO_TABLES)


def guessed(thread):
    return [frame["function"] for frame in thread["frames"] if frame.get("guessed")]


def test_a_dump_goes_on_by_frame_pointers(python, start, without_tables):
    target = start(python, "through_c.py", without_tables, "public_hop")
    target.wait_asleep()
    (thread,) = dump(target, "--native")["threads"]
    found = functions(thread)
    wanted = [OUTERMOST, "outer", "caller", "public_hop", "private_hop"]
    assert in_order([*wanted, "called_back"], found)
    assert "public_hop" in guessed(thread)
    assert any("ffi" in name for name in guessed(thread))
    assert "private_hop" not in guessed(thread)
    # From 3.10 an anchor confirms that no Python was skipped, and the frames beyond it.
    assert (GAP in found) == (OUTERMOST in guessed(thread)) == (python.minor < 10)
    assert "Native public_hop (libbare.so, guessed)" in memspy("dump", "-n", target.pid).stdout


def test_a_running_thread_too_but_never_a_profile(system_python, start, without_tables):
    target = start(system_python, "activity.py", without_tables, "in_vdso")
    stacks = record(target, "--native", samples=50)
    spinning = [names(stack) for stack in stacks if "spin_in_vdso" in names(stack)]
    assert spinning
    assert all(GAP in stack for stack in spinning)

    threads = dump(target, "--native")["threads"]
    (thread,) = [each for each in threads if "spin_in_vdso" in functions(each)]
    assert GAP not in functions(thread)
    assert any("ffi" in name for name in guessed(thread))


def test_a_library_without_eh_frame_hdr(system_python, start, tmp_path):
    library = compile_library("hops.c", tmp_path / "libhops.so", "-Wl,--no-eh-frame-hdr")
    target = start(system_python, "through_c.py", library, "public_hop")
    target.wait_asleep()
    (thread,) = dump(target, "--native")["threads"]
    (stack,) = record(target, "--native", "--mode", "wall", samples=10)
    assert guessed(thread) == []
    for found in (functions(thread), names(stack)):
        assert in_order(["caller", "public_hop", "private_hop", "called_back"], found)
        assert GAP not in found


def test_a_thread_that_sleeps_in_a_page_fault_before_it_stops(system_python, start, tmp_path):
    library = compile_library("slow_pages.c", tmp_path / "libslow.so", "-pthread")
    # On one CPU, each sample finds the thread preempted, often just before a fault.
    target = start(system_python, "slow_pages.py", library, prefix=ON_FIRST_CPU)
    if not target.facts or re.search(" - fuse(?!ctl)", Path("/proc/self/mountinfo").read_text()):
        pytest.skip("needs userfaultfd, and no FUSE file system")
    stacks = record(target, "--native-all", samples=500, rate=3000, prefix=ON_FIRST_CPU)
    in_loop = [names(stack) for stack in stacks if "<module>" in names(stack)]
    assert any("compute" in stack for stack in in_loop)
    assert [stack for stack in in_loop if "say" not in stack and GAP in stack] == []


@pytest.mark.skipif(platform.machine() != "aarch64", reason="only aarch64 signs return addresses")
def test_signed_return_addresses(system_python, start, tmp_path):
    library = compile_library("hops.c", tmp_path / "libhops.so", "-mbranch-protection=standard")
    target = start(system_python, "through_c.py", library, "public_hop")
    target.wait_asleep()
    (stack,) = record(target, "--native", "--mode", "wall", samples=10)
    wanted = ["caller", "public_hop", "private_hop", "called_back"]
    assert in_order(wanted, names(stack))
    assert GAP not in names(stack)
