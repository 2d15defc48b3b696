"""Reads the verdict of --memory, and the evidence behind it, which tells a test when to stop."""

import re
import struct
import time
from collections import defaultdict, namedtuple
from dataclasses import dataclass, field
from pathlib import Path

import zstandard
from captures import file_header
from harness import MEMSPY, memspy, run, wait_until
from pyroscope import fields, varints

# As in src/profile/capture.proto.
ALLOCATED, STILL_HELD, FREED = range(3)
MAPPED = 46
# A stack is well sampled with this many samples, and one block watched for as long as
# docs/memory-methods.md says that a verdict needs.
SAMPLES = 30
WATCH_MICROSECONDS = 250_000
# memspy takes the level at each end of a recording from this many seconds of readings, and leaves
# out the samples of the last so many.
EDGE = 0.5
UNITS = {"B": 1, "KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
SIZE = r"([\d.]+ (?:B|KiB|MiB|GiB))"

Holder = namedtuple("Holder", "function bytes low high")
Reading = namedtuple("Reading", "date levels")


def size(text):
    number, unit = text.split()
    return float(number) * UNITS[unit]


def holders(verdict):
    rows = re.findall(rf"^ *{SIZE}  {SIZE} to {SIZE} +(\S+)", verdict, re.MULTILINE)
    return [Holder(function, *map(size, sizes)) for *sizes, function in rows]


def verdict_so_far(capture):
    """Empty until the capture has its first block."""
    command = [MEMSPY, "report", capture, "-f", "text"]
    return run(
        "sh", "-c", '"$@" 2>&1; sleep 0.4', "-", *command, capture_output=True
    ).stdout.decode()


def record_until(recording, capture, condition):
    """For a condition on the count of samples. One on the verdict would retry a wrong answer."""

    def is_met():
        assert recording.poll() is None, recording.communicate()
        return condition(verdict_so_far(capture))

    wait_until(is_met, "enough samples")


def finish(recording, capture, *options):
    recording.terminate()
    assert recording.wait() == 0, recording.communicate()
    return memspy("report", capture, "-f", "text", *options).stdout


@dataclass
class Site:
    """What was seen of the blocks of one stack in one bucket. Ages are in microseconds."""

    dates: list = field(default_factory=list)
    oldest_held: int = 0
    oldest_freed: int = 0


class Evidence:
    """The samples and readings in captures, which may be half written. It draws no conclusions."""

    def __init__(self, *captures, since=0):
        self.since = since * 1e6
        self.sites = defaultdict(Site)
        self.readings = []
        for data in captures:
            self.add(data)

    def add(self, data):
        strings, frames, stacks = [None], [], [()]
        for chunk in whole_chunks(data):
            for recording in chunk[1]:
                # It begins with its id, in a fixed-width field that `fields` cannot read.
                block_date = reading_date = fields(recording[9:])[2][0]
            strings += b"".join(chunk[2]).split(b"\0")[:-1]
            frames += [(strings[name], line) for name, line in rows(chunk[3], 4, 3)]
            for back, frame in rows(chunk[4], 1, 2):
                stacks.append((*stacks[-back], frames[frame]))
            for step, stack, bucket, change, age in rows(chunk[14], 1, 3, 4, 6, 7):
                block_date += unzigzag(step)
                if block_date >= self.since:
                    self.add_block(self.sites[stacks[stack], bucket], block_date / 1e6, change, age)
            for reading in map(fields, chunk[15]):
                reading_date += unzigzag(sum(reading[1]))
                if reading_date >= self.since:
                    self.readings.append(Reading(reading_date / 1e6, column(reading, 3)))

    @staticmethod
    def add_block(site, date, change, age):
        if change == ALLOCATED:
            site.dates.append(date)
        elif change == STILL_HELD:
            site.oldest_held = max(site.oldest_held, age)
        elif change == FREED:
            site.oldest_freed = max(site.oldest_freed, age)

    def seconds(self):
        return self.readings[-1].date - self.readings[0].date if self.readings else 0

    def samples(self):
        return sum(len(site.dates) for site in self.sites.values())

    def growth(self, bucket):
        known = [each.levels[bucket] for each in self.readings if each.levels[bucket]]
        return max(known[-1] - known[0], 0) if known else 0

    def is_enough(self, seconds, mappings=2):
        """Whether the buckets with most of the growth are well sampled, at whichever lines.

        A count of all samples would not do, as nearly all of them can be of short-lived blocks.
        """
        judged_until = self.readings[-1].date - EDGE if self.readings else 0
        sampled = {
            bucket
            for (_, bucket), site in self.sites.items()
            # A list or a dict takes a new mapping only a few times.
            if sum(date < judged_until for date in site.dates)
            >= (mappings if bucket == MAPPED else SAMPLES)
            and site.oldest_held > max(site.oldest_freed, WATCH_MICROSECONDS)
        }
        total = sum(map(self.growth, range(MAPPED + 1)))
        return self.seconds() >= seconds and sum(map(self.growth, sampled)) > 0.75 * total


def whole_chunks(data):
    unpacker, start = zstandard.ZstdDecompressor().decompressobj(), len(file_header())
    while start + 20 <= len(data):
        end = start + 20 + struct.unpack_from("<I", data, start)[0]
        if end > len(data):
            return
        yield fields(unpacker.decompress(data[start + 20 : end]))
        start = end


def column(table, number):
    return [value for packed in table[number] for value, _ in varints(packed)]


def rows(tables, *numbers):
    for table in map(fields, tables):
        yield from zip(*(column(table, number) for number in numbers), strict=True)


def unzigzag(number):
    return (number >> 1) ^ -(number & 1)


def contents(path):
    try:
        return Path(path).read_bytes()
    except FileNotFoundError:
        return b""


def wait_for_evidence(recording, place, condition, since=0):
    """Polls a capture, or a daemon's folder. Returns the bytes of each capture that was read."""

    def gathered():
        assert recording.poll() is None, recording.communicate()
        time.sleep(0.2)
        paths = sorted(Path(place).glob("*.mspy")) if Path(place).is_dir() else [place]
        captures = [contents(path) for path in paths]
        return condition(Evidence(*captures, since=since)) and captures

    return wait_until(gathered, "enough samples")


def record_for(recording, capture, seconds):
    """Until the capture has readings of the allocators that span so long, from now on."""
    wait_for_evidence(recording, capture, lambda seen: seen.seconds() >= seconds, time.time())
