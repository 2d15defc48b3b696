"""Maps a file of a FUSE server that answers no read, and so leaves its own memory map locked.

From then on even its command line cannot be read. The server, a child, says the id.
"""

import ctypes
import mmap
import os
import struct
import sys
import time

from common import listen, say, spawn

LOOKUP, GETATTR, OPEN, READ, INIT = 1, 3, 14, 15, 26
ENOSYS = 38
ATTRIBUTES = struct.pack("<6Q10I", 2, 4096, *[0] * 7, 0o100444, 1, *[0] * 5)
REPLIES = {
    INIT: struct.pack("<4I2H2I", 7, 23, 0, 0, 0, 0, 4096, 0).ljust(64, b"\0"),
    LOOKUP: struct.pack("<4Q2I", 2, 0, 3600, 3600, 0, 0) + ATTRIBUTES,
    GETATTR: struct.pack("<Q2I", 3600, 0, 0) + ATTRIBUTES,
    OPEN: bytes(16),
}


def is_blocked(pid):
    with open(f"/proc/{pid}/stat") as stat:
        return stat.read().rsplit(")", 1)[1].split()[0] == "D"


def serve():
    while True:
        _, opcode, unique = struct.unpack_from("<2IQ", os.read(device, 1 << 20))
        if opcode == READ:
            break
        reply = REPLIES.get(opcode, b"")
        header = struct.pack("<IiQ", 16 + len(reply), 0 if reply else -ENOSYS, unique)
        os.write(device, header + reply)
    os.write(has_read, b".")
    while not is_blocked(os.getppid()):
        time.sleep(0.005)
    say(os.getppid())
    listen()
    os._exit(0)


libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_long
folder = sys.argv[1]
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
assert libc.mount(b"test", folder.encode(), b"fuse.test", 0, options.encode()) == 0
read_began, has_read = os.pipe()
if not os.fork():
    serve()
os.close(device)
arguments = (None, 4096, mmap.PROT_READ, mmap.MAP_PRIVATE, os.open(f"{folder}/a", os.O_RDONLY), 0)
address = libc.mmap(*arguments)
# A read through mem keeps the map locked while it waits. A writer then queues, and all behind it.
spawn("reader", os.pread, os.open("/proc/self/mem", os.O_RDONLY), 1, address)
os.read(read_began, 1)
libc.mmap(*arguments)
