"""A sampler for Optuna, which must be installed."""

import math
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler, TPESampler
from optuna.search_space import intersection_search_space
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from . import _shared
from ._distributions import SearchSpace, is_searchable, nudge
from ._shared import Plan, Search

__all__ = ["ViolinSampler"]

# Many of the search's rounds are one query, so in parallel it gets a small share of the trials. It makes up
# for that by a better start: it waits for this many trials for each other worker.
HEAD_START = 5
# A new search first measures slopes. It gets this many queries for each parameter before another's luck may end it.
FAIR_TRY = 5
# Once there are so many results, trials that the search cannot use try a neighbour of the best, but for one in TPE_EVERY.
LEAST_RANKED, TPE_EVERY = 6, 3


class ViolinSampler(BaseSampler):
    """Searches the parameters that every completed trial has. Workers that share a study share one search.

    Args:
        seed: the same seed gives the same study. None draws one.
        probes: the least number of queries in a round. It is raised to the number of trials that run at once.
        independent_sampler: samples the first trial, conditional parameters, any trial for which the
            search has no query, and a study with several objectives. The default is TPE, and neighbours of the best trial.
    """

    def __init__(self, *, seed: int | None = 0, probes: int = 1, independent_sampler: BaseSampler | None = None) -> None:
        self._seed = int(np.random.default_rng().integers(2**32)) if seed is None else seed
        self._probes, self._independent = probes, independent_sampler
        self._lock = threading.Lock()
        self._search: Search | None = None

    def __reduce__(self) -> tuple[object, ...]:
        # A copy has no command of its own yet, and starts one from the study's trials.
        return ViolinSampler, (), {"_seed": self._seed, "_probes": self._probes, "_independent": self._independent}

    def _seed_for(self, trial: FrozenTrial, name: str = "") -> int:
        """Return a seed that no other trial has, though another worker may have this sampler's."""
        return int(np.random.SeedSequence([trial.number, *name.encode(errors="replace"), self._seed]).generate_state(1)[0])

    def reseed_rng(self) -> None:
        if self._independent is not None:
            self._independent.reseed_rng()

    def infer_relative_search_space(self, study: Study, trial: FrozenTrial) -> SearchSpace:
        if len(study.directions) > 1:
            return {}
        return {name: distribution for name, distribution in intersection_search_space(_shared.all_trials(study)).items() if is_searchable(distribution)}

    def sample_relative(self, study: Study, trial: FrozenTrial, search_space: SearchSpace) -> dict[str, Any]:
        if not search_space or len(study.directions) > 1:
            return {}
        with self._lock:
            trials = _shared.all_trials(study)
            # Every other trial explores where the search alone would not: it never moves a branch's own
            # parameters, and one of its wide rounds, such as repeats against noise, would take every worker.
            explores = trial.number % 2 and (trials[trial.number - 1].state == TrialState.RUNNING or _is_conditional(trials))
            if not explores and (params := self._query(study, trial, trials, search_space)):
                return params
        ranked = _ranked(study, trials)
        if self._seeks_neighbour(trial, ranked):
            return _neighbour(ranked[0], search_space, np.random.default_rng(self._seed_for(trial)))
        return {name: self.sample_independent(study, trial, name, distribution) for name, distribution in search_space.items()}

    def _seeks_neighbour(self, trial: FrozenTrial, ranked: Sequence[FrozenTrial]) -> bool:
        return self._independent is None and len(ranked) >= LEAST_RANKED and trial.number % TPE_EVERY != 0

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
        if self._independent is None and len(study.directions) == 1:
            trials = _shared.all_trials(study)
            alike = [other for other in trials if other.distributions.get(param_name) == param_distribution]
            if (claim := _shared.claim_of(trials[trial.number])) and claim["query"]:
                # A parameter that the search does not know is held still, or its effect would pass for noise.
                if held := _ranked(study, [other for other in alike if other.number < claim["plan"]["first"]]) or [other for other in alike if other.state == TrialState.COMPLETE]:
                    return held[0].params[param_name]
            elif self._seeks_neighbour(trial, _ranked(study, trials)) and (ranked := _ranked(study, alike)) and is_searchable(param_distribution):
                return nudge(param_distribution, ranked[0].params[param_name], np.random.default_rng(self._seed_for(trial, param_name)))
        sampler = self._independent or TPESampler(seed=self._seed_for(trial, param_name))
        return sampler.sample_independent(study, trial, param_name, param_distribution)

    def before_trial(self, study: Study, trial: FrozenTrial) -> None:
        if self._independent is not None:
            self._independent.before_trial(study, trial)

    def after_trial(self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None) -> None:
        if self._independent is not None:
            self._independent.after_trial(study, trial, state, values)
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


def _is_conditional(trials: Sequence[FrozenTrial]) -> bool:
    """Report whether the completed trials differ in their parameters."""
    spaces = [trial.distributions for trial in trials if trial.state == TrialState.COMPLETE]
    return any(space != spaces[0] for space in spaces)


def _is_outdone(study: Study, trials: Sequence[FrozenTrial], search: Search, active: bool) -> bool:
    """Report whether a trial that the search did not propose is the best, and so worth a new start."""
    best = next(iter(_ranked(study, trials)), None)
    if best is None or best.number in search.known or search.point(best) is None:
        return False
    enqueued = "fixed_params" in best.system_attrs
    return not active or enqueued or search.told >= FAIR_TRY * (len(search.space) + 1)
