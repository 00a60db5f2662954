import numpy as np
import pytest
import scipy.optimize
from scipy.optimize import LinearConstraint, NonlinearConstraint

import violin

TIMES = np.linspace(0, 4, 12)
DATA = 2.5 * np.exp(-1.3 * TIMES) + 0.5 + 0.02 * np.sin(7 * TIMES) + (TIMES == 4)


def misses(x, times, data=None):
    return x[0] * np.exp(-x[1] * times) + x[2] - data


@pytest.mark.parametrize("options", [{}, {"bounds": ([0, 0, 0], [2, np.inf, 1])}, *({"loss": loss, "f_scale": 0.3} for loss in ("soft_l1", "huber", "cauchy", "arctan"))])
def test_least_squares_agrees_with_scipy(options):
    want, got = (solver(misses, [2, 1, 0.4], args=(TIMES,), kwargs={"data": DATA}, ftol=1e-14, **options) for solver in (scipy.optimize.least_squares, violin.least_squares))
    assert got.success and got.status > 0 and got.cost == pytest.approx(want.cost, rel=1e-6) and got.active_mask.tolist() == want.active_mask.tolist()
    assert np.allclose(got.x, want.x, atol=1e-3) and np.allclose(got.fun, misses(got.x, TIMES, DATA))


def test_least_squares_says_why_it_did_not_succeed():
    spent = violin.least_squares(misses, [1, 1, 1], args=(TIMES, DATA), max_nfev=3)
    assert (spent.status, spent.success, spent.nfev) == (0, False, 3)
    assert violin.least_squares(lambda x: [np.nan, 1], [0.0], budget=3).x is None
    assert violin.least_squares(lambda x: x[0] - 2, 0).x == pytest.approx([2])
    with pytest.raises(ValueError, match="outside"):
        violin.least_squares(np.sin, [2], bounds=(0, 1))
    with pytest.raises(violin.SearchError, match="earlier ones had 2 residuals"):
        violin.least_squares(lambda x: np.ones(2 + (x[0] != 0)), [0.0])


CONSTRAINTS = {
    "dicts": [{"type": "ineq", "fun": lambda x, r: r - x @ x, "args": (1,)}, {"type": "eq", "fun": lambda x: x[0] - 2 * x[2]}],
    "one with two sides": NonlinearConstraint(lambda x: [x @ x, x[0] * x[1]], [0.5, -np.inf], [1, 0.1]),
    "linear": [LinearConstraint([[1, 1, 1], [1, -1, 0]], [1, -np.inf], [1, -0.2])],
}


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraints_agree_with_slsqp(name):
    def cost(x):
        return np.sum((x - [2, 1, 0.5]) ** 2)

    want, got = (scipy.optimize.minimize(cost, [0.6, 0.1, 0.2], method=method, constraints=CONSTRAINTS[name]) for method in ("SLSQP", violin.minimize))
    assert got.success and got.feasible and got.maxcv <= 1e-8 and np.allclose(got.x, want.x, atol=1e-3)


def test_each_function_is_called_once_for_each_point():
    costs, limits = [], []
    result = violin.minimize(
        lambda p: costs.append(p) or -p["x"] - p["n"], bounds={"x": (0, 9), "n": violin.Integer(0, 5)}, budget=60,
        constraints={"type": "ineq", "fun": lambda p: limits.append(p) or 10 - p["x"] ** 2 - p["n"] ** 2},
    )  # fmt: skip
    assert costs == limits and len(costs) == result.nfev and result.x == {"x": pytest.approx(6**0.5, abs=1e-3), "n": 2}


@pytest.mark.parametrize("options", [{"budget": 40}, {"maxiter": 5}])
def test_nothing_feasible(options):
    result = violin.minimize(lambda x: x[0], [0.0], bounds=[(-1, 1)], constraints={"type": "ineq", "fun": lambda x: x[0] - 2}, **options)
    assert (result.success, result.feasible, result.status) == (False, False, 4) and result.maxcv >= 1 and "othing feasible" in result.message


def test_a_changed_constraint_is_noticed(tmp_path):
    def run(limit):
        return violin.minimize(lambda x: x[0], [0.5], constraints={"type": "ineq", "fun": lambda x: x[0] - limit}, budget=6, out=tmp_path)

    run(0.1)
    with pytest.raises(ValueError, match="other constraints"):
        run(0.2)


def test_each_value_brings_a_free_worker_a_query():
    with violin.Optimizer([(-1, 1)] * 2, workers=5, budget=100) as optimizer:
        for _ in range(90):
            assert len(queries := optimizer.ask()) == 5
            optimizer.tell(queries[-2], np.sum((queries[-2].x - 0.3) ** 2))
    assert optimizer.result().fun < 1e-3
