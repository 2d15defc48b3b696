"""server.py [port=N] [port6=N] [workers=N] [retitle] [own_sockets] [WORD...]

Listens, forks workers, and says its id and theirs. Any other word is only there to be found.
"""

import ctypes
import os
import signal
import socket
import sys

from common import listen, say

settings = dict(word.partition("=")[::2] for word in sys.argv[1:])


def open_ports():
    families = {"port": socket.AF_INET, "port6": socket.AF_INET6}
    return [
        socket.create_server(("", int(settings[name])), family=family, reuse_port=True)
        for name, family in families.items()
        if name in settings
    ]


def retitle(title):
    """Writes over the arguments, as setproctitle does."""
    with open("/proc/self/stat") as stat:
        start, end = map(int, stat.read().rsplit(")", 1)[1].split()[45:47])
    ctypes.memmove(start, title.ljust(end - start, b"\0"), end - start)


def start_worker():
    ready, is_ready = os.pipe()
    pid = os.fork()
    if not pid:
        if "own_sockets" in settings:
            sockets.extend(open_ports())
        if "retitle" in settings:
            retitle(b"pool \x1b[31m\xff")
        os.write(is_ready, b".")
        signal.pause()
    os.read(ready, 1)
    return pid


sockets = [] if "own_sockets" in settings else open_ports()
say([os.getpid(), *(start_worker() for _ in range(int(settings.get("workers", 0))))])
listen()
