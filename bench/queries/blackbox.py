"""Count the queries that violin, pycma and SciPy need on the same problems.

    blackbox.py [PROBLEM...]

Run it from the project's root after `make build`. The output is a Markdown table.
"""

import itertools
import math
import multiprocessing
import re
import statistics
import subprocess
import sys

import cma
import functions
import numpy as np
import scipy.optimize

SEEDS, BUDGET = range(10), 12000


class Done(Exception):
    """Carries the number of queries, or infinity."""


def counted(problem):
    queries = itertools.count(1)

    def cost(x):
        count, value = next(queries), problem.cost(np.asarray(x))
        if value <= problem.target or count == BUDGET:
            raise Done(count if value <= problem.target else math.inf)
        return value

    return cost


def violin(problem, name, seed):
    flags = f"--dim {problem.dim} --bounds {-problem.bound}:{problem.bound} --budget {BUDGET} --seed {seed} --minimize --stop-at {problem.target}"
    command = ["bin/violin", "optimize", *flags.split(), "--", sys.executable, functions.__file__, name, str(seed)]
    met = re.search(r"met at (\d+)", subprocess.run(command, capture_output=True, text=True, check=True).stderr)
    raise Done(int(met[1]) if met else math.inf)


def lbfgs(problem, _, seed):
    """L-BFGS-B on finite differences, restarted at random whenever it converges."""
    cost, start, random = counted(problem), np.zeros(problem.dim), np.random.default_rng([seed, 1])
    while True:
        scipy.optimize.minimize(cost, start, method="L-BFGS-B", bounds=[(-problem.bound, problem.bound)] * problem.dim, options={"ftol": 1e-13})
        start = random.uniform(-problem.bound, problem.bound, problem.dim)


def evolve(problem, _, seed, diagonal=False):
    """CMA-ES with a first step of a quarter of the range, restarted with twice the population."""
    if problem.dim > 100 and not diagonal:
        raise Done(math.nan)
    cost, population = counted(problem), 4 + int(3 * math.log(problem.dim))
    for restart in itertools.count():
        options = {"bounds": [-problem.bound, problem.bound], "seed": 1 + seed + 100 * restart, "verbose": -9, "CMA_diagonal": diagonal, "popsize": population << restart}
        strategy = cma.CMAEvolutionStrategy(np.zeros(problem.dim), problem.bound / 2, options)
        while not strategy.stop():
            points = strategy.ask()
            strategy.tell(points, [cost(x) for x in points])


METHODS = {"violin": violin, "L-BFGS-B": lbfgs, "CMA-ES": evolve, "diagonal CMA-ES": lambda *args: evolve(*args, diagonal=True)}


def queries(method, name, seed):
    try:
        METHODS[method](functions.draw(name, seed), name, seed)
    except Done as done:
        return done.args[0]


def cell(counts):
    median, missed = statistics.median(counts), counts.count(math.inf)
    if math.isnan(median):
        return "not run"
    return ("missed" if median == math.inf else f"{median:,.0f}") + (f" ({missed})" if missed else "")


def main():
    print(f"pycma {cma.__version__}, SciPy {scipy.__version__}\n")
    print("| problem | dim |", " | ".join(METHODS), "| ratio |\n|" + " --- |" * (len(METHODS) + 3))
    with multiprocessing.Pool() as pool:
        for name in sys.argv[1:] or functions.PROBLEMS:
            counts = [pool.starmap(queries, [(method, name, seed) for seed in SEEDS], 1) for method in METHODS]
            ours, *theirs = map(statistics.median, counts)
            print(f"| {name} | {functions.draw(name, 0).dim} |", " | ".join(map(cell, counts)), f"| {ours / np.nanmin(theirs):.2f} |", flush=True)


if __name__ == "__main__":
    main()
