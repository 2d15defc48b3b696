"""peak_subject.py RESULT: a pandas job with one peak of memory.

It writes its own account to the file RESULT as JSON: its seconds, its peak, and by how much each
step had raised the resident size at that peak.
"""

import json
import re
import sys
import time
from importlib import import_module
from pathlib import Path
from typing import Any

numpy = import_module("numpy")
pandas = import_module("pandas")

ROWS = 4_000_000
KEYS = 1_000_000


def kernel_size(name: str) -> int:
    found = re.search(rf"{name}:\s+(\d+)", Path("/proc/self/status").read_text())
    assert found
    return int(found[1]) * 1024


def load() -> Any:
    columns = {name: numpy.random.rand(ROWS) for name in "ab"}
    return pandas.DataFrame({"key": numpy.arange(ROWS) % KEYS, **columns})


def label(orders: Any) -> Any:
    """Python runs for each row here, as it does somewhere in most jobs."""
    return orders["key"].map(lambda key: f"customer {key}")


def join(orders: Any) -> Any:
    keys = numpy.arange(4 * KEYS) % KEYS
    return orders.merge(pandas.DataFrame({"key": keys, "c": numpy.random.rand(len(keys))}))


def scale(joined: Any) -> Any:
    return joined[["a", "b", "c"]].to_numpy() * 2


def main(path: str) -> None:
    time.sleep(0.5)
    start, sizes = time.monotonic(), [kernel_size("VmRSS")]
    orders = load()
    sizes.append(kernel_size("VmRSS"))
    labels = label(orders)
    sizes.append(kernel_size("VmRSS"))
    joined = join(orders)
    sizes.append(kernel_size("VmRSS"))
    scale(joined).sum(axis=0)
    sizes.append(kernel_size("VmHWM"))
    del joined, labels
    steps = zip(("load", "label", "join", "scale"), sizes, sizes[1:], strict=False)
    account = {
        "seconds": time.monotonic() - start,
        "peak": sizes[-1],
        "steps": {name: after - before for name, before, after in steps},
    }
    Path(path).write_text(json.dumps(account))


if __name__ == "__main__":
    main(sys.argv[1])
