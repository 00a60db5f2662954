"""violin.minimize against SciPy's SLSQP and COBYQA: the queries until a point breaks no constraint by more
than 1e-6 and costs within 1e-4 of the least, as a share of that or, if it is 0, absolutely.

The cost and all the constraints at one point are one query, for SLSQP's differences too. Where SLSQP stops
short of the target with its default tolerance, it runs again with 1e-12, and only that run counts.
"""

import argparse
import warnings
import zlib
from collections.abc import Callable
from dataclasses import astuple
from typing import Any

import designs
import numpy as np
import scipy
from cache import cached
from counting import Counter, Run, Runs, Vector, report, require_solved
from designs import Design, Values
from scipy.optimize import LinearConstraint, NonlinearConstraint, minimize

import violin

BUDGET, TARGET, FEASIBLE = 500, 1e-4, 1e-6


def counter(design: Design) -> Counter[Values]:
    def solves(x: Vector, values: Values) -> bool:
        cost, inequalities, equalities = values
        ranges = list(zip(x, design.bounds)) + [(np.dot(row, x), (low, high)) for row, low, high in design.linear]
        excesses = [*inequalities, *map(abs, equalities), *(max(low - value, value - high) for value, (low, high) in ranges)]
        return all(excess <= FEASIBLE for excess in excesses) and cost <= design.least + TARGET * (abs(design.least) or 1)

    return Counter(lambda x: design.evaluate(*x), solves, BUDGET)


def solve(design: Design, start: Vector, method: Any, scale: bool = False, **options: float) -> Run:
    """The method is SciPy's name for one, or a function. With scale, it sees bounds of -1 and 1."""
    fun, (low, high) = counter(design), np.array(design.bounds, float).T
    middle, half = ((low + high) / 2, (high - low) / 2) if scale else (0 * start, 1 + 0 * start)

    def part(index: int) -> Callable[[Vector], Any]:
        return lambda z: np.array(fun(middle + half * z)[index])

    constraints: list[Any] = [LinearConstraint([row * half], least - row @ middle, most - row @ middle) for row, least, most in design.linear]
    _, inequalities, equalities = design.evaluate(*start)
    if inequalities:
        constraints.append(NonlinearConstraint(part(1), -np.inf, 0))
    if equalities:
        constraints.append(NonlinearConstraint(part(2), 0, 0))
    bounds = list(zip((low - middle) / half, (high - middle) / half))
    settings: Any = options
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return fun.run(lambda: minimize(part(0), (start - middle) / half, method=method, bounds=bounds, constraints=constraints, options=settings))


def ours(design: Design, start: Vector, seed: int) -> Run:
    return solve(design, start, violin.minimize, budget=BUDGET, seed=seed)


def slsqp(design: Design, start: Vector) -> Run:
    usual = solve(design, start, "SLSQP", maxiter=BUDGET)
    return usual if usual.solved_at < np.inf else solve(design, start, "SLSQP", maxiter=BUDGET, ftol=1e-12)


def cobyqa(design: Design, start: Vector, scale: bool) -> Run:
    """It is slow, so its results are kept. We scale for it, as its own option hands the constraints scaled points."""
    scale = scale and bool(np.isfinite(design.bounds).all())
    problem = zlib.crc32(repr((start.tolist(), design.evaluate(*start), design.least, design.bounds, design.linear, BUDGET, TARGET, FEASIBLE)).encode())
    key = f"cobyqa-{scipy.__version__}-{design.name}-{problem}-{'scaled' if scale else 'plain'}"
    return Run(*cached(key, lambda: list(astuple(solve(design, start, "COBYQA", scale, maxfev=BUDGET)))))


def compare(design: Design, count: int) -> tuple[str, Runs]:
    starts = design.starts(count)
    return design.name, {
        "violin": [ours(design, start, seed) for seed, start in enumerate(starts)],
        "SLSQP": [slsqp(design, start) for start in starts],
        "COBYQA": [cobyqa(design, start, False) for start in starts],
        "COBYQA, scaled": [cobyqa(design, start, True) for start in starts],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--starts", type=int, default=3, help="for each problem")
    parser.add_argument("--tuned", action="store_true", help="run the problems that the method was tuned on instead")
    parser.add_argument("--check", action="store_true", help="only check that every method solves two small problems")
    args = parser.parse_args()
    if args.check:
        require_solved(report("check", (compare(design, 1) for design in designs.STANDARD if design.name in ("HS71", "HS73"))))
        return
    groups = {"tuned": designs.TUNED} if args.tuned else {"designs": designs.DESIGNS, "Hock and Schittkowski": designs.STANDARD}
    for name, group in groups.items():
        report(name, (compare(design, args.starts) for design in group))


if __name__ == "__main__":
    main()
