"""At each line of input, serves that many requests with the extension in careless.c."""

import gc

import careless
from common import listen, say


class Connection:
    def __init__(self):
        self.buffer = bytearray(10_000)
        self.channel = careless.Channel(self.on_event)

    def on_event(self):
        pass


def log_request():
    message = bytes(5000)
    return careless.caller_line(), len(message)


def log_reply():
    return careless.caller_line()


def serve(count):
    for n in range(count):
        Connection()
        log_request()
        if n % 2:
            log_reply()


# These are in use, and so no leak.
OPEN = [Connection() for _ in range(30)]
while True:
    gc.collect()
    say()
    serve(int(listen()))
