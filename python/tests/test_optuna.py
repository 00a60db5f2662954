import itertools
import math
import pickle

import numpy as np
import optuna
import pytest

from violin.optuna import ViolinSampler


def bowl(trial):
    return (trial.suggest_float("x", -5, 5) - 1) ** 2 + (math.log10(trial.suggest_float("reward", 1e-5, 1, log=True)) + 3) ** 2


@pytest.mark.parametrize("sign", [1, -1])
def test_one_process_finds_the_optimum(started, sign):
    study = optuna.create_study(direction="minimize" if sign > 0 else "maximize", sampler=ViolinSampler())
    study.optimize(lambda trial: sign * bowl(trial), n_trials=40)
    assert abs(study.best_value) < 1e-4 and len(started) == 1


def test_every_kind_of_parameter_is_searched():
    class Counting(optuna.samplers.RandomSampler):
        sampled = []

        def sample_independent(self, study, trial, name, distribution):
            self.sampled.append((trial.number, name))
            return super().sample_independent(study, trial, name, distribution)

    def objective(trial):
        trial.suggest_int("fixed", 3, 3)
        trial.suggest_categorical("kind", ["a|b", None, 2.5])
        return bowl(trial) + trial.suggest_int("log", 1, 1000, log=True) + trial.suggest_int("even", 2, 20, step=2) + trial.suggest_float("tenths", 0.1, 0.7, step=0.1)

    study = optuna.create_study(sampler=ViolinSampler(independent_sampler=Counting(0)))
    study.optimize(objective, n_trials=20)
    assert {name for number, name in Counting.sampled if number > 0} == set()
    assert study.sampler._search.known >= set(range(19)) and study.best_value < study.trials[0].value  # each trial ran the query that it was given


def test_failed_pruned_enqueued_and_parallel_trials():
    def objective(trial):
        value = bowl(trial)
        if trial.number == 4:
            raise optuna.TrialPruned
        if trial.number == 6:
            raise ZeroDivisionError
        return value

    study = optuna.create_study(sampler=ViolinSampler(probes=2))
    study.optimize(objective, n_trials=8, catch=ZeroDivisionError)
    study.enqueue_trial({"x": 1.01, "reward": 1e-3})
    study.enqueue_trial({"x": -4})
    study.optimize(objective, n_trials=12, n_jobs=2)
    study = pickle.loads(pickle.dumps(study))
    study.optimize(objective, n_trials=40)
    assert study.best_value < 1e-5


def valley(trial):
    return sum((i + 1) * (trial.suggest_float(f"x{i}", -5, 5) - 3 * math.sin(i + 1)) ** 2 for i in range(4))


def branches(trial):
    kind = trial.suggest_categorical("kind", ["a", "b"])
    return (trial.suggest_float("x", -5, 5) - 1) ** 2 + (trial.suggest_float("y", -5, 5) + 2) ** 2 + (trial.suggest_float(kind, -5, 5) - 2) ** 2 + (kind == "b")


def reported(trial):
    value = valley(trial)
    for step in range(1, 10):
        trial.report(value + 5 / step, step)
        if trial.should_prune():
            raise optuna.TrialPruned
    return value


def in_turn(load, objective, told):
    """Four workers, of which so many end whenever all are busy."""
    workers, running = [load() for _ in range(4)], []
    for i in range(60):
        trial = workers[i % 4].ask()
        running.append((workers[i % 4], trial, objective(trial)))
        for _ in range(told if len(running) == 4 else 0):
            worker, trial, value = running.pop(0)
            worker.tell(trial, value)


def abandoned(load):
    load().optimize(valley, n_trials=3)
    valley(load().ask())
    load().optimize(valley, n_trials=56)


DRIVES = {
    "workers": lambda load: in_turn(load, valley, 1),
    "batches": lambda load: in_turn(load, valley, 4),
    "a dead worker": abandoned,
    "hyperband": lambda load: load(pruner=optuna.pruners.HyperbandPruner(1, 9)).optimize(reported, n_trials=60),
    "median": lambda load: load(pruner=optuna.pruners.MedianPruner()).optimize(reported, n_trials=60),
    "branches": lambda load: load().optimize(branches, n_trials=60),
}


def loader(sampler):
    storage = optuna.storages.InMemoryStorage()
    optuna.create_study(storage=storage, study_name="study")
    return lambda **settings: optuna.load_study(storage=storage, study_name="study", sampler=sampler(), **settings)


@pytest.mark.parametrize("name", DRIVES)
def test_each_way_to_drive_a_study_beats_random_search(name):
    def best(sampler):
        DRIVES[name](load := loader(sampler))
        return load().best_value

    seeds = itertools.count()
    ours = [best(lambda seed=seed: ViolinSampler(seed=seed)) for seed in range(7)]
    random = [best(lambda: optuna.samplers.RandomSampler(next(seeds))) for _ in range(15)]
    assert np.median(ours) < np.median(random)


def test_a_study_that_is_loaded_again_goes_on_as_if_it_had_not_been(tmp_path):
    whole, settings = loader(ViolinSampler)(), {"storage": f"sqlite:///{tmp_path}/study.db", "study_name": "study", "load_if_exists": True}
    whole.optimize(valley, n_trials=20)
    for _ in range(4):
        study = optuna.create_study(sampler=ViolinSampler(), **settings)
        study.optimize(valley, n_trials=5)
        study._storage._backend.engine.dispose()
    assert [trial.params for trial in study.trials] == [trial.params for trial in whole.trials]


def test_one_sampler_without_a_seed_serves_several_studies():
    sampler, firsts = ViolinSampler(seed=None), set()
    for shift in 0, 1:
        study = optuna.create_study(sampler=sampler)
        study.optimize(lambda trial, shift=shift: (trial.suggest_float("x", -5, 5) - shift) ** 2, n_trials=25)
        assert study.best_value < 1e-6
        firsts.add(loader(lambda: ViolinSampler(seed=None))().ask().suggest_float("x", 0, 1))
    assert len(firsts) == 2


def test_several_objectives_beat_random_search():
    def near_the_front(sampler):
        study = optuna.create_study(directions=["minimize"] * 2, sampler=sampler)
        study.optimize(lambda trial: (valley(trial), valley(trial) + trial.params["x0"]), n_trials=60)
        return np.median([trial.values[0] for trial in study.trials[30:]])

    assert near_the_front(ViolinSampler()) < near_the_front(optuna.samplers.RandomSampler(0)) / 2


def test_conditional_parameters_are_searched():
    def best(seed):
        study = optuna.create_study(sampler=ViolinSampler(seed=seed))
        study.optimize(branches, n_trials=45)
        return study.best_value % 1  # within either branch

    assert np.median([best(seed) for seed in range(3)]) < 0.05


def test_constraints_steer_the_study():
    def best(seed):
        study = optuna.create_study(sampler=ViolinSampler(seed=seed, constraints_func=lambda trial: [trial.params["x"] ** 2 + trial.params["y"] ** 2 - 2]))
        study.optimize(lambda trial: trial.suggest_float("x", -5, 5) + trial.suggest_float("y", -5, 5), n_trials=35)
        assert study.best_trial.system_attrs["constraints"][0] <= 0
        return study.best_value

    assert -2 <= np.median([best(seed) for seed in range(3)]) < -1.9


def test_trials_that_run_at_once_differ():
    study = optuna.create_study(sampler=ViolinSampler())
    study.optimize(valley, n_trials=12)
    running = [study.ask() for _ in range(6)]
    assert len({valley(trial) for trial in running}) == 6
