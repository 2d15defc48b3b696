"""Sleepers that the ticks leave out keep all their time, and are noticed as soon as they wake."""

import re
import time
from collections import Counter, defaultdict

import pytest
from harness import names, stacks_in, wait_sampling

JOBS = ["nothing", "in_python", "in_c", "start_thread", "fork"]
# Long enough for tripwires to be set, and for the ticks to start leaving the sleepers out.
REST = 0.7


def by_thread(stacks):
    found = defaultdict(Counter)
    for stack, count in stacks.items():
        tid = int(re.search(r"\d+", stack[1].function)[0])
        for name in set(names(stack)):
            found[tid][name] += count
    return found


@pytest.mark.pythons(test=lambda python: python.origin == "system" or python.minor in (8, 14))
@pytest.mark.parametrize(("kind", "count"), [("threads", 700), ("workers", 24)])
def test_sleepers_keep_their_time(python, start, background, kind, count):
    target = start(python, "mostly_idle.py", kind, count, start_new_session=True)
    recording = background("attach", target.pid, "-s", "--mode", "wall", "-o", "a.mspy")
    wait_sampling(recording)
    woken = {}
    for job in JOBS:
        time.sleep(REST)
        woken[job] = (target.ask(job), time.monotonic())
    time.sleep(REST)
    end = time.monotonic()
    recording.terminate()
    recording.communicate()

    threads = by_thread(stacks_in("a.mspy", "-s", "-t"))
    for job, (tid, woke_at) in woken.items():
        assert threads[tid]["second_wait"] >= (end - woke_at - REST / 2) * 100, job
    assert threads[woken["in_python"][0]]["in_python"] >= 20
    assert threads[woken["in_c"][0]]["in_c"] >= 1
    assert sum(each["newcomer"] > 0 for each in threads.values()) == 2
    untouched = [each["first_wait"] for each in threads.values() if not each["second_wait"]]
    untouched = [ticks for ticks in untouched if ticks]
    assert len(untouched) == count - len(JOBS)
    assert untouched == pytest.approx([threads[target.pid]["<module>"]] * len(untouched), abs=5)
