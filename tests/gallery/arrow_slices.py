"""Each small slice keeps its whole Arrow buffer.

Cause: holder __main__.SAMPLES
Python: data
"""

import pyarrow as pa
from load import repeat

SAMPLES = []


def ingest(number):
    column = pa.repeat(float(number), 12_000)  # ALLOCATES
    SAMPLES.append(column.slice(0, 5))  # CAUSE


repeat(ingest, 40)
