"""Starts targets, runs memspy on them, and reads what it wrote."""

import functools
import json
import os
import platform
import re
import select
import shlex
import shutil
import signal
import struct
import subprocess
import time
from collections import Counter, namedtuple
from dataclasses import replace
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
TARGETS = ROOT / "tests" / "targets"
PRECOMPILED = ROOT / "build" / "precompiled"
MEMSPY = str(Path(os.environ.get("MEMSPY", ROOT / "build" / "memspy")).resolve())
TOOLS = Path(os.environ.get("MEMSPY_TOOLS", Path.home() / ".cache" / "memspy"))
# A library for musl does not load under glibc, so one run of the tests is for one or the other.
ON_MUSL = os.environ.get("MEMSPY_PYTHONS", "").startswith("musl")
# Only a hang gets this far: no test depends on how fast anything is.
PATIENCE = float(os.environ.get("MEMSPY_PATIENCE", "120"))
GAP = "[unwind gap]"
# The outermost function of a program that has a name. musl has none for its caller.
OUTERMOST = "main" if ON_MUSL else "__libc_start_main"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
# A prefix for programs whose shares of time are only true while other tests leave them a CPU.
WITH_PRIORITY = ["nice", "-n", "-20"] * (os.geteuid() == 0)
ON_FIRST_CPU, ON_LAST_CPU = (["taskset", "-c", end(os.sched_getaffinity(0))] for end in (min, max))
SYSCALLS = {
    "x86_64": dict(read=0, write=1, ptrace=101, ppoll=271, perf_event_open=298, vm_readv=310),
    "aarch64": dict(read=63, write=64, ptrace=117, ppoll=73, perf_event_open=241, vm_readv=270),
}[platform.machine()]
PERF_EVENT_OPEN = SYSCALLS["perf_event_open"]
COMPILERS = {"cc": os.environ.get("CC", "cc"), "c++": os.environ.get("CXX", "c++")}
if ON_MUSL:
    # musl-gcc lacks a C++ library and the kernel's headers, and does not index unwind tables.
    COMPILERS = dict.fromkeys(
        COMPILERS,
        "musl-gcc -fno-exceptions -Wl,--eh-frame-hdr "
        f"-idirafter /usr/include -idirafter /usr/include/{platform.machine()}-linux-gnu",
    )
# These are preloaded into memspy, so they need its libc, whichever the target has.
PRELOADED = {
    "failing_calls.c",
    "late_sleepers.c",
    "slow_children.c",
    "slow_pagemap.c",
    "slow_ptrace.c",
    "slow_reads.c",
    "sparse_proc.c",
}
# Linux gives out no process id above 2**22.
NO_PID = 2**31 - 1

Frame = namedtuple("Frame", "function place line")


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.005)
    return result


def status_of(pid, tid=None):
    text = Path(f"/proc/{pid}/task/{tid or pid}/status").read_text(errors="replace")
    return dict(line.split(":\t", 1) for line in text.splitlines() if ":\t" in line)


def is_in_call(pid, name, *first_arguments):
    wanted = [str(SYSCALLS[name]), *map(hex, first_arguments)]
    return Path(f"/proc/{pid}/syscall").read_text().split()[: len(wanted)] == wanted


def shared_bytes(pid):
    """Those that it has had in common with another process since a fork."""
    rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return 1024 * int(re.search(r"Shared_Dirty: +(\d+)", rollup)[1])


class Target:
    """A program that says what the truth is, in lines of JSON."""

    def __init__(self, command, **options):
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            **options,
        )
        self.pid = self.process.pid
        self.leads_group = options.get("start_new_session")
        self.unread = b""
        self.facts = None

    def hear(self):
        while b"\n" not in self.unread:
            assert select.select([self.process.stdout], [], [], PATIENCE)[0], "the target is silent"
            more = os.read(self.process.stdout.fileno(), 1 << 20)
            assert more, f"the target ended with status {self.process.wait()}"
            self.unread += more
        line, self.unread = self.unread.split(b"\n", 1)
        return json.loads(line)

    def tell(self, line=""):
        self.process.stdin.write(line.encode() + b"\n")

    def ask(self, line=""):
        self.tell(line)
        return self.hear()

    def each_status(self, key):
        values = []
        for tid in os.listdir(f"/proc/{self.pid}/task"):
            try:
                values.append(status_of(self.pid, tid)[key])
            except (FileNotFoundError, ProcessLookupError):
                continue
        return values

    def wait_asleep(self):
        """Until every thread is blocked, and none has run between two looks."""

        def at_rest():
            before = self.each_status("voluntary_ctxt_switches")
            time.sleep(0.02)
            asleep = all(state[0] in "SZ" for state in self.each_status("State"))
            return asleep and before == self.each_status("voluntary_ctxt_switches")

        wait_until(at_rest, "the target to sleep")

    def wait_busy(self, seconds=0.1):
        """Until a thread other than the first has used that much CPU time."""

        def cpu_seconds(tid):
            try:
                return (
                    int(Path(f"/proc/{self.pid}/task/{tid}/schedstat").read_text().split()[0]) / 1e9
                )
            except (FileNotFoundError, ProcessLookupError):
                return 0

        def is_busy():
            others = set(os.listdir(f"/proc/{self.pid}/task")) - {str(self.pid)}
            return any(cpu_seconds(tid) >= seconds for tid in others)

        wait_until(is_busy, "the target to get to work")

    def is_traced(self):
        return any(tracer != "0" for tracer in self.each_status("TracerPid"))

    def is_traced_by(self, process):
        """TracerPid is the id of a thread, which need not be the tracer's first."""
        tracers = set(self.each_status("TracerPid")) - {"0"}
        return any(os.path.exists(f"/proc/{process.pid}/task/{tid}") for tid in tracers)

    def end(self):
        if self.leads_group and self.process.returncode is None:
            os.killpg(self.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


def memspy(*arguments, status=0, prefix=(), **options):
    command = [str(word) for word in (*prefix, MEMSPY, *arguments)]
    result = subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE, check=False, **options
    )
    assert status is None or result.returncode == status, result.stderr
    return result


def complaint(*arguments, status=1, **options):
    result = memspy(*arguments, status=status, **options)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    assert line.startswith("memspy: ")
    return line


def wait_sampling(process, sleeps=3):
    """Until a memspy in the background has its sampling thread, and that has been to sleep."""

    def sampling():
        assert process.poll() is None, process.communicate()
        try:
            tids = sorted(map(int, os.listdir(f"/proc/{process.pid}/task")))
            statuses = [status_of(process.pid, tid) for tid in tids]
        except (FileNotFoundError, ProcessLookupError):
            return False
        return any(
            each["Name"] == "memspy-sampler" and int(each["voluntary_ctxt_switches"]) > sleeps
            for each in statuses
        )

    wait_until(sampling, "sampling to begin")


def wait_some_ticks(process):
    """The first tick alone sleeps several times, before it has a sample."""
    wait_sampling(process, sleeps=60)


def dump(target, *options, **more):
    return json.loads(memspy("dump", target.pid, "--json", *options, **more).stdout)


def thread_named(result, name):
    (thread,) = [each for each in result["threads"] if each["name"] == name]
    return thread


def functions(thread, kind=None):
    return [each["function"] for each in thread["frames"] if kind in (None, each["kind"])]


@functools.cache
def parse_frame(text):
    match = re.fullmatch(r"(.*?) \((.*?)(?::(\d+))?\)", text)
    if not match:
        return Frame(text, None, None)
    return Frame(match[1], match[2], match[3] and int(match[3]))


def parse_collapsed(text):
    stacks = Counter()
    for line in text.splitlines():
        stack, count = line.rsplit(" ", 1)
        frames = tuple(map(parse_frame, stack.split(";")))
        assert frames not in stacks, "a stack has two lines"
        stacks[frames] = int(count)
    return stacks


def stacks_in(capture, *options, **more):
    return parse_collapsed(memspy("report", capture, "-f", "collapsed", *options, **more).stdout)


def pprof_rows(text):
    return {row[2]: row[:2] for row in re.findall(r"^ *(\S+) .*% .*% +(\S+) .*%  (.*)", text, re.M)}


def record(target, *options, samples=1, rate=1000, **more):
    """Records for as long as it takes this machine to gather that many samples."""
    stacks = Counter()

    def enough():
        seconds = min(max((samples - stacks.total()) / rate * 1.1, 0.2), 5)
        arguments = ["-r", rate, "-d", f"{seconds:.3f}", "-f", "collapsed", "-o", "-", *options]
        stacks.update(parse_collapsed(memspy("attach", target.pid, *arguments, **more).stdout))
        return stacks.total() >= samples

    wait_until(enough, f"{samples} samples")
    return stacks


def resident_bytes(target):
    return int(status_of(target.pid)["VmRSS"].split()[0]) * 1024


def on_another_cpu(target):
    """A prefix that keeps memspy off the target's CPU, where it would need no stop."""
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    os.sched_setaffinity(target.pid, cpus[:1])
    return ["taskset", "-c", str(cpus[1])]


def names(stack):
    return [frame.function for frame in stack]


def share(stacks, function):
    found = sum(count for stack, count in stacks.items() if function in names(stack))
    return 100 * found / stacks.total()


def in_order(wanted, found):
    rest = iter(found)
    return all(each in rest for each in wanted)


def run(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, **options)


def compile_program(source, output, *flags, compiler="cc"):
    """Compilers are slow under emulation, so scripts/platforms/guest-tests runs some beforehand."""
    ready = PRECOMPILED / " ".join(map(str, [compiler, source, *flags]))
    if os.path.exists(ready):
        shutil.copy(ready, output)
    else:
        command = compiler if source in PRELOADED else COMPILERS.get(compiler, compiler)
        run(*shlex.split(command), *flags, "-o", output, TARGETS / source)
    return output


def compile_library(source, output, *flags, compiler="cc"):
    return compile_program(source, output, "-shared", "-fPIC", "-O2", *flags, compiler=compiler)


def disown_debug_files(path):
    """Changes a binary's build id, so that no debug file on this machine matches it."""
    data = bytearray(path.read_bytes())
    note = data.find(struct.pack("<III4s", 4, 20, 3, b"GNU"), 0, 4096)
    if note >= 0:
        data[note + 16] ^= 0xFF
    path.write_bytes(data)


def stripped_copy(python, folder):
    """The same interpreter with no symbol table, in a prefix of its own."""
    path = folder / "bin" / "python"
    path.parent.mkdir()
    (folder / "lib").symlink_to(Path(python.prefix) / "lib")
    shutil.copy(python.path, path)
    run("strip", "--strip-all", path)
    disown_debug_files(path)
    return replace(python, origin="stripped", path=str(path))


def preloading(library, **variables):
    """An environment for memspy. ASan would otherwise insist on being loaded first."""
    settings = {"LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0", **variables}
    return {**os.environ, **{name: str(value) for name, value in settings.items()}}
