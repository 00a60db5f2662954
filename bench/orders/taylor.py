"""High derivatives of a tanh net along a direction. The peers use Taylor mode, by hand and through jax.experimental.jet.

  kuramoto:LAYER SIZES:POINTS           an Adam step on the residual u_t + u u_x + u_xx + u_xxxx
  derivative:ORDER,LAYER SIZES:POINTS   one derivative, along a direction for each point
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import TypeVar

import calls
import training
from harness import Case, Runner, layers, normal

if training.installed("jax"):
    import jax
    import jax.numpy as jnp
    from jax.experimental.jet import jet
if training.installed("torch"):
    import torch

DEFAULTS = ["kuramoto:2,128,128,128,128,1:1024", "derivative:6,16,512,512,512,1:256"]
Tensor = TypeVar("Tensor", "jax.Array", "torch.Tensor")
Ways = dict[str, Callable[[], Runner]]


def total(terms: Iterable[Tensor]) -> Tensor:
    return functools.reduce(operator.add, terms)


def tanh_series(xp: ModuleType, z: Sequence[Tensor], order: int) -> tuple[list[Tensor], Tensor]:
    """The Taylor coefficients of y = tanh(z), from y' = (1 - y^2) z', and the gain 1 - y^2. Those that z lacks are 0."""
    y, gain = [xp.tanh(z[0])], []
    for k in range(order):
        pairs = [2 * total(y[j] * y[k - j] for j in range((k + 1) // 2))] if k else []
        square = total(pairs + ([] if k % 2 else [y[k // 2] * y[k // 2]]))
        gain.append(-square if k else 1 - square)
        y.append(total(j / (k + 1) * z[j] * gain[k + 1 - j] for j in range(1, min(k + 2, len(z)))))
    return y, gain[0]


def by_hand(xp: ModuleType, stacked: bool, params: Sequence[Tensor], points: Tensor, slopes: Sequence[Tensor], order: int) -> list[Tensor]:
    """The net's derivatives up to an order along one direction, and then its slopes along the others.

    slopes has the first layer's, for each direction. Stacked, a layer has one product for all its terms.
    """
    z: list[Tensor] = [points @ params[0].T + params[1], slopes[0]]
    others: Sequence[Tensor] = slopes[1:]
    for w, b in zip(params[2::2], params[3::2]):
        y, gain = tanh_series(xp, z, order)
        y += [gain * slope for slope in others]
        z = list((xp.concatenate(y) @ w.T).reshape(len(y), len(points), -1)) if stacked and len(w) > 1 else [term @ w.T for term in y]
        z, others = [z[0] + b, *z[1 : order + 1]], z[order + 1 :]
    return [*(math.factorial(k) * term for k, term in enumerate(z)), *others]


def net(params: Sequence["jax.Array"], x: "jax.Array") -> "jax.Array":
    for w, b in zip(params[:-2:2], params[1:-2:2]):
        x = jnp.tanh(x @ w.T + b)
    return x @ params[-2].T + params[-1]


def with_jet(params: Sequence["jax.Array"], points: "jax.Array", direction: "jax.Array", order: int) -> list["jax.Array"]:
    value, derivatives = jet(functools.partial(net, params), [points], [[direction] + [jnp.zeros_like(points)] * (order - 1)])
    return [value, *derivatives]


def available(ways: Ways) -> Ways:
    return {name: way for name, way in ways.items() if training.installed(name.split("-")[0])}


def kuramoto(sizes: list[int], rows: int) -> Case:
    def loss(terms: Sequence[Tensor]) -> Tensor:
        u, u_x, u_xx, _, u_xxxx, u_t = terms
        return ((u_t + u * u_x + u_xx + u_xxxx) ** 2).mean()

    def written(xp: ModuleType, stacked: bool, params: Sequence[Tensor], points: Tensor) -> Tensor:
        return loss(by_hand(xp, stacked, params, points, [params[0][:, 1], params[0][:, 0]], 4))

    def jetted(params: Sequence["jax.Array"], points: "jax.Array") -> "jax.Array":
        t, x = (jnp.broadcast_to(unit, points.shape) for unit in jnp.eye(2))
        return loss([*with_jet(params, points, x, 4), jax.jvp(functools.partial(net, params), [points], [t])[1]])

    params, points = layers(sizes), normal(rows, 2)
    rest = params, [points], training.Adam()
    ways: Ways = {
        "jax": lambda: training.Jax(functools.partial(written, jnp, False), *rest),
        "jax-stacked": lambda: training.Jax(functools.partial(written, jnp, True), *rest),
        "jax-jet": lambda: training.Jax(jetted, *rest),
        "torch": lambda: training.Torch(functools.partial(written, torch, False), *rest),
        "torch-compiled": lambda: training.Torch(functools.partial(written, torch, False), *rest, compiled=True),
    }
    return Case([*params, points], available(ways))


def derivative(sizes: list[int], rows: int) -> Case:
    order, *sizes = sizes

    def written(xp: ModuleType, stacked: bool, *arrays: Tensor) -> list[Tensor]:
        *params, points, direction = arrays
        return by_hand(xp, stacked, params, points, [direction @ params[0].T], order)[-1:]

    arrays = [*layers(sizes), normal(rows, sizes[0]), normal(rows, sizes[0])]
    ways: Ways = {
        "jax": lambda: calls.Jax(lambda *a: written(jnp, False, *a), arrays),
        "jax-stacked": lambda: calls.Jax(lambda *a: written(jnp, True, *a), arrays),
        "jax-jet": lambda: calls.Jax(lambda *a: with_jet(a[:-2], a[-2], a[-1], order)[-1:], arrays),
        "torch": lambda: calls.Torch(lambda *a: written(torch, False, *a), arrays),
        "torch-compiled": lambda: calls.Torch(lambda *a: written(torch, False, *a), arrays, compiled=True),
    }
    return Case(arrays, available(ways), trains=False, tolerance=1e-3)


MAKERS = {"kuramoto": kuramoto, "derivative": derivative}
