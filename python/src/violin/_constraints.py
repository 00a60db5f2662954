"""SciPy's constraints, as the command takes them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import LinearConstraint, NonlinearConstraint

Constraint: TypeAlias = Mapping[str, Any] | NonlinearConstraint | LinearConstraint
Constraints: TypeAlias = Constraint | Iterable[Constraint] | None


def numbers(values: object, what: str) -> NDArray[np.float64]:
    """Return real numbers as a flat array."""
    array = np.asarray(getattr(values, "detach", lambda: values)())  # PyTorch gives no array of a tensor that has a gradient
    if array.dtype.kind in "USc" or array.dtype.kind == "O" and any(value is None for value in array.flat):
        raise TypeError(f"{what} must be real, not {values!r}")
    return array.astype(float).ravel()


@dataclass(frozen=True)
class Measured:
    """The constraint low <= fun(x, *args) <= high."""

    fun: Callable[..., object]
    args: tuple[object, ...]
    low: ArrayLike
    high: ArrayLike


def split(constraints: Constraints) -> tuple[list[LinearConstraint], list[Measured]]:
    """Part the constraints that are known from those that must be evaluated."""
    single = isinstance(constraints, Mapping | NonlinearConstraint | LinearConstraint)
    linear, measured = [], []
    listed: list[Any] = [constraints] if single else list(constraints or ())  # type: ignore[arg-type]
    for c in listed:
        if isinstance(c, LinearConstraint):
            linear.append(c)
        elif isinstance(c, NonlinearConstraint):
            measured.append(Measured(c.fun, (), c.lb, c.ub))
        elif not isinstance(c, Mapping):
            raise TypeError(f"a constraint must be a dict, a NonlinearConstraint or a LinearConstraint, not {c!r}")
        elif (kind := str(c.get("type")).lower()) not in ("eq", "ineq") or not callable(c.get("fun")):
            raise ValueError("a constraint's dict needs a 'type' of 'eq' or 'ineq', and a function as 'fun'")
        else:
            measured.append(Measured(c["fun"], tuple(c.get("args", ())), 0, 0 if kind == "eq" else np.inf))
    return linear, measured


def evaluate(constraints: Sequence[Measured], x: Any) -> tuple[list[float], list[float]]:
    """Call each function once. Return the inequalities, which hold at or below 0, and the equalities."""
    inequalities, equalities = [], []
    for c in constraints:
        values = numbers(c.fun(x.copy(), *c.args), "a constraint")
        for value, low, high in zip(values, *(np.broadcast_to(numbers(side, "a constraint's side"), values.shape) for side in (c.low, c.high))):
            if not low <= high:
                raise ValueError(f"a constraint has the sides {low} and {high}, which nothing lies between")
            if low == high:
                equalities.append(value - low)
                continue
            inequalities += [low - value] if low > -np.inf else []
            inequalities += [value - high] if high < np.inf else []
    return inequalities, equalities


def table(constraints: Iterable[LinearConstraint], names: Sequence[str]) -> Iterator[Sequence[object]]:
    """Yield the rows of the command's file of linear constraints."""
    yield "low", "high", *names
    for c in constraints:
        matrix = np.atleast_2d(np.asarray(c.A.toarray() if hasattr(c.A, "toarray") else c.A, float))
        if matrix.shape[1] != len(names):
            raise ValueError(f"a linear constraint has {matrix.shape[1]} columns, but there are {len(names)} parameters")
        sides = [np.broadcast_to(np.asarray(side, float), len(matrix)) for side in (c.lb, c.ub)]
        if np.isnan(matrix).any() or np.isnan(sides).any():
            raise ValueError("a linear constraint holds a NaN")
        for row, low, high in zip(matrix, *sides):
            if low > -np.inf or high < np.inf:
                yield float(low), float(high), *row.tolist()
