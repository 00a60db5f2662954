"""Serve a Gymnasium environment with continuous actions to `violin rl`.

    violin rl --episodes 16 -- python3 bridge.py Pendulum-v1
"""

import argparse
import json
import os
import sys

# Replies keep the real standard output. Whatever else prints there, C code included, goes to standard error.
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)

import gymnasium  # noqa: E402
import numpy as np  # noqa: E402
from gymnasium.spaces import Box, flatdim, flatten  # noqa: E402


class Bridge:
    def __init__(self, name, horizon):
        self.name, self.horizon, self.env = name, horizon, None

    def observe(self, observation):
        return flatten(self.env.observation_space, observation).astype(float).tolist()

    def spec(self):
        self.env = gymnasium.make(self.name, max_episode_steps=self.horizon)
        actions = self.env.action_space
        if not isinstance(actions, Box) or not np.issubdtype(actions.dtype, np.floating):
            return {"error": f"{self.name} has the action space {actions}; actions must be continuous, not discrete"}
        if self.env.spec.max_episode_steps is None:
            return {"error": f"{self.name} has no time limit; give the bridge --horizon"}
        return {
            "observation_dim": int(flatdim(self.env.observation_space)),
            "action_low": actions.low.ravel().tolist(),
            "action_high": actions.high.ravel().tolist(),
            "horizon": self.env.spec.max_episode_steps,
        }

    def reset(self, seed):
        observation, _ = self.env.reset(seed=seed)
        return {"observation": self.observe(observation)}

    def step(self, action):
        space = self.env.action_space
        observation, reward, terminated, truncated, _ = self.env.step(np.array(action, space.dtype).reshape(space.shape))
        return {"observation": self.observe(observation), "reward": float(reward), "terminated": bool(terminated), "truncated": bool(truncated)}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("name", help="an id such as Pendulum-v1, or module:id for one that a module registers")
    parser.add_argument("--horizon", type=int, help="the most steps in an episode (default: the environment's own limit)")
    args = parser.parse_args()
    bridge = Bridge(args.name, args.horizon)
    operations = {"spec": bridge.spec, "reset": bridge.reset, "step": bridge.step}
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = operations[request.pop("op")](**request)
        except gymnasium.error.Error as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), file=replies, flush=True)
    if bridge.env is not None:
        bridge.env.close()


if __name__ == "__main__":
    main()
