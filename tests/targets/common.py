"""What every target shares. Runs on Python 3.8."""

import ctypes
import json
import os
import sys
import threading

PR_SET_PTRACER = 0x59616D61


def allow_tracing():
    """memspy is our sibling, not our parent, and Yama would refuse it."""
    ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_long(-1), 0, 0, 0)


def say(facts=None):
    data = json.dumps(facts).encode() + b"\n"
    while data:
        data = data[os.write(1, data) :]


def listen():
    line = sys.stdin.readline()
    if not line:
        os._exit(0)
    return line.strip()


def spawn(name, function, *arguments):
    thread = threading.Thread(target=function, args=arguments, name=name, daemon=True)
    thread.start()
    return thread


def held_lock():
    lock = threading.Lock()
    lock.acquire()
    return lock


def traceback_of(frame):
    """Outermost first, as [function, file, line]."""
    frames = []
    while frame:
        code = frame.f_code
        frames.append(
            [getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno]
        )
        frame = frame.f_back
    return frames[::-1]


allow_tracing()
