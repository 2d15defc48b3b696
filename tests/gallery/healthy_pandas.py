"""Groups and joins a new frame for each batch.

Cause: none
Python: data
"""

import numpy as np
import pandas as pd
from load import repeat


def summarize(number):
    frame = pd.DataFrame(np.random.randint(0, 50, (60_000, 3)), columns=["key", "a", "b"])
    return frame.merge(frame.groupby("key").mean(), on="key").describe()


repeat(summarize, 10)
