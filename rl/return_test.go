package rl

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gorgonia.org/gorgonia"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl/internal/rollout"
)

func along(params, vector [][]float64, step float64) [][]float64 {
	moved := slices.Concat(params...)
	floats.AddScaled(moved, step, slices.Concat(vector...))
	return rollout.Split(moved, params)
}

func TestReturnEqualsTheRealEpisodes(t *testing.T) {
	for _, task := range []*Task{must(Example(5, 3)), must(LQR(3))} {
		policy, spec := *task.Settings.Policy, task.Spec()
		policy.Sigma, policy.Values = 0, drawn(rand.New(rand.NewPCG(1, 1)), 0.1, policy.Values)
		rollouts := Rollouts{Dynamics: task.Truth, Reward: task.Settings.Reward, Horizon: spec.Horizon}
		for seed := range uint64(40) {
			rollouts.Starts = append(rollouts.Starts, must(task.Reset(t.Context(), seed)))
		}
		if got, want := must(must(NewReturn(policy, rollouts)).Value(policy.Values)), meanReturn(t, task, policy, 40); numtest.Far(got/want, 1, 1e-12) {
			t.Errorf("%s: the model gives %v, and the environment %v", task.Settings.Name, got, want)
		}
	}
}

func TestDerivativesMatchFiniteDifferences(t *testing.T) {
	const h = 1e-6
	for _, size := range [][4]int{{4, 4, 10, 19}, {20, 20, 10, 1}, {3, 2, 200, 5}, {3, 1, 10, 1}} {
		c := newRolloutCase(size[0], size[1], size[2], size[3])
		second := c.Dynamics[0]
		second.Values = along(second.Values, second.Values, -0.2)
		c.Dynamics = append(c.Dynamics, second)
		r, at := must(NewReturn(c.policy, c.Rollouts)), c.policy.Values
		up, down := along(at, c.vector, h), along(at, c.vector, -h)
		slope := floats.Dot(slices.Concat(must(r.Gradient(at))...), slices.Concat(c.vector...))
		if want := (must(r.Value(up)) - must(r.Value(down))) / (2 * h); !(math.Abs(slope/want-1) < 1e-6) {
			t.Errorf("%v: the slope is %v, want %v", size, slope, want)
		}
		change := along(must(r.Gradient(up)), must(r.Gradient(down)), -1)
		if e := relativeError(must(r.HVP(at, c.vector)), along(change, change, 1/(2*h)-1)); !(e < 1e-6) {
			t.Errorf("%v: the product is off by %v", size, e)
		}
		r.Close()
	}
}

func TestBackendsAndThreadsAgree(t *testing.T) {
	c := newRolloutCase(3, 2, 3, 40)
	product := func(backend *engine.Backend) [][]float64 {
		c.Backend = backend
		r := must(NewReturn(c.policy, c.Rollouts))
		defer r.Close()
		return must(r.HVP(c.policy.Values, c.vector))
	}
	want := product(must(engine.CPU(engine.CPUSettings{Threads: 1})))
	if e := relativeError(product(must(engine.CPU(engine.CPUSettings{Threads: 3}))), want); e != 0 {
		t.Errorf("three threads differ from one by %v", e)
	}
	if e := relativeError(product(engine.Gorgonia()), want); !(e < 1e-12) {
		t.Errorf("Gorgonia differs by %v", e)
	}
}

// Independent batches give the standard error of the difference between the two forms.
func TestScoreFormsAgreeWithinTheirSamplingError(t *testing.T) {
	const batches = 20
	for _, size := range [][2]int{{3, 3}, {3, 2}} {
		c := newRolloutCase(size[0], size[1], 4, 4000)
		c.policy.Sigma, c.policy.Low, c.policy.High, c.Noise = 0.4, nil, nil, nil
		var gaps, sizes [2][]float64 // along the vector, of the gradient and of the product
		for c.Seed = range batches {
			r, at := must(NewReturn(c.policy, c.Rollouts)), c.policy.Values
			if c.Seed == 0 { // a direction with a large slope, which the noise cannot hide
				c.vector = must(r.Gradient(at))
			}
			project := func(v [][]float64, err error) float64 {
				return floats.Dot(slices.Concat(must(v, err)...), slices.Concat(c.vector...))
			}
			for i, pair := range [][2]float64{
				{project(r.Gradient(at)), project(r.ScoreGradient(at))}, {project(r.HVP(at, c.vector)), project(r.ScoreHVP(at, c.vector))},
			} {
				gaps[i], sizes[i] = append(gaps[i], pair[1]-pair[0]), append(sizes[i], pair[0])
			}
		}
		for i, name := range []string{"gradient", "product"} {
			gap, deviation := stat.MeanStdDev(gaps[i], nil)
			standardError, value := stat.StdErr(deviation, batches), math.Abs(stat.Mean(sizes[i], nil))
			t.Logf("%v %s: off by %.1f standard errors, each %.1f%% of the value", size, name, gap/standardError, 100*standardError/value)
			if !(math.Abs(gap) < 4*standardError && standardError < 0.1*value) {
				t.Error("the forms disagree, or the error is too wide to tell")
			}
		}
	}
}

// The gap between the values in a model and in the truth is the sum, along a true
// trajectory, of what the model's one-step errors do to the model's own value: form (59).
// With the true value as the second term, as (70) and Lemma F.16 print it, it is not.
func TestSimulationLemma(t *testing.T) {
	const dim, horizon = 4, 10
	task, c := must(Example(dim, 1)), newRolloutCase(dim, dim, horizon, 1)
	g := newGraph()
	state, action := g.input("state", dim), g.input("action", dim)
	reward := g.cost([]*gorgonia.Node{state, action}, term{1, state}, term{0.1, action})
	truth, model := task.Truth[0], task.Truth[0]
	model.Values = along(truth.Values, drawn(rand.New(rand.NewPCG(5, 5)), 1, truth.Values), 0.2)
	// The lemma holds for each draw of the noise, and so for their mean.
	value := func(m nets.Model, s []float64, step int) float64 {
		if step == horizon {
			return 0
		}
		r := Rollouts{Dynamics: []nets.Model{m}, Reward: reward, Horizon: horizon - step, Starts: [][]float64{s}, Noise: [][]float64{c.Noise[0][step*dim:]}}
		return must(must(NewReturn(c.policy, r)).Value(c.policy.Values))
	}
	next := func(m nets.Model, s, a []float64) []float64 {
		return must(must(nets.Policy{Class: m.Class, Values: m.Values}.Actor()).Act(slices.Concat(s, a), nil))
	}
	s, actor := c.Starts[0], must(c.policy.Actor())
	gap, stated, misprinted := value(model, s, 0)-value(truth, s, 0), 0.0, 0.0
	for step := range horizon {
		a := must(actor.Act(s, c.Noise[0][step*dim:][:dim]))
		predicted := value(model, next(model, s, a), step+1)
		s = next(truth, s, a)
		stated, misprinted = stated+predicted-value(model, s, step+1), misprinted+predicted-value(truth, s, step+1)
	}
	t.Logf("the gap is %.15g; (59) gives %.15g, and the misprint %.15g", gap, stated, misprinted)
	if numtest.Far(stated/gap, 1, 1e-12) || !finite.All(misprinted) || !numtest.Far(misprinted/gap, 1, 0.1) {
		t.Error("(59) should give the gap, and the misprint should not")
	}
}

func TestReturnRefusesBadInput(t *testing.T) {
	for text, spoil := range map[string]func(c *rolloutCase){
		"positive horizon":        func(c *rolloutCase) { c.Horizon = 0 },
		"a start of length 3":     func(c *rolloutCase) { c.Starts[1] = []float64{1} },
		"noise of length 8":       func(c *rolloutCase) { c.Noise[0] = nil },
		"at least one model":      func(c *rolloutCase) { c.Dynamics = nil },
		"share one class":         func(c *rolloutCase) { c.Dynamics = append(c.Dynamics, must(LQR(0)).Truth...) },
		"the dynamics must map":   func(c *rolloutCase) { c.Dynamics = must(LQR(0)).Truth },
		"the reward must take":    func(c *rolloutCase) { c.Reward = must(LQR(0)).Settings.Reward },
		"the policy is not valid": func(c *rolloutCase) { c.policy.Values = nil },
	} {
		c := newRolloutCase(3, 2, 4, 2)
		spoil(&c)
		_, err := NewReturn(c.policy, c.Rollouts)
		wantError(t, err, text)
	}
	c := newRolloutCase(3, 2, 4, 2)
	c.policy.Sigma = 0
	r := must(NewReturn(c.policy, c.Rollouts))
	_, err := r.HVP(c.policy.Values, c.vector[1:])
	wantError(t, err, "lengths")
	_, err = r.ScoreGradient(c.policy.Values)
	wantError(t, err, "sigma is 0")
}
