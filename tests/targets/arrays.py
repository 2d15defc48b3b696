"""Waits with arrays, tensors and frames of the libraries in argv, and says how they should look."""

import collections
import random
import sys
import types
import warnings

import numpy as np
from common import listen, say

warnings.simplefilter("ignore")
NUMPY = tuple(map(int, np.__version__.split(".")[:2]))


def name_of(value):
    return f"{type(value).__module__}.{type(value).__qualname__}"


def bare(value):
    return value, f"<{name_of(value)} object at {id(value):#x}>"


def namesake(real, **attributes):
    value = type(real.__name__, (), {"__module__": real.__module__})()
    vars(value).update(attributes)
    return value


def array(value, dtype=None):
    return value, f"<{name_of(value)} shape={value.shape} dtype={dtype or value.dtype}>"


def numpy_arrays():
    class Grid(np.ndarray):
        pass

    grid, text = array(np.zeros((3, 4)))
    dtypes = [*"?bHiqLefgFDO", "S3", "U5", "V7", ">f8", ">U2", "M8", "M8[ns]", "m8[25s]", ">M8[D]"]
    record = [("a", "i4"), ("it's", ">f8", (2, 3)), ("c", [("d", "?"), ("e", "O"), ("f", "S2")])]
    wide = [(f"f{n:03}", "u1") for n in range(500)]
    views = grid.T, grid[::2, 1], grid.view(Grid), np.ma.array(grid), np.broadcast_to(1, (10**12,))
    slots = {"__module__": "builtins", "__slots__": tuple("abcdefghij")}
    yield from map(array, [*views, np.array(1), np.zeros((0, 2)), np.zeros((1,) * 32)])
    yield from (array(np.zeros(2, dtype)) for dtype in [*dtypes, record, "M8[s],u1,U1"])
    yield array(np.zeros(1, wide), f"{str(wide[:13])[:-1]}, ... (487 more)]")
    if NUMPY >= (2, 0):
        yield array(np.array(["a"], "T"), "StringDType")
    yield {"k": [grid]}, f"{{'k': [{text}]}}"
    yield types.SimpleNamespace(grid=grid), f"<types.SimpleNamespace grid={text}>"
    yield bare(namesake(np.ndarray))
    impostor = type("numpy.ndarray", (), slots)()
    yield impostor, f"<numpy.ndarray object at {id(impostor):#x}>"


def numpy_scalars():
    class Weight(np.float32):
        pass

    yield from [
        (np.True_, "np.True_"),
        (np.False_, "np.False_"),
        (np.int8(-128), "np.int8(-128)"),
        (np.int64(3), "np.int64(3)"),
        (np.uint64(2**64 - 1), "np.uint64(18446744073709551615)"),
        (np.float16(0.1), "np.float16(0.1)"),
        (np.float32(1.5), "np.float32(1.5)"),
        (np.float64(2), "np.float64(2.0)"),
        (np.complex64(0.1 - 2j), "np.complex64(0.1-2j)"),
        (np.complex128(2j), "np.complex128(2j)"),
        (np.str_("a"), "np.str_('a')"),
        (np.bytes_(b"a"), "np.bytes_(b'a')"),
        (np.datetime64("2026-03-01"), "np.datetime64('2026-03-01')"),
        (np.datetime64("NaT", "ns"), "np.datetime64('NaT','ns')"),
        (np.datetime64(2**62, "D"), f"np.datetime64({2**62},'D')"),
        (np.timedelta64(-5, "10s"), "np.timedelta64(-5,'10s')"),
        (Weight(2), "Weight(2.0)"),
        bare(namesake(np.float32)),
    ]
    if NUMPY < (2, 3):  # It prints floats otherwise.
        return
    chance = random.Random(1)
    edges = [0, -0.0, 1e-4, 999, 1e3, 1e6, 65504, 3.4028235e38, np.inf, np.nan]
    values = [kind(each) for kind in (np.float16, np.float32, np.complex64) for each in edges]
    values += [np.float32(2.0**n) for n in range(-149, 128)]
    values += [np.float16(2.0**n) for n in range(-24, 16)]
    for dtype in "f2", "f4", "f8", "c8", "c16", "i2", "u4", "M8[ns]":
        values += list(np.frombuffer(bytes(chance.getrandbits(8) for _ in range(320)), dtype))
    for unit in [*"YMDhms", "ms", "us"]:
        values += [np.datetime64(count, unit) for count in (-1001, 0, 1234)]
    yield from ((value, repr(value)) for value in values)


def pandas_values():
    import pandas as pd

    class Table(pd.DataFrame):
        pass

    def dtype_of(value):
        by_class = pd.DatetimeTZDtype, pd.PeriodDtype, pd.SparseDtype, pd.ArrowDtype
        return type(value).__name__ if isinstance(value, by_class) else value.name

    def frame(value):
        counts = collections.Counter(map(dtype_of, value.dtypes))
        ranked = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        shown = ", ".join(f"{name}: {count}" for name, count in ranked)
        dtypes = f" dtypes={{{shown}}}" if shown else ""
        return value, f"<{name_of(value)} shape={value.shape}{dtypes}>"

    def vector(value):
        dtype = "" if isinstance(value, pd.MultiIndex) else f" dtype={dtype_of(value.dtype)}"
        name = "" if value.name is None else f" name={value.name!r}"
        return value, f"<{name_of(value)} length={len(value)}{dtype}{name}>"

    days = pd.date_range("2026-03-01", periods=3)
    indexes = [
        *(pd.RangeIndex(9, 0, -3), pd.Index([1.5, 2, 3], name=("a", 1)), pd.Index(list("abc"))),
        *(days, days.tz_localize("UTC"), days - days[0], days.to_period(), pd.interval_range(0, 3)),
        *(pd.CategoricalIndex(list("aab")), pd.MultiIndex.from_product([[1], list("abc")])),
        *(pd.Index([1, 0, None], dtype=each) for each in ("UInt8", "Float64", "boolean", "string")),
    ]
    plain = pd.DataFrame({"a": [1, 2, 3], "b": 0.5, "c": 1.5, "d": "x", "e": days, "f": days})
    grown = plain.copy()
    for number in range(150):
        grown[f"n{number}"] = number
    del grown["b"]
    yield from map(vector, indexes)
    yield from (vector(pd.Series(each.to_flat_index(), index=each)) for each in indexes)
    yield from map(vector, [plain["a"], plain.iloc[0], plain["a"].astype("Sparse[int]")])
    yield from (frame(pd.DataFrame({"v": each.to_flat_index()}, index=each)) for each in indexes)
    yield from (frame(pd.DataFrame(np.zeros((2, 3)), columns=each)) for each in indexes)
    yield from map(frame, [plain, grown, plain.T, plain[:0], plain.convert_dtypes(), Table(plain)])
    yield frame(pd.DataFrame())
    yield bare(object.__new__(pd.DataFrame))
    yield bare(object.__new__(pd.Series))
    fake = namesake(pd.RangeIndex, _range=range(3))
    yield fake, f"<{name_of(fake)} _range=range(0, 3)>"
    looped = pd.Series([0.5])
    vars(looped)["_name"] = looped
    opening = f"<{name_of(looped)} length=1 dtype=float64 name="
    yield looped, f"{opening}{opening}...>>"


def torch_values():
    import torch

    class Marked(torch.Tensor):
        pass

    def tensor(value):
        dtype = str(value.dtype)[len("torch.") :]
        shape = tuple(value.shape)
        return value, f"<{name_of(value)} shape={shape} dtype={dtype} device={value.device}>"

    grid = torch.zeros(3, 4)
    dtypes = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float64 complex64 complex128"
    dtypes += " uint16 uint64 float8_e4m3fn float8_e5m2"
    yield from map(tensor, [grid, grid.T, grid[1:, 2], grid.to_sparse(), grid.as_subclass(Marked)])
    yield from (tensor(torch.zeros(shape)) for shape in [(), (0, 2), (2,) * 5, (1, 2, 3, 1, 2, 3)])
    yield from map(tensor, [torch.nn.Parameter(grid), torch.empty(10**6, 10**6, device="meta")])
    for name in dtypes.split():
        if hasattr(torch, name):
            yield tensor(torch.empty(2, dtype=getattr(torch, name)))
    yield bare(torch.nested.nested_tensor([torch.zeros(2), torch.zeros(3)]))
    yield bare(namesake(torch.Tensor))


def wait():
    say(expected)
    listen()


cases = [*numpy_arrays(), *numpy_scalars()]
for library in sys.argv[1:]:
    cases += {"pandas": pandas_values, "torch": torch_values}[library]()
expected = {f"v{n}": text for n, (_, text) in enumerate(cases)}
exec(f"def hold({', '.join(expected)}): wait()")
globals()["hold"](*(value for value, _ in cases))
