"""Constrained problems: engineering designs, and some of Hock and Schittkowski's (1981), by their numbers."""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from counting import Vector
from numpy import cos, exp, log, sin, sqrt

# The cost, the inequalities (feasible at 0 or less) and the equalities.
Values = tuple[float, Sequence[float], Sequence[float]]
Bound = tuple[float, float]
OPEN, POSITIVE = (-np.inf, np.inf), (0, np.inf)


@dataclass(frozen=True)
class Design:
    name: str
    evaluate: Callable[..., Values]  # of the coordinates
    least: float
    bounds: Sequence[Bound]
    start: Sequence[float] | None = None  # by default the middle of the bounds
    linear: Sequence[tuple[Sequence[float], float, float]] = ()  # known rows, with their least and greatest values

    def starts(self, count: int) -> list[Vector]:
        """The usual start, and then random ones: anywhere in the bounds, or within 30% and 0.3 of a published start."""
        random, (low, high) = np.random.default_rng(zlib.crc32(self.name.encode())), np.array(self.bounds, float).T
        if self.start is None:
            return [(low + high) / 2] + [random.uniform(low, high) for _ in range(count - 1)]
        start = np.array(self.start, float)
        return [start] + [np.clip(start + 0.3 * (1 + abs(start)) * random.uniform(-1, 1, len(start)), low, high) for _ in range(count - 1)]


def spring(d: float, coil: float, turns: float) -> Values:
    shear = (4 * coil**2 - d * coil) / (12566 * (coil * d**3 - d**4)) + 1 / (5108 * d**2) - 1
    return (turns + 2) * coil * d**2, [1 - coil**3 * turns / (71785 * d**4), shear, 1 - 140.45 * d / (coil**2 * turns), (d + coil) / 1.5 - 1], []


def vessel(shell: float, head: float, r: float, length: float) -> Values:
    cost = 0.6224 * shell * r * length + 1.7781 * head * r**2 + 3.1661 * shell**2 * length + 19.84 * shell**2 * r
    return cost, [0.0193 * r - shell, 0.00954 * r - head, 1 - (np.pi * r**2 * length + 4 / 3 * np.pi * r**3) / 1296000], []


def welded_beam(h: float, length: float, t: float, b: float) -> Values:
    r = sqrt(length**2 / 4 + (h + t) ** 2 / 4)
    primary, secondary = 6000 / (sqrt(2) * h * length), 6000 * (14 + length / 2) * r / (2 * sqrt(2) * h * length * (length**2 / 12 + (h + t) ** 2 / 4))
    shear = sqrt(primary**2 + primary * secondary * length / r + secondary**2)
    buckling = 4.013 * 30e6 * t * b**3 / 6 / 196 * (1 - t / 28 * sqrt(30 / 48))
    limits = [shear / 13600 - 1, 504000 / (b * t**2) / 30000 - 1, h - b, 2.1952 / (t**3 * b) - 0.25, 1 - buckling / 6000]
    return 1.10471 * h**2 * length + 0.04811 * t * b * (14 + length), limits, []


def reducer(b: float, m: float, z: float, l1: float, l2: float, d1: float, d2: float) -> Values:
    cost = 0.7854 * b * m**2 * (3.3333 * z**2 + 14.9334 * z - 43.0934) - 1.508 * b * (d1**2 + d2**2) + 7.4777 * (d1**3 + d2**3) + 0.7854 * (l1 * d1**2 + l2 * d2**2)
    shares = [27 / (b * m**2 * z), 397.5 / (b * m**2 * z**2), 1.93 * l1**3 / (m * z * d1**4), 1.93 * l2**3 / (m * z * d2**4)]
    shares += [sqrt((745 * l1 / (m * z)) ** 2 + 16.9e6) / (110 * d1**3), sqrt((745 * l2 / (m * z)) ** 2 + 157.5e6) / (85 * d2**3)]
    shares += [m * z / 40, 5 * m / b, b / (12 * m), (1.5 * d1 + 1.9) / l1, (1.1 * d2 + 1.9) / l2]
    return cost, [share - 1 for share in shares], []


def truss(a: float, b: float) -> Values:
    area = sqrt(2) * a**2 + 2 * a * b
    return 100 * (2 * sqrt(2) * a + b), [2 * (sqrt(2) * a + b) / area - 2, 2 * b / area - 2, 2 / (a + sqrt(2) * b) - 2], []


def cantilever(*x: float) -> Values:
    return 0.0624 * sum(x), [sum(load / side**3 for load, side in zip([61, 37, 19, 7, 1], x)) - 1], []


def column(d: float, t: float) -> Values:
    return 9.82 * d * t + 2 * d, [2500 / (np.pi * d * t * 500) - 1, 8 * 2500 * 250**2 / (np.pi**3 * 0.85e6 * d * t * (d**2 + t**2)) - 1], []


def i_beam(h: float, b: float, web: float, flange: float) -> Values:
    inner = h - 2 * flange
    stress = 18e4 * h / (web * inner**3 + 2 * b * flange * (4 * flange**2 + 3 * h * inner)) + 15e3 * b / (inner * web**3 + 2 * flange * b**3)
    return 5000 / (web * inner**3 / 12 + b * flange**3 / 6 + 2 * b * flange * ((h - flange) / 2) ** 2), [2 * b * flange + web * inner - 300, stress - 6], []


def himmelblau(a: float, b: float, c: float, d: float, e: float) -> Values:
    u = 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e
    v = 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c**2
    w = 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d
    return 5.3578547 * c**2 + 0.8356891 * a * e + 37.293239 * a - 40792.141, [-u, u - 92, 90 - v, v - 110, 20 - w, w - 25], []


def exchanger(a: float, b: float, c: float, d: float, e: float, f: float, g: float, h: float) -> Values:
    limits = [833.33252 * d + 100 * a - 83333.333 - a * f, 1250 * e + b * d - 1250 * d - b * g, 1250000 + c * e - 2500 * e - c * h]
    return a + b + c, [0.0025 * (d + f) - 1, 0.0025 * (e + g - d) - 1, 0.01 * (h - e) - 1] + [limit / 1e5 for limit in limits], []


def reactor(a: float, b: float, c: float, d: float, e: float, f: float, g: float, h: float) -> Values:
    cost = 0.4 * (a / g) ** 0.67 + 0.4 * (b / h) ** 0.67 + 10 - a - b
    shares = [0.0588 * e * g + 0.1 * a, 0.0588 * f * h + 0.1 * (a + b), 4 * c / e + 2 / (c**0.71 * e) + 0.0588 * g / c**1.3, 4 * d / f + 2 / (d**0.71 * f) + 0.0588 * h / d**1.3]
    return cost, [share - 1 for share in shares], []


def transformer(a: float, b: float, c: float, d: float, e: float, f: float) -> Values:
    core, coil = a * d * (a + b + c), b * c * (a + 1.57 * b + d)
    return (0.0204 + 0.0607 * e**2) * core + (0.0187 + 0.0437 * f**2) * coil, [2.07 - 0.001 * a * b * c * d * e * f, 0.00062 * core * e**2 + 0.00058 * coil * f**2 - 1], []


def hs43(a: float, b: float, c: float, d: float) -> Values:
    limits = [a * a + b * b + c * c + d * d + a - b + c - d - 8, a * a + 2 * b * b + c * c + 2 * d * d - a - d - 10, 2 * a * a + b * b + c * c + 2 * a - b - d - 5]
    return a * a + b * b + 2 * c * c + d * d - 5 * a - 5 * b - 21 * c + 7 * d, limits, []


def hs77(a: float, b: float, c: float, d: float, e: float) -> Values:
    return (a - 1) ** 2 + (a - b) ** 2 + (c - 1) ** 2 + (d - 1) ** 4 + (e - 1) ** 6, [], [a * a * d + sin(d - e) - 2 * sqrt(2), b + c**4 * d * d - 8 - sqrt(2)]


def hs79(a: float, b: float, c: float, d: float, e: float) -> Values:
    return (a - 1) ** 2 + (a - b) ** 2 + (b - c) ** 2 + (c - d) ** 4 + (d - e) ** 4, [], [a + b * b + c**3 - 2 - 3 * sqrt(2), b - c * c + d + 2 - 2 * sqrt(2), a * e - 2]


def hs80(a: float, b: float, c: float, d: float, e: float) -> Values:
    return exp(a * b * c * d * e), [], [a * a + b * b + c * c + d * d + e * e - 10, b * c - 5 * d * e, a**3 + b**3 + 1]


def hs100(a: float, b: float, c: float, d: float, e: float, f: float, g: float) -> Values:
    cost = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2 + 10 * e**6 + 7 * f * f + g**4 - 4 * f * g - 10 * f - 8 * g
    limits = [2 * a * a + 3 * b**4 + c + 4 * d * d + 5 * e - 127, 7 * a + 3 * b + 10 * c * c + d - e - 282, 23 * a + b * b + 6 * f * f - 8 * g - 196]
    return cost, limits + [4 * a * a + b * b - 3 * a * b + 2 * c * c + 5 * f - 11 * g], []


def hs113(a: float, b: float, c: float, d: float, e: float, f: float, g: float, h: float, i: float, j: float) -> Values:
    cost = a * a + b * b + a * b - 14 * a - 16 * b + (c - 10) ** 2 + 4 * (d - 5) ** 2 + (e - 3) ** 2 + 2 * (f - 1) ** 2 + 5 * g * g + 7 * (h - 11) ** 2 + 2 * (i - 10) ** 2 + (j - 7) ** 2 + 45
    limits = [4 * a + 5 * b - 3 * g + 9 * h - 105, 10 * a - 8 * b - 17 * g + 2 * h, -8 * a + 2 * b + 5 * i - 2 * j - 12]
    limits += [3 * (a - 2) ** 2 + 4 * (b - 3) ** 2 + 2 * c * c - 7 * d - 120, 5 * a * a + 8 * b + (c - 6) ** 2 - 2 * d - 40, (a - 8) ** 2 / 2 + 2 * (b - 4) ** 2 + 3 * e * e - f - 30]
    return cost, limits + [a * a + 2 * (b - 2) ** 2 - 2 * a * b + 14 * e - 6 * f, -3 * a + 6 * b + 12 * (i - 8) ** 2 - 7 * j], []


def hs62(a: float, b: float, c: float) -> Values:
    terms = 255 * log((a + b + c + 0.03) / (0.09 * a + b + c + 0.03)) + 280 * log((b + c + 0.03) / (0.07 * b + c + 0.03)) + 290 * log((c + 0.03) / (0.13 * c + 0.03))
    return -32.174 * terms, [], []


def hs73(a: float, b: float, c: float, d: float) -> Values:
    protein = 12 * a + 11.9 * b + 41.8 * c + 52.1 * d - 1.645 * sqrt(0.28 * a * a + 0.19 * b * b + 20.5 * c * c + 0.62 * d * d)
    return 24.55 * a + 26.75 * b + 39 * c + 40.5 * d, [21 - protein], []


def hs74(a: float, b: float, c: float, d: float) -> Values:
    flows = [1000 * (sin(-c - 0.25) + sin(-d - 0.25)) + 894.8 - a, 1000 * (sin(c - 0.25) + sin(c - d - 0.25)) + 894.8 - b, 1000 * (sin(d - 0.25) + sin(d - c - 0.25)) + 1294.8]
    return 3 * a + 1e-6 * a**3 + 2 * b + 2e-6 / 3 * b**3, [], flows


TUNED = [
    Design("three-bar truss", truss, 263.8958434, [(0.01, 1)] * 2),
    Design("cantilever", cantilever, 1.33995636, [(1, 20)] * 5),
    Design("I-beam", i_beam, 0.01307412, [(10, 80), (10, 50), (0.9, 5), (0.9, 5)]),
    Design("heat exchanger", exchanger, 7049.24802, [(100, 1e4)] + [(1e3, 1e4)] * 2 + [(10, 1e3)] * 5),
    Design("reactor", reactor, 3.95116344, [(0.1, 10)] * 8),
    Design("HS6", lambda a, b: ((1 - a) ** 2, [], [10 * (b - a * a)]), 0, [OPEN] * 2, [-1.2, 1]),
    Design("HS39", lambda a, b, c, d: (-a, [], [b - a**3 - c * c, a * a - b - d * d]), -1, [OPEN] * 4, [2] * 4),
    Design("HS43", hs43, -44, [OPEN] * 4, [0] * 4),
    Design("HS62", hs62, -26272.51449, [(0, 1)] * 3, [0.7, 0.2, 0.1], [([1, 1, 1], 1, 1)]),
    Design("HS64", lambda a, b, c: (5 * a + 5e4 / a + 20 * b + 72e3 / b + 10 * c + 144e3 / c, [4 / a + 32 / b + 120 / c - 1], []), 6299.842428, [(1e-5, np.inf)] * 3, [1] * 3),
    Design("HS74", hs74, 5126.4981, [(0, 1200)] * 2 + [(-0.55, 0.55)] * 2, [0] * 4, [([0, 0, 1, -1], -0.55, 0.55)]),
    Design("HS77", hs77, 0.24150513, [OPEN] * 5, [2] * 5),
    Design("HS100", hs100, 680.6300573, [OPEN] * 7, [1, 2, 0, 4, 0, 1, 1]),
]

DESIGNS = [
    Design("spring", spring, 0.012665233, [(0.05, 2), (0.25, 1.3), (2, 15)]),
    Design("pressure vessel", vessel, 5885.33277, [(0.0625, 6.1875)] * 2 + [(10, 200)] * 2),
    Design("welded beam", welded_beam, 1.7248523, [(0.125, 2), (0.1, 10), (0.1, 10), (0.1, 2)]),
    Design("speed reducer", reducer, 2994.471066, [(2.6, 3.6), (0.7, 0.8), (17, 28), (7.3, 8.3), (7.3, 8.3), (2.9, 3.9), (5, 5.5)]),
    Design("tubular column", column, 26.531328, [(2, 14), (0.2, 0.8)]),
    Design("Himmelblau", himmelblau, -30665.53867, [(78, 102), (33, 45)] + [(27, 45)] * 3),
    Design("transformer", transformer, 135.075961, [POSITIVE] * 6, [5.54, 4.4, 12.02, 11.82, 0.702, 0.852]),
]

STANDARD = [
    Design("HS7", lambda a, b: (log(1 + a * a) - b, [], [(1 + a * a) ** 2 + b * b - 4]), -sqrt(3), [OPEN] * 2, [2, 2]),
    Design("HS26", lambda a, b, c: ((a - b) ** 2 + (b - c) ** 4, [], [(1 + b * b) * a + c**4 - 3]), 0, [OPEN] * 3, [-2.6, 2, 2]),
    Design("HS34", lambda a, b, c: (-a, [exp(a) - b, exp(b) - c], []), -log(log(10)), [(0, 100), (0, 100), (0, 10)], [0, 1.05, 2.9]),
    Design("HS37", lambda a, b, c: (-a * b * c, [], []), -3456, [(0, 42)] * 3, [10] * 3, [([1, 2, 2], 0, 72)]),
    Design("HS40", lambda a, b, c, d: (-a * b * c * d, [], [a**3 + b * b - 1, a * a * d - c, d * d - b]), -0.25, [OPEN] * 4, [0.8] * 4),
    Design("HS9", lambda a, b: (sin(np.pi * a / 12) * cos(np.pi * b / 16), [], []), -0.5, [OPEN] * 2, [0, 0], [([4, -3], 0, 0)]),
    Design("HS65", lambda a, b, c: ((a - b) ** 2 + (a + b - 10) ** 2 / 9 + (c - 5) ** 2, [a * a + b * b + c * c - 48], []), 0.9535288567, [(-4.5, 4.5)] * 2 + [(-5, 5)], [-4.5, 4.5, 0]),
    Design("HS71", lambda a, b, c, d: (a * d * (a + b + c) + c, [25 - a * b * c * d], [a * a + b * b + c * c + d * d - 40]), 17.0140173, [(1, 5)] * 4, [1, 5, 5, 1]),
    Design("HS73", hs73, 29.894378, [POSITIVE] * 4, [1] * 4, [([2.3, 5.6, 11.1, 1.3], 5, np.inf), ([1, 1, 1, 1], 1, 1)]),
    Design("HS79", hs79, 0.0787768209, [OPEN] * 5, [2] * 5),
    Design("HS80", hs80, 0.0539498478, [(-2.3, 2.3)] * 2 + [(-3.2, 3.2)] * 3, [-2, 2, 2, -1, -1]),
    Design("HS113", hs113, 24.3062091, [OPEN] * 10, [2, 3, 5, 5, 1, 2, 7, 3, 6, 10]),
]
