"""Gymnasium's Pendulum-v1, from given states and with given torques."""

import json
import sys

import gymnasium
import numpy as np

env, all_steps = gymnasium.make("Pendulum-v1"), []
for run in json.load(sys.stdin):
    env.reset()
    env.unwrapped.state = np.array([run["Angle"], run["Speed"]])
    steps = []
    for torque in run["Torques"]:
        observation, reward, terminated, truncated, _ = env.step(np.array([torque]))
        steps.append({"Observation": observation.tolist(), "Reward": float(reward), "Terminated": terminated, "Truncated": truncated})
    all_steps.append(steps)
json.dump(all_steps, sys.stdout)
