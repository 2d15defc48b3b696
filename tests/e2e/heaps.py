"""Takes a heap snapshot, and finds things in it."""

import json

from harness import memspy

MB = 10**6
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
