"""Standard test functions. Run as `functions.py NAME SEED`, this is a reward program."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass
class Problem:
    """Minimise cost over [-bound, bound]^dim from the centre, until it is at most the target."""

    dim: int
    bound: float
    cost: Callable[[np.ndarray], float]
    target: float


def ramp(z):
    return np.linspace(0, 1, len(z))


def levy(z):
    w = 1 + z / 4
    middle = (w[:-1] - 1) ** 2 @ (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + middle + (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)


FORMS = {
    "sphere": lambda z: z @ z,
    "ellipsoid": lambda z: 1e6 ** ramp(z) @ z**2,
    "cigar": lambda z: z[0] ** 2 + 1e6 * z[1:] @ z[1:],
    "discus": lambda z: 1e6 * z[0] ** 2 + z[1:] @ z[1:],
    "rosenbrock": lambda z: np.sum(100 * (z[1:] + 1 - (z[:-1] + 1) ** 2) ** 2 + z[:-1] ** 2),
    "powers": lambda z: np.sum(np.abs(z) ** (2 + 4 * ramp(z))),
    "ridge": lambda z: z[0] ** 2 + 100 * np.linalg.norm(z[1:]),
    "ackley": lambda z: 20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(z**2))) - np.exp(np.mean(np.cos(2 * np.pi * z))),
    "levy": levy,
    "rastrigin": lambda z: np.sum(z**2 + 10 - 10 * np.cos(2 * np.pi * z)),
    "steps": lambda z: 10 ** (2 * ramp(z)) @ np.round(4 * z) ** 2,
}

# The form, its dim, whether it is rotated, and the share of the first cost that may remain.
STANDARD = [
    ("sphere", 100, False, 1e-6),
    ("ellipsoid", 50, False, 1e-6),
    ("ellipsoid", 10, True, 1e-6),
    ("cigar", 30, True, 1e-8),
    ("discus", 20, True, 1e-7),
    ("rosenbrock", 10, True, 1e-5),
    ("powers", 20, True, 1e-6),
    ("ridge", 10, True, 1e-2),
    ("ackley", 20, True, 1e-1),
    ("levy", 20, False, 1e-1),
    ("rastrigin", 10, True, 1e-1),
    ("steps", 10, True, 1e-2),
]


def standard(form, dim, rotated, share):
    def make(random):
        centre = random.uniform(-3, 3, dim)
        rotation = np.linalg.qr(random.normal(size=(dim, dim)))[0] if rotated else np.eye(dim)

        def cost(x):
            return float(FORMS[form](rotation @ (x - centre)))

        return Problem(dim, 5, cost, share * cost(np.zeros(dim)))

    return make


HARTMANN_RATES = np.array([[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]])
HARTMANN_CENTRES = 1e-4 * np.array(
    [[1312, 1696, 5569, 124, 8283, 5886], [2329, 4135, 8307, 3736, 1004, 9991], [2348, 1451, 3522, 2883, 3047, 6650], [4047, 8828, 8732, 5743, 1091, 381]]
)


def hartmann(u):
    return -np.array([1, 1.2, 3, 3.2]) @ np.exp(-np.sum(HARTMANN_RATES * (u - HARTMANN_CENTRES) ** 2, axis=1))


def branin(u):
    x, y = 15 * u[0] - 5, 15 * u[1]
    return (y - 5.1 * x * x / (4 * np.pi**2) + 5 * x / np.pi - 6) ** 2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(x) + 10


def hidden(form, used, target):
    def make(random):
        places = random.choice(1000, used, replace=False)
        return Problem(1000, 1, lambda x: float(form((x[places] + 1) / 2)), target)

    return make


def diabetes(_):
    program = subprocess.Popen(["bin/diabetes"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def cost(x):
        print(json.dumps(x.tolist()), file=program.stdin, flush=True)
        return -float(program.stdout.readline())

    return Problem(65, 1, cost, -(0.491 + 0.8 * (0.546 - 0.491)))


PROBLEMS = {
    "diabetes": diabetes,
    "hidden hartmann": hidden(hartmann, 6, -3.15),
    "hidden branin": hidden(branin, 2, 0.5),
    **{"rotated " * row[2] + row[0]: standard(*row) for row in STANDARD},
}


def draw(name, seed):
    return PROBLEMS[name](np.random.default_rng(seed))


def serve(problem):
    """Answer queries, and say on standard error which was the first to meet the target."""
    met = False
    for count, line in enumerate(sys.stdin, 1):
        cost = problem.cost(np.array(json.loads(line), float))
        if cost <= problem.target and not met:
            met = True
            print("met at", count, file=sys.stderr, flush=True)
        print(cost, flush=True)


if __name__ == "__main__":
    serve(draw(sys.argv[1], int(sys.argv[2])))
