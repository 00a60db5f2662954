import json
import math
import subprocess
import sys
from collections import deque
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

import violin

COMMAND = Path(sys.executable).with_name("violin")


def bowl(x, centre=0.3):
    return sum((i + 1) * (a - centre) * (a - centre) for i, a in enumerate(x.tolist()))


def test_rosenbrock_within_bounds_in_one_process(started):
    seen = []
    result = violin.minimize(lambda x: seen.append(x) or scipy.optimize.rosen(x), [-1.2, 1], bounds=[(-2, 2), (-0.5, None)], stop_at=1e-8)
    assert isinstance(result, scipy.optimize.OptimizeResult) and result.success and result.status == 0
    assert np.allclose(result.x, 1, atol=1e-3) and result.fun == scipy.optimize.rosen(result.x) == result.best_fun and result.standard_error == 0
    assert seen[0].tolist() == [-1.2, 1] and len(seen) == result.nfev and all(abs(x[0]) <= 2 and x[1] >= -0.5 for x in seen)
    assert len(started) == 1 and started[0].poll() is not None


def test_the_command_makes_the_same_queries():
    program = "import json, sys\nfor line in sys.stdin: print(sum((i + 1) * (a - 0.3) * (a - 0.3) for i, a in enumerate(json.loads(line))), flush=True)"
    flags = "optimize --dim 3 --bounds -1:1 --budget 12 --seed 5 --minimize --json --".split()
    report = json.loads(subprocess.check_output([COMMAND, *flags, sys.executable, "-c", program]))
    result = violin.minimize(bowl, bounds=[(-1, 1)] * 3, budget=12, seed=5)
    assert (result.best_x.tolist(), result.best_fun, result.nfev, result.status) == (report["best_action"], report["best_reward"], 12, 1)


def test_as_a_method_of_scipy():
    result = scipy.optimize.minimize(bowl, np.zeros(2), args=(2,), method=violin.minimize, bounds=scipy.optimize.Bounds(-1, 1), options={"budget": 60})
    assert np.allclose(result.x, 1, atol=1e-3)


def test_scipys_options(capsys):
    def run(tol=None, **options):
        return scipy.optimize.minimize(scipy.optimize.rosen, [-1.2, 1], method=violin.minimize, tol=tol, constraints=None, callback=deque().append, options=options)

    whole, loose = run(), run(tol=1e-6, disp=True)
    assert loose.success and loose.fun < 1e-6 and loose.nfev <= whole.nfev and loose.message in capsys.readouterr().out
    assert run(tol=1e9).nfev < 100 and run(maxiter=7).nit == 7 and run(maxfev=1e1, maxiter=math.inf).nfev == 10
    with pytest.warns(scipy.optimize.OptimizeWarning, match="xatol"):
        run(xatol=1, maxfev=1)


@pytest.mark.filterwarnings("ignore::scipy.optimize.OptimizeWarning")
@pytest.mark.parametrize(("x0", "bounds"), [
    ([5, -5], [(0, 1), (0.5, 1)]),
    ([0.5, 0.5], [(0.4, 1)]),
    (np.float32([0.1, 0.1]), [(0, 0.1), (0.1, 1)]),
    ([1, 1], [(np.array([0.5]), np.array(2)), (Fraction(1, 2), Decimal(2))]),
    ([1, 2], [(None, math.inf), (2, 2)]),
    ([1, 2], [(1, 1), (2, 2)]),
    ([1, 1], [(-sys.float_info.max, sys.float_info.max)] * 2),
    ([1, 1], np.array([[0.5, 2], [-math.inf, 2]])),
    ([math.inf, 1], scipy.optimize.Bounds([0.5], [2], keep_feasible=True)),
    (1, [(0.5, None)]),
])
def test_the_starts_and_bounds_of_nelder_mead(x0, bounds):
    theirs, ours = (scipy.optimize.minimize(bowl, x0, method=method, bounds=bounds, options={"maxfev": 100}) for method in ("Nelder-Mead", violin.minimize))
    pairs = [(0.5, 2)] if isinstance(bounds, scipy.optimize.Bounds) else bounds
    least = [np.clip(0.3, *(side if side is None else float(np.asarray(side).item()) for side in pair)) for pair in pairs]
    assert np.allclose(ours.x, least, atol=1e-3) and ours.fun <= theirs.fun + 1e-6


@pytest.mark.parametrize("error", [ZeroDivisionError("mine"), KeyboardInterrupt()])
def test_an_exception_reaches_the_caller_and_the_run_resumes(tmp_path, error):
    calls = []

    def faulty(x):
        calls.append(x.tolist())
        if len(calls) == 9:
            raise error
        return bowl(x)

    with pytest.raises(type(error)) as raised:
        violin.minimize(faulty, np.zeros(4), budget=20, out=tmp_path)
    assert raised.value is error
    resumed, whole = violin.minimize(faulty, np.zeros(4), budget=20, out=tmp_path), violin.minimize(bowl, np.zeros(4), budget=20)
    assert len(calls) == 21 and calls[8] == calls[9] and resumed.nfev == 20 and resumed.x.tolist() == whole.x.tolist()
    with pytest.raises(ValueError, match="seed"):
        violin.minimize(bowl, np.zeros(4), seed=1, out=tmp_path)


def test_named_parameters_keep_their_types(tmp_path):
    functions = [math.sin, math.cos]
    bounds = {
        "rate, in %": violin.Real(1e-6, 1, log=True), "depth": violin.Integer(1, 9), "shift": (-1, 1),
        "norm": violin.Choice(["l2", None, 1, True]), "wave": violin.Choice(functions), "only": violin.Choice(["none"]),
    }
    seen = []

    def cost(x):
        seen.append(x)
        assert [type(x[name]) for name in ("rate, in %", "depth", "shift")] == [float, int, float] and x["wave"] in functions and x["only"] == "none"
        return x["depth"] + x["shift"]

    result = violin.minimize(cost, {"depth": 4, "norm": True, "wave": math.cos}, bounds=bounds, budget=15, out=tmp_path)
    assert seen[0]["depth"] == 4 and seen[0]["norm"] is True and seen[0]["wave"] is math.cos and result.best_x in seen
    assert subprocess.check_output([COMMAND, "export", "--out", tmp_path], text=True).splitlines()[1] == "1,1,4,0.001,4,0,True,choice1,choice0"


def test_failures():
    result = violin.minimize(lambda x: math.nan if x[0] > 0.2 else np.array([bowl(x)]), 0, bounds=[(-1, 1)], budget=40)
    assert result.success and result.nfail > 0 and 0.1 < result.x[0] <= 0.2
    result = violin.minimize(lambda x: math.inf, [0], budget=3)
    assert not result.success and result.x is None and math.isnan(result.fun)
    with pytest.raises(violin.SearchError, match="in a row"):
        violin.minimize(lambda x: math.nan, [0, 0])


def test_callbacks():
    points = []
    violin.minimize(bowl, [1, 1], budget=5, callback=lambda xk: points.append(xk))
    assert points[0].tolist() == [1, 1]

    def stop(intermediate_result):
        if intermediate_result.nit >= 2:
            raise StopIteration

    result = violin.minimize(bowl, [1, 1], callback=stop)
    assert result.status == 99 and not result.success and result.nfev < 30


@pytest.mark.parametrize(("arguments", "error", "text"), [
    ({}, ValueError, "x0 or bounds"),
    ({"x0": [0, 0, 0], "bounds": [(0, 1)] * 2}, ValueError, "shape"),
    ({"x0": [5], "bounds": [(1, 0)]}, ValueError, "low"),
    ({"x0": [math.nan]}, ValueError, "NaN"),
    ({"x0": [0], "budget": 0}, ValueError, "budget"),
    ({"x0": [0], "constraints": [{}]}, ValueError, "constraint's dict"),
    ({"bounds": (0, 1)}, TypeError, "low, high"),
    ({"bounds": {"a": ["sgd", "adam"]}}, TypeError, "Choice"),
    ({"bounds": [violin.Choice([1, 2])]}, TypeError, "dict"),
    ({"bounds": {"a": (0, 1)}, "x0": {"b": 0}}, ValueError, "'b'"),
    ({"bounds": {"a": violin.Real(0, 1, log=True)}}, ValueError, "positive"),
])
def test_refusals(arguments, error, text):
    with pytest.raises(error, match=text):
        violin.minimize(bowl, **arguments)


@pytest.mark.parametrize("value", [None, "1", [1, 2], 1j])
def test_a_value_must_be_one_number(value):
    with pytest.raises(TypeError, match="one real number"):
        violin.minimize(lambda x: value, [0])
