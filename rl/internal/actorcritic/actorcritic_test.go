package actorcritic

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/numeric/choice"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/internal/numeric/scaling"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/dynamics"
)

const discount, push = 0.9, 0.2

// regulator returns an agent that has learned s' = s + push a with the reward -s^2 - a^2.
func regulator(t *testing.T, horizon int) *Agent {
	random := rand.New(rand.NewPCG(uint64(horizon), 1))
	steps := make([]dynamics.Step, 20000)
	for i := range steps {
		s, a := random.NormFloat64(), random.NormFloat64()
		steps[i] = dynamics.Step{State: []float64{s}, Action: []float64{a}, Next: []float64{s + push*a}, Reward: -s*s - a*a}
	}
	space := choice.Space{Low: []float64{math.Inf(-1)}, High: []float64{math.Inf(1)}}
	worlds := backendtest.Must(dynamics.NewEnsemble(dynamics.Settings{States: 1, Actions: space, Hidden: []int{4}, Members: 1}, random))(t)
	t.Cleanup(worlds.Close)
	if err := worlds.Fit(t.Context(), dynamics.NewReplay([][]dynamics.Step{steps}), nil, 1, 0); err != nil { // the trends are exact
		t.Fatal(err)
	}
	policy := backendtest.Must(nets.BoundedPolicy(1, 16, space.Low, space.High, 0))(t)
	agent := backendtest.Must(New(Settings{Policy: policy, Actions: space, Width: 16, Horizon: horizon, Discount: discount}, worlds, random))(t)
	t.Cleanup(agent.Close)
	if err := agent.Improve(t.Context(), func() []float64 { return []float64{random.NormFloat64()} }, len(steps), 2000); err != nil {
		t.Fatal(err)
	}
	return agent
}

func act(t *testing.T, agent *Agent, units scaling.Map, state float64) float64 {
	policy := agent.settings.Policy
	policy.Values = backendtest.Must(agent.Policy())(t)
	return backendtest.Must(backendtest.Must(policy.Actor())(t).Act(units.Standard([]float64{state}), nil))(t)[0]
}

// With a horizon of 1 only the value shows what an action is worth, and with 16 mostly the rollout.
func TestTheGainAndTheNoiseAreRiccatis(t *testing.T) {
	var cost, gain, curvature float64
	for range 500 {
		curvature = 1 + discount*cost*push*push
		gain = -discount * cost * push / curvature
		cost = 1 + gain*gain + discount*cost*(1+push*gain)*(1+push*gain)
	}
	for _, horizon := range []int{1, 16} {
		agent := regulator(t, horizon)
		if got := (act(t, agent, agent.worlds.Units(), 1) - act(t, agent, agent.worlds.Units(), -1)) / 2; numtest.Far(got, gain, 0.06) {
			t.Errorf("horizon %d: the gain is %v, want %v", horizon, got, gain)
		}
		const rewardUnit = 2 // the deviation of a sum of two squared normals
		if got, want := backendtest.Must(agent.Sigmas())(t)[0], math.Sqrt(entropyWorth*rewardUnit/(2*curvature)); numtest.Far(got, want, 0.02) {
			t.Errorf("horizon %d: the noise is %v, want %v", horizon, got, want)
		}
	}
}

func TestShrinkingUnitsLeaveThePolicyAlone(t *testing.T) {
	agent := regulator(t, 2)
	from, to := agent.worlds.Units(), scaling.Map{Shift: []float64{0.7}, Scale: []float64{0.25}}
	want := act(t, agent, from, 1.5)
	if err := agent.Rescale(from, to); err != nil {
		t.Fatal(err)
	}
	if got := act(t, agent, to, 1.5); numtest.Far(got, want, 1e-5) {
		t.Errorf("the action is %v, and was %v", got, want)
	}
}
