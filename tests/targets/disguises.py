"""disguises.py DISGUISE [ARGUMENT]: parks after making Python harder to find."""

import atexit
import ctypes
import mmap
import os
import sys

from common import allow_tracing, listen, say, spawn

kept = []


def plain():
    pass


def mapped_twice():
    with open("/proc/self/maps") as maps:
        paths = {
            line.split()[-1] for line in maps if "r-xp" in line and "python" in line.rsplit("/")[-1]
        }
    for path in paths:
        with open(path, "rb") as file:
            for protection in (mmap.PROT_READ, mmap.PROT_READ | mmap.PROT_EXEC):
                kept.append(mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE, protection))


def second_runtime():
    kept.append(ctypes.CDLL(sys.argv[2]))


def forked_in_c():
    """Python is not told, so its thread states describe the parent's threads."""
    spawn("left behind", ctypes.CDLL(None).pause)
    if ctypes.PyDLL(None).fork():
        os.wait()
    allow_tracing()


def shutting_down():
    atexit.register(parked)
    sys.exit()


def parked():
    say(os.getpid())
    listen()


def named_after():
    """Has the frames of functions that claim to be in the files named."""
    call = parked
    for path in sys.argv[2:]:
        namespace = {"call": call}
        exec(compile("def claims(): call()", path, "exec"), namespace)
        call = namespace["claims"]
    if "JAIL" in os.environ:
        os.chroot(os.environ["JAIL"])
    call()


globals()[sys.argv[1]]()
parked()
