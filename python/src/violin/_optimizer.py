"""Ask and tell."""

import math
import operator
import os
import secrets
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import LinearConstraint, OptimizeResult

from . import _constraints, _model
from ._server import Server, Table
from ._space import NamedBounds, Point, Space, VectorBounds

# The status and the message for each way in which the command stops.
OUTCOMES = {
    "converged": (0, "Further searching found nothing better."),
    "reached": (0, "The value to stop at was reached."),
    "budget": (1, "The budget was spent."),
    "failed": (2, "The search failed."),
    "running": (3, "The search has not ended."),
}
INFEASIBLE = 4


@dataclass(frozen=True, eq=False)
class Query:
    """A point to evaluate: an array, or a dict if the bounds are one."""

    id: int
    x: Any


class Optimizer:
    """A search that its caller drives: ask for queries, evaluate them in any order, and tell the values.

    It is for one thread at a time. Close it afterwards, or use it in a `with` statement.

    Args:
        bounds: a `(low, high)` pair, `Real` or `Integer` for each coordinate, or SciPy's `Bounds`. Or a
            dict of named parameters, which may also be `Choice`; points are then dicts.
        x0: the first point. The default is 0, or the middle of bounds that do not have 0 inside.
        budget: the most evaluations, those of earlier runs in `out` included. None sets no limit.
        maximize: seek the greatest value.
        stop_at: stop once the value reaches this.
        workers: keep so many queries open. Each value that is told then brings a new query.
        probes: widen each round to so many queries instead. The run then does not depend on the order of the values.
        linear: SciPy's `LinearConstraint`s, which are known in advance.
        tolerance: the violation of a constraint that counts as feasible. The default is 1e-8.
        model: a torch module, or the file of a saved or ONNX model, that maps a point to its value or its residuals.
            The parameters that require a gradient are fitted, in a copy.
        explore: open with a space-filling design, as a run with a small budget does. With residuals or
            constraints, look for other local optima after the first.
        seed: the same seed gives the same run. None draws one.
        earlier: pairs of a point and its value from before the run. They cost no queries.
        out: a folder for the journal. The same arguments resume from it.
        objective: a text that identifies what is evaluated, with the contents of `objective_files`. If that differs from the
            journal's, `ask` first returns stored points again, with ids below 0, and `tell` refuses other values than theirs.

    Raises:
        ValueError: the arguments are unusable, or `out` holds another search.
    """

    def __init__(
        self,
        bounds: VectorBounds | NamedBounds = None,
        x0: Point | None = None,
        *,
        budget: int | None = None,
        maximize: bool = False,
        stop_at: float | None = None,
        workers: int = 1,
        probes: int = 1,
        linear: LinearConstraint | Iterable[LinearConstraint] = (),
        tolerance: float | None = None,
        model: "_model.Model | None" = None,
        explore: bool = False,
        seed: int | None = 0,
        earlier: Iterable[tuple[Point, float]] = (),
        out: str | os.PathLike[str] | None = None,
        objective: str | None = None,
        objective_files: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        self._space = Space(bounds, x0)
        tables: dict[str, Table] = {"params": self._space.table(x0)}
        if earlier := list(earlier):
            tables["warm-start"] = self._space.history(earlier)
        known, measured = _constraints.split(linear)
        if measured:
            raise TypeError("linear takes only LinearConstraint; give other constraints' values to tell")
        if len(rows := list(_constraints.table(known, list(self._space.parameters)))) > 1:
            tables["linear"] = rows
        flags: dict[str, object] = {
            "workers": workers, "tolerance": tolerance, "explore": explore,
            "budget": budget, "minimize": not maximize, "stop-at": stop_at, "probes": probes, "seed": secrets.randbits(32) if seed is None else seed,
            "out": out and os.fspath(out), "label": list(self._space.labels()) if out else None,
            "objective": objective, "objective-file": [os.fspath(path) for path in objective_files],
        }
        self._final: OptimizeResult | None = None
        with tempfile.TemporaryDirectory(prefix="violin-") as folder:
            self._server = Server(flags if model is None else flags | _model.flags(model, len(self._space.parameters), Path(folder)), tables)
            self.result()  # which raises what the command refuses

    @property
    def open(self) -> bool:
        """Whether it can still be asked and told. A copy in a forked process cannot."""
        return self._server.open

    def ask(self) -> list[Query]:
        """Return the queries that await a value: the same ones until they are told, and none once the search has stopped."""
        return [Query(q["id"], self._space.point(q["action"])) for q in self._server.request("ask")["ask"]]

    def tell(self, query: Query | int, value: ArrayLike | None = None, *, residuals: ArrayLike = (), inequalities: ArrayLike = (), equalities: ArrayLike = ()) -> None:
        """Give the value of a query, or of its id. NaN or an infinity marks a failure. A query's first value stands.

        Residuals take the place of the value, which is then their sum of squares. Inequalities hold at or below 0, and equalities at 0.
        """
        lists = {"residuals": residuals, "inequalities": inequalities, "equalities": equalities}
        reply = {name: [x if math.isfinite(x) else None for x in _constraints.numbers(values, f"the {name}").tolist()] for name, values in lists.items()}
        reward = math.nan
        if value is not None or not reply["residuals"]:
            array = np.asarray(getattr(value, "detach", lambda: value)())  # PyTorch gives no array of a tensor that has a gradient
            if array.size != 1 or array.dtype.kind in "USc" or array.item() is None:
                raise TypeError(f"the value must be one real number, not {value!r}")
            reward = float(array.item())
        self._server.request("tell", id=query.id if isinstance(query, Query) else operator.index(query), reward=reward if math.isfinite(reward) else None, **reply)

    def result(self) -> OptimizeResult:
        """Return the state of the search, as `minimize` does. This still works after `close`."""
        if self._final is not None:
            return self._final
        report = self._server.request("result")["result"]
        x, best_x = (report[key] and self._space.point(report[key]) for key in ("recommended_action", "best_action"))
        fun, best_fun, error = (math.nan if report[key] is None else float(report[key]) for key in ("recommended_reward", "best_reward", "standard_error"))
        stopped = report["stopped"]
        status, message = OUTCOMES[stopped]
        if x is None and stopped != "running":
            status, message = OUTCOMES["failed"][0], "Every evaluation failed."
        maxcv = math.nan if x is None else math.inf if report["violation"] is None else float(report["violation"])
        if x is not None and not report["feasible"] and stopped != "running":
            status, message = INFEASIBLE, f"Nothing feasible was found. The point that came nearest breaks a constraint by {maxcv:.3g}."
        result = OptimizeResult()
        if "residuals" in report:
            result.update(residuals=np.array(report["residuals"], float))
        result.update(
            x=x, fun=fun, standard_error=error, best_x=best_x, best_fun=best_fun, feasible=report["feasible"], maxcv=maxcv,
            nfev=report["queries"], nfail=report["failures"], nit=report["rounds"],
            success=status <= 1, status=status, message=message,
        )
        return result

    def close(self) -> None:
        """End the command, and release the journal."""
        if self._server.open:
            self._final = self.result()
            self._server.close()

    def __enter__(self) -> "Optimizer":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
