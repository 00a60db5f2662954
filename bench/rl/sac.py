"""SAC from Stable-Baselines3 on one thread, with its defaults but for the number of updates after each real step."""

import time

import gymnasium
import numpy as np
import stable_baselines3
import torch
from cache import cached
from gymnasium.spaces import Box, Discrete
from gymnasium.wrappers import TransformAction


def make(name: str) -> gymnasium.Env:
    """SAC takes only continuous actions, so it chooses among discrete ones by the largest of as many numbers."""
    env = gymnasium.make(name)
    if isinstance(env.action_space, Discrete):
        return TransformAction(env, lambda scores: int(np.argmax(scores)), Box(-1, 1, (int(env.action_space.n),)))
    return env


def train(name: str, steps: int, seed: int, updates: int, evaluations: int) -> list[float]:
    torch.set_num_threads(1)
    began = time.process_time()
    agent = stable_baselines3.SAC("MlpPolicy", make(name), gradient_steps=updates, seed=seed, device="cpu").learn(steps)
    seconds = time.process_time() - began
    env, total = make(name), 0.0
    for episode in range(evaluations):
        observation, _ = env.reset(seed=episode)
        over = False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(agent.predict(observation, deterministic=True)[0])
            total, over = total + float(reward), terminated or truncated
    return [total / evaluations, seconds]


def score(name: str, steps: int, seed: int, updates: int, evaluations: int) -> list[float]:
    """Return the mean return without noise after so many real steps, and the processor's seconds for them."""
    versions = f"{stable_baselines3.__version__} gymnasium {gymnasium.__version__}"
    key = f"rl SAC {versions} {name} steps {steps} seed {seed} updates {updates} evaluations {evaluations}"
    return cached(key, lambda: train(name, steps, seed, updates, evaluations))
