"""Threads parked inside every kind of call. Says what sys._current_frames() shows."""

import asyncio
import contextlib
import functools
import sys
import threading
import time

from common import held_lock, say, spawn, traceback_of

arrived = []
never = held_lock()


def park(*_):
    return arrived.append(1) or never.acquire()


def inner_generator():
    yield 1
    yield park()


def outer_generator():
    yield from inner_generator()


def catching():
    try:
        yield
    except KeyError:
        park()


def delegating(inner):
    yield from inner


def thrown_into():
    generator = delegating(delegating(catching()))
    next(generator)
    generator.throw(KeyError)


class Shape:
    def __init__(self, wait=False):
        if wait:
            park()

    @property
    def area(self):
        return park()

    class Inner:
        @staticmethod
        def method():
            def local():
                park()

            local()


def warmed_up_constructor():
    for count in range(1000):
        Shape(count == 999)


def comprehensions():
    return [{key: sum(park() for _ in "a") for key in "b"} for _ in "c"]


# fmt: off
def spanning_lines():
    return max(
        1,
        (2,
         park(
             3,
             4,
         )),
    )


def method_chain():
    return (Shape()
            .Inner
            .method())
# fmt: on


@contextlib.contextmanager
def managed():
    yield
    park()


def leaving_with():
    with managed():
        pass


async def inner_coroutine():
    await asyncio.sleep(0)
    park()


async def outer_coroutine():
    await inner_coroutine()


class Finalized:
    def __del__(self):
        park()


def dropping_local():
    _doomed = Finalized()


def tracer(frame, event, _):
    if event == "line" and frame.f_code.co_name == "traced":
        park()
    return tracer


def traced():
    return 1


def compiled(name, filename, blank_lines=0):
    source = f"def {name}():" + "\n" * (blank_lines + 1) + "    park()\n"
    namespace = {"park": park}
    exec(compile(source, filename, "exec"), namespace)
    return namespace[name]


class Name(str):
    pass


def renamed():
    function = compiled("plain", "plain.py")
    function.__code__ = function.__code__.replace(co_filename=Name("subclass.py"))
    function()


CASES = {
    "generators": lambda: list(outer_generator()),
    "throw": thrown_into,
    "property": lambda: Shape().area,
    "constructor": warmed_up_constructor,
    "comprehensions": comprehensions,
    "spanning lines": spanning_lines,
    "method chain": method_chain,
    "with": leaving_with,
    "coroutines": lambda: asyncio.run(outer_coroutine()),
    "finalizer": dropping_local,
    "trace function": lambda: (sys.settrace(tracer), traced()),
    "through C": lambda: sorted([1], key=functools.partial(park, 1)),
    "far down": compiled("far", "far.py", 70000),
    "latin-1 \xe9": compiled("caf\xe9", "caf\xe9.py"),
    "two bytes 线": compiled("函数", "文件.py"),
    "four bytes \U0001f40d": compiled("\U00020000", "\U0001f40d.py"),
    "str subclass": renamed,
}


def report():
    while len(arrived) < len(CASES) + 1:
        time.sleep(0.01)
    frames = sys._current_frames()
    say(
        {
            thread.name: {"tid": thread.native_id, "frames": traceback_of(frames[thread.ident])}
            for thread in threading.enumerate()
            if thread is not threading.current_thread()
        }
    )


threads = [spawn(name, case) for name, case in CASES.items()]
# Asking for it gives this one a real dict, where the others have inline values.
vars(threads[0])
spawn("reporter", report)
park()
