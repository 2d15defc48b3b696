"""Takes a heap snapshot, and finds things in it."""

import json

from harness import memspy, resident_bytes
from pytest import approx

MB = 10**6
PARTS = ["python_objects", "allocator_free", "native_heap", "files", "other"]
NOTHING = {"count": 0, "bytes": 0}


def heap_snapshot(source, *options, **more):
    """Of a target, a process id or a saved snapshot."""
    return json.loads(
        memspy("heap", getattr(source, "pid", source), "--json", *options, **more).stdout
    )


def exact_snapshot(target, *options, **more):
    target.wait_asleep()
    result = heap_snapshot(target, *options, **more)
    assert (result["approximate"], result["partial"]) == (False, False), result["notes"]
    return result


def total(result, name):
    return next((each for each in result["types"] if each["name"] == name), NOTHING)


def holders(result):
    return {each["path"]: each for each in result["holders"]}


def retained_under(result, path):
    """A holder that is large through one child is listed as that child."""
    sizes = [each["bytes"] for each in result["holders"] if each["path"].startswith(path)]
    return max(sizes, default=0)


def resident_parts(target):
    resident = exact_snapshot(target)["resident"]
    kernel = resident_bytes(target)
    assert sum(resident[part] for part in PARTS) == resident["total"] == approx(kernel, abs=MB)
    assert resident["other"] < 4 * MB
    return resident
