"""Unmaps a changed file of a FUSE server that answers no write, with its memory map locked.

From then on even its command line cannot be read. The server, a child, says the id.
"""

import ctypes
import errno
import mmap
import os
import struct
import sys

from common import listen, say

LOOKUP, GETATTR, OPEN, READ, WRITE, INIT = 1, 3, 14, 15, 16, 26
MAP_FIXED = 0x10
ATTRIBUTES = struct.pack("QQ44xII20x", 2, mmap.PAGESIZE, 0o100666, 1)
REPLIES = {
    INIT: struct.pack("II56x", 7, 31),
    LOOKUP: struct.pack("Q32x", 2) + ATTRIBUTES,
    GETATTR: bytes(16) + ATTRIBUTES,
    OPEN: bytes(16),
    READ: bytes(mmap.PAGESIZE),
}


def serve():
    while True:
        _, operation, unique = struct.unpack_from("IIQ", os.read(device, 1 << 20))
        if operation == WRITE:
            say(os.getppid())
            listen()
        reply = REPLIES.get(operation, b"")
        error = 0 if reply else -errno.ENOSYS
        os.write(device, struct.pack("IiQ", 16 + len(reply), error, unique) + reply)


libc = ctypes.CDLL(None)
folder = sys.argv[1]
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
assert libc.mount(b"test", folder.encode(), b"fuse.test", 0, options.encode()) == 0
if not os.fork():
    serve()
os.close(device)
page = mmap.mmap(os.open(f"{folder}/a", os.O_RDWR), mmap.PAGESIZE)
page[0] = 1
# munmap would let readers in before it waits for the write. A mapping over the old one does not.
address = ctypes.byref(ctypes.c_char.from_buffer(page))
flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED
libc.mmap(address, mmap.PAGESIZE, mmap.PROT_READ, flags, -1, ctypes.c_long(0))
