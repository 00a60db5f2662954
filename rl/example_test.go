package rl_test

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"

	"github.com/violin/violin/rl"
)

// heater is a room that loses heat to 5 degrees outside, and should be at 20.
type heater struct{ degrees float64 }

func (h *heater) Spec() rl.Spec {
	return rl.Spec{ObservationDim: 1, ActionLow: []float64{0}, ActionHigh: []float64{3}, Horizon: 30}
}

func (h *heater) Reset(_ context.Context, seed uint64) ([]float64, error) {
	h.degrees = 10 + 15*rand.New(rand.NewPCG(seed, 0)).Float64()
	return []float64{h.degrees}, nil
}

func (h *heater) Step(_ context.Context, action []float64) (rl.Outcome, error) {
	h.degrees += action[0] - 0.05*(h.degrees-5)
	return rl.Outcome{Observation: []float64{h.degrees}, Reward: -(h.degrees - 20) * (h.degrees - 20)}, nil
}

func ExampleLearn() {
	result, err := rl.Learn(context.Background(), new(heater), rl.Settings{Episodes: 4})
	if err != nil {
		log.Fatal(err)
	}
	actor, err := result.Policy.Actor()
	if err != nil {
		log.Fatal(err)
	}
	for _, degrees := range []float64{12, 20, 24} {
		power, err := actor.Act([]float64{degrees}, nil)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("at %v degrees, power %.0f\n", degrees, power[0])
	}
	// Output:
	// at 12 degrees, power 3
	// at 20 degrees, power 1
	// at 24 degrees, power 0
}

func ExampleReturn() {
	task, err := rl.LQR(0)
	if err != nil {
		log.Fatal(err)
	}
	policy := *task.Settings.Policy
	policy.Sigma = 0
	// One step from the state e1 earns -1 - |gain e1|^2.
	r, err := rl.NewReturn(policy, rl.Rollouts{Dynamics: task.Truth, Reward: task.Settings.Reward, Horizon: 1, Starts: [][]float64{{1, 0, 0, 0}}})
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	gradient, err := r.Gradient([][]float64{{3, 0, 0, 0, -1, 0, 0, 0}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(gradient[0][0], gradient[0][4])
	// Output: -6 2
}
