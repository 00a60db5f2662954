"""Print the product of a vector with the Hessian of a regularised cross-entropy that ignores some labels."""

import json
import sys

import torch

torch.set_default_dtype(torch.float64)
job = {name: torch.tensor(values) for name, values in json.load(sys.stdin).items()}


def loss(flat):
    w, s = flat[:9].view(3, 3), flat[9]
    logits = (job["X"].view(-1, 3) * job["Scale"] @ w + job["Weights"][:3]).tanh() @ w * s.exp()
    return torch.nn.functional.cross_entropy(logits, job["Labels"].long(), ignore_index=-1) + w.norm()


print(json.dumps(torch.autograd.functional.hvp(loss, job["Weights"][3:], job["Vector"])[1].tolist()))
