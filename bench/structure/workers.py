"""Measure how busy 8 workers are, and how much sooner than one they reach a target.

    workers.py [--check] [--seeds FIRST:LAST] [PROBLEM...]

Each evaluation takes a lognormal time whose logarithm has deviation 1. The clock is simulated, and stands still while the
optimizer thinks. The output is a Markdown table of medians.
"""

import argparse
import heapq
import math
import statistics
from collections.abc import Callable

import numpy as np

import violin

WORKERS = 8
Cost = Callable[[np.ndarray], float]


def ramp(z: np.ndarray) -> np.ndarray:
    return np.linspace(0, 1, len(z))


# A function of rotated coordinates, its dim, how many of those are integers, and the share of the first cost that may remain.
# The method was developed on the first three.
PROBLEMS: dict[str, tuple[Cost, int, int, float]] = {
    "ellipsoid": (lambda z: 1e3 ** ramp(z) @ z**2, 6, 0, 1e-6),
    "rosenbrock": (lambda z: np.sum(100 * (z[1:] + 1 - (z[:-1] + 1) ** 2) ** 2 + z[:-1] ** 2), 4, 0, 1e-5),
    "powers": (lambda z: np.sum(np.abs(z) ** (2 + 4 * ramp(z))), 30, 0, 1e-4),
    "zakharov": (lambda z: z @ z + (3 * ramp(z) @ z) ** 2 + (3 * ramp(z) @ z) ** 4, 5, 0, 1e-6),
    "log-cosh": (lambda z: 30 ** ramp(z) @ np.log(np.cosh(3 * z)), 10, 0, 1e-4),
    "exponentials": (lambda z: 10 ** ramp(z) @ (np.exp(z) - 1 - z), 18, 0, 1e-5),
    "chain": (lambda z: np.sum(np.sqrt(1 + 9 * np.diff(z) ** 2) - 1) + 0.2 * z @ z, 60, 0, 1e-4),
    "integers": (lambda z: 10 ** ramp(z) @ z**2, 6, 3, 1e-2),
}


def simulate(name: str, seed: int, workers: int) -> tuple[float, float, int]:
    """Return the time to the target, the share of it that the workers were busy, and the queries that had ended."""
    (form, dim, integers, share), random = PROBLEMS[name], np.random.default_rng(seed)
    unit = np.array([5] * integers + [1] * (dim - integers))
    rotation, centre = np.linalg.qr(random.normal(size=(dim, dim)))[0], random.uniform(-1.2, 1.2, dim)
    centre[:integers] = np.round(5 * centre[:integers]) / 5
    goal, now, busy, ended = share * form(-rotation @ centre), 0.0, 0.0, 0
    running: list[tuple[float, int, float]] = []
    started = set()
    bounds = [violin.Integer(-10, 10)] * integers + [violin.Real(-2, 2)] * (dim - integers)
    with violin.Optimizer(bounds, workers=workers, seed=seed, budget=300 * dim) as optimizer:
        while queries := optimizer.ask():
            for query in [query for query in queries if query.id not in started][: workers - len(running)]:
                started.add(query.id)
                heapq.heappush(running, (now + random.lognormal(), query.id, float(form(rotation @ (query.x / unit - centre)))))
            busy += len(running) * (running[0][0] - now)
            now, number, cost = heapq.heappop(running)
            optimizer.tell(number, cost)
            ended += 1
            if cost <= goal:
                return now, busy / (workers * now), ended
    return math.inf, busy / (workers * now), ended


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS)[3:])
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--seeds", default="100:106")
    given = parser.parse_args()
    if given.check:
        time, busy, _ = simulate("ellipsoid", 0, WORKERS)
        raise SystemExit(0 if busy > 0.8 and time < simulate("ellipsoid", 0, 1)[0] < math.inf else f"8 workers took {time}, and were busy {busy}")
    first, last = map(int, given.seeds.split(":"))
    print(f"| problem | dim | queries, 1 worker | queries, {WORKERS} workers | busy | times sooner |\n|" + " --- |" * 6)
    for name in given.problems:
        one, many = ([statistics.median(column) for column in zip(*(simulate(name, seed, workers) for seed in range(first, last + 1)))] for workers in (1, WORKERS))
        print(f"| {name} | {PROBLEMS[name][1]} | {one[2]:,.0f} | {many[2]:,.0f} | {many[1]:.0%} | {one[0] / many[0]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
