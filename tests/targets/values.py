"""Waits in functions that have variables of every kind, and says how Python prints them."""

import collections
import datetime
import decimal
import enum
import pathlib
import random
import struct
import sys
import types
import uuid

from common import listen, say, spawn

Point = collections.namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = "r"


class Level(enum.IntEnum):
    HIGH = 3


class User:
    def __init__(self, name, friend=None):
        self.name = name
        self.friend = friend

    def greet(self):
        pass


class Slotted:
    __slots__ = ("a", "unset")


class Mixed(Slotted):
    pass


class Names(list):
    pass


class Folder(pathlib.PosixPath):
    pass


class Key(uuid.UUID):
    pass


def paths():
    """repr() would store their text, so a twin says it."""

    def make():
        chance = random.Random(1)
        pieces = ["", ".", "..", "/", "//", "///", "a", "b/", "./c", "it's", '"', "\\", "é\n\udc80"]
        path = pathlib.Path("/srv/a b")
        return [
            *(path, path / "c", (path / "c").parent, Folder("x"), [pathlib.Path()]),
            *(pathlib.PurePosixPath(*chance.choices(pieces, k=3)) for _ in range(100)),
        ]

    long = pathlib.Path("é\t", "x" * 300)
    return [
        *zip(make(), map(repr, make())),
        *((path, repr(path)) for path in make()[:4]),
        (long, f"PosixPath('é\\t/{'x' * 197}'... (303 characters))"),
    ]


def namesakes():
    """They have the names and the attributes of the real classes, or else no content."""
    for real in uuid.UUID, pathlib.PurePath:
        name = f"{real.__module__}.{real.__name__}"
        fake = type(real.__name__, (), {"__module__": real.__module__})()
        vars(fake).update(int=1, _parts=[], _raw_paths=[])
        yield fake, f"<{name} int=1, _parts=[], _raw_paths=[]>"
        empty = object.__new__(real)
        yield empty, f"<{name} object at {id(empty):#x}>"


def as_python_prints():
    chance = random.Random(1)
    looped, nested = [1], {}
    looped.append(looped)
    nested["self"] = nested
    gapped = dict.fromkeys(range(300))
    for key in range(297):
        del gapped[key]
    return [
        *(None, True, False, ..., NotImplemented),
        *(0, -1, 2**30, -(2**64), 10**9, 10**18, 7**1000, -(10**500)),
        *(0.0, -0.0, 1.5, 0.1, 1e15, 1e16, 1e-4, 1e-5, 2.0**-44, 5e-324, 1e23, 123456.789),
        *(float("inf"), float("-inf"), float("nan"), 1 + 2j, 2.5j, complex(-0.0, -1)),
        *(2.0**n for n in range(-1070, 1023, 7)),
        *(struct.unpack("d", struct.pack("Q", chance.getrandbits(64)))[0] for _ in range(300)),
        *(
            "",
            "it's",
            "\"both\" 'kinds'",
            "a\\b\n\t\r\0\x1b[2J\x7f",
            "é\xa0\xad",
            "日本\u202e\u200b",
        ),
        *("😀\U000e0001", "\udc80\ud800", b"", b"it's\xff\n", bytearray(b"abcdef")[2:]),
        *([], (), (1,), (1, "a"), {}, {"a": [1, {2: (3,)}]}, set(), {1, 2, 3}, frozenset({4})),
        *(frozenset(), looped, nested, gapped, range(3), range(9, 0, -2), Point(1, "y")),
        *(collections.deque(), collections.defaultdict(list, a=[1]), collections.Counter("aa")),
        *(Colour.RED, Level.HIGH, ValueError("bad", 2), KeyError(), int, User, User.greet),
        datetime.date(2026, 3, 1),
        datetime.datetime(2026, 3, 1, 4, 5),
        datetime.datetime(2026, 3, 1, 4, 5, 0, 70000),
        *(datetime.time(4, 5), datetime.time(0, 0, 1, 2), datetime.timedelta()),
        *(datetime.timedelta(seconds=-1), datetime.timedelta(milliseconds=1500)),
        *map(decimal.Decimal, ["0", "-0.00", "19.99", "1e3", "0.000001", "1.5e-7", "100", "-Inf"]),
        *map(decimal.Decimal, ["NaN", "sNaN12", "1" + "0" * 40 + ".5"]),
        *(generator(0), (n for n in "a"), len, [].append),
        *(uuid.UUID(int=0), uuid.UUID(int=2**128 - 1), Key(int=chance.getrandbits(128))),
        rotated(),
    ]


def rotated():
    """Its items lie across two blocks."""
    queue = collections.deque(range(40), None)
    queue.rotate(7)
    return queue


def otherwise():
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    lonely, mixed, opened, bare = User("a"), Mixed(), User("o"), object()
    lonely.friend = lonely
    mixed.a, mixed.b = 1, 2
    vars(opened)["extra"] = 1
    last, error = User("c"), ValueError("bad")
    error.status = 500
    recent = collections.OrderedDict.fromkeys(range(200000), 1)
    for key in range(199950, 200000)[::-1]:
        recent.move_to_end(key, last=False)
    first = repr(dict.fromkeys(range(199950, 199986), 1))
    return [
        (error, "ValueError('bad', status=500)"),
        (wait.__code__, f"<code object wait at {id(wait.__code__):#x}>"),
        (recent, f"OrderedDict({first[:-1]}, ... (199964 more)}})"),
        (User("ann"), "<__main__.User name='ann', friend=None>"),
        (lonely, "<__main__.User name='a', friend=<__main__.User ...>>"),
        (opened, "<__main__.User name='o', friend=None, extra=1>"),
        (mixed, "<__main__.Mixed a=1, b=2>"),
        (
            User("a", User("b", last)),
            "<__main__.User name='a', friend=<__main__.User name='b', "
            f"friend=<__main__.User object at {id(last):#x}>>>",
        ),
        (last.greet, "<bound method User.greet of <__main__.User name='c', friend=None>>"),
        (bare, f"<object object at {id(bare):#x}>"),
        (types.CellType(5), "<cell: 5>"),
        (types.CellType(), "<cell: empty>"),
        (ordered, "OrderedDict({'b': 2, 'a': 1})"),
        (Names([1]), "Names([1])"),
        (sys, "<module 'sys'>"),
        ([[[[[[[1]]]]]]], "[[[[[[...]]]]]]"),
        ("x" * 10**6, f"'{'x' * 200}'... (1000000 characters)"),
        (bytes(300), "b'" + "\\x00" * 200 + "'... (300 bytes)"),
        (list(range(10**6)), repr(list(range(50)))[:-1] + ", ... (999950 more)]"),
        (
            dict.fromkeys(range(10**6), 1),
            repr(dict.fromkeys(range(50), 1))[:-1] + ", ... (999950 more)}",
        ),
        (10**2000, "1" + "0" * 999 + "... (2001 digits)"),
        (-(2**1000000), "<negative int of 1000001 bits>"),
    ]


def outer(argument, *rest, shared="cell", **more):
    gone = 1
    del gone

    def inner(own):
        for item in generator(own):
            return shared, item

    return inner(2)


def generator(number):
    yield [wait() for _ in "a"]


def wait():
    say(expected)
    listen()


def churn():
    """The two always agree, though each is replaced all the time."""
    number = 0
    while True:
        number += 1
        pair = [str(number) * 3, {"n": number * 10**20}]
        shared[0] = (len(pair), [number], [str(number)])


def sleep_with(box):
    wait()


if sys.argv[1:] == ["busy"]:
    expected, shared = None, [None]
    spawn("churn", churn)
    while not shared[0]:
        pass
    sleep_with(shared)

cases = [(value, repr(value)) for value in as_python_prints()] + otherwise()
cases += [*paths(), *namesakes()]
expected = {f"v{n}": text for n, (_, text) in enumerate(cases)}
exec(f"def hold({', '.join(expected)}): outer('first', 1, key=None)")
globals()["hold"](*(value for value, _ in cases))
