"""Per-example terms of a tanh net. violin is given the plain formulas; the peers use their structure, by hand.

ntk:LAYER SIZES:ROWS       the empirical neural tangent kernel, for one output
clipped:LAYER SIZES:ROWS   the norms of each row's gradient of its squared error, and the sum of those gradients clipped to 1
"""

from collections.abc import Sequence
from types import ModuleType
from typing import Protocol

import calls
import training
from harness import Array, Case, layers, normal
from taylor import Tensor, Ways, available, total

if training.installed("jax"):
    import jax.numpy as jnp
if training.installed("torch"):
    import torch

DEFAULTS = ["ntk:64,512,512,1:128", "clipped:784,512,512,10:128"]


def forward(xp: ModuleType, params: Sequence[Tensor], x: Tensor) -> tuple[list[Tensor], Tensor]:
    """The input of each layer, and the net's output."""
    inputs = [x]
    for w, b in zip(params[:-2:2], params[1:-2:2]):
        inputs.append(xp.tanh(inputs[-1] @ w.T + b))
    return inputs, inputs[-1] @ params[-2].T + params[-1]


def backward(params: Sequence[Tensor], inputs: Sequence[Tensor], last: Tensor) -> list[Tensor]:
    """The cotangent of each layer's output. A row's gradient in a weight is its outer product with the input."""
    cotangents = [last]
    for w, a in zip(params[-2:0:-2], inputs[:0:-1]):
        cotangents.insert(0, (cotangents[0] @ w) * (1 - a * a))
    return cotangents


def structured_ntk(xp: ModuleType, arrays: Sequence[Tensor]) -> list[Tensor]:
    params, x = arrays[:-1], arrays[-1]
    inputs, out = forward(xp, params, x)
    return [total((d @ d.T) * (a @ a.T + 1) for a, d in zip(inputs, backward(params, inputs, xp.ones_like(out))))]


def ghost_clipping(xp: ModuleType, arrays: Sequence[Tensor]) -> list[Tensor]:
    """Ghost norms, and then the sum from the same cotangents, with no second reverse pass."""
    params, x, y = arrays[:-2], arrays[-2], arrays[-1]
    inputs, out = forward(xp, params, x)
    cotangents = backward(params, inputs, 2 * (out - y))
    norms = xp.sqrt(total((d * d).sum(1) * ((a * a).sum(1) + 1) for a, d in zip(inputs, cotangents)))
    results = [norms]
    for a, d in zip(inputs, cotangents):
        scaled = d / xp.clip(norms, 1, None)[:, None]
        results += [scaled.T @ a, scaled.sum(0)]
    return results


class Formula(Protocol):
    def __call__(self, xp: ModuleType, arrays: Sequence[Tensor]) -> list[Tensor]: ...


def case(formula: Formula, arrays: list[Array]) -> Case:
    ways: Ways = {
        "jax": lambda: calls.Jax(lambda *a: formula(jnp, a), arrays),
        "torch": lambda: calls.Torch(lambda *a: formula(torch, a), arrays),
        "torch-compiled": lambda: calls.Torch(lambda *a: formula(torch, a), arrays, compiled=True),
    }
    return Case(arrays, available(ways), trains=False, tolerance=1e-4)


def ntk(sizes: list[int], rows: int) -> Case:
    return case(structured_ntk, [*layers(sizes), normal(rows, sizes[0])])


def clipped(sizes: list[int], rows: int) -> Case:
    return case(ghost_clipping, [*layers(sizes), normal(rows, sizes[0]), normal(rows, sizes[-1])])


MAKERS = {"ntk": ntk, "clipped": clipped}
