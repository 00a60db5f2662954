"""The translation between Optuna's distributions and this package's parameters."""

import math
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from ._space import Choice, Integer, Parameter, Real

SearchSpace = dict[str, BaseDistribution]

# The least and the greatest standard deviation of a nudge, as shares of the range.
NUDGES = 0.03, 0.3


def is_searchable(distribution: BaseDistribution) -> bool:
    """Report whether a distribution has several values, and all of them fit the command's numbers."""
    if isinstance(distribution, IntDistribution) and max(abs(distribution.low), abs(distribution.high)) > 2**52:
        return False
    return not distribution.single()


def _step(distribution: BaseDistribution) -> float | None:
    """Return the step of a grid, on which the command counts steps from the low bound."""
    if isinstance(distribution, FloatDistribution):
        return distribution.step
    return distribution.step if isinstance(distribution, IntDistribution) and distribution.step != 1 else None


def parameter(distribution: BaseDistribution) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        return Choice(range(len(distribution.choices)))
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    if step := _step(distribution):
        return Integer(0, round((distribution.high - distribution.low) / step))
    return (Real if isinstance(distribution, FloatDistribution) else Integer)(distribution.low, distribution.high, distribution.log)


def encode(distribution: BaseDistribution, value: Any) -> float | None:
    if not isinstance(distribution, FloatDistribution | IntDistribution):
        return int(distribution.to_internal_repr(value))
    if not distribution.low <= value <= distribution.high:  # an enqueued trial may do so
        return None
    step = _step(distribution)
    return round((value - distribution.low) / step) if step else distribution.to_internal_repr(value)


def decode(distribution: BaseDistribution, value: float) -> Any:
    if isinstance(distribution, FloatDistribution | IntDistribution) and (step := _step(distribution)):
        value = min(distribution.low + value * step, distribution.high)
    return distribution.to_external_repr(value)


def nudge(distribution: BaseDistribution, value: Any, random: np.random.Generator) -> Any:
    """Return a value near the given one, or another choice."""
    p, x = parameter(distribution), encode(distribution, value)
    if isinstance(p, Choice):
        return decode(distribution, ((x or 0) + int(random.integers(1, len(p.choices)))) % len(p.choices))
    assert p.low is not None and p.high is not None
    low, high, centre = (math.log(y) if p.log else y for y in (p.low, p.high, p.low if x is None else x))
    moved = centre + (high - low) * math.exp(random.uniform(*np.log(NUDGES))) * random.normal()
    moved = min(max(2 * min(max(moved, low), high) - moved, low), high)  # reflected at a bound
    moved = math.exp(moved) if p.log else moved
    if isinstance(p, Integer):
        moved = round(moved) if round(moved) != x else round(moved) + int(random.choice([-1, 1]))
    return decode(distribution, min(max(moved, p.low), p.high))
