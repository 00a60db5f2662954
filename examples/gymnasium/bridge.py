"""Serve a Gymnasium environment to `violin rl`.

    violin rl --episodes 16 -- python3 bridge.py Pendulum-v1
"""

import argparse
import json
import math
import os
import sys
from collections.abc import Iterator
from typing import Any

# Replies keep the real standard output. Whatever else prints there, C code included, goes to standard error.
replies = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)

import gymnasium  # noqa: E402
import numpy as np  # noqa: E402
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Space, Tuple, flatdim, flatten  # noqa: E402

Reply = dict[str, object]


class Unsupported(Exception):
    """The environment does something that the protocol cannot express."""


def only(value: Any, what: str) -> float:
    """Return a number, which may have come as an array of one."""
    array = np.asarray(value, dtype=float)
    if array.size != 1:
        raise Unsupported(f"the {what} has the shape {array.shape}; it must be one number")
    return float(array.item())


def bounds(space: Space) -> list[tuple[float, float, bool]]:
    """Return the least and the greatest value of each number in an action, and whether it is whole."""
    if isinstance(space, Dict | Tuple):
        return [each for part in (space.values() if isinstance(space, Dict) else space) for each in bounds(part)]
    if isinstance(space, Box):
        low, high = space.low, space.high
    elif isinstance(space, Discrete):
        low, high = space.start, space.start + space.n - 1
    elif isinstance(space, MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, MultiBinary):
        low, high = np.zeros(space.shape), np.ones(space.shape)
    else:
        raise Unsupported(f"the action space {space} is not made of boxes and discrete choices")
    whole = not np.issubdtype(space.dtype, np.floating)
    return [(float(least), float(most), whole) for least, most in zip(np.ravel(low), np.ravel(high), strict=True)]


def assemble(space: Space, numbers: Iterator[float]) -> object:
    """Return an action of the space, from numbers in the order of its bounds."""
    if isinstance(space, Dict):
        return {key: assemble(part, numbers) for key, part in space.items()}
    if isinstance(space, Tuple):
        return tuple(assemble(part, numbers) for part in space)
    if isinstance(space, Discrete):
        return int(next(numbers))
    return np.fromiter(numbers, space.dtype, math.prod(space.shape)).reshape(space.shape)


def numbers_of(space: Space, observation: Any) -> list[float]:
    """Return an observation in the order of Gymnasium's flatten, which would cast it to the type that its space declares."""
    if isinstance(space, Dict):
        return [number for key, part in space.items() for number in numbers_of(part, observation[key])]
    if isinstance(space, Tuple):
        return [number for part, value in zip(space, observation, strict=True) for number in numbers_of(part, value)]
    if isinstance(space, Discrete | MultiDiscrete):
        # Flatten would truncate a fraction, and wrap a value below the start round to the end.
        places = np.asarray(observation, dtype=float) - space.start
        if np.any((places != np.round(places)) | (places < 0) | (places >= (space.n if isinstance(space, Discrete) else space.nvec))):
            raise Unsupported(f"the observation {observation} is not in its space, {space}")
        observation = np.asarray(observation, dtype=space.dtype)
    array = observation if isinstance(space, Box | MultiBinary) else flatten(space, observation)
    return [float(number) for number in np.ravel(array)]


class Bridge:
    env: gymnasium.Env

    def __init__(self, name: str, horizon: int | None) -> None:
        self.name, self.horizon = name, horizon

    def observe(self, observation: object) -> Reply:
        return {"observation": numbers_of(self.env.observation_space, observation)}

    def spec(self) -> Reply:
        self.env = gymnasium.make(self.name, max_episode_steps=self.horizon)
        if not self.env.observation_space.is_np_flattenable:
            raise Unsupported(f"{self.name} has the observation space {self.env.observation_space}, which has no fixed length")
        if self.env.spec.max_episode_steps is None:
            raise Unsupported(f"{self.name} has no time limit; give the bridge --horizon")
        low, high, whole = zip(*bounds(self.env.action_space), strict=True)
        return {
            "observation_dim": int(flatdim(self.env.observation_space)),
            "action_low": low,
            "action_high": high,
            "discrete": whole,
            "horizon": self.env.spec.max_episode_steps,
        }

    def reset(self, seed: int) -> Reply:
        observation, _ = self.env.reset(seed=seed)
        return self.observe(observation)

    def step(self, action: list[float]) -> Reply:
        observation, reward, terminated, truncated, _ = self.env.step(assemble(self.env.action_space, iter(action)))
        return self.observe(observation) | {"reward": only(reward, "reward"), "terminated": bool(terminated), "truncated": bool(truncated)}


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a Gymnasium environment to violin rl.")
    parser.add_argument("name", help="an id such as Pendulum-v1, or module:id for one that a module registers, which may be in the working directory")
    parser.add_argument("--horizon", type=int, help="the most steps in an episode (default: the environment's own limit)")
    args = parser.parse_args()
    sys.path.insert(0, os.getcwd())
    bridge = Bridge(args.name, args.horizon)
    for line in sys.stdin:
        request = json.loads(line)
        try:
            reply = getattr(bridge, request.pop("op"))(**request)
        except (gymnasium.error.Error, ImportError, Unsupported) as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), file=replies, flush=True)
    if hasattr(bridge, "env"):
        bridge.env.close()


if __name__ == "__main__":
    main()
