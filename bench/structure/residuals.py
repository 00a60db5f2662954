"""violin.least_squares against SciPy's least_squares: the queries until the sum of squares is within 1e-6 of its least.

Every distinct point counts, those of SciPy's differences too. Where SciPy stops short of the target with its
default tolerances, it runs again with 1e-14, and only that run counts.
"""

import argparse
import warnings
from pathlib import Path
from typing import Literal

import fits
import numpy as np
from counting import Counter, Run, Runs, Vector, report, require_solved
from fits import Fit
from scipy.optimize import least_squares

import violin

BUDGET, TARGET = 3000, 1e-6
# trf is the default. lm takes no bounds, so dogbox stands in for it where there are some.
PEERS = ("trf", "trf, x_scale=jac", "lm")


def counter(fit: Fit) -> Counter[Vector]:
    return Counter(fit.residuals, lambda x, r: bool(r @ r <= fit.least * (1 + TARGET)), BUDGET)


def ours(fit: Fit, start: Vector, seed: int) -> Run:
    fun = counter(fit)
    return fun.run(lambda: violin.least_squares(fun, start, bounds=fit.bounds, budget=BUDGET, seed=seed))


def scipy(fit: Fit, start: Vector, peer: str) -> Run:
    method: Literal["trf", "dogbox", "lm"] = "trf" if peer != "lm" else "dogbox" if np.isfinite(fit.bounds).any() else "lm"

    def run(tolerance: float) -> Run:
        fun = counter(fit)

        def solve() -> None:
            try:
                least_squares(fun, start, "2-point", fit.bounds, method, tolerance, tolerance, tolerance, 1.0 if peer == "trf" else "jac", max_nfev=BUDGET)
            except ValueError:  # a difference was not finite
                pass

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RuntimeWarning)
            return fun.run(solve)

    usual = run(1e-8)
    return usual if usual.solved_at < np.inf else run(1e-14)


def compare(fit: Fit) -> tuple[str, Runs]:
    runs = {"violin": [ours(fit, start, seed) for seed, start in enumerate(fit.starts)]}
    return fit.name, runs | {peer: [scipy(fit, start, peer) for start in fit.starts] for peer in PEERS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nist", nargs="?", type=Path, help="a JSON file of NIST's regressions: for each name its starts, rss, x and y")
    parser.add_argument("--starts", type=int, default=5, help="for each synthetic problem")
    parser.add_argument("--tuned", action="store_true", help="run the problems that the method was tuned on instead")
    parser.add_argument("--check", action="store_true", help="only check that every method solves one small problem")
    args = parser.parse_args()
    if args.check:
        require_solved(report("check", map(compare, fits.family({"enzyme": fits.ODES["enzyme"]}, 1))))
    elif args.tuned:
        report("tuned", map(compare, fits.family(fits.TUNED_ODES | fits.TUNED_CURVES, args.starts)))
    else:
        report("ODE fits", map(compare, fits.family(fits.ODES, args.starts)))
        if args.nist:
            report("NIST", map(compare, fits.nist(args.nist)))
            report("NIST, moved starts", map(compare, fits.nist(args.nist, 2)))


if __name__ == "__main__":
    main()
