"""Count a method's queries, and compare methods by them."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float64]
Reply = TypeVar("Reply")


class Spent(Exception):
    """The budget is spent."""


class Counter(Generic[Reply]):
    """A function that costs one query for each distinct point, those of finite differences included."""

    def __init__(self, evaluate: Callable[[Vector], Reply], solves: Callable[[Vector, Reply], bool], budget: int) -> None:
        self.evaluate, self.solves, self.budget = evaluate, solves, budget
        self.replies: dict[bytes, Reply] = {}
        self.solved_at = math.inf

    def __call__(self, x: Vector) -> Reply:
        x = np.array(x, float)
        key = x.tobytes()
        if key not in self.replies:
            if len(self.replies) == self.budget:
                raise Spent
            with np.errstate(all="ignore"):
                self.replies[key] = self.evaluate(x)
                if self.solved_at == math.inf and self.solves(x, self.replies[key]):
                    self.solved_at = len(self.replies)
        return self.replies[key]

    def run(self, method: Callable[[], object]) -> "Run":
        try:
            method()
        except Spent:
            pass
        return Run(self.solved_at, len(self.replies))


@dataclass(frozen=True)
class Run:
    solved_at: float  # the first query that met the target, or infinity
    stopped_at: float


Runs = dict[str, list[Run]]  # by method, each with the same starts


def geometric_mean(values: Iterable[float]) -> float | None:
    logs = [math.log(value) for value in values]
    return round(math.exp(sum(logs) / len(logs)), 3) if logs else None


def summary(name: str, runs: Runs) -> dict[str, object]:
    """Each ratio is ours to a peer's, as a geometric mean over the starts from which both met the target."""
    ours, peers = runs["violin"], {method: theirs for method, theirs in runs.items() if method != "violin"}
    both = {method: [(a, b) for a, b in zip(ours, theirs) if max(a.solved_at, b.solved_at) < math.inf] for method, theirs in peers.items()}
    return {
        "name": name,
        "runs": len(ours),
        "solved": {method: sum(run.solved_at < math.inf for run in found) for method, found in runs.items()},
        "queries": {method: geometric_mean(run.solved_at for run in found if run.solved_at < math.inf) for method, found in runs.items()},
        "ratio": {method: geometric_mean(a.solved_at / b.solved_at for a, b in pairs) for method, pairs in both.items()},
        "ratio_until_stop": {method: geometric_mean(a.stopped_at / b.stopped_at for a, b in pairs) for method, pairs in both.items()},
    }


def report(name: str, problems: Iterable[tuple[str, Runs]]) -> Runs:
    """Print a line for each problem and one for them all. "best" is the peer that was soonest from each start."""
    total: Runs = {}
    for problem, runs in problems:
        runs["best"] = [min(found, key=lambda run: run.solved_at) for found in zip(*(runs[method] for method in runs if method != "violin"))]
        print(json.dumps(summary(problem, runs)), flush=True)
        for method, found in runs.items():
            total.setdefault(method, []).extend(found)
    print(json.dumps(summary(name, total)), flush=True)
    return total


def require_solved(runs: Runs) -> None:
    """End a quick check in failure unless every method met every target."""
    if missed := [method for method, found in runs.items() if any(run.solved_at == math.inf for run in found)]:
        raise SystemExit(f"missed a target: {', '.join(missed)}")
