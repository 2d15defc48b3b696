"""Losses are kept as tensors, and each has its autograd graph.

Cause: holder __main__.LOSSES
Python: data
"""

import torch
from load import repeat

torch.set_num_threads(1)
model = torch.nn.Sequential(torch.nn.Linear(128, 128), torch.nn.ReLU(), torch.nn.Linear(128, 1))
LOSSES = []


def validate(number):
    loss = model(torch.randn(64, 128)).mean()  # ALLOCATES
    LOSSES.append(loss)  # CAUSE


repeat(validate, 30)
