"""Proposals of a Gaussian process over all of a study's trials, for studies that one search cannot follow."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from optuna.distributions import FloatDistribution
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from . import _shared
from ._distributions import SearchSpace, decode, encode, is_searchable, parameter
from ._server import Server
from ._space import Choice, Integer, Space

# The system attributes that hold what was proposed for a trial, and Optuna's own for its constraints.
PROPOSAL, CONSTRAINTS = "violin:proposal:1", "constraints"


def union_space(trials: Sequence[FrozenTrial]) -> SearchSpace:
    """Return the parameters that any completed trial has, but for those whose range changes."""
    completed = [trial.distributions for trial in trials if trial.state == TrialState.COMPLETE]
    space = {name: distribution for distributions in completed for name, distribution in distributions.items()}
    return {name: space[name] for name in sorted(space) if is_searchable(space[name]) and all(own.get(name, space[name]) == space[name] for own in completed)}


def conditions(space: SearchSpace, trials: Sequence[FrozenTrial]) -> Iterator[dict[str, object]]:
    """Yield the values of each integer or choice under which another parameter has never been suggested."""
    completed = [trial for trial in trials if trial.state == TrialState.COMPLETE]
    for child, name in enumerate(space):
        if all(name in trial.params for trial in completed):
            continue
        for parent, (other, distribution) in enumerate(space.items()):
            if other == name or isinstance(distribution, FloatDistribution) and distribution.step is None:
                continue
            seen = {(encode(distribution, trial.params[other]), name in trial.params) for trial in completed if other in trial.params}
            unless = {value for value, present in seen if not present and value is not None}
            if unless and not any((value, True) in seen for value in unless):
                yield {"Coordinate": child, "Parent": parent, "Unless": sorted(unless)}


class Proposer:
    """The command, for one space. It keeps no trials."""

    def __init__(self, space: SearchSpace) -> None:
        self.space, self.digest = space, _shared.space_digest(space)
        self.server = Server({"minimize": True}, {"params": Space({f"p{i}": parameter(d) for i, d in enumerate(space.values())}, None).table(None)})

    def action(self, params: Mapping[str, Any]) -> list[float] | None:
        """Return parameters as the command has them, with any that are absent in the middle of their range, or None if any lies outside."""
        values = []
        for name, distribution in self.space.items():
            p = parameter(distribution)
            if name in params:
                values.append(encode(distribution, params[name]))
            elif isinstance(p, Choice):
                values.append(len(p.choices) // 2)
            else:
                assert p.low is not None and p.high is not None
                middle = math.sqrt(p.low) * math.sqrt(p.high) if p.log else p.low / 2 + p.high / 2
                values.append(round(middle) if isinstance(p, Integer) else middle)
        return None if None in values else [value for value in values if value is not None]

    def propose(self, study: Study, trial: FrozenTrial, trials: Sequence[FrozenTrial], seed: int, constrained: bool) -> dict[str, Any]:
        ended, pending = [], []
        for other in trials:
            own = {name: value for name, value in other.params.items() if other.distributions[name] == self.space.get(name)}
            proposed = other.system_attrs.get(PROPOSAL, {})
            if other.state != TrialState.COMPLETE and proposed.get("space") == self.digest:  # it may not have reached all its parameters
                own = self.params(proposed["action"]) | own
            if other.number == trial.number or not own or (action := self.action(own)) is None:
                continue
            if not other.state.is_finished():
                pending.append(action)
                continue
            value = _shared.pruned_loss(study, other) if other.state == TrialState.PRUNED else _shared.loss(study, other.value)
            limits = list(other.system_attrs.get(CONSTRAINTS) or ()) if constrained else []
            known = all(map(math.isfinite, [value, *limits])) and (limits or not constrained)
            ended.append({"action": action, "reward": value, "inequalities": limits} if known else {"action": action})
        request = {"trials": ended, "pending": pending, "conditions": list(conditions(self.space, trials)), "seed": seed}
        if (action := self.server.request("propose", proposal=request)["action"]) is None:
            return {}
        study._storage.set_trial_system_attr(trial._trial_id, PROPOSAL, {"space": self.digest, "action": action})
        return self.params(action)

    def params(self, action: Sequence[float]) -> dict[str, Any]:
        return {name: decode(distribution, value) for (name, distribution), value in zip(self.space.items(), action)}
