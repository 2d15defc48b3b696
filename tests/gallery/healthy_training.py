"""A training loop that keeps nothing.

Cause: none
Python: data
"""

import torch
from load import repeat

torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(128, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1))
optimizer = torch.optim.Adam(model.parameters())


def step(number):
    optimizer.zero_grad()
    model(torch.randn(256, 128)).mean().backward()
    optimizer.step()


repeat(step, 60)
