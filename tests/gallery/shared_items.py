"""Each event is in a list and in an index, so that neither holds it alone.

Cause: holder __main__.[EB][VY]*
"""

from load import repeat

EVENTS = []
BY_ID = {}


def record(number):
    event = {"id": number, "body": "x" * 2000 + str(number)}  # ALLOCATES
    EVENTS.append(event)  # CAUSE
    BY_ID[number] = event  # CAUSE


repeat(record, 200)
