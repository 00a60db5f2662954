"""Compare violin with diagonal CMA-ES on a linear policy for MuJoCo's half cheetah, which has 102 weights.

    policy.py [FIRST_SEED LAST_SEED]

An episode has 200 steps from a fixed state. Both start at 0 within -1:1, and CMA-ES with a deviation of a tenth or a quarter of that range.
The output is a Markdown table of the best return after 1,500 queries.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial

import cma
import gymnasium
import mujoco
import numpy as np
from cache import cached

import violin

DIM, STEPS, BUDGET = 102, 200, 1500


def loss_of(seed: int) -> Callable[[np.ndarray], float]:
    """Return minus the return. This is HalfCheetah-v5 without Gymnasium's wrappers, which take as long as the physics."""
    environment = gymnasium.make("HalfCheetah-v5").unwrapped

    def loss(x: np.ndarray) -> float:
        environment.reset(seed=seed)
        model, data, weights, effort = environment.model, environment.data, np.reshape(x, (6, 17)), 0.0
        start = data.qpos[0]
        for _ in range(STEPS):
            data.ctrl[:] = action = np.clip(weights @ np.concatenate([data.qpos[1:], data.qvel]), -1, 1)
            mujoco.mj_step(model, data, environment.frame_skip)
            effort += action @ action
        return float(0.1 * effort - (data.qpos[0] - start) / environment.dt)

    return loss


def evolve(deviation: float, seed: int) -> list[float]:
    loss, losses = loss_of(seed), list[float]()
    strategy = cma.CMAEvolutionStrategy(np.zeros(DIM), deviation, {"CMA_diagonal": True, "bounds": [-1, 1], "seed": seed + 1, "verbose": -9})
    while len(losses) < BUDGET:
        points = strategy.ask()
        losses += map(loss, points)
        strategy.tell(points, losses[-len(points) :])
    return [-min(losses[:BUDGET])]


def main() -> None:
    warnings.simplefilter("ignore")
    first, last = map(int, sys.argv[1:] or (100, 104))
    print("| seed | violin | CMA-ES from 0.2 | CMA-ES from 0.5 |\n|" + " --- |" * 4)
    for seed in range(first, last + 1):
        ours = -violin.minimize(loss_of(seed), np.zeros(DIM), bounds=[(-1, 1)], budget=BUDGET, seed=seed).best_fun
        peers = [cached(f"policy cma {cma.__version__} mujoco {mujoco.__version__} from {deviation} seed {seed}", partial(evolve, deviation, seed))[0] for deviation in (0.2, 0.5)]
        print(f"| {seed} |", " | ".join(f"{value:.0f}" for value in (ours, *peers)), "|", flush=True)


if __name__ == "__main__":
    main()
