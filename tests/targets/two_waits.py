"""Sleeps in one function and then in the other, changing at each line that it is told."""

from common import listen, say


def first():
    say("first")
    listen()


def second():
    say("second")
    listen()


while True:
    first()
    second()
