"""A sampler for Optuna, which must be installed."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, TPESampler
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from . import _proposals, _shared
from ._distributions import SearchSpace, nudge
from ._shared import Plan, Search

__all__ = ["ViolinSampler"]

# Trials that run in parallel each get a proposal from a Gaussian process, in up to so many parameters.
MOST_MODELLED = 32
# In more, a search gets a share of the trials, since many of its rounds are one query. It makes up
# for that by a better start: it waits for this many trials for each other worker.
HEAD_START = 5
# A new search first measures slopes. It gets this many queries for each parameter before another's luck may end it.
FAIR_TRY = 5
# Once there are so many results, trials that the search cannot use try a neighbour of the best, but for one in TPE_EVERY.
LEAST_RANKED, TPE_EVERY = 6, 3


class ViolinSampler(BaseSampler):
    """Searches a study's parameters, conditional ones too. Workers that share a study share one search.

    Args:
        seed: the same seed gives the same study. None draws one.
        probes: the least number of queries in a round. It is raised to the number of trials that run at once.
        independent_sampler: samples the first trial, a parameter that is new or whose range changes, and a study
            with several objectives. The default is TPE.
        constraints_func: gives a trial's constraints, which hold at or below 0, as for Optuna's own samplers.
    """

    def __init__(
        self, *, seed: int | None = 0, probes: int = 1, independent_sampler: BaseSampler | None = None, constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None
    ) -> None:
        self._seed = int(np.random.default_rng().integers(2**32)) if seed is None else seed
        self._probes, self._independent, self._constraints = probes, independent_sampler, constraints_func
        self._lock = threading.Lock()
        self._search: Search | None = None
        self._proposer: _proposals.Proposer | None = None

    def __reduce__(self) -> tuple[object, ...]:
        # A copy has no command of its own yet, and starts one from the study's trials.
        return ViolinSampler, (), {"_seed": self._seed, "_probes": self._probes, "_independent": self._independent, "_constraints": self._constraints}

    def _seed_for(self, trial: FrozenTrial, name: str = "") -> int:
        """Return a seed that no other trial has, though another worker may have this sampler's."""
        return int(np.random.SeedSequence([trial.number, *name.encode(errors="replace"), self._seed]).generate_state(1)[0])

    def reseed_rng(self) -> None:
        if self._independent is not None:
            self._independent.reseed_rng()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> SearchSpace:
        if len(study.directions) > 1:
            return {}
        return _proposals.union_space(_shared.all_trials(study))

    def sample_relative(self, study: Study, trial: FrozenTrial, search_space: SearchSpace) -> dict[str, Any]:
        if not search_space or len(study.directions) > 1:
            return {}
        with self._lock:
            trials = _shared.all_trials(study)
            parallel, few = _is_parallel(trial, trials), len(search_space) <= MOST_MODELLED
            irregular = self._constraints is not None or _is_conditional(trials, search_space)
            # A wide round, such as repeats against noise, would take every worker.
            if not irregular and not (parallel and (few or trial.number % 2)) and (params := self._query(study, trial, trials, search_space)):
                return params
            if irregular or few:
                return self._propose(study, trial, trials, search_space)
        if len(ranked := _ranked(study, trials)) >= LEAST_RANKED and trial.number % TPE_EVERY != 0 and self._independent is None:
            return _neighbour(ranked[0], search_space, np.random.default_rng(self._seed_for(trial)))
        return {}

    def _propose(self, study: Study, trial: FrozenTrial, trials: Sequence[FrozenTrial], space: SearchSpace) -> dict[str, Any]:
        if self._proposer is None or self._proposer.space != space or not self._proposer.server.open:
            if self._proposer is not None:
                self._proposer.server.close()
            self._proposer = _proposals.Proposer(space)
        return self._proposer.propose(study, trial, trials, self._seed_for(trial), self._constraints is not None)

    def _query(self, study: Study, trial: FrozenTrial, trials: Sequence[FrozenTrial], space: SearchSpace) -> dict[str, Any]:
        """Return the parameters of a free query of the study's search, which may be a new one."""
        plan = _shared.latest_plan(trials)
        running = sum(other.state == TrialState.RUNNING for other in trials)
        if plan is None and len(trials) < HEAD_START * (running - 1):
            return {}
        if plan is not None and plan["space"] == _shared.space_digest(space):
            search = self._follow(study, trials, space, plan)
            queries = search.catch_up(study, trials)
            if not _is_outdone(study, trials, search, bool(queries)):
                return search.take(study, trial, trials, queries)
        search = self._follow(study, trials, space, _shared.new_plan(trials, space, self._seed_for(trial), self._probes))
        return search.take(study, trial, trials, search.catch_up(study, trials))

    def _follow(self, study: Study, trials: Sequence[FrozenTrial], space: SearchSpace, plan: Plan) -> Search:
        if self._search is None or self._search.plan != plan or not self._search.optimizer.open:
            if self._search is not None:
                self._search.optimizer.close()
            self._search = Search(study, trials, space, plan)
        return self._search

    def sample_independent(self, study: Study, trial: FrozenTrial, param_name: str, param_distribution: BaseDistribution) -> Any:
        trials = _shared.all_trials(study)
        if self._independent is None and (claim := _shared.claim_of(trials[trial.number])) and claim["query"]:
            # A parameter that the search does not know is held still, or its effect would pass for noise.
            alike = [other for other in trials if other.distributions.get(param_name) == param_distribution]
            if held := _ranked(study, [other for other in alike if other.number < claim["plan"]["first"]]) or [other for other in alike if other.state == TrialState.COMPLETE]:
                return held[0].params[param_name]
        sampler = self._independent or TPESampler(seed=self._seed_for(trial, param_name), constraints_func=self._constraints)
        return sampler.sample_independent(study, trial, param_name, param_distribution)

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        if self._independent is not None:
            self._independent.before_trial(study, trial)

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        if self._independent is not None:
            self._independent.after_trial(study, trial, state, values)
        if self._constraints is not None and state in (TrialState.COMPLETE, TrialState.PRUNED):
            limits = None
            try:
                if any(map(math.isnan, given := tuple(map(float, self._constraints(trial))))):
                    raise ValueError("a constraint is NaN")
                limits = given
            finally:
                study._storage.set_trial_system_attr(trial._trial_id, _proposals.CONSTRAINTS, limits)
        if state == TrialState.PRUNED and (claim := _shared.claim_of(trial)) and math.isfinite(value := _shared.pruned_loss(study, trial)):
            _shared.store(study, trial, claim | {"value": value})


def _neighbour(best: FrozenTrial, space: SearchSpace, random: np.random.Generator) -> dict[str, Any]:
    """Return the best trial's parameters with a few of them moved, as in dynamically dimensioned search."""
    moved = random.random(len(space)) < 1 / math.sqrt(len(space) + 4)
    moved[random.integers(len(space))] = True
    return {
        name: nudge(distribution, best.params[name], random) if move else best.params[name]
        for (name, distribution), move in zip(space.items(), moved)
        if best.distributions.get(name) == distribution
    }


def _ranked(study: Study, trials: Sequence[FrozenTrial]) -> list[FrozenTrial]:
    """Return the trials that have a value, from the best."""
    valued = (trial for trial in trials if trial.state == TrialState.COMPLETE and not math.isnan(_shared.loss(study, trial.value)))
    return sorted(valued, key=lambda trial: _shared.loss(study, trial.value))


def _is_conditional(trials: Sequence[FrozenTrial], space: SearchSpace) -> bool:
    """Report whether any completed trial lacks a parameter."""
    return any(not space.keys() <= trial.params.keys() for trial in trials if trial.state == TrialState.COMPLETE)


def _is_parallel(asking: FrozenTrial, trials: Sequence[FrozenTrial]) -> bool:
    """Report whether another trial is running that later ones have not long overtaken."""
    running = [trial for trial in trials if trial.state == TrialState.RUNNING]
    return any(trial.number != asking.number and not _shared.is_overtaken(trial, trials, len(running)) for trial in running)


def _is_outdone(study: Study, trials: Sequence[FrozenTrial], search: Search, active: bool) -> bool:
    """Report whether a trial that the search did not propose is the best, and so worth a new start."""
    best = next(iter(_ranked(study, trials)), None)
    if best is None or best.number in search.known or search.point(best) is None:
        return False
    enqueued = "fixed_params" in best.system_attrs
    return not active or enqueued or search.told >= FAIR_TRY * (len(search.space) + 1)
