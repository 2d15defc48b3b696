"""At each line of input, plants the objects that it names, and says what they come to."""

import array
import collections
import datetime
import gc
import sys

from common import listen, say

COUNT = 2000
ZONES = [None, datetime.timezone.utc]


class Plain:
    def __init__(self, n):
        self.number = n % 100
        self.name = None


class Slotted:
    __slots__ = ("first", "second")

    def __init__(self, n):
        self.first = n % 100


class Text(str):
    pass


class Table(dict):
    pass


Point = collections.namedtuple("Point", "x y")


def numbers(n):
    yield n


def numpy_array(n):
    import numpy

    return numpy.full((n % 50 + 2, 7), n, dtype=["f8", "i2", "u1"][n % 3])


def large(n):
    """Every fiftieth is beyond Python's own allocator, and every thousandth is mapped."""
    return 300_000 if n % 1000 == 999 else 900 if n % 50 == 49 else n % 40 + 2


MAKERS = {
    "int": lambda n: 10**6 + n << n % 300,
    "float": lambda n: n + 0.25,
    "complex": lambda n: complex(n, 1),
    "str": lambda n: "aé€\N{SNAKE}"[n % 4] * large(n),
    "bytes": lambda n: b"x" * large(n),
    "bytearray": lambda n: bytearray(b"x") * large(n),
    "array.array": lambda n: array.array("bhid"[n % 4], [0]) * large(n),
    "tuple": lambda n: (None,) * large(n),
    "list": lambda n: [None] * large(n),
    "dict": lambda n: dict.fromkeys(range(n % 200)),
    "set": lambda n: set(range(n % 200)),
    "frozenset": lambda n: frozenset(range(n % 200 + 1)),
    "collections.deque": lambda n: collections.deque([None] * (n % 300)),
    "collections.OrderedDict": lambda n: collections.OrderedDict.fromkeys(range(n % 100)),
    "collections.defaultdict": lambda n: collections.defaultdict(list, {n % 100: None}),
    "datetime.datetime": lambda n: datetime.datetime(2000, 1, 1, tzinfo=ZONES[n % 2]),
    "generator": lambda n: numbers(n % 100),
    "function": lambda n: lambda: None,
    "__main__.Plain": Plain,
    "__main__.Slotted": Slotted,
    "__main__.Text": lambda n: Text("t" * large(n)),
    "__main__.Table": lambda n: Table.fromkeys(range(n % 100)),
    "__main__.Point": lambda n: Point(None, None),
}
if "numpy" in sys.argv:
    MAKERS["numpy.ndarray"] = numpy_array
STOCK = [None] * (COUNT * len(MAKERS))
BRIEF = [None] * COUNT


def plant(count):
    """Nothing else is left behind, since a first round has filled the interpreter's caches."""
    sizes = {}
    for place, (name, make) in enumerate(MAKERS.items()):
        sizes[name] = 0
        for n in range(count):
            STOCK[place * COUNT + n] = make(n)
            # Dead objects wait on free lists, and must not be counted.
            BRIEF[n] = make(n % 40)
        for n in range(count):
            sizes[name] += sys.getsizeof(STOCK[place * COUNT + n])
            BRIEF[n] = None
    # Every instance has a dict up to 3.10, and later one that is asked for it.
    place = list(MAKERS).index("__main__.Plain") * COUNT
    dicts = STOCK[place : place + count : 1 if sys.version_info < (3, 11) else 3]
    sizes["dict"] += sum(sys.getsizeof(vars(each)) for each in dicts)
    counts = {**dict.fromkeys(sizes, count), "dict": count + len(dicts)}
    say({"counts": counts, "sizes": sizes})


gc.disable()
say()
while True:
    plant(int(listen()))
