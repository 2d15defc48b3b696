"""Measures memspy beside its peers, and prints the tables of docs/performance.md.

Within each table the tools take turns on one target, and each figure is a median over the rounds.
"""

from __future__ import annotations

import argparse
import http.client
import itertools
import json
import os
import re
import socket
import statistics
import subprocess
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from cpu_time import CPU_SCENES, cpu_time_ratio
from gallery import SCORERS, score_all, summary_cells
from heaps import DATA_PYTHON, shape_cells, snapshot_cells
from leaks import LEAKS, RECORDERS, Recorder, find, seconds_to_find
from overhead import WORKLOADS, lost_work
from peaks import COMMANDS, STEPS, measure_peak
from reports import conversion_rows, hourly_size
from scale import daemon_share, rate_and_cost
from tools import (
    FLOOR,
    MEMSPY,
    PEERS,
    Tool,
    austin,
    impossible_share,
    memspy,
    py_spy,
    python,
    standard_library,
    without_perf_events,
    workers_seen,
)
from trial import HERE, TARGET_CORE, TOOL_CORE, Target, Trial, measure, profile, running, subject

# The newest release that py-spy, Austin and pystack all read.
COMMON = python("3.13")
NEWEST = python("3.15")
NATIVE = memspy("--native")
EVERYDAY = [memspy(), NATIVE, py_spy(), py_spy("--native"), austin("austin")]
NUMPY_PROGRAM = """
import numpy
matrix = numpy.random.rand(300, 300)
print(flush=True)
while True:
    numpy.linalg.svd(matrix @ matrix)
"""
REQUEST_PAUSE = 0.001


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|---" * len(cells) + "|")


def median(values: Iterable[float]) -> float:
    return statistics.median(values)


def beside(microseconds: float, floor: float) -> str:
    if microseconds <= 0:
        return "within the noise"
    return f"{microseconds:.0f} µs" + (f" ({microseconds / floor:.1f}×)" if floor > 0 else "")


class Bench:
    def __init__(self, rounds: int, only: str) -> None:
        self.rounds, self.only = range(rounds), only

    def chosen(self, tools: Sequence[Tool]) -> list[Tool]:
        return [tool for tool in tools if tool == FLOOR or tool.name.startswith(self.only)]

    def compare(
        self,
        target: Target,
        tools: Sequence[Tool],
        rate: int,
        seconds: int,
        wall: bool = False,
        core: int = TOOL_CORE,
    ) -> dict[str, list[tuple[Trial, Trial]]]:
        """Each tool's trials, each with the quiet one of its round."""
        results: dict[str, list[tuple[Trial, Trial]]] = {}
        for _ in self.rounds:
            quiet = profile(target, None, rate, 1, wall, core)
            for tool in self.chosen(tools):
                results.setdefault(tool.name, []).append(
                    (profile(target, tool, rate, seconds, wall, core), quiet)
                )
        return results

    def cost(
        self,
        title: str,
        target: Target,
        tools: Sequence[Tool],
        rate: int,
        seconds: int,
        threads: int = 1,
    ) -> None:
        print_header(
            title, "rate", "target loses a tick", "in gaps under 0.5 ms", "CPU a tick", "memory"
        )
        floor: list[float] = []
        for name, pairs in self.compare(target, tools, rate, seconds, wall=threads > 1).items():
            rows = []
            noise = median(quiet.lost / quiet.seconds for _, quiet in pairs)
            brief_noise = median(quiet.briefly_lost / quiet.seconds for _, quiet in pairs)
            for trial, _ in pairs:
                ticks = max(trial.samples / (1 if name == FLOOR.name else threads), 1)
                # A tool that falls behind may run on until it has its count.
                elapsed = seconds if trial.seconds < seconds + 1 else trial.seconds
                lost = trial.lost - noise * trial.seconds
                briefly_lost = trial.briefly_lost - brief_noise * trial.seconds
                times = (each / ticks * 1e6 for each in (lost, briefly_lost, trial.cpu))
                rows.append((ticks / elapsed, trial.megabytes, *times))
            reached, megabytes, *costs = map(median, zip(*rows, strict=True))
            floor = floor or costs
            print_row(name, f"{reached:.0f} Hz", *map(beside, costs, floor), f"{megabytes:.0f} MB")

    def sample(self) -> None:
        with subject(COMMON, "clock") as target:
            self.cost(
                "1000 Hz, Python 3.13", target, [FLOOR, *EVERYDAY[:4], austin("austinp")], 1000, 4
            )
        with subject(COMMON, "waiting") as target:
            tools = [FLOOR, *EVERYDAY[:2], *map(without_perf_events, EVERYDAY[:2])]
            self.cost("1000 Hz, a thread that also waits", target, tools, 1000, 4)
        with subject(NEWEST, "clock") as target:
            self.cost(
                "1000 Hz, Python 3.15",
                target,
                [FLOOR, memspy(), standard_library("--blocking")],
                1000,
                4,
            )

    def fastest(self) -> None:
        with subject(COMMON, "clock") as target:
            self.cost("5000 Hz", target, [FLOOR, NATIVE], 5000, 2)

    def depth(self) -> None:
        for depth in (50, 500):
            with subject(COMMON, "clock", depth=depth) as target:
                self.cost(f"{depth} frames, 1000 Hz", target, [FLOOR, memspy(), NATIVE], 1000, 2)

    def parked(self) -> None:
        with subject(COMMON, "clock") as target:
            self.cost("No parked threads, 100 Hz", target, [FLOOR, NATIVE], 100, 4)
        for count, peers in ((200, [py_spy(), austin("austin")]), (2000, [])):
            with subject(COMMON, "clock", parked=count) as target:
                self.cost(
                    f"{count} parked threads, 100 Hz, wall",
                    target,
                    [FLOOR, NATIVE, *peers],
                    100,
                    4,
                    count + 1,
                )

    def scale(self) -> None:
        """py-spy fails on 10,000 threads, so each case stands beside a smaller one."""
        print_header("At 100 Hz", "tool", "rate", "start and end", "CPU in all")
        tree = memspy("-s", "--native")
        for title, scene, parked, tool, seconds, wall in (
            ("no parked threads, 1 s", "clock", 0, memspy(), 1, False),
            ("10,000 parked threads, 1 s", "clock", 10_000, memspy(), 1, False),
            ("the same, wall", "clock", 10_000, memspy(), 1, True),
            ("64 workers, wall, 4 s", "workers", 0, tree, 4, True),
            ("500 workers, wall, 4 s", "many workers", 0, tree, 4, True),
        ):
            with subject(COMMON, scene, parked=parked) as target:
                for each in tool, without_perf_events(tool):
                    rounds = [rate_and_cost(target, each, seconds, wall) for _ in self.rounds[:3]]
                    rate, extra, cpu = map(median, zip(*rounds, strict=True))
                    print_row(title, each.name, f"{rate:.0f} Hz", f"{extra:.1f} s", f"{cpu:.2f} s")

        print_header("10,000 threads", "CPU")
        with subject(COMMON, "clock", parked=10_000) as target:
            for name, command in (
                ("cat of each thread's status", f"cat /proc/{target.pid}/task/*/status"),
                ("memspy dump", f"{MEMSPY} dump {target.pid}"),
            ):
                cpu = median(measure(target, ["sh", "-c", command]).cpu for _ in self.rounds)
                print_row(name, f"{cpu:.2f} s")

    def idle_daemon(self) -> None:
        print_header("The daemon on 64 idle workers", "share of a core")
        with subject(COMMON, "idle workers") as target:
            for title, has_perf_events in ("with perf events", True), ("without", False):
                print_row(title, f"{daemon_share(target, has_perf_events):.2%}")

    def nonblocking(self) -> None:
        print_header(
            "Never stopping, 1000 Hz",
            "Python",
            "CPU a sample",
            "impossible stacks",
            "rate",
            "misplaced time",
        )
        releases = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]
        peers = {release: [py_spy("--nonblocking")] for release in releases[:6]}
        peers["3.13"].append(austin("austin"))
        peers["3.15"] = [standard_library()]

        def shares(trials: Iterable[Trial]) -> dict[str, float]:
            """Of each innermost function."""
            counts: Counter[str] = Counter()
            for trial in trials:
                for stack, count in trial.stacks.items():
                    counts[["", *re.findall(r"\b[ab][123]\b", stack)][-1]] += count
            return {name: count / counts.total() for name, count in counts.items()}

        for release in releases:
            tools = [memspy("--nonblocking"), *peers.get(release, [])]
            with subject(python(release), "clock") as target:
                costs = self.compare(target, tools, 1000, 2)
            with subject(python(release), "families") as target:
                errors = self.compare(target, tools, 1000, 1)
                truth = shares(profile(target, memspy(), 4000, 1, wall=True) for _ in self.rounds)
            for name, pairs in costs.items():
                trials = [trial for trial, _ in errors[name]]
                cpu = median(trial.cpu / max(trial.samples, 1) for trial, _ in pairs)
                wrong = median(impossible_share(trial.stacks) for trial in trials)
                rate = median(trial.samples for trial in trials)
                misplaced = sum(
                    max(share - truth.get(function, 0), 0)
                    for function, share in shares(trials).items()
                )
                cells = f"{cpu * 1e6:.0f} µs", f"{wrong:.1%}", f"{rate:.0f} Hz", f"{misplaced:.0%}"
                print_row(name, release, *cells)

    def dump(self) -> None:
        commands: dict[str, list[object]] = {
            "memspy dump": [MEMSPY, "dump"],
            "py-spy dump": [PEERS / "py-spy", "dump", "--pid"],
            "pystack remote": [PEERS / "pystack", "remote"],
        }
        commands |= {
            f"{name} --native": [*words[:2], "--native", *words[2:]]
            for name, words in commands.items()
        }
        commands = {name: words for name, words in commands.items() if name.startswith(self.only)}
        times: dict[str, list[str]] = {name: [] for name in commands}
        for interpreter in (Path("/usr/bin/python3"), COMMON):
            with subject(interpreter, "clock") as target:
                rounds = [
                    [
                        measure(target, [*words, target.pid]).seconds
                        - measure(target, ["true"]).seconds
                        for words in commands.values()
                    ]
                    for _ in self.rounds
                ]
            for name, column in zip(commands, zip(*rounds, strict=True), strict=True):
                times[name].append(f"{median(column) * 1000:.0f} ms")
        print_header("Start to finish", "Debian's Python", "conda-forge's 3.13")
        for name, cells in times.items():
            print_row(name, *cells)

    def tasks(self) -> None:
        print_header("Tasks", "Python", "loop", "command", "time", "CPU", "peak memory", "pause")
        for count, release, load in itertools.product(
            [10_000, 200_000], ["3.8", "3.15"], ["idle", "busy"]
        ):
            text: list[object] = [MEMSPY, "dump", "--tasks"]
            commands = {
                "memspy dump --tasks": text,
                "memspy dump --tasks --json": [*text, "--json"],
            }
            # It fails on 200,000 tasks.
            if (count, release, load) == (10_000, "3.15", "idle"):
                commands["python -m asyncio ps"] = [NEWEST, "-m", "asyncio", "ps"]
            with running([python(release), HERE / "task_subject.py", load, count]) as process:
                assert process.stdout
                process.stdout.readline()
                time.sleep(0.3)
                for name, words in commands.items():
                    if not name.startswith(self.only):
                        continue
                    command = [*map(str, words), str(process.pid)]
                    trials = [measure(Target(process.pid), command) for _ in self.rounds]
                    pause = ""
                    if "--json" in words:
                        seconds = median(
                            json.loads(subprocess.check_output(command))["pause_seconds"]
                            for _ in self.rounds
                        )
                        pause = f"{seconds * 1000:.0f} ms" if seconds else "none"
                    print_row(
                        f"{count:,}",
                        release,
                        load,
                        name,
                        f"{median(trial.seconds for trial in trials):.2f} s",
                        f"{median(trial.cpu for trial in trials):.2f} s",
                        f"{median(trial.megabytes for trial in trials):.0f} MB",
                        pause,
                    )

    def memory(self) -> None:
        print_header("A numpy program, 100 Hz", "peak memory")
        with running([PEERS / "python", "-c", NUMPY_PROGRAM]) as process:
            assert process.stdout
            process.stdout.readline()
            for name, pairs in self.compare(Target(process.pid), EVERYDAY[:4], 100, 1).items():
                print_row(name, f"{median(trial.megabytes for trial, _ in pairs):.0f} MB")

    def throughput(self) -> None:
        print_header(
            "Throughput at 100 Hz, against none", *(tool.name for tool in self.chosen(EVERYDAY))
        )
        for title, interpreter, scene, core in (
            ("CPU-bound, 3.13", COMMON, "compute", TOOL_CORE),
            ("CPU-bound, 3.10", python("3.10"), "compute", TOOL_CORE),
            ("asyncio, 50 awaits deep", COMMON, "asyncio", TOOL_CORE),
            ("8 threads on the GIL", COMMON, "contended", TOOL_CORE),
            ("everything on one core", COMMON, "compute", TARGET_CORE),
        ):
            with subject(interpreter, scene) as target:
                results = self.compare(target, EVERYDAY, 100, 1, core=core).values()
            ratios = (
                median(
                    trial.work / trial.seconds / (quiet.work / quiet.seconds)
                    for trial, quiet in pairs
                )
                for pairs in results
            )
            print_row(title, *(f"{ratio:.0%}" for ratio in ratios))

    def trees(self) -> None:
        tools = [memspy("-s"), memspy("-s", "--native"), py_spy("-s"), py_spy("-s", "--native")]
        print_header("With --subprocesses, 100 Hz", "rate", "CPU a tick", "memory", "brief seen")
        with subject(COMMON, "workers") as target:
            crowds = self.compare(target, tools, 100, 3)
        with subject(COMMON, "brief") as target:
            briefs = self.compare(target, tools, 100, 2)
        for name, pairs in crowds.items():
            # Four workers are always running, or waiting for the core.
            ticks = [(max(trial.samples / 4, 1), trial) for trial, _ in pairs]
            rate = median(n / (3 if trial.seconds < 4 else trial.seconds) for n, trial in ticks)
            seen = median(workers_seen(trial.stacks) for trial, _ in briefs[name])
            print_row(
                name,
                f"{rate:.0f} Hz",
                f"{median(trial.cpu / n for n, trial in ticks) * 1000:.1f} ms",
                f"{median(trial.megabytes for _, trial in ticks):.0f} MB",
                f"{seen:.0f} of {median(trial.work for trial, _ in briefs[name]):.0f}",
            )

    def cpu_time(self) -> None:
        print_header("CPU time, to the kernel's", "median", "range")
        for scene, (title, _) in CPU_SCENES.items():
            ratios = [cpu_time_ratio(scene) for _ in self.rounds]
            print_row(title, f"{median(ratios):.2f}", f"{min(ratios):.2f} to {max(ratios):.2f}")

    def captures(self) -> None:
        print_header("An hour at 100 Hz", "capture")
        for title, scene, parked, options in (
            ("a loop", "compute", 0, []),
            ("the same beside 200 parked threads", "compute", 200, ["--mode", "wall"]),
            ("varied work", "varied", 0, []),
            ("varied work, --native", "varied", 0, ["--native"]),
        ):
            with subject(COMMON, scene, parked=parked) as target:
                print_row(title, f"{hourly_size(target, *options):.1f} MB")

    def reports(self) -> None:
        print_header("Format", "an hour", "its size", "ten hours")
        with subject(COMMON, "varied") as target:
            for row in conversion_rows(target, self.rounds):
                print_row(*row)

    def leaks(self) -> None:
        print_header("Leak", "tool", "time", "its share", "size to truth", "range covers")
        for title, seconds, settings, with_peers in LEAKS:
            for name, recorder in RECORDERS.items():
                if name.startswith(self.only) and (with_peers or name == "memspy"):
                    cells = find(recorder, seconds, *settings.split()).cells()
                    print_row(title, name, f"{seconds} s", *cells)

    def gallery(self) -> None:
        print_header("The gallery, 30 s", "first cause", "its line", "healthy accused", "missed")
        for name, scorer in SCORERS.items():
            if name.startswith(self.only):
                print_row(name, *summary_cells(score_all(scorer, 30)))

    def slow_leak(self) -> None:
        print_header("malloc, 20 kB/s, in blocks of 2 kB", "found after")
        for title, pace in (("decoy 120×", "sleep"), ("decoy flat out", "decoy")):
            seconds = seconds_to_find(300, "malloc", "rate=20000", f"pace={pace}")
            print_row(title, f"{seconds:.0f} s" if seconds else "not in 300 s")

    def memory_overhead(self) -> None:
        self.lost_work_table("--memory", "attach")

    def leak_overhead(self) -> None:
        self.lost_work_table("leak", "leak")

    def lost_work_table(self, title: str, command: str) -> None:
        print_header(f"{title}, 30 s", "work lost", "its range", "stated", "samples")
        for workload in ["no profiler", *WORKLOADS]:
            chosen = command if workload in WORKLOADS else "sleep"
            results = [lost_work(workload, 30, chosen) for _ in self.rounds[:3]]
            lost, stated, sampled = zip(*results, strict=True)
            print_row(
                workload,
                f"{median(lost):.1f}%",
                f"{min(lost):.1f} to {max(lost):.1f}%",
                f"{median(stated):.1f}%",
                f"{median(sampled):.0f}",
            )

    def peak(self) -> None:
        print_header("The peak of a pandas job", "time", *STEPS, "file")
        rounds = [{tool: measure_peak(tool) for tool in COMMANDS} for _ in self.rounds]
        for tool in COMMANDS:
            runs = [each[tool] for each in rounds]
            slowdown = median(each[tool].seconds / each["no profiler"].seconds for each in rounds)
            sizes = [
                f"{median(step):.2f} ({min(step):.2f} to {max(step):.2f})"
                for step in zip(*(run.sizes for run in runs), strict=True)
            ]
            if sizes:
                file_size = median(run.file_size for run in runs) / 1e6
                print_row(tool, f"{slowdown:.2f}×", *sizes, f"{file_size:.2f} MB")

    def leak_cost(self) -> None:
        """memray runs in the target, so its cost is in the work done and not in gaps."""
        print_header("Allocating flat out", "tool", "time lost in gaps", "work done")
        for scene in ("objects", "buffers"):
            for name, recorder in RECORDERS.items():
                if not name.startswith(self.only):
                    continue
                with subject(PEERS / "python", scene, depth=20) as target:
                    rounds = [cost_of_recorder(target, recorder) for _ in self.rounds]
                lost, work = map(median, zip(*rounds, strict=True))
                print_row(scene, name, f"{lost:.1%}", f"{work:.0%}")

    def heap(self) -> None:
        columns = ["objects", "copied", "pause", "felt (to a bare copy)", "gc loop", "analysis"]
        print_header("heap, on Python", *columns, "memory an object, beyond the copy")
        sizes = [("3.8", 5), ("3.14t", 5), ("3.13", 1), ("3.13", 5), ("3.13", 20), ("3.13", 50)]
        for release, millions in sizes:
            print_row(release, *snapshot_cells(python(release), millions * 10**6, self.rounds))

    def heap_shapes(self) -> None:
        print_header("heap", "objects", "gc loop", "analysis, target busy", "analysis, target idle")
        shapes = [
            ("small instances", "orders", 5 * 10**6),
            ("ten times as many", "orders", 50 * 10**6),
            ("the same in a shuffled list", "shuffled", 5 * 10**6),
            ("a worker with pandas and SQLAlchemy", "worker", 0),
            ("a linked list", "chain", 10 * 10**6),
            ("bit 31 of the class's address clear", "bit-clear", 10**6),
            ("bit 31 set", "bit-set", 10**6),
            ("a dict of 5 million, 99% deleted", "deleted", 5 * 10**6),
            ("instances with 1,000 attributes", "wide", 3 * 10**6),
            ("100,000 classes", "classes", 100_000),
            ("60,000 mappings", "mappings", 60_000),
        ]
        for title, shape, count in shapes:
            interpreter = DATA_PYTHON if shape == "worker" else COMMON
            print_row(title, *shape_cells(interpreter, shape, count, self.rounds))

    def latency(self) -> None:
        tools: list[Tool | None] = [None, *self.chosen(EVERYDAY)]
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        server = [
            PEERS / "python",
            "-B",
            "-m",
            "gunicorn",
            "--pythonpath",
            HERE,
            "--bind",
            f"127.0.0.1:{port}",
            "web_app:app",
        ]
        with running(server) as master:
            time.sleep(2)
            worker = Target(int(Path(f"/proc/{master.pid}/task/{master.pid}/children").read_text()))
            rounds = [[under_load(port, worker, tool) for tool in tools] for _ in self.rounds]
            master.terminate()
            master.wait()
        print_header("gunicorn at 100 Hz", "median", "p99")
        for tool, runs in zip(tools, zip(*rounds, strict=True), strict=True):
            cuts = [statistics.quantiles(each, n=100) for each in runs]
            print_row(
                tool.name if tool else "no profiler",
                *(f"{median(each[at] for each in cuts) * 1000:.2f} ms" for at in (49, 98)),
            )


def cost_of_recorder(target: Target, recorder: Recorder) -> tuple[float, float]:
    """The share of time lost and of work done near its end, beside a quiet run."""
    quiet = measure(target, ["sleep", 1])
    with tempfile.TemporaryDirectory() as folder:
        recording = threading.Thread(target=recorder, args=(target.pid, 4, Path(folder, "output")))
        recording.start()
        trials = []
        while recording.is_alive():
            trials.append(measure(target, ["sleep", 1]))
    seconds, lost, work = (
        sum(getattr(trial, name) for trial in trials[-4:-2]) for name in ("seconds", "lost", "work")
    )
    return lost / seconds - quiet.lost / quiet.seconds, work / seconds / (
        quiet.work / quiet.seconds
    )


def under_load(port: int, worker: Target, tool: Tool | None) -> list[float]:
    """The time of each request, one at a time, for as long as the tool runs."""
    profiling = threading.Thread(target=profile, args=(worker, tool, 100, 2))
    profiling.start()
    times = []
    while profiling.is_alive():
        start = time.perf_counter()
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=30)
        connection.request("GET", "/")
        connection.getresponse().read()
        connection.close()
        times.append(time.perf_counter() - start)
        time.sleep(REQUEST_PAUSE)
    return times


TABLES: list[Callable[[Bench], None]] = [
    Bench.sample,
    Bench.fastest,
    Bench.depth,
    Bench.parked,
    Bench.scale,
    Bench.idle_daemon,
    Bench.nonblocking,
    Bench.dump,
    Bench.tasks,
    Bench.memory,
    Bench.throughput,
    Bench.latency,
    Bench.trees,
    Bench.cpu_time,
    Bench.captures,
    Bench.reports,
    Bench.gallery,
    Bench.leaks,
    Bench.slow_leak,
    Bench.memory_overhead,
    Bench.leak_overhead,
    Bench.leak_cost,
    Bench.peak,
    Bench.heap,
    Bench.heap_shapes,
]


def main() -> None:
    tables = {table.__name__: table for table in TABLES}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(tables)}")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", metavar="TOOL", help="leave the other tools out")
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"no such table: {', '.join(unknown)}")
    if TARGET_CORE == TOOL_CORE:
        parser.error("the benchmark needs two cores")

    os.sched_setaffinity(0, {TOOL_CORE})
    for name in arguments.tables or tables:
        tables[name](Bench(arguments.rounds, arguments.only))


if __name__ == "__main__":
    main()
