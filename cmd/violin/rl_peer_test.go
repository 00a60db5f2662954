//go:build peers

package main

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/sys/peertest"
)

func TestPeerGymnasiumBridge(t *testing.T) {
	through := func(flags, name string) outcome {
		return invoke(t, "rl --json "+flags+" --", peertest.Python(t), "../../examples/gymnasium/bridge.py", name)
	}
	for _, c := range []struct {
		name, flags string
		least       number
		seeds       int // about one CartPole run in eight is still poor by then, and rounding decides which
	}{{"Pendulum-v1", "--episodes 12 --eval-episodes 30", -200, 3}, {"CartPole-v1", "--episodes 14 --eval-episodes 3", 150, 7}} {
		var returns []number
		for seed := range c.seeds {
			returns = append(returns, decode[rlReport](t, through(fmt.Sprint("--width 64 --ensemble 2 --seed ", seed, " ", c.flags), c.name), 0).MeanReturn)
		}
		if slices.Sort(returns); !(returns[c.seeds/2] > c.least) {
			t.Errorf("%s: the returns are %v", c.name, returns)
		}
	}
	through("", "Absent-v0").refused(t, exitBadInput, "Absent")
}

// localEnvironment gives its reward as an array of so many numbers as its id says. Nested earns 1 for each valid action.
const localEnvironment = `
import gymnasium, numpy as np
class Line(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Box(-1, 1, (1,))
    def __init__(self, size): self.size = size
    def reset(self, seed=None, options=None): return np.zeros(1, np.float32), {}
    def step(self, action): return action, np.full(self.size, 0.5), False, False, {}
for size in 1, 2:
    gymnasium.register(f"Line{size}-v0", Line, max_episode_steps=4, disable_env_checker=True, kwargs={"size": size})

from gymnasium.spaces import *
class Nested(gymnasium.Env):
    observation_space = Dict(arm=Tuple([Box(-1, 1, (2, 2)), Discrete(3)]), goal=Box(-1, 1, (1,)))
    action_space = Dict(gear=Discrete(3, start=-1), rest=Tuple([Box(0, 2, (2,)), MultiDiscrete([2, 3]), MultiBinary(2)]))
    def reset(self, seed=None, options=None): return self.observation_space.sample(), {}
    def step(self, action): return self.observation_space.sample(), float(action in self.action_space), False, False, {}
class Growing(Nested):
    observation_space = Sequence(Discrete(2))
class Fractions(Nested):
    observation_space = Dict(a=Box(0, 9, (2,), np.uint8), b=Tuple([MultiBinary(1), MultiDiscrete([2])]))
    def reset(self, seed=None, options=None): return {"b": ([0.5], [1]), "a": np.array([0.25, -300])}, {}
    def step(self, action): return self.reset()[0], 0, False, False, {}
class Between(Nested):
    observation_space = Discrete(3)
    def reset(self, seed=None, options=None): return 0.5, {}
for kind in Nested, Growing, Fractions, Between:
    gymnasium.register(f"{kind.__name__}-v0", kind, max_episode_steps=4, disable_env_checker=True)
`

func TestPeerBridgeTakesALocalModule(t *testing.T) {
	bridge := backendtest.Must(filepath.Abs("../../examples/gymnasium/bridge.py"))(t)
	t.Chdir(filepath.Dir(putFile(t, "local.py", localEnvironment)))
	through := func(name string) outcome {
		return invoke(t, "rl --json --episodes 1 --eval-episodes 1 --width 4 --", peertest.Python(t), bridge, name)
	}
	if got := decode[rlReport](t, through("local:Line1-v0"), 0); got.MeanReturn != 2 {
		t.Errorf("got %+v", got)
	}
	if got := decode[rlReport](t, through("local:Nested-v0"), 0); got.MeanReturn != 4 {
		t.Errorf("got %+v", got)
	}
	out := t.TempDir()
	decode[rlReport](t, invoke(t, "rl --json --episodes 1 --eval-episodes 0 --width 4 --out "+out+" --", peertest.Python(t), bridge, "local:Fractions-v0"), 0)
	if stored := string(fileBytes(t, episodesPath(out))); !strings.Contains(stored, `"observations":[[0.25,-300,0.5,0,1],`) {
		t.Errorf("stored %.900s", stored)
	}
	through("local:Between-v0").refused(t, exitFailed, "is not in its space")
	through("local:Growing-v0").refused(t, exitBadInput, "no fixed length")
	through("local:Line2-v0").refused(t, exitFailed, "must be one number")
	through("absent:Line1-v0").refused(t, exitBadInput, "No module named 'absent'")
}
