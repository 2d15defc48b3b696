"""native_holders.py SEED KIND...: plants a holder of native memory for each kind, in random order.

It says by how much each raised its anonymous resident size. Work before and between them leaves
stale pointers all over the heap, as in any program that has run for a while.
"""

import ctypes
import gc
import json
import os
import random
import sys
from pathlib import Path

from common import listen, say

MIB = 2**20


def tensors(n):
    import torch

    return [torch.ones(MIB // 4) for _ in range(n)]


def small_tensors(n):
    import torch

    return {key: torch.ones(500) for key in range(400 * n)}


def autograd_chain(n):
    import torch

    weight = torch.ones(4096, requires_grad=True)
    total = torch.zeros(())
    for _ in range(64 * n):
        total = total + (weight * torch.ones(4096)).sum()
    return total


def tensor_view(n):
    import torch

    return torch.ones(n * MIB // 4)[:10].detach()


def images(n):
    from PIL import Image

    return [Image.new("RGBA", (512, 512), "red") for _ in range(n)]


def xml_tree(n):
    from lxml import etree

    root = etree.Element("r")
    for _ in range(2000 * n):
        etree.SubElement(root, "a", b="1").text = "text"
    return root


def messages(n):
    from google.protobuf import struct_pb2

    made = [struct_pb2.ListValue() for _ in range(10 * n)]
    for message in made:
        message.extend(["x" * 1000] * 90)
    return made


def tls_contexts(n):
    import ssl

    return [ssl.create_default_context() for _ in range(n)]


def database(n):
    import sqlite3

    connection = sqlite3.connect(":memory:")
    connection.execute("create table t (a)")
    connection.executemany("insert into t values (?)", (["x" * 1000] for _ in range(1000 * n)))
    return connection


def validators(n):
    from pydantic_core import SchemaValidator, core_schema

    field = core_schema.typed_dict_field(core_schema.str_schema(max_length=9))
    schema = core_schema.typed_dict_schema({f"field_{k}": field for k in range(200)})
    return [SchemaValidator(schema) for _ in range(10 * n)]


def compressors(n):
    import zlib

    made = [zlib.compressobj() for _ in range(4 * n)]
    for each in made:
        each.compress(os.urandom(200_000))
    return made


def arrow_table(n):
    import pyarrow as pa

    return pa.table({name: pa.repeat(1.5, n * MIB // 32) for name in "abcd"})


def arrow_slice(n):
    import pyarrow as pa

    return pa.repeat(1.5, n * MIB // 8).slice(5000, 10)


def arrow_arrays(n):
    import pyarrow as pa

    return [pa.repeat(1.5, 2000) for _ in range(64 * n)]


def strings(n):
    import pandas as pd
    import pyarrow as pa

    return pd.DataFrame({"s": pd.Series(pa.repeat("x" * 120, n * MIB // 128), dtype="str")})


def polars_frame(n):
    import polars as pl

    return pl.select(pl.int_range(n * MIB // 8).alias("a"))


def polars_series(n):
    import polars as pl

    return [pl.Series([1.5] * 2000) for _ in range(64 * n)]


def addresses(n):
    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p
    return [ctypes.memset(libc.malloc(50_000), 1, 50_000) for _ in range(21 * n)]


def anonymous():
    """Resident bytes, after the allocators have given back what they can."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    if "pyarrow" in sys.modules:
        sys.modules["pyarrow"].default_memory_pool().release_unused()
    return int(Path("/proc/self/status").read_text().split("RssAnon:")[1].split()[0]) * 1024


seed, *kinds = sys.argv[1:]
random.seed(seed)
random.shuffle(kinds)
makers = {kind: globals().pop(kind) for kind in kinds}
truth = {}
for kind, make in makers.items():
    for other in random.sample(kinds, min(3, len(kinds))) + [kind]:
        if other != "addresses":
            makers[other](1)
    json.loads(json.dumps([{"a": "b" * random.randrange(3000)} for _ in range(300)]))
    before = anonymous()
    globals()[kind.upper()] = make(50)
    truth[kind.upper()] = anonymous() - before
while True:
    say(truth)
    listen()
