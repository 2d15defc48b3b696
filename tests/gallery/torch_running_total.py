"""A running total is a tensor, so its graph has every step.

Cause: holder __main__.METER.total
Python: data
"""

import torch
from load import repeat

torch.set_num_threads(1)
model = torch.nn.Linear(128, 1)


class Meter:
    total = 0

    def update(self, number):
        loss = model(torch.randn(64, 128)).mean()  # ALLOCATES
        self.total = self.total + loss  # CAUSE


METER = Meter()
repeat(METER.update, 40)
