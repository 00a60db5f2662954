"""A search that lives in an Optuna study.

A search is a function of its seed and its results. Each trial notes which query it runs, so any
worker, or a study that is loaded again, brings its own copy of the search up to date from the trials.
"""

import math
import uuid
from collections.abc import Sequence
from typing import Any, TypedDict

from optuna.study import Study, StudyDirection
from optuna.trial import FrozenTrial, TrialState

from ._distributions import SearchSpace, decode, encode, parameter
from ._identity import Identity
from ._optimizer import Optimizer, Query
from ._server import SearchError

# The system attribute that holds a trial's Claim, and its version. A search whose claims cannot be read starts anew.
CLAIM = "violin:claim:1"
# The worker of a running trial is taken for dead once so many later trials have ended, for each that is running.
OVERTAKEN = 4


class Plan(TypedDict):
    """All that starts a search. It knows the trials before `first`, but for those that were `unfinished`."""

    name: str
    space: str
    seed: int
    probes: int
    first: int
    unfinished: list[int]


class Claim(TypedDict):
    """A trial's part in a search. `query` is None if it has none, and `value` stands in for that of a pruned trial."""

    trial: int
    plan: Plan
    query: str | None
    value: float | None


def all_trials(study: Study) -> list[FrozenTrial]:
    """Return the trials. Under HyperbandPruner, the public `get_trials` shows a sampler only one bracket."""
    return study._get_trials(deepcopy=False)


def claim_of(trial: FrozenTrial) -> Claim | None:
    claim: Claim | None = trial.system_attrs.get(CLAIM)
    return claim if claim and claim["trial"] == trial.number else None  # and was not copied from another trial


def store(study: Study, trial: FrozenTrial, claim: Claim) -> None:
    study._storage.set_trial_system_attr(trial._trial_id, CLAIM, claim)  # type: ignore[arg-type]


def space_digest(space: SearchSpace) -> str:
    return Identity(repr(space)).digest


def new_plan(trials: Sequence[FrozenTrial], space: SearchSpace, seed: int, probes: int) -> Plan:
    unfinished = [trial.number for trial in trials if not trial.state.is_finished()]
    running = sum(trial.state == TrialState.RUNNING for trial in trials)
    return Plan(name=uuid.uuid4().hex, space=space_digest(space), seed=seed, probes=max(probes, running), first=len(trials), unfinished=unfinished)


def latest_plan(trials: Sequence[FrozenTrial]) -> Plan | None:
    return max((claim["plan"] for trial in trials if (claim := claim_of(trial))), key=lambda plan: (plan["first"], plan["name"]), default=None)


def loss(study: Study, value: float | None) -> float:
    """Return a value as one to minimise, or NaN."""
    if value is None or not math.isfinite(value):
        return math.nan
    return -value if study.direction == StudyDirection.MAXIMIZE else value


def pruned_loss(study: Study, trial: FrozenTrial) -> float:
    """Estimate how a pruned trial would have ended: like the completed trial that was nearest at its last step, and never best."""
    step, completed = trial.last_step, [t for t in all_trials(study) if t.state == TrialState.COMPLETE and not math.isnan(loss(study, t.value))]
    if step is None:
        return math.nan
    own = loss(study, trial.intermediate_values[step])
    gaps = [(gap, loss(study, t.value)) for t in completed if not math.isnan(gap := own - loss(study, t.intermediate_values.get(step)))]
    if not gaps:
        return math.nan
    gap, end = min(gaps, key=lambda pair: abs(pair[0]))
    best = min(loss(study, t.value) for t in completed)
    return best + abs(end + gap - best)


class Search:
    """This process's copy of a search. It knows the parameters by number, since Optuna allows any name."""

    def __init__(self, study: Study, trials: Sequence[FrozenTrial], space: SearchSpace, plan: Plan) -> None:
        self.space, self.plan = space, plan
        before = [trial for trial in trials[: plan["first"]] if trial.state == TrialState.COMPLETE and trial.number not in plan["unfinished"]]
        self.known = {trial.number for trial in before}
        self.told = 0
        self.optimizer = Optimizer(
            {f"p{i}": parameter(distribution) for i, distribution in enumerate(space.values())},
            probes=plan["probes"],
            seed=plan["seed"],
            explore=True,
            earlier=[(x, loss(study, trial.value)) for trial in before if (x := self.point(trial))],
        )

    def point(self, trial: FrozenTrial) -> dict[str, float] | None:
        """Return a trial's parameters as the command has them, or None if they lie outside the space."""
        x = {}
        for i, (name, distribution) in enumerate(self.space.items()):
            if trial.distributions.get(name) != distribution or (value := encode(distribution, trial.params[name])) is None:
                return None
            x[f"p{i}"] = value
        return x

    def claims(self, trials: Sequence[FrozenTrial]) -> dict[str, list[FrozenTrial]]:
        """Return the trials that have claimed each query."""
        claimed: dict[str, list[FrozenTrial]] = {}
        for trial in trials:
            if (claim := claim_of(trial)) and claim["plan"]["name"] == self.plan["name"] and claim["query"]:
                claimed.setdefault(claim["query"], []).append(trial)
        return claimed

    def catch_up(self, study: Study, trials: Sequence[FrozenTrial]) -> list[Query]:
        """Tell the search what the trials have found, and return the queries that still await a value."""
        claimed = self.claims(trials)
        while True:
            try:
                queries = self.optimizer.ask()
            except SearchError:
                if not self.optimizer.open or self.optimizer.result().nfail == 0:
                    raise
                return []  # many trials in a row failed, so others must find a better start
            told = self.told
            for query in queries:
                for trial in claimed.get(key(query), ()):
                    if (value := self.reply(study, trial, query)) is not None:
                        self.optimizer.tell(query, value)
                        self.known.add(trial.number)
                        self.told += 1
                        break
            if self.told == told:
                return queries

    def reply(self, study: Study, trial: FrozenTrial, query: Query) -> float | None:
        """Return a trial's answer to its query. One that failed early may lack parameters, and one that overrode any has no answer."""
        if trial.state == TrialState.COMPLETE:
            return loss(study, trial.value) if self.point(trial) == query.x else None
        claim = claim_of(trial)
        if not trial.state.is_finished() or claim is None:
            return None
        return math.nan if claim["value"] is None else claim["value"]

    def take(self, study: Study, trial: FrozenTrial, trials: Sequence[FrozenTrial], queries: Sequence[Query]) -> dict[str, Any]:
        """Claim a query that no other trial is running, and return its parameters."""
        for query in queries:
            if self.is_taken(query, trial, trials):
                continue
            store(study, trial, Claim(trial=trial.number, plan=self.plan, query=key(query), value=None))
            # Of two workers that claim it at once, at least one sees the other.
            if not self.is_taken(query, trial, trials := all_trials(study)):
                return {name: decode(distribution, value) for (name, distribution), value in zip(self.space.items(), query.x.values())}
        store(study, trial, Claim(trial=trial.number, plan=self.plan, query=None, value=None))
        return {}

    def is_taken(self, query: Query, asking: FrozenTrial, trials: Sequence[FrozenTrial]) -> bool:
        running = [trial for trial in trials if trial.state == TrialState.RUNNING]
        rivals = [trial for trial in self.claims(running).get(key(query), ()) if trial.number != asking.number]
        return not all(is_overtaken(rival, trials, len(running)) for rival in rivals)


def is_overtaken(trial: FrozenTrial, trials: Sequence[FrozenTrial], running: int) -> bool:
    return sum(later.state.is_finished() for later in trials[trial.number :]) >= OVERTAKEN * running


def key(query: Query) -> str:
    """Name a query. Its point is part of that, since another processor may take the same search another way."""
    return f"{query.id} {Identity(repr(query.x)).digest}"
