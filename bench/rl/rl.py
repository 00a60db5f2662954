"""Run `violin rl` with its default flags on Gymnasium's tasks, beside SAC at the same number of real steps.

Each run has one core, and as many run at once as there are cores. It prints one JSON object for each task and method.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import sac

ROOT = Path(__file__).resolve().parents[2]


# No default was chosen on these. Tune on others.
FIRST_SEED = 1000


@dataclass(frozen=True)
class Task:
    budget: str
    evaluations: int = 10
    # SAC runs once for each of these numbers of updates after a real step. Its default is 1.
    peer_updates: tuple[int, ...] = (1,)


TASKS = {
    "Walker2d-v5": Task("--steps 30000"),
    "InvertedDoublePendulum-v5": Task("--steps 10000"),
    "MountainCarContinuous-v0": Task("--episodes 20"),
    "HalfCheetah-v5": Task("--episodes 30"),
    "Hopper-v5": Task("--steps 30000"),
    "Reacher-v5": Task("--episodes 40", peer_updates=(1, 10)),
    "CartPole-v1": Task("--episodes 30"),
    "Pendulum-v1": Task("--episodes 16", evaluations=100, peer_updates=(1, 10)),
    "Swimmer-v5": Task("--episodes 30"),
    "Ant-v5": Task("--steps 30000"),
}


@dataclass(frozen=True)
class Run:
    mean_return: float
    steps: int
    seconds: float


def learn(name: str, seed: int) -> Run:
    task, bridge = TASKS[name], [sys.executable, str(ROOT / "examples/gymnasium/bridge.py"), name]
    flags = f"--json --device cpu --seed {seed} {task.budget} --eval-episodes {task.evaluations}"
    report = json.loads(subprocess.check_output([str(ROOT / "bin/violin"), "rl", *flags.split(), "--", *bridge], env=os.environ | {"GOMAXPROCS": "1"}))
    run = Run(report["mean_return"], report["steps"], report["seconds"])
    print(name, "seed", seed, run, file=sys.stderr)
    return run


def peer(name: str, steps: int, seed: int, updates: int) -> Run:
    mean_return, seconds = sac.score(name, steps, seed, updates, TASKS[name].evaluations)
    return Run(mean_return, steps, seconds)


def show(name: str, method: str, runs: list[Run]) -> None:
    returns = [round(run.mean_return, 2) for run in runs]
    line = {"name": name, "budget": TASKS[name].budget, "method": method, "median": median(returns), "returns": returns}
    print(json.dumps(line | {"steps": median(run.steps for run in runs), "most_seconds": round(max(run.seconds for run in runs))}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", help=f"some of {', '.join(TASKS)} (default: all)")
    parser.add_argument("--seeds", type=int, default=5, help="runs of each task")
    parser.add_argument("--no-peers", action="store_true", help="leave out SAC, which takes hours")
    args = parser.parse_args()
    if unknown := set(args.tasks) - set(TASKS):
        parser.error(f"unknown tasks: {', '.join(sorted(unknown))}")
    seeds = range(FIRST_SEED, FIRST_SEED + args.seeds)
    with ProcessPoolExecutor() as pool:
        ours = {name: [pool.submit(learn, name, seed) for seed in seeds] for name in args.tasks or TASKS}
        peers = {}
        for name, jobs in ours.items():
            runs = [job.result() for job in jobs]
            show(name, "violin", runs)
            for updates in () if args.no_peers else TASKS[name].peer_updates:
                peers[name, updates] = [pool.submit(peer, name, run.steps, seed, updates) for seed, run in zip(seeds, runs, strict=True)]
        for (name, updates), jobs in peers.items():
            show(name, f"SAC, {updates} updates a step", [job.result() for job in jobs])


if __name__ == "__main__":
    main()
