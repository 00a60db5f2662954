"""Least-squares problems: calibrations of ODEs, curve fits, and NIST's regressions."""

import json
import warnings
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from counting import Vector
from numpy import exp
from scipy.integrate import ODEintWarning, odeint
from scipy.optimize import least_squares

Rates = Callable[[Vector, float, Vector], Sequence[float]]
Curve = Callable[[Vector, Vector], Vector]


@dataclass(frozen=True)
class Fit:
    name: str
    residuals: Callable[[Vector], Vector]
    starts: list[Vector]
    least: float  # sum of squares
    bounds: tuple[Vector, Vector] | tuple[float, float] = (-np.inf, np.inf)


def synthetic(name: str, predict: Callable[[Vector], Vector], truth: Sequence[float], factor: float, starts: int, bounded: bool = False) -> Fit:
    """The data have 2% noise. Each parameter starts within a factor of the truth; bounds lie a factor of 10 from it."""
    random, true = np.random.default_rng(zlib.crc32(name.encode())), np.array(truth, float)
    clean = predict(true)
    data = clean + 0.02 * clean.std(axis=0) * random.standard_normal(clean.shape)

    def residuals(b: Vector) -> Vector:
        return (predict(b) - data).ravel()

    def relative(factors: Vector) -> Vector:
        return residuals(factors * true)

    bounds = (true / 10, true * 10) if bounded else (-np.inf, np.inf)
    least = 2 * least_squares(relative, np.ones(len(true)), "3-point", (0.1, 10) if bounded else bounds, ftol=1e-12, xtol=1e-12, gtol=None).cost
    return Fit(name, residuals, [true * factor ** random.uniform(-1, 1, len(true)) for _ in range(starts)], least, bounds)


def trajectory(rates: Rates, first: Sequence[float], end: float, seen: Sequence[int]) -> Callable[[Vector], Vector]:
    """Some states at 25 times, or NaN if the solver fails."""
    times = np.linspace(0, end, 26)

    def predict(b: Vector) -> Vector:
        with warnings.catch_warnings():
            warnings.simplefilter("error", ODEintWarning)
            try:
                return odeint(rates, first, times, (b,), rtol=1e-12, atol=1e-13, mxstep=3000)[1:, list(seen)]
            except ODEintWarning:
                return np.full((25, len(seen)), np.nan)

    return predict


def monod(y: Vector, t: float, b: Vector) -> list[float]:
    growth = b[0] * y[1] / (b[1] + y[1]) * y[0]
    return [growth - b[3] * y[0], -growth / b[2]]


def pinene(y: Vector, t: float, b: Vector) -> list[float]:
    return [-(b[0] + b[1]) * y[0], b[0] * y[0], b[1] * y[0] - (b[2] + b[3]) * y[2] + b[4] * y[4], b[2] * y[2], b[3] * y[2] - b[4] * y[4]]


def seir(y: Vector, t: float, b: Vector) -> list[float]:
    infections = b[0] * y[0] * y[2]
    return [b[3] * (1 - y[0] - y[1] - y[2]) - infections, infections - b[1] * y[1], b[1] * y[1] - b[2] * y[2]]


def enzyme(y: Vector, t: float, b: Vector) -> list[float]:
    binding = b[0] * y[0] * (0.5 - y[1]) - b[1] * y[1]
    return [-binding, binding - b[2] * y[1], b[2] * y[1]]


# For each: the model, the true parameters, the factor within which they start, and whether they are bounded.
Family = dict[str, tuple[Callable[[Vector], Vector], list[float], float, bool]]

TUNED_ODES: Family = {
    "gas oil": (trajectory(lambda y, t, b: [-(b[0] + b[2]) * y[0] ** 2, b[0] * y[0] ** 2 - b[1] * y[1]], [1, 0], 1, [0, 1]), [12, 8, 1], 4, False),
    "monod": (trajectory(monod, [0.1, 10], 20, [0, 1]), [0.5, 2, 0.4, 0.03], 2, True),
    "seir": (trajectory(seir, [0.99, 0, 0.01], 80, [1, 2]), [0.6, 0.25, 0.15, 0.02], 3, True),
    "van der pol": (trajectory(lambda y, t, b: [y[1], b[0] * (1 - b[1] * y[0] ** 2) * y[1] - b[2] * y[0]], [2, 0], 8, [0]), [1.5, 1, 1.2], 1.5, False),
}

ODES: Family = {
    "lotka-volterra": (trajectory(lambda y, t, b: [(b[0] - b[1] * y[1]) * y[0], (b[3] * y[0] - b[2]) * y[1]], [30, 4], 15, [0, 1]), [0.55, 0.028, 0.8, 0.024], 1.5, True),
    "sir": (trajectory(lambda y, t, b: [-b[0] * y[0] * y[1], (b[0] * y[0] - b[1]) * y[1]], [762, 1], 14, [1]), [2.2e-3, 0.45], 3, False),
    "two compartments": (
        trajectory(lambda y, t, b: [-b[0] * y[0], b[0] * y[0] - (b[1] + b[2]) * y[1] + b[3] * y[2], b[2] * y[1] - b[3] * y[2]], [100, 0, 0], 12, [1]),
        [1.5, 0.3, 0.5, 0.2], 3, True,
    ),
    "alpha-pinene": (trajectory(pinene, [100, 0, 0, 0, 0], 36000, range(5)), [5.9e-5, 3e-5, 2e-5, 2.7e-4, 4e-5], 4, False),
    "fitzhugh-nagumo": (trajectory(lambda y, t, b: [b[2] * (y[0] - y[0] ** 3 / 3 + y[1]), -(y[0] - b[0] + b[1] * y[1]) / b[2]], [-1, 1], 12, [0, 1]), [0.2, 0.2, 3], 2, True),
    "enzyme": (trajectory(enzyme, [2, 0, 0], 12, range(3)), [4, 1.5, 0.8], 4, False),
}  # fmt: skip

X = np.linspace(0.02, 1, 40)

TUNED_CURVES: Family = {
    "hill": (lambda b: b[0] + b[1] / (1 + (b[2] / 10 ** (4 * X - 8)) ** b[3]), [5, 90, 2e-6, 1.3], 5, False),
    "two decays": (lambda b: b[0] * exp(-b[1] * 500 * X) + b[2] * exp(-b[3] * 500 * X), [300, 0.04, 80, 0.004], 8, False),
    "gompertz": (lambda b: b[0] * exp(-b[1] * exp(-b[2] * 60 * X)), [2500, 8, 0.1], 8, False),
    "arrhenius": (lambda b: b[0] * exp(-b[1] / (300 + 100 * X)), [3e6, 5000], 3, False),
    "power": (lambda b: b[0] * (b[1] + 10 * X) ** -b[2], [200, 2, 0.9], 8, False),
    "two peaks": (lambda b: b[0] * exp(-(((X - b[1]) / b[2]) ** 2)) + b[3] * exp(-(((X - b[4]) / b[5]) ** 2)) + b[6], [100, 0.35, 0.1, 70, 0.7, 0.12, 10], 1.4, False),
    "lorentzian": (lambda b: b[0] / (1 + ((1000 + 100 * X - b[1]) / b[2]) ** 2) + b[3], [3, 1040, 8, 0.5], 1.03, False),
    "ringing": (lambda b: b[0] * exp(-b[1] * X) * np.sin(b[2] * X + b[3]), [5, 2, 14, 0.7], 1.5, True),
    "rational": (lambda b: (b[0] + b[1] * X + b[2] * X**2) / (1 + b[3] * X + b[4] * X**2), [2, -15, 90, -2, 6], 3, False),
    "weibull": (lambda b: b[0] - b[1] * exp(-b[2] * (80 * X) ** b[3]), [70, 60, 1e-4, 2.4], 2, False),
}


def family(models: Family, starts: int) -> list[Fit]:
    return [synthetic(name, predict, truth, factor, starts, bounded) for name, (predict, truth, factor, bounded) in models.items()]


NIST: dict[str, Curve] = {
    "Misra1a": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "BoxBOD": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Chwirut2": lambda b, x: exp(-b[0] * x) / (b[1] + b[2] * x),
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-(((x - b[2]) / b[1]) ** 2) / 2),
    "MGH09": lambda b, x: b[0] * (x**2 + b[1] * x) / (x**2 + b[2] * x + b[3]),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * exp(-b[3] * x) + b[2] * exp(-b[4] * x),
    "Rat43": lambda b, x: b[0] / (1 + exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Lanczos3": lambda b, x: b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x),
    "Thurber": lambda b, x: (b[0] + b[1] * x + b[2] * x**2 + b[3] * x**3) / (1 + b[4] * x + b[5] * x**2 + b[6] * x**3),
}


def nist(path: Path, moved: int = 0) -> list[Fit]:
    """NIST's regressions to the certified sum of squares: from their two starts, or from so many random points within 10% of each."""
    sets = json.loads(path.read_text())

    def fit(name: str) -> Fit:
        x, y = np.array(sets[name]["x"]), np.array(sets[name]["y"])
        starts, random = list(np.array(sets[name]["starts"], float)), np.random.default_rng(zlib.crc32(name.encode()))
        near = [start * random.uniform(0.9, 1.1, len(start)) for start in starts for _ in range(moved)]
        return Fit(name, lambda b: NIST[name](b, x) - y, near or starts, sets[name]["rss"])

    return [fit(name) for name in NIST]
