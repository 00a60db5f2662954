"""Compare the Optuna sampler with TPE and Optuna's GP sampler, on scikit-learn's models and data sets.

    tuning.py [--seeds FIRST:LAST] [TASK...]

The output is a Markdown table of the least cross-validated error after 30 and 60 trials, as means over the seeds, and then each
sampler's mean rank. A seed also draws the folds. The models are small, so that a trial takes milliseconds.
"""

import argparse
import warnings
from collections.abc import Callable
from functools import cache, partial

import numpy as np
import optuna
import scipy.stats
from cache import cached
from sklearn import datasets
from sklearn.base import BaseEstimator, is_classifier
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from violin.optuna import ViolinSampler

BUDGETS = 30, 60
SAMPLERS = {"violin": ViolinSampler, "TPE": optuna.samplers.TPESampler, "GP": optuna.samplers.GPSampler}


def svc(t: optuna.Trial) -> BaseEstimator:
    return SVC(C=t.suggest_float("C", 1e-3, 1e4, log=True), gamma=t.suggest_float("gamma", 1e-8, 1e2, log=True), max_iter=20000)


def svr(t: optuna.Trial) -> BaseEstimator:
    return SVR(C=t.suggest_float("C", 1e-2, 1e3, log=True), gamma=t.suggest_float("gamma", 1e-3, 1e3, log=True), epsilon=t.suggest_float("epsilon", 1e-3, 2, log=True), max_iter=5000)


def tree(t: optuna.Trial) -> BaseEstimator:
    depth, leaf = t.suggest_int("depth", 1, 20), t.suggest_int("leaf", 1, 100, log=True)
    return DecisionTreeRegressor(max_depth=depth, min_samples_leaf=leaf, ccp_alpha=t.suggest_float("alpha", 1e-5, 1, log=True), random_state=0)


def kernel_ridge(t: optuna.Trial) -> BaseEstimator:
    return KernelRidge(kernel="poly", alpha=t.suggest_float("alpha", 1e-6, 1e3, log=True), gamma=t.suggest_float("gamma", 1e-3, 1e2, log=True), coef0=t.suggest_float("offset", 0, 5))


def boosting(t: optuna.Trial) -> BaseEstimator:
    return GradientBoostingRegressor(
        n_estimators=12, learning_rate=t.suggest_float("rate", 1e-2, 1, log=True), max_depth=t.suggest_int("depth", 1, 6), subsample=t.suggest_float("subsample", 0.2, 1),
        min_samples_leaf=t.suggest_int("leaf", 1, 60, log=True), max_features=t.suggest_int("features", 1, 10), random_state=0,
    )  # fmt: skip


def linear(t: optuna.Trial) -> BaseEstimator:
    model = SGDClassifier(
        loss=t.suggest_categorical("loss", ["hinge", "log_loss", "modified_huber"]), penalty="elasticnet", alpha=t.suggest_float("alpha", 1e-7, 10, log=True),
        l1_ratio=t.suggest_float("l1", 0, 1), learning_rate="constant", eta0=t.suggest_float("rate", 1e-5, 10, log=True), max_iter=10, random_state=0,
    )  # fmt: skip
    return make_pipeline(StandardScaler(), PCA(t.suggest_int("components", 1, 30), svd_solver="covariance_eigh"), model)


def any_model(t: optuna.Trial) -> BaseEstimator:
    """The choice of a model decides which other parameters exist."""
    kind = t.suggest_categorical("model", ["svc", "neighbours", "tree"])
    if kind == "svc":
        return svc(t)
    if kind == "tree":
        return DecisionTreeClassifier(max_depth=t.suggest_int("depth", 1, 20), min_samples_leaf=t.suggest_int("leaf", 1, 50, log=True), random_state=0)
    return KNeighborsClassifier(t.suggest_int("k", 1, 60, log=True), weights=t.suggest_categorical("weights", ["uniform", "distance"]), algorithm="brute")


# Each model with its data. The method was developed on the first three.
TASKS: dict[str, tuple[Callable[[optuna.Trial], BaseEstimator], str]] = {
    "svc-wine": (svc, "wine"),
    "svr-diabetes": (svr, "diabetes"),
    "tree-diabetes": (tree, "diabetes"),
    "svc-digits": (svc, "digits"),
    "ridge-diabetes": (kernel_ridge, "diabetes"),
    "boosting-diabetes": (boosting, "diabetes"),
    "linear-cancer": (linear, "breast_cancer"),
    "conditional-digits": (any_model, "digits"),
}


@cache
def data(name: str) -> tuple[np.ndarray, np.ndarray]:
    x, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    rows = 360 if name == "digits" else len(x)
    return x[:rows], (y - y.mean()) / y.std() if name == "diabetes" else y[:rows]


def errors(sampler: str, task: str, seed: int) -> list[float]:
    (make, name), study = TASKS[task], optuna.create_study(sampler=SAMPLERS[sampler](seed=seed))
    x, y = data(name)
    folds = list(KFold(3, shuffle=True, random_state=seed).split(x))

    def error(trial: optuna.Trial) -> float:
        model = make(trial)
        misses = np.concatenate([model.fit(x[train], y[train]).predict(x[test]) - y[test] for train, test in folds])
        return float(np.mean(misses != 0 if is_classifier(model) else misses**2))

    study.optimize(error, BUDGETS[-1])
    return [trial.values[0] for trial in study.trials]


def run(sampler: str, task: str, seed: int) -> list[float]:
    compute = partial(errors, sampler, task, seed)
    return compute() if sampler == "violin" else cached(f"tuning {sampler} optuna {optuna.__version__} {task} seed {seed}", compute)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("tasks", nargs="*", default=list(TASKS)[3:])
    parser.add_argument("--seeds", default="100:104")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    first, last = map(int, given.seeds.split(":"))
    print(f"Optuna {optuna.__version__}\n\n| task | trials |", " | ".join(SAMPLERS), "|\n|" + " --- |" * 5)
    ranks: dict[int, list[np.ndarray]] = {budget: [] for budget in BUDGETS}
    for task in given.tasks:
        runs = np.array([[run(sampler, task, seed) for sampler in SAMPLERS] for seed in range(first, last + 1)])
        for budget in BUDGETS:
            least = runs[:, :, :budget].min(axis=2)
            ranks[budget].extend(scipy.stats.rankdata(least, axis=1))
            print(f"| {task} | {budget} |", " | ".join(f"{error:.4f}" for error in least.mean(axis=0)), "|", flush=True)
    for budget in BUDGETS:
        print(f"| mean rank | {budget} |", " | ".join(f"{rank:.2f}" for rank in np.mean(ranks[budget], axis=0)), "|")


if __name__ == "__main__":
    main()
