"""The whole search in one call."""

import inspect
import math
import os
import warnings
from collections.abc import Callable, Iterable
from typing import Any

from numpy.typing import ArrayLike
from scipy.optimize import OptimizeResult, OptimizeWarning

from . import _constraints
from ._identity import Identity
from ._model import Model
from ._optimizer import INFEASIBLE, Optimizer
from ._space import Choice, NamedBounds, Point, Space, VectorBounds

# The default budget lets the search take a hundred steps on a dense function, and a small one settle.
QUERIES_PER_PARAMETER = 100
QUERIES_BESIDES = 500

# The search turns to other methods when one stalls, so `tol` waits for this many evaluations, and as many for each parameter.
PATIENCE = 25

STOPPED_BY_CALLBACK = 99  # SciPy's status

# A function that counts its calls is another object after a run. This maps a folder and that digest to the one in the journal.
_began_as: dict[tuple[str, str], str] = {}


def minimize(
    fun: Callable[..., ArrayLike],
    x0: Point | None = None,
    args: tuple[object, ...] = (),
    *,
    bounds: VectorBounds | NamedBounds = None,
    budget: int | None = None,
    stop_at: float | None = None,
    seed: int | None = 0,
    earlier: Iterable[tuple[Point, float]] = (),
    out: str | os.PathLike[str] | None = None,
    callback: Callable[..., object] | None = None,
    tol: float | None = None,
    maxiter: float | None = None,
    maxfev: float | None = None,
    disp: bool = False,
    constraints: _constraints.Constraints = (),
    tolerance: float | None = None,
    model: "Model | None" = None,
    explore: bool = False,
    jac: object = None,
    hess: object = None,
    hessp: object = None,
    **unknown: object,
) -> OptimizeResult:
    """Minimise `fun(x, *args)`, which returns NaN for an evaluation that failed.

    An exception in `fun` reaches the caller. With `out`, the same call then goes on from the query that raised it.
    This also serves as `method` in `scipy.optimize.minimize`. So it takes `jac`, `hess` and `hessp`, which are not used,
    and only warns of an option that it does not know, or of a start outside the bounds, which it moves inside.

    Args:
        budget: the most evaluations, also spelt `maxfev`. The default is 500, and 100 more for each parameter.
        callback: is called after each round with `x`, or with the result so far if its parameter is named
            `intermediate_result`. It may raise `StopIteration`.
        tol: stop once the value has fallen by less than this in 25 evaluations, and 25 more for each parameter.
        maxiter: the most rounds. It lifts the default budget.
        disp: print the outcome.
        constraints: SciPy's dicts, `NonlinearConstraint`s and `LinearConstraint`s. Each function is called once for each
            point. The result is feasible, or its status is 4.

    The other arguments are those of `Optimizer`.

    Returns:
        SciPy's result. `x` is the point to use, and `fun` its value. If the function is noisy, that is an estimate with
        the given `standard_error`, and `best_x` and `best_fun` hold the best single evaluation.

    Raises:
        ValueError: the arguments are unusable, or `out` holds the results of another function.
        SearchError: 30 evaluations in a row failed, or the journal cannot be written.
    """
    if unknown:
        warnings.warn(f"Unknown solver options: {', '.join(unknown)}", OptimizeWarning, stacklevel=2)
    if not isinstance(args, tuple):
        args = (args,)
    space = Space(bounds, x0)
    if x0 is not None and (inside := space.clipped(x0)) is not None:
        warnings.warn("x0 is outside the bounds, and has been moved to the nearest point within them", OptimizeWarning, stacklevel=2)
        x0 = inside
    limits = [int(limit) for limit in (budget, maxfev) if limit is not None and limit != math.inf]
    rules = _Rules(callback, tol, maxiter, PATIENCE * (1 + len(space.parameters)))
    result = run(
        lambda x: {"value": fun(x, *args)}, (fun, args), space.bounds, x0, min(limits, default=None if maxiter is None and maxfev is None else math.inf), constraints, rules,
        stop_at=stop_at, seed=seed, earlier=earlier, out=out, tolerance=tolerance, model=model, explore=explore,
    )
    if disp:
        print(f"{result.message}\nvalue {result.fun:.8g}, after {result.nfev} evaluations in {result.nit} rounds")
    return result


def run(
    answer: Callable[[Any], dict[str, Any]],
    source: tuple[object, ...],
    bounds: VectorBounds | NamedBounds,
    x0: Point | None,
    budget: float | None,
    constraints: _constraints.Constraints,
    rules: "_Rules | None" = None,
    *,
    out: str | os.PathLike[str] | None,
    **settings: Any,
) -> OptimizeResult:
    """Search with a function that gives the arguments of `tell`. `source` is all that defines it, and a budget of None the default."""
    space, (linear, measured) = Space(bounds, x0), _constraints.split(constraints)
    if budget is None:
        budget = QUERIES_BESIDES + QUERIES_PER_PARAMETER * len(space.parameters)
    parts = *source, [p.choices for p in space.parameters.values() if isinstance(p, Choice)], *((c.fun, c.args, c.low, c.high) for c in measured)
    folder, identity = (os.path.realpath(out), Identity(parts)) if out else ("", None)
    objective = _began_as.get((folder, identity.digest), identity.digest) if identity else None

    def reply(x: Any) -> dict[str, Any]:
        told = answer(x.copy())
        told["inequalities"], told["equalities"] = _constraints.evaluate(measured, x)
        return told

    with Optimizer(
        space.bounds, x0, budget=None if budget == math.inf else int(budget), linear=linear, out=out, objective=objective, objective_files=identity.files if identity else (), **settings
    ) as optimizer:
        try:
            return _search(optimizer, reply, rules or _Rules(None, None, None, 0))
        finally:
            if objective:
                _began_as[folder, Identity(parts).digest] = objective


class _Rules:
    """SciPy's ways to stop a search between two rounds."""

    def __init__(self, callback: Callable[..., object] | None, tol: float | None, maxiter: float | None, patience: int) -> None:
        self.callback, self.tol, self.maxiter, self.patience = callback, tol, maxiter, patience
        self.value, self.since = math.inf, 0  # at the last gain of more than tol

    def stop(self, optimizer: Optimizer, played: bool) -> OptimizeResult | None:
        """Return the final result, if the search is to stop. `played` says that this call has evaluated a round."""
        if self.callback is None and self.tol is None and self.maxiter is None:
            return None
        result = optimizer.result()
        if self.tol is not None and result.feasible and result.fun < self.value - self.tol:
            self.value, self.since = result.fun, result.nfev
        if played and self.callback is not None and not _report(self.callback, result):
            result.update(success=False, status=STOPPED_BY_CALLBACK, message="The callback raised StopIteration.")
        elif result.status != 3:
            return None
        elif self.value < math.inf and result.nfev - self.since >= self.patience:
            result.update(success=True, status=0, message=f"The last {result.nfev - self.since} evaluations gained less than tol.")
        elif self.maxiter is not None and result.nit >= max(self.maxiter, 1) and result.x is not None and not result.feasible:
            result.update(success=False, status=INFEASIBLE, message="The rounds of maxiter were spent, and nothing feasible was found.")
        elif self.maxiter is not None and result.nit >= max(self.maxiter, 1):
            result.update(success=result.x is not None, status=2 if result.x is None else 1, message="The rounds of maxiter were spent.")
        else:
            return None
        return result


def _search(optimizer: Optimizer, reply: Callable[[Any], dict[str, Any]], rules: _Rules) -> OptimizeResult:
    played = False
    while True:
        queries = optimizer.ask()
        checking = bool(queries) and queries[0].id < 0  # until that is over, the stored results may be another function's
        if not checking and (result := rules.stop(optimizer, played)) is not None:
            return result
        if not queries:
            return optimizer.result()
        for query in queries:
            optimizer.tell(query, **reply(query.x))
        played = not checking


def _report(callback: Callable[..., object], result: OptimizeResult) -> bool:
    """Call the callback as SciPy does, and return whether to go on."""
    try:
        parameters = set(inspect.signature(callback).parameters)
    except ValueError:  # some built-in methods have none
        parameters = set()
    try:
        if parameters == {"intermediate_result"}:
            callback(intermediate_result=result)
        else:
            callback(result.x)
    except StopIteration:
        return False
    return True
