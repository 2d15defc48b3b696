"""Holds enough objects of many kinds for each stage of a heap snapshot to be shared by threads."""

import collections
import gc
import random

from common import listen, say

COUNT = 8000


class Order:
    def __init__(self, number):
        self.number = number + 1000
        self.name = f"order {number} é"
        self.prices = [number / 2, (number, bytes(number % 50))]


def pages(order):
    yield order


def holding(order):
    return lambda: order


KINDS = [
    pages,
    holding,
    lambda order: {order.name: order},
    lambda order: {order},
    lambda order: collections.deque([order]),
    lambda order: collections.OrderedDict(order=order),
    lambda order: (order, bytearray(30)),
    lambda order: type("Made", (Order,), {})(order.number) if order.number % 100 == 7 else order,
]

gc.disable()
ORDERS = [Order(number) for number in range(COUNT)]
WRAPPED = [KINDS[number % len(KINDS)](order) for number, order in enumerate(ORDERS)]
random.Random(0).shuffle(WRAPPED)
say({"orders": COUNT})
listen()
