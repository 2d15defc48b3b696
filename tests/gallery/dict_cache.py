"""A cache with a key that never comes twice.

Cause: holder __main__.ORDERS
"""

from load import repeat

ORDERS = {}
IN_FLIGHT = {}


class Order:
    def __init__(self, number):
        self.id = f"order-{number}"
        self.lines = [{"sku": f"{number}-{line}", "cents": line} for line in range(6)]  # ALLOCATES


def place(order):
    ORDERS[order.id] = order  # CAUSE


def serve(number):
    IN_FLIGHT[number] = order = Order(number)
    place(order)
    del IN_FLIGHT[number]


repeat(serve, 300)
