"""A heap snapshot is the same with any number of threads. scripts/check-threads runs this too."""

import os

from heaps import exact_snapshot, total

# The other keys have times, or sizes that change as other processes map the same files.
RESULTS = ["objects", "copied_bytes", "types", "holders", "suspects", "arenas", "notes"]


def results_with(threads, target, *options):
    environment = {**os.environ, "MEMSPY_HEAP_THREADS": str(threads)}
    snapshot = exact_snapshot(target, *options, env=environment)
    return {key: snapshot[key] for key in RESULTS}


def test_threads_do_not_change_the_result(python, start):
    target = start(python, "mixed_heap.py")
    alone = results_with(1, target)
    assert total(alone, "__main__.Order")["count"] == target.facts["orders"]
    assert results_with(4, target) == alone


def test_threads_do_not_change_the_result_with_malloc(system_python, start):
    target = start(system_python, "mixed_heap.py", env={"PYTHONMALLOC": "malloc"})
    assert results_with(3, target, "--strings") == results_with(1, target, "--strings")
