"""A small file that claims to hold a great deal is refused in little memory. Real ones open."""

import gzip
import json
import resource
from pathlib import Path

import pytest
import zstandard
from captures import START, Capture, Place, block, field, message, table
from harness import ROOT, complaint, memspy
from heaps import exact_snapshot, heap_snapshot

# The sanitizers reserve far more than the limit on memory.
pytestmark = pytest.mark.plain

STORED = (ROOT / "tests" / "captures" / "version-1.mheap").read_bytes()
SOUND = Capture(memory=True).run(0, 1, ["f"]).flush(1).data
DATE = (START + 2) * 10**6
ROWS = 16384  # the most that memspy puts in one chunk
LONG_NAME = len(Capture().run(0, 1, ["f"]).strings) + 1


def in_200_mb():
    resource.setrlimit(resource.RLIMIT_DATA, (200 * 10**6,) * 2)


def columns(*values, rows=ROWS):
    """A table whose rows are alike. Values are below 128."""
    return message(*(bytes([value]) * rows for value in values))


def repeated(chunk, times, first=b""):
    return SOUND + block(first, DATE) + block(chunk, DATE) * times


CAPTURES = {
    "bytes when unpacked": lambda: repeated(field(99, bytes(15 << 20)), 200),
    "strings": lambda: repeated(field(2, bytes(200_000)), 80),
    "bytes of names": lambda: repeated(
        field(3, columns(0, 0, 1, LONG_NAME, 0, 0, 0)), 1, field(2, b"x" * 65535 + b"\0")
    ),
    "frames": lambda: repeated(field(3, columns(0, 0, 1, 1, 0, 0, 0, rows=10**6)), 14),
    "stacks": lambda: repeated(field(4, columns(1, 0, rows=10**6)), 14),
    "frames in one stack": lambda: repeated(field(4, columns(1, 0)), 1000),
    "processes": lambda: repeated(field(5, message(1, 1, 1, 1, 1, 1)) * ROWS, 500),
    "samples": lambda: repeated(field(7, columns(2, 1, 0, 1, 1)), 1000),
    "frames in all its samples": lambda: repeated(
        field(7, table([(2, 1, 0, 1, 1), (2, 1, 0, 100_000, 1)] * 5000)),
        10,
        field(4, columns(1, 0, rows=100_000)),
    ),
    "resident sizes": lambda: repeated(field(8, columns(2, 0, 1)), 1000),
    "intervals": lambda: repeated(field(9, message(2, 1)) * ROWS, 500),
    "allocations": lambda: repeated(field(14, columns(2, 0, 1, 3, 0, 0, 0, 0, 64, 64, 0)), 500),
    "readings of allocators": lambda: repeated(field(15, message(2)) * ROWS, 100),
}


@pytest.mark.parametrize("excess", CAPTURES)
def test_a_capture_beyond_a_limit_is_refused(excess):
    Path("a.mspy").write_bytes(CAPTURES[excess]())
    assert f" {excess}, which is the limit" in complaint("report", "a.mspy", preexec_fn=in_200_mb)


@pytest.mark.parametrize(
    "chunk",
    [
        lambda: field(2, bytes(15 << 20)),
        lambda: field(3, columns(0, 0, 1, 1, 0, 0, 0, rows=2 * 10**6)),
    ],
    ids=["strings", "frames"],
)
def test_one_chunk_cannot_take_much_memory(chunk):
    settings = field(1, message(START * 10**6, 10**7, first=2))
    Path("a.mspy").write_bytes(SOUND[:16] + block(settings + field(2, b"f\0") + chunk(), DATE))
    assert "are inconsistent" in complaint("report", "a.mspy", preexec_fn=in_200_mb)


def deep_story(threads, depth):
    capture = Capture()
    stack = capture.stack([Place("f", "f.py")] * depth)
    for tid in range(threads):
        capture.new["samples"].append((0, capture.period, capture.thread(100 + tid), stack, 1))
    return capture.save(Path("a.mspy"), 1)


def test_deep_stacks_of_many_threads_take_little_memory():
    path = deep_story(threads=2500, depth=100_000)
    memspy("report", path, "-o", "a.pb.gz", preexec_fn=in_200_mb)
    with gzip.open("a.pb.gz") as file:
        assert file.seek(0, 2) > 2500 * 100_000
    line = complaint("report", path, "-o", "a.svg", "--threads", preexec_fn=in_200_mb)
    assert "too many stacks to keep threads or processes apart" in line


@pytest.mark.parametrize("kind", ["collapsed", "chrome"])
def test_a_deep_stack_of_long_names_takes_little_memory(background, kind):
    Capture().run(0, 1, ["x" * 60_000] * 5000).save(Path("a.mspy"), 1)
    process = background("report", "a.mspy", "-f", kind, "-o", "-", preexec_fn=in_200_mb)
    size = sum(map(len, iter(lambda: process.stdout.read(1 << 20), "")))
    assert (process.wait(), size // 10**6) == (0, 300)


DEEP_RECURSIONS = """
import sys, time
sys.setrecursionlimit(10**6)
def down(depth):
    return down(depth - 1) if depth else time.sleep(0.3)
for root in range(14):
    exec(compile("down(99_000)", f"root{root}", "exec"))
"""


def test_the_most_stacks_that_a_recording_takes_on_still_open(system_python, need):
    need(system_python.minor >= 11, "a Python that recurses without its C stack")
    options = "--mode", "wall", "-r", 20, "-o", "a.mspy"
    memspy("run", *options, system_python.path, "-c", DEEP_RECURSIONS)
    assert "down" in memspy("report", "a.mspy", "-f", "text", preexec_fn=in_200_mb).stdout


def snapshot(text):
    return STORED[:16] + zstandard.compress(text.encode())


def changed(**lists):
    """The stored snapshot with more at the end of some lists, given as text."""
    contents = json.loads(zstandard.decompress(STORED[16:]))
    text = json.dumps({name: value for name, value in contents.items() if name not in lists})[:-1]
    for name, more in lists.items():
        items = [*map(json.dumps, contents.get(name, [])), more]
        text += f',"{name}":[{",".join(items)}]'
    return snapshot(text + "}")


def chain(parent, step):
    flags = {"is_inner_part": False, "repeats": False}
    return json.dumps({"parent": parent, "step": step, "type": "t", "count": 1, "bytes": 1} | flags)


def long_paths(size, leaves):
    first = len(json.loads(zstandard.decompress(STORED[16:]))["chains"])
    trunk = [chain(0, "x" * size), chain(first, "x" * size), chain(first + 1, "x" * size)]
    return changed(chains=",".join(trunk + [chain(first + 2, ".a")] * leaves))


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: snapshot("[" + "{}," * 13_000_000 + "{}]"), "bytes when unpacked"),
        (lambda: snapshot("[" + "{}," * 5_000_000 + "{}]"), "not a JSON object"),
        (lambda: changed(types="{}," * 5_000_000 + "{}"), '"name"'),
        (lambda: changed(unknown="{}," * 5_000_000 + "{}"), "values"),
        (lambda: changed(unknown="[" + "{}," * 5_000_000 + "{}]"), "items of up to 1.00 MiB"),
        (lambda: changed(notes='{"text":""},' * 2_000_000 + '{"text":""}'), "values"),
        (lambda: long_paths(60_000, 1), "bytes in one path"),
        (lambda: long_paths(40_000, 10_000), "bytes of paths"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_snapshot_beyond_a_limit_is_refused(make, expected):
    Path("a.mheap").write_bytes(make())
    assert expected in complaint("heap", "a.mheap", preexec_fn=in_200_mb)


def test_unknown_lists_of_a_snapshot_are_passed_over_whatever_their_length():
    Path("stored").write_bytes(STORED)
    Path("later").write_bytes(changed(news=",".join(f'{{"n":{n * n}}}' for n in range(400_000))))
    assert heap_snapshot("later") == heap_snapshot("stored")


MANY_CLASSES = """
import sys
kept = [type(f"Class{'x' * 150}{number}", (), {})() for number in range(30_000)]
print("{}", flush=True)
sys.stdin.read()
"""


def test_a_snapshot_that_compresses_very_well_still_opens(system_python, launch):
    target = launch(system_python.path, "-c", MANY_CLASSES)
    target.hear()
    live = exact_snapshot(target, "-o", "a.mheap")
    assert len(live["types"]) > 30_000
    assert heap_snapshot("a.mheap") == live
