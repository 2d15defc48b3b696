"""Makes captures from docs/capture.md alone, so that tests know exactly what is in them."""

import struct
import zlib
from collections import namedtuple

import zstandard

MAGIC = b"\x89MSPY\r\n\x1a"
START = 1772334000  # 2026-03-01 03:00:00 UTC
MODES = ["cpu", "wall", "gil"]
RUNNING, HOLDS_GIL, AWAITS_GIL, ATTACHED, COLLECTING = 1, 4, 8, 16, 32
IN_CALLBACK, SAME_CALLBACK = 512, 2048
BUSY = RUNNING | HOLDS_GIL | ATTACHED
HOSTILE = b'</script><img src=x onerror=alert(1)>]]>&"a;b\n\x1b[31m\xff\xef\xbf\xbf'
HOSTILE_SHOWN = r'</script><img src=x onerror=alert(1)>]]>&"a;b\x0a\x1b[31m\xff\uffff'

SMALL, LARGE, RESIDENT, MAPPINGS, THREADS, DESCRIPTORS, REPEATS = 3, 39, *range(47, 52)
MIB = 2**20

Place = namedtuple("Place", "function file line module source", defaults=(1, None, None))

# The fields of a chunk that have a column for each member.
TABLES = {"frames": 3, "stacks": 4, "samples": 7, "sizes": 8, "blocks": 14, "pages": 16}


def varint(number):
    out = bytearray()
    while number >= 0x80:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*out, number])


def zigzag(number):
    return number * 2 if number >= 0 else -number * 2 - 1


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value if isinstance(value, bytes) else b"".join(map(varint, value))
    return varint(number << 3 | 2) + varint(len(data)) + data


def message(*values, first=1):
    return b"".join(field(number, value) for number, value in enumerate(values, first))


def table(rows):
    return message(*map(list, zip(*rows, strict=True)))


def checked(data):
    return data + struct.pack("<I", zlib.crc32(data))


def file_header(version=1):
    return checked(MAGIC + struct.pack("<I", version))


def block(chunk, date):
    packed = zstandard.ZstdCompressor().compress(chunk)
    return checked(struct.pack("<IQI", len(packed), date, zlib.crc32(packed))) + packed


def block_offsets(data):
    offsets = [len(file_header())]
    while offsets[-1] < len(data):
        offsets.append(offsets[-1] + 20 + struct.unpack_from("<I", data, offsets[-1])[0])
    return offsets


def microseconds(seconds):
    return round(seconds * 1e6)


class Capture:
    """Times are seconds from the start. Call `flush` at the end of each stretch of sampling."""

    def __init__(
        self,
        mode="cpu",
        rate=100,
        start=START,
        native=False,
        memory=False,
        recording_id=None,
        launched=False,
    ):
        self.start, self.rate, self.period = microseconds(start), rate, 10**9 // rate
        self.strings, self.frames, self.stacks, self.known_stacks = {}, {}, {}, {}
        self.threads, self.processes = [], 0
        self.new = {name: [] for name in ("strings", *TABLES, "rest")}
        self.dates = dict.fromkeys(("samples", "sizes", "blocks", "pages", "stats"), 0)
        self.flushed = 0
        settings = message(self.start, self.period, MODES.index(mode), native, first=2)
        recording = (
            b"\x09"
            + struct.pack("<Q", recording_id or self.start)
            + settings
            + field(8, memory)
            + field(9, launched)
        )
        self.data = file_header() + block(field(1, recording), self.start)

    def string(self, text):
        if text is not None and text not in self.strings:
            self.strings[text] = len(self.strings) + 1
            self.new["strings"].append((text if isinstance(text, bytes) else text.encode()) + b"\0")
        return self.strings.get(text, 0)

    def frame(self, place):
        place = place if isinstance(place, Place) else Place(place, "/srv/app.py")
        if place not in self.frames:
            self.frames[place] = len(self.frames)
            texts = map(self.string, (place.function, place.file, place.module, place.source))
            kind = 1 if place.module else 0 if place.file else 3
            self.new["frames"].append((kind, 0, place.line, *texts))
        return self.frames[place]

    def stack(self, places):
        stack = 0
        for place in places:
            key = stack, self.frame(place)
            if key not in self.stacks:
                self.stacks[key] = len(self.stacks) + 1
                self.new["stacks"].append((len(self.stacks) - stack, key[1]))
            stack = self.stacks[key]
        return stack

    def process(self, pid=100, command="python app.py"):
        texts = self.string(command), self.string("3.13.1")
        self.new["rest"].append(field(5, message(10**6 + pid, pid, pid, 1, *texts)))
        self.processes += 1
        return self.processes - 1

    def thread(self, tid=100, name="MainThread", process=0):
        """For a tid that is known, a new name."""
        if not self.processes:
            self.process()
        self.threads += [tid] * (tid not in self.threads)
        index = self.threads.index(tid)
        row = message(index, tid, process, tid, tid, self.string(name), self.string("python"))
        self.new["rest"].append(field(6, row))
        return index

    def step(self, name, time):
        before, self.dates[name] = self.dates[name], microseconds(time)
        return zigzag(self.dates[name] - before)

    def run(self, start, end, places, thread=0, state=BUSY, on_cpu=None):
        """A sample for each tick, or one for all of them if the thread sleeps.

        `on_cpu` is a share, for all the samples of a chunk or for none.
        """
        if not self.threads:
            self.thread()
        stack, ticks = self.stack(places), round((end - start) * self.rate)
        each = 1 if state & RUNNING else ticks
        cpu = [] if on_cpu is None else [round(self.period * each * on_cpu / 1000)]
        for tick in range(0, ticks, each):
            step = self.step("samples", start + tick / self.rate)
            self.new["samples"].append((step, self.period * each, thread, stack, state, *cpu))
        return self

    def exit(self, time):
        self.new["rest"].append(field(17, message(zigzag(microseconds(time)), 0, 1, 0)))
        return self

    def resident(self, time, mebibytes, process=0):
        self.new["sizes"].append((self.step("sizes", time), process, mebibytes << 10))

    def allocation(
        self, time, places, bucket, stands_for, thread=0, watched=None, freed=False, by_line=False
    ):
        """Of a block of 64 bytes. `watched` is for how many seconds, if at all."""
        rows = [(0, 0, (watched is not None) + 4 * by_line, 64, stands_for, 0)]
        rows += [
            (1, 1000 << band, 0, 0, 0, 0) for band in range(20) if 2**band / 1000 <= (watched or 0)
        ]
        rows += [(2, microseconds(watched), 0, 0, 0, 0)] if freed else []
        for row in rows:
            self.new["blocks"].append(
                (self.step("blocks", time), thread, self.stack(places), bucket, 0, *row)
            )

    def first_touch(self, time, places, size, age=0):
        """With a negative size, it gives back pages that were touched so many seconds before."""
        step, stack = self.step("pages", time), self.stack(places)
        self.new["pages"].append((step, microseconds(age), 0, stack, 0, zigzag(size >> 10)))

    def allocator_stats(self, time, levels, blind_spots=0, name=None):
        """Levels that are not given are zero."""
        values = [int(levels.get(level, 0)) + 1 for level in range(REPEATS + 1)]
        texts = self.string(name), self.string(name)
        row = message(self.step("stats", time), 0, values, *texts, blind_spots)
        self.new["rest"].append(field(15, row))

    def flush(self, end, after_gap=0, last=False, held_up=0, unsampled_cpu=0):
        length = microseconds(end - self.flushed - after_gap)
        missed = round(held_up * self.rate)
        ticks = length * 1000 // self.period - missed
        samples = sum(row[1] for row in self.new["samples"]) // self.period
        interval = message(
            zigzag(microseconds(after_gap)), length, ticks, missed, length * 1000, samples
        )
        if unsampled_cpu:
            unsampled = microseconds(unsampled_cpu) * 1000
            interval += field(27, unsampled) + field(31, samples * self.period + unsampled)
        chunk = field(2, b"".join(self.new["strings"])) + b"".join(self.new["rest"])
        for name, number in TABLES.items():
            chunk += field(number, table(self.new[name]))
        self.data += block(
            chunk + field(9, interval) + field(12, last), self.start + microseconds(end)
        )
        self.new = {name: [] for name in self.new}
        self.flushed = end
        return self

    def save(self, path, end):
        path.write_bytes(self.flush(end, last=True).data)
        return path


MODULE = Place("<module>", "/srv/app.py", 50, source="serve()")
PARSE = Place("parse", "/srv/app.py", 7, source="fields = line.split()")
DECODE = Place("decode", "/usr/lib/python3.13/json/decoder.py", 338)
DOT = Place("dot", "/srv/venv/lib/python3.13/site-packages/numpy/core.py", 3)
GEMM = Place("dgemm", None, 0, module="libblas.so")
WAIT = Place("wait", "/srv/app.py", 30)
GC = Place("[garbage collection]", None, 0)
LOOKUP = Place("lookup", "/srv/api.py", 11, source="return requests.get(url)")


def blocked_story(path):
    """A loop in cpu mode, with many short callbacks, and two that sleep for 400 and 200 ms."""
    capture = Capture().run(0, 3, [MODULE, PARSE], state=BUSY | IN_CALLBACK)
    for start, end in ((3, 3.4), (6, 6.2)):
        capture.run(start, start + 0.01, [MODULE, LOOKUP, DECODE], state=IN_CALLBACK)
        capture.run(start + 0.01, end, [MODULE, LOOKUP, DECODE], state=IN_CALLBACK | SAME_CALLBACK)
    return capture.save(path, 10)


def whole_runs(folder, mode="cpu"):
    """`parse` takes four times as long, in a library. In wall mode another thread only sleeps."""
    paths = []
    for name, seconds in (("old", 1), ("new", 4)):
        capture = Capture(mode, launched=True).run(0, seconds, [MODULE, PARSE, DECODE])
        capture.run(seconds, seconds + 1, [MODULE, "render"])
        if mode == "wall":
            capture.run(0, seconds + 1, [WAIT], capture.thread(101, "heartbeat"), state=0)
        paths.append(capture.exit(seconds + 1).save(folder / f"{name}.mspy", seconds + 1.001))
    return paths


def sample_story(path):
    """Ten seconds of wall time. The main thread never rests; the worker runs for the last two."""
    capture = Capture("wall", native=True)
    main, worker = capture.thread(), capture.thread(101, None)
    capture.resident(0, 40)
    capture.run(0, 4, [MODULE, PARSE], main)
    capture.run(0, 4, [WAIT], worker, state=0)
    capture.flush(4)
    capture.thread(101, "worker-1")
    capture.resident(5, 90)
    capture.run(4, 7, [MODULE, PARSE, DECODE], main)
    capture.run(4, 8, [WAIT], worker, state=0)
    capture.flush(8)
    capture.run(7, 10, [MODULE, "walk", "walk", "walk"], main, BUSY | COLLECTING)
    capture.run(8, 10, [DOT, GEMM], worker, RUNNING)
    return capture.save(path, 10)


KEEP = Place("keep", "/srv/app.py", 12, source="ORDERS.append(order)")
STORE = Place("store", "/srv/app.py", 21, source="CACHE[key] = decode(text)")


def leak_story(path):
    """For 20 s, `keep` holds 3 MiB a second and `store` one. `parse` frees all its blocks."""
    capture = Capture(memory=True)
    main, worker = capture.thread(), capture.thread(101, "worker-1")
    for tenth in range(201):
        time = tenth / 10
        capture.allocator_stats(time, {SMALL: 4 * MIB * time, RESIDENT: (50 + 5 * time) * MIB})
        if tenth == 200:
            break
        watched = 1 if tenth % 20 == 0 else None
        capture.allocation(time, [MODULE, KEEP], SMALL, 3 * MIB // 10, main, watched)
        capture.allocation(time, [STORE, DECODE], SMALL, MIB // 10, worker, watched)
        capture.allocation(time, [MODULE, PARSE], SMALL, 50 * MIB, main, 0.0001, freed=True)
        capture.run(time, time + 0.1, [MODULE, PARSE], main)
    return capture.save(path, 20.01)


def hostile_story(path):
    capture = Capture()
    capture.process(command=HOSTILE)
    capture.thread(name=HOSTILE)
    return capture.run(0, 1, [Place(HOSTILE, HOSTILE, source=HOSTILE)]).save(path, 1)


def before_and_after(folder):
    """The second is three times as long, at twice the rate, and was deployed somewhere else."""
    paths = []
    for name, length, rate, shares in (
        ("old", 20, 100, {"same": 0.3, "grown": 0.1, "shrunk": 0.4, "gone": 0.1}),
        ("new", 60, 200, {"same": 0.3, "grown": 0.5, "shrunk": 0.1}),
    ):
        capture, time = Capture(rate=rate), 0
        for function, share in shares.items():
            stack = [Place(each, f"/srv/{name}/app.py", rate) for each in ("main", function)]
            capture.run(time, time + share * length, stack)
            time += share * length
        paths.append(capture.save(folder / f"{name}.mspy", length))
    return paths
