"""Parameters, and the translation between the caller's points and the command's actions."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import Bounds

from ._identity import describe

HUGE = 1e300


@dataclass(frozen=True)
class Real:
    """A real parameter. A bound of None is open, and `log` searches on a log scale."""

    low: float | None = None
    high: float | None = None
    log: bool = False


@dataclass(frozen=True)
class Integer:
    """A whole-numbered parameter, which may take both its bounds."""

    low: float | None = None
    high: float | None = None
    log: bool = False


class Choice:
    """A parameter that takes one of the given objects, whose order means nothing."""

    def __init__(self, choices: Iterable[object]) -> None:
        if isinstance(choices, str | set | frozenset):  # a set's order changes between runs
            raise TypeError(f"choices must be a list, not {choices!r}")
        self.choices = tuple(choices)
        if not self.choices:
            raise ValueError("there must be at least one choice")
        # The command knows a choice by its text, where that is plain and lasting, and otherwise by its place.
        labels = [str(choice) for choice in self.choices]
        plain = all(isinstance(choice, str | int | float | None) for choice in self.choices) and all(re.fullmatch(r"[\w.+-]+", label) for label in labels)
        self._by_text = plain and len(set(labels)) == len(labels) > 1
        self._labels = labels if self._by_text else [f"choice{i}" for i in range(len(labels))]

    def __repr__(self) -> str:
        return f"Choice({list(self.choices)!r})"

    def _label(self, value: object) -> str:
        # 1, 1.0 and True are equal, and may all be choices.
        same = [i for i, choice in enumerate(self.choices) if choice is value or type(choice) is type(value) and choice == value]
        if not same and value not in self.choices:
            raise ValueError(f"{value!r} is not among {self!r}")
        return self._labels[same[0] if same else self.choices.index(value)]


Parameter: TypeAlias = Real | Integer | Choice
Range: TypeAlias = Real | Integer | Sequence[float | None] | NDArray[Any]
VectorBounds: TypeAlias = Iterable[Range] | Bounds | None
NamedBounds: TypeAlias = Mapping[str, Range | Choice]
Vector: TypeAlias = NDArray[np.float64]
Named: TypeAlias = dict[str, Any]
Point: TypeAlias = ArrayLike | Mapping[str, object]


class Space:
    """Named bounds make points dicts, and any others make them arrays."""

    def __init__(self, bounds: VectorBounds | NamedBounds, x0: Point | None) -> None:
        self.named = isinstance(bounds, Mapping)
        entries = bounds if isinstance(bounds, Mapping) else {f"a{i + 1}": entry for i, entry in enumerate(_listed(bounds, x0))}
        self.parameters = {name: _parameter(name, entry) for name, entry in entries.items()}
        if not self.parameters:
            raise ValueError("there must be at least one parameter")
        if not self.named and any(isinstance(p, Choice) for p in self.parameters.values()):
            raise TypeError("a Choice does not fit in an array; give the bounds as a dict of named parameters")

    @property
    def bounds(self) -> VectorBounds | NamedBounds:
        """The bounds again, since the caller's may be an iterator that is now spent."""
        return self.parameters if self.named else [p for p in self.parameters.values() if not isinstance(p, Choice)]

    def table(self, x0: Point | None) -> Iterator[Sequence[object]]:
        """Yield the rows of the command's parameter file."""
        start = {} if x0 is None else self.cells(x0)
        yield "type", "name", "low", "high", "scale", "choices", "start"
        for name, p in self.parameters.items():
            if isinstance(p, Choice):
                yield "choice", name, "", "", "", "|".join(p._labels), start.get(name)
            else:
                kind = "integer" if isinstance(p, Integer) else "real"
                yield kind, name, _number(name, p.low), _number(name, p.high), "log" if p.log else "", "", start.get(name)

    def labels(self) -> Iterator[str]:
        """Yield what a journal must keep of the choices that the command knows only by their places."""
        for i, p in enumerate(self.parameters.values()):
            if isinstance(p, Choice) and not p._by_text:
                yield f"choices of parameter {i + 1}={describe(p.choices)}"

    def clipped(self, x: Point) -> Point | None:
        """Return the nearest point within the bounds, or None if `x` is within them."""
        cells, moved = self.cells(x), {}
        for name, cell in cells.items():
            if isinstance(cell, float) and not isinstance(p := self.parameters[name], Choice):
                low, high = -math.inf if p.low is None else p.low, math.inf if p.high is None else p.high
                if low <= high and not low <= cell <= high:
                    moved[name] = min(max(cell, low), high)
        if not moved:
            return None
        return {**x, **moved} if isinstance(x, Mapping) else np.array(list((cells | moved).values()))

    def history(self, results: Iterable[tuple[Point, float]]) -> Iterator[Sequence[object]]:
        """Yield the rows of a warm start."""
        yield "reward", *self.parameters
        for x, value in results:
            cells = self.cells(x)
            yield float(value), *(cells.get(name) for name in self.parameters)

    def cells(self, x: Point) -> dict[str, str | float | None]:
        if isinstance(x, Mapping) != self.named:
            raise TypeError("a point must be a dict if the bounds are one, and otherwise an array")
        if isinstance(x, Mapping):
            values: dict[str, Any] = dict(x)
        elif (array := np.atleast_1d(np.asarray(x, dtype=float))).shape == (len(self.parameters),):
            values = dict(zip(self.parameters, array))
        else:
            raise ValueError(f"a point has the shape {array.shape}, but there are {len(self.parameters)} parameters")
        if unknown := values.keys() - self.parameters.keys():
            raise ValueError(f"the bounds have no parameter {min(unknown)!r}")
        return {name: p._label(values[name]) if isinstance(p, Choice) else _number(name, values[name]) for name, p in self.parameters.items() if name in values}

    def point(self, action: Sequence[Any]) -> Vector | Named:
        if not self.named:
            return np.array(action, dtype=float)
        return {name: _value(p, cell) for (name, p), cell in zip(self.parameters.items(), action)}


def _listed(bounds: VectorBounds, x0: Point | None) -> Iterable[Range]:
    if isinstance(x0, Mapping):
        raise TypeError("x0 is a dict, so the bounds must be one too")
    if bounds is None and x0 is None:
        raise ValueError("give x0 or bounds")
    dim = 1 if x0 is None else np.size(x0)
    if isinstance(bounds, Bounds):
        low, high, _ = np.broadcast_arrays(bounds.lb, bounds.ub, np.empty(dim))
        return zip(low.ravel(), high.ravel())
    listed = [Real()] if bounds is None else list(bounds)
    return listed * dim if len(listed) == 1 else listed


def _parameter(name: str, entry: Range | Choice) -> Parameter:
    if isinstance(entry, Parameter):
        return entry
    sides: list[Any] = list(entry) if isinstance(entry, Iterable) else []
    if len(sides) != 2 or any(side is not None and (isinstance(side, str) or np.size(side) != 1 or not hasattr(side, "__float__")) for side in sides):
        raise TypeError(f"the bounds of {name} are {entry!r}; give (low, high), Real, Integer or Choice")
    low, high = (None if side is None else float(np.asarray(side).item()) for side in sides)
    # The greatest floats stand for no bound, and the range between them would overflow.
    return Real(None if low is not None and low < -HUGE else low, None if high is not None and high > HUGE else high)


def _number(name: str, value: float | None) -> float | None:
    if value is not None and math.isnan(value):
        raise ValueError(f"{name} has a value or a bound that is NaN")
    return None if value is None else float(value)


def _value(parameter: Parameter, cell: Any) -> object:
    if isinstance(parameter, Choice):
        return parameter.choices[parameter._labels.index(cell)]
    return int(cell) if isinstance(parameter, Integer) else float(cell)
