"""Makes system calls that a signal would cut short, between short runs of Python.

Each line of input is answered with the rounds so far, and the calls that went wrong. The peers are
other processes, and check every byte.
"""

import collections
import ctypes
import mmap
import os
import select
import socket
import tempfile

from common import listen, say

DATA = bytes(range(251)) * 1200
HALVES = [DATA[:100_001], DATA[100_001:]]
faults = collections.Counter()
peers = []


def start_peer(ours, theirs, work):
    pid = os.fork()
    if not pid:
        for fd in [*peers_ends, ours]:
            os.close(fd)
        try:
            work(theirs)
        finally:
            os._exit(0)
    os.close(theirs)
    peers.append(pid)
    peers_ends.append(ours)
    return ours


def check_stream(fd):
    with open(fd, "rb") as stream:
        while stream.read(len(DATA)) == DATA:
            pass


def feed_stream(fd):
    with open(fd, "wb") as stream:
        while True:
            stream.write(DATA)


def feed_datagrams(fd):
    while True:
        os.write(fd, b"datagram")


def connected(work, kind=socket.SOCK_STREAM):
    ours, theirs = socket.socketpair(type=kind)
    return socket.socket(fileno=start_peer(ours.detach(), theirs.detach(), work))


def over_tcp(work):
    with socket.create_server(("127.0.0.1", 0)) as server:
        ours = socket.create_connection(server.getsockname())
        ours.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return socket.socket(fileno=start_peer(ours.detach(), server.accept()[0].detach(), work))


peers_ends = []
pipe = start_peer(*reversed(os.pipe()), check_stream)
unix, tcp = connected(check_stream), over_tcp(check_stream)
incoming = connected(feed_stream)
datagrams = connected(feed_datagrams, socket.SOCK_SEQPACKET)
zero = os.open("/dev/zero", os.O_RDONLY)
file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
file.write(DATA)
holding_gil = ctypes.PyDLL(None)


def write_after_munmap():
    """memspy interrupts a thread in munmap, and may do so a moment too late."""
    mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()
    return os.write(pipe, DATA) == len(DATA)


CALLS = {
    "write after munmap": write_after_munmap,
    "write": lambda: os.write(pipe, DATA) == len(DATA),
    "write with the GIL": lambda: holding_gil.write(pipe, DATA, len(DATA)) == len(DATA),
    "writev": lambda: os.writev(pipe, HALVES) == len(DATA),
    "send": lambda: unix.send(DATA) == len(DATA),
    "sendmsg": lambda: unix.sendmsg(HALVES) == len(DATA),
    "sendfile": lambda: os.sendfile(tcp.fileno(), file.fileno(), 0, len(DATA)) == len(DATA),
    "recv": lambda: incoming.recv(len(DATA), socket.MSG_WAITALL) == DATA,
    "recvmsg": lambda: incoming.recvmsg(len(DATA), 0, socket.MSG_WAITALL)[0] == DATA,
    "datagram": lambda: datagrams.recv(100, socket.MSG_WAITALL) == b"datagram",
    "getrandom": lambda: holding_gil.getrandom(random_bytes, 20_000, 0) == 20_000,
    "zero": lambda: len(os.read(zero, len(DATA))) == len(DATA),
}
random_bytes = ctypes.create_string_buffer(20_000)


def think():
    return [str(number) for number in range(1500)]


say()
rounds = 0
while True:
    for name, call in CALLS.items():
        think()
        try:
            faults[name] += not call()
        except OSError:
            faults[name] += 1
    rounds += 1
    if select.select([0], [], [], 0)[0]:
        listen()
        faults["bytes"] = sum(
            os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
            for pid in peers
        )
        say({"rounds": rounds, "faults": +faults})
