"""Uses a FUSE file system whose server, a child, counts the interrupts that the kernel sends it.

Run it as root, in a mount namespace of its own. Each line of input is answered with the counts.
"""

import ctypes
import errno
import mmap
import os
import select
import struct
import tempfile
import time

from common import listen, say

LOOKUP, FORGET, GETATTR, OPEN, RELEASE, FLUSH, INIT, INTERRUPT = 1, 2, 3, 14, 18, 25, 26, 36
BATCH_FORGET = 42
PR_SET_PDEATHSIG = 1
REQUEST = struct.Struct("IIQQ")

libc = ctypes.CDLL(None)
interrupts = ctypes.c_int.from_buffer(mmap.mmap(-1, 4))


def attributes(node):
    mode = 0o40777 if node == 1 else 0o100666
    return struct.pack("Q52xII20x", node, mode, 1)


def answer(operation, node):
    """None for one that it does not know. Nothing is cached, so each call reaches the server."""
    return {
        INIT: struct.pack("II56x", 7, 31),
        LOOKUP: struct.pack("Q32x", 2) + attributes(2),
        GETATTR: bytes(16) + attributes(node),
        OPEN: bytes(16),
        FLUSH: b"",
        RELEASE: b"",
    }.get(operation)


def serve(device):
    libc.prctl(PR_SET_PDEATHSIG, 9)
    while True:
        _, operation, unique, node = REQUEST.unpack_from(os.read(device, 1 << 18))
        interrupts.value += operation == INTERRUPT
        if operation in (FORGET, BATCH_FORGET, INTERRUPT):
            continue
        # The kernel withdraws an interrupt that has not been read by the time of the answer.
        time.sleep(0.00005)
        if select.select([device], [], [], 0)[0] and operation != RELEASE:
            interrupts.value += REQUEST.unpack_from(os.read(device, 1 << 18))[1] == INTERRUPT
        body = answer(operation, node)
        error = -errno.ENOSYS if body is None else 0
        os.write(device, struct.pack("IiQ", 16 + len(body or b""), error, unique) + (body or b""))


folder = tempfile.mkdtemp(dir=".")
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0"
if libc.mount(b"test", folder.encode(), b"fuse.test", 0, options.encode()):
    say(False)
    raise SystemExit
if not os.fork():
    serve(device)
os.close(device)


def think():
    return [str(number) for number in range(500)]


say(True)
rounds = 0
while True:
    think()
    os.stat(f"{folder}/file")
    opened = os.open(f"{folder}/file", os.O_WRONLY)
    think()
    os.close(opened)
    rounds += 1
    if select.select([0], [], [], 0)[0]:
        listen()
        say({"rounds": rounds, "interrupts": interrupts.value})
