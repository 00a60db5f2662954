"""Train a net with a BatchNorm through ragged batches in PyTorch, and print its state and losses."""

import json
import sys

import torch
from torch import nn

torch.set_default_dtype(torch.float64)
job = json.load(sys.stdin)
net = nn.Sequential(nn.Linear(3, 4, bias=False), nn.BatchNorm1d(4, affine=False), nn.Tanh(), nn.Linear(4, 1))
nn.utils.vector_to_parameters(torch.tensor(job["Start"]), net.parameters())
groups = [
    {"params": [net[0].weight]},
    {"params": [net[3].weight], "lr": 0.03},
    {"params": [net[3].bias], "lr": 0.03, "weight_decay": 0},
]
optimiser = torch.optim.AdamW(groups, lr=0.01, weight_decay=0.1)
x, y = torch.tensor(job["X"]).view(-1, 3), torch.tensor(job["Y"]).view(-1, 1)
losses = []
for _ in range(4):
    for inputs, targets in zip(x.split(5), y.split(5), strict=True):
        optimiser.zero_grad()
        loss = nn.functional.mse_loss(net(inputs), targets)
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
weights = nn.utils.parameters_to_vector(net.parameters()).tolist()
print(json.dumps(weights + net[1].running_mean.tolist() + losses))
