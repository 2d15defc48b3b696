"""greenlets.py [busy]: parks greenlets under gevent, and says what their frames are."""

import sys
import threading

import gevent
import gevent.event
import gevent.monkey
from common import say, traceback_of

gevent.monkey.patch_all(thread="busy" not in sys.argv)


def query(table):
    gevent.sleep(1000)


def through_c(table):
    """So that parts of its chain are on the C stack."""
    sorted([table], key=lambda each: list(map(query, [each])))


def deep_in_c(depth, function):
    return list(map(deep_in_c, [depth - 1], [function])) if depth else function()


def crunch(_):
    return sum(n * n for n in range(300))


def work():
    while True:
        sorted(range(50), key=crunch)
        gevent.sleep(0)


def report():
    gevent.sleep(0.05)
    say({each.name: traceback_of(each.gr_frame) for each in named})


class Job(gevent.Greenlet):
    pass


named = [gevent.spawn(query, "users"), Job.spawn(through_c, "orders")]
for each, name in zip(named, ["plain", "job"]):
    each.name = name
crowd = [gevent.spawn(gevent.event.Event().wait) for _ in range(3)]
crowd += [gevent.spawn(query, n) for n in range(200)]
gevent.spawn(lambda: None).join()
if "busy" in sys.argv:
    # The hub then starts these from above frames that are no callers of theirs.
    crowd += [gevent.spawn(deep_in_c, depth, work) for depth in (0, 3)]
else:
    threading.Thread(target=query, args=["logs"], name="patched", daemon=True).start()
gevent.spawn(report)
deep_in_c(5, gevent.event.Event().wait)
