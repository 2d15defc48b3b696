"""A frame is replaced with a longer one for each batch.

Cause: holder __main__.STORE.frame*
Python: data
"""

import numpy as np
import pandas as pd
from load import repeat


class Store:
    def __init__(self):
        self.frame = pd.DataFrame(np.ones((1, 4)))

    def add(self, number):
        batch = pd.DataFrame(np.ones((2500, 4)))
        self.frame = pd.concat([self.frame, batch], ignore_index=True)  # CAUSE


STORE = Store()
repeat(STORE.add, 12)
