package rl_test

import (
	"errors"
	"math/rand/v2"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl"
)

// With s' = s + 2a, a = -s/4 and the reward -3 s'^2, the states from 4 are 2 and 1.
func TestModelsServeAsRewardDynamicsAndPolicy(t *testing.T) {
	g := expr.New(tensor.Float64)
	rows := g.Axis("rows")
	joined, state, next := g.Input("joined", rows, 2), g.Input("state", rows, 1), g.Input("next", rows, 1)
	g.Input("action", rows, 1)
	model, err := g.Model(expr.Outputs{
		"dynamics": joined.MatMul(g.Param("matrix", func(_ *rand.Rand, i int) float64 { return float64(i + 1) }, 2, 1)),
		"policy":   state.Mul(g.Param("gain", expr.Constant(-0.25))),
		"reward":   next.Square().Sum(-1).Mul(g.Param("cost", expr.Constant(-3))),
	})
	if err != nil {
		t.Fatal(err)
	}
	reward, rewardErr := rl.RewardOf(model, "reward", "state", "action", "next")
	class, classErr := nets.ClassOf(model, "dynamics")
	dynamics, startErr := class.Start()
	policy, policyErr := nets.PolicyOf(model, "policy")
	if err := errors.Join(rewardErr, classErr, startErr, policyErr); err != nil {
		t.Fatal(err)
	}
	rollouts, err := rl.NewReturn(policy, rl.Rollouts{Dynamics: []nets.Model{dynamics}, Reward: reward, Horizon: 2, Starts: [][]float64{{4}}})
	if err != nil {
		t.Fatal(err)
	}
	if total, err := rollouts.Value(policy.Values); err != nil || numtest.Far(total, -15, 1e-12) {
		t.Errorf("the return is %v with the error %v, want -15", total, err)
	}
	if _, err := rl.RewardOf(model, "reward", "state", "action"); err == nil || !strings.Contains(err.Error(), `needs the input "next"`) {
		t.Errorf("got the error %v for a missing input", err)
	}
}
