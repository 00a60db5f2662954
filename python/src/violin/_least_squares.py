"""Nonlinear least squares, with SciPy's conventions."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import Bounds, OptimizeResult

from ._constraints import Constraints, numbers
from ._minimize import run
from ._model import Model

Floats = NDArray[np.float64]

# SciPy's robust losses, as functions of a squared residual, each with its inverse.
LOSSES: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "soft_l1": (lambda z: 2 * z / (np.sqrt(1 + z) + 1), lambda y: y + y * y / 4),
    "huber": (lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1), lambda y: np.where(y <= 1, y, (y + 1) ** 2 / 4)),
    "cauchy": (np.log1p, np.expm1),
    "arctan": (np.arctan, np.tan),
}
# These tune SciPy's own methods. The search chooses its own steps and scales, and ends when differences show no gain.
UNUSED = {"method", "ftol", "xtol", "gtol", "x_scale", "diff_step", "tr_solver", "tr_options", "jac_sparsity"}


def least_squares(
    fun: Callable[..., ArrayLike],
    x0: ArrayLike,
    jac: object = None,
    bounds: tuple[ArrayLike, ArrayLike] | Bounds = (-np.inf, np.inf),
    *,
    budget: int | None = None,
    max_nfev: int | None = None,
    loss: str = "linear",
    f_scale: float = 1.0,
    args: tuple[object, ...] = (),
    kwargs: Mapping[str, object] | None = None,
    constraints: Constraints = (),
    model: "Model | None" = None,
    explore: bool = False,
    seed: int | None = 0,
    out: str | os.PathLike[str] | None = None,
    verbose: int = 0,
    **unused: object,
) -> OptimizeResult:
    """Minimise half the sum of the squares of `fun(x, *args, **kwargs)`. A NaN among them marks a failed evaluation.

    Args:
        bounds: all the lower bounds and then all the upper ones, or SciPy's `Bounds`.
        budget: the most evaluations, also spelt `max_nfev`. Unlike SciPy's, it counts every call of `fun`.
        loss: "linear", "soft_l1", "huber", "cauchy" or "arctan", which begins to act at residuals of size `f_scale`.
        model: a torch module or a model's file that predicts the residuals.

    `jac` and the options of SciPy's own methods are not used. The other arguments are those of `minimize`.

    Returns:
        SciPy's result, with `x`, `cost`, `fun`, `active_mask`, `nfev`, `status`, `success` and `message`, but no Jacobian.
    """
    if unknown := unused.keys() - UNUSED:
        raise TypeError(f"least_squares() got an unexpected keyword argument {min(unknown)!r}")
    if loss != "linear" and (loss not in LOSSES or not f_scale > 0 or model is not None):
        raise ValueError(f"the loss must be 'linear', or one of {list(LOSSES)} with a positive f_scale and no model")
    start = np.atleast_1d(np.asarray(x0, float))
    sides: Any = (bounds.lb, bounds.ub) if isinstance(bounds, Bounds) else bounds
    if len(sides) != 2 or start.ndim != 1 or any(np.shape(side) not in ((), (1,), start.shape) for side in sides):
        raise ValueError("x0 must be a vector, and the bounds a pair (lower, upper) of numbers or of vectors like x0")
    low, high = (np.broadcast_to(np.asarray(side, float), start.shape) for side in sides)
    if np.any(start < low) or np.any(start > high):
        raise ValueError("x0 is outside the bounds")

    def robust(values: Floats, way: int) -> Floats:
        return values if loss == "linear" else np.copysign(f_scale * np.sqrt(LOSSES[loss][way]((values / f_scale) ** 2)), values)

    def residuals(x: object) -> dict[str, Any]:
        if not (values := numbers(fun(x, *args, **kwargs or {}), "the residuals")).size:
            raise ValueError("the function gave no residuals")
        return {"residuals": robust(np.where(np.isfinite(values), values, np.nan), 0)}

    limits = [limit for limit in (budget, max_nfev) if limit is not None]
    found = run(residuals, (fun, args, kwargs, loss, f_scale), Bounds(low, high), start, min(limits, default=None), constraints, model=model, explore=explore, seed=seed, out=out)
    status = {0: 1, 1: 0}.get(found.status, -1)
    result = OptimizeResult()
    result.update(x=found.best_x, cost=found.best_fun / 2, fun=None, active_mask=None, maxcv=found.maxcv, nfev=found.nfev, nfail=found.nfail, njev=None)
    result.update(status=status, success=status > 0, message=found.message)
    if found.best_x is not None:
        result.update(fun=robust(found.residuals, 1), active_mask=(found.best_x >= high).astype(int) - (found.best_x <= low))
    if verbose:
        print(f"{result.message}\ncost {result.cost:.8g}, after {result.nfev} evaluations")
    return result
