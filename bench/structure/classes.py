"""Count the queries to 99% of the gain with the user's class of models, and without.

    classes.py [--check] [--seeds FIRST:LAST] [--dims DIM,...] [FAMILY...]

A class is right if it holds the reward. It is nearly right if each of its fixed arrays is off by a tenth, and wrong if
they are drawn anew. Its unknowns start at another draw than the truth's. The output is a Markdown table of medians.
"""

import argparse
import math
import statistics
from collections.abc import Callable

import numpy as np
import scipy.optimize
import torch
from torch import Tensor

import violin

BOUND, FLAW, MOST_WITHOUT = 2, 0.1, 300  # the default method is not run above that dim
Arrays = dict[str, Tensor]


def bowl(x: Tensor, theta: Tensor, a: Arrays) -> Tensor:
    """A badly scaled quadratic, whose centre is a combination of known shapes."""
    return (torch.exp(a["scale"]) * (x - theta @ a["shapes"] / 2)).square().mean()


def ridges(x: Tensor, theta: Tensor, a: Arrays) -> Tensor:
    """Saturating responses along known directions, with unknown heights and offsets, against a cost of effort."""
    return (torch.exp(a["scale"]) * x.square()).mean() / 2 - theta[:6] @ torch.tanh(3 * (a["shapes"][:6] * x).mean(1) * math.sqrt(12) + theta[6:])


def optics(x: Tensor, theta: Tensor, a: Arrays) -> Tensor:
    """The power of an array of emitters, whose phase errors are a combination of known modes."""
    weight, phase = torch.exp(a["scale"]), x - 0.7 * theta @ a["shapes"]
    return -((weight * torch.cos(phase)).mean().square() + (weight * torch.sin(phase)).mean().square())


def chain(x: Tensor, theta: Tensor, a: Arrays) -> Tensor:
    """A robust loss on the differences between neighbours, with an unknown profile and weight."""
    miss = x - theta[1:] @ a["shapes"][1:] / 2
    return torch.exp(theta[0] / 2) * (torch.exp(a["scale"][1:]) * torch.sqrt(0.1 + (miss[1:] - 0.9 * miss[:-1]).square())).mean() + 0.1 * miss.square().mean()


def net(x: Tensor, theta: Tensor, a: Arrays) -> Tensor:
    """A two-layer net on known features, all of whose weights are unknown."""
    features = (a["shapes"][:4] * x).mean(1) * math.sqrt(15)
    return (torch.exp(a["scale"]) * x.square()).mean() / 2 - theta[12:] @ torch.tanh(theta[:12].reshape(3, 4) @ features)


# Each with its number of unknowns. The method was developed on the first two.
FAMILIES = {"bowl": (bowl, 12), "ridges": (ridges, 12), "optics": (optics, 10), "chain": (chain, 20), "net": (net, 15)}


class Model(torch.nn.Module):
    def __init__(self, form: Callable[[Tensor, Tensor, Arrays], Tensor], theta: Tensor, arrays: Arrays) -> None:
        super().__init__()
        self.form, self.theta, self.arrays = form, torch.nn.Parameter(theta), arrays

    def forward(self, x: Tensor) -> Tensor:
        return self.form(x, self.theta, self.arrays)


def draw(family: str, dim: int, seed: int) -> tuple[Model, dict[str, Model]]:
    """Return the truth and the three classes."""
    (form, count), random = FAMILIES[family], np.random.default_rng([seed, dim])

    def normal(*shape: int) -> Tensor:
        return torch.from_numpy(random.normal(size=shape))

    true, other = ({"shapes": normal(count, dim) / math.sqrt(count), "scale": normal(dim)} for _ in range(2))
    near, guess = {name: true[name] + FLAW * other[name] for name in true}, normal(count)
    return Model(form, normal(count), true), {"right": Model(form, guess, true), "nearly right": Model(form, guess, near), "wrong": Model(form, guess, other)}


def target(truth: Model, dim: int) -> float:
    """Return the cost at 99% of the gain. The optimum is the best that exact gradients find from six starts."""

    def both(x: np.ndarray) -> tuple[float, np.ndarray]:
        cost = dim * truth(point := torch.tensor(x, requires_grad=True))
        return cost.item(), torch.autograd.grad(cost, point)[0].numpy()

    starts = [np.zeros(dim), *(np.random.default_rng(0).normal(size=(5, len(truth.theta))) @ truth.arrays["shapes"].numpy() / 2)]
    least = min(scipy.optimize.minimize(both, start, jac=True, method="L-BFGS-B", bounds=[(-BOUND, BOUND)] * dim).fun for start in starts)
    return float(least + 0.01 * (both(np.zeros(dim))[0] - least)) / dim


def queries(truth: Model, dim: int, goal: float, model: Model | None, budget: int, seed: int) -> float:
    count = 0

    def cost(x: np.ndarray) -> float:
        nonlocal count
        with torch.no_grad():
            count, value = count + 1, float(truth(torch.from_numpy(x)))
        if value <= goal:
            raise StopIteration
        return value

    try:
        violin.minimize(cost, np.zeros(dim), bounds=[(-BOUND, BOUND)], budget=budget, model=model, seed=seed)
    except StopIteration:
        return count
    return math.inf


def row(family: str, dim: int, seeds: range) -> dict[str, list[float]]:
    found: dict[str, list[float]] = {}
    for seed in seeds:
        truth, classes = draw(family, dim, seed)
        goal = target(truth, dim)
        models: dict[str, Model | None] = {**classes, "none": None} if dim <= MOST_WITHOUT else {"right": classes["right"]}
        for name, model in models.items():
            found.setdefault(name, []).append(queries(truth, dim, goal, model, 100 + 30 * dim if dim <= MOST_WITHOUT else 300, seed))
    return found


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("families", nargs="*", default=list(FAMILIES)[2:])
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--seeds", default="100:102")
    parser.add_argument("--dims", default="30,300,3000")
    given = parser.parse_args()
    torch.set_num_threads(1)
    if given.check:
        found = row("bowl", 30, range(1))
        raise SystemExit(0 if found["right"] < found["none"] < [math.inf] and found["wrong"] < [math.inf] else f"the queries were {found}")
    first, last = map(int, given.seeds.split(":"))
    print("| family | unknowns | dim | right | most | nearly right | wrong | no class |\n|" + " --- |" * 8)
    for family in given.families:
        for dim in map(int, given.dims.split(",")):
            found = row(family, dim, range(first, last + 1))
            cells = [f"{statistics.median(found[name]):,.0f}" if name in found else "" for name in ("right", "nearly right", "wrong", "none")]
            print(f"| {family} | {FAMILIES[family][1]} | {dim:,} | {cells[0]} | {max(found['right']):,.0f} |", " | ".join(cells[1:]), "|", flush=True)


if __name__ == "__main__":
    main()
