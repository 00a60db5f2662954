package actorcritic

import (
	"math"
	"slices"

	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/rl/internal/discrete"
	"github.com/violin/violin/rl/internal/fitting"
	"github.com/violin/violin/rl/internal/rollout"
)

const (
	// clipNorm keeps the few rollouts that pass near an unstable point from throwing the policy.
	actorRate, clipNorm = 2e-3, 0.25
	// policyShare is the share of the policy that its moving average, which is played, takes at each update.
	policyShare = 0.02
	// reach is about how much predicted deviation, in standard units, a rollout gathers before
	// it is cut. The variances of its steps add.
	reach = 0.075
	// A long rollout is there to carry the reward's gradient back. If the reward has none, it gathers
	// only the model's errors, so it then goes on at each step with at most this chance.
	flatPersistence = 0.85
	// The noise of each score is learned, up to mostSigma halves of its range. Its entropy earns
	// entropyWorth reward units, so it grows wherever it costs little. That is the same in every
	// state, and so draws the policy to none.
	mostSigma, entropyWorth = 0.4, 0.04
	// An output beyond saturation costs saturationCost reward units times the square of the
	// excess. Its tanh is nearly flat there, and no gradient could bring it back.
	saturation, saturationCost = 1.5, 0.03
)

// The streams of random numbers within a step of a rollout. Those that pick rivals follow all of these.
const (
	actionStream = iota
	stateStream
	cutStream
	streams
)

// actor is the graph of a batch of rollouts, which run in columns.
type actor struct {
	*ir.Builder
	*Settings
	system rollout.System
	world  *ir.Func
	policy fitting.Net
	critic critic
	sigmas *ir.Node
	// starts holds a real state for each step of each column, and baseline is the value of the mean real reward.
	starts, baseline *ir.Node
	persistence      *ir.Node
	member           []*ir.Node
}

// outcome is what the world makes of an action in every column, and the value of the next state.
type outcome struct{ next, reward, survival, variance, value *ir.Node }

// step is one step of every column.
type step struct {
	outcome
	state  *ir.Node
	goesOn *ir.Node // 1 if the column's next step starts at next, and not from a real state
}

// actorLoss takes the starts, the baseline, the persistence, the critic's weights and those of a world. It gives
// minus the mean return from all steps, and then for the critic their states and returns, and the cuts.
func (s *Settings) actorLoss(world *ir.Func) loss {
	unitNoise := s.Policy
	unitNoise.Sigma = 1
	system, err := rollout.NewSystem(unitNoise, world, s.Horizon)
	if err != nil {
		return loss{err: err}
	}
	b := ir.NewBuilder(world.DType())
	a := &actor{Builder: b, Settings: s, system: system, world: world, policy: fitting.Dense(b, s.Policy.Net), critic: s.newCritic(b)}
	spread := b.Input("spread", ir.ShapeOf(s.Policy.Net.Outputs, 1))
	a.sigmas = b.Scale(mostSigma, b.Apply(ir.Sigmoid, spread))
	a.starts, a.baseline = b.Input("starts", ir.ShapeOf(s.Horizon*s.Policy.Net.Dim, s.rollouts())), b.Input("baseline", nil)
	a.persistence = b.Input("persistence", nil)
	a.member = b.InputsLike(world.Inputs()[3:], "")

	steps := a.roll()
	states, returns := a.returns(steps)
	returns = b.Scale(1/s.valueUnit(), b.Sub(returns, a.baseline))
	entropy := b.Scale(entropyWorth/s.valueUnit(), b.Total(b.Apply(ir.Log, a.sigmas)))
	weights := fitting.Join(a.policy.Weights, fitting.Weights{Inputs: []*ir.Node{spread}, Params: make([]trainer.Param, 1)})
	batch := slices.Concat([]*ir.Node{a.starts, a.baseline, a.persistence}, a.critic.weights().Inputs, a.member)
	return newLoss(b, weights, policyShare, batch, b.Neg(b.Add(b.Mean(returns), entropy)), states, returns, a.cuts(steps))
}

// roll runs each column for the horizon. A rollout is cut with the chance that its episode ends,
// and the sooner the more variance the model predicts, and its column starts again from a real state.
func (a *actor) roll() []step {
	steps, dim := make([]step, a.Horizon), a.Policy.Net.Dim
	var onward *ir.Node
	for t := range steps {
		state := a.Slice(a.starts, 0, t*dim, 1, dim)
		if t > 0 {
			state = a.Apply(ir.Select, steps[t-1].goesOn, onward, state)
		}
		scores, noise := a.scores(state, t*streams+actionStream), fitting.Normal(a.Builder, t*streams+stateStream, state.Shape)
		o := a.take(state, a.eachColumn(func(b *ir.Builder, in []*ir.Node) []*ir.Node {
			return []*ir.Node{discrete.Space{Space: a.Actions}.OneHot(b, in[0])}
		}, scores)[0], noise)
		trust := a.Mul(a.Mul(a.persistence, o.survival), a.Apply(ir.Exp, a.Scale(-1/(reach*reach), o.variance)))
		steps[t] = step{o, state, a.Apply(ir.Less, fitting.Uniform(a.Builder, t*streams+cutStream, trust.Shape), trust)}
		steps[t].reward = a.Sub(o.reward, a.saturationPenalty(state))
		if !a.Actions.Continuous() {
			steps[t].reward = a.Add(steps[t].reward, a.choiceTerm(state, scores, noise, o, a.Horizon*streams+t))
		}
		// A return reads the next one as a constant, and gets its derivative through the state, discounted here.
		fixed := a.Detach(o.next)
		onward = a.Add(fixed, a.Mul(a.Scale(a.Discount, a.Detach(o.survival)), a.Sub(o.next, fixed)))
	}
	return steps
}

func (a *actor) take(states, encoded, noise *ir.Node) outcome {
	out := a.MapColumns(a.world, append([]*ir.Node{states, encoded, noise}, a.member...), ir.Marks(len(a.world.Inputs()), 0, 1, 2), states.Shape[1])
	return outcome{out[0], out[1], out[2], out[3], a.Add(a.baseline, a.Scale(a.valueUnit(), a.critic.value(a.Builder, out[0])))}
}

// choiceTerm is 0, with the gradient that discrete actions lack. It takes the step again with a
// rival action and the same noise, and the scores move toward the one that is worth more.
func (a *actor) choiceTerm(states, scores, noise *ir.Node, taken outcome, stream int) *ir.Node {
	rival := a.eachColumn(func(b *ir.Builder, in []*ir.Node) []*ir.Node {
		encoded, weight := discrete.Space{Space: a.Actions}.Rival(b, in[0], in[1])
		return []*ir.Node{encoded, weight}
	}, scores, fitting.Uniform(a.Builder, stream, scores.Shape))
	worth := func(o outcome) *ir.Node { return a.Add(o.reward, a.Scale(a.Discount, a.Mul(o.survival, o.value))) }
	gain := a.Detach(a.Sub(worth(a.take(states, rival[0], noise)), worth(taken)))
	return a.Mul(gain, a.Sub(rival[1], a.Detach(rival[1])))
}

// returns gives the states of all steps in columns, and the return from each.
func (a *actor) returns(steps []step) (states, returns *ir.Node) {
	eachState, eachReturn := make([]*ir.Node, len(steps)), make([]*ir.Node, len(steps))
	for t, s := range slices.Backward(steps) {
		later := s.value
		if t+1 < len(steps) {
			later = a.Apply(ir.Select, s.goesOn, a.Detach(eachReturn[t+1]), later)
		}
		eachState[t], eachReturn[t] = s.state, a.Add(s.reward, a.Scale(a.Discount, a.Mul(s.survival, later)))
	}
	return a.Concat(1, eachState...), a.Concat(0, eachReturn...)
}

// cuts returns the mean number of rollouts in a column, each of which ends in the value.
func (a *actor) cuts(steps []step) *ir.Node {
	cuts := a.Scalar(float64(len(steps)))
	for _, s := range steps[:len(steps)-1] {
		cuts = a.Sub(cuts, a.Mean(s.goesOn))
	}
	return cuts
}

// scores returns those of the actions, with their noise.
func (a *actor) scores(states *ir.Node, stream int) *ir.Node {
	shape := states.Shape.With(0, ir.Dim(a.Policy.Net.Outputs))
	return a.system.Act(a.Builder, states, a.Mul(a.sigmas, fitting.Normal(a.Builder, stream, shape)), a.policy.Inputs)
}

// eachColumn applies a function of vectors to the columns of matrices.
func (a *actor) eachColumn(build func(b *ir.Builder, vectors []*ir.Node) []*ir.Node, matrices ...*ir.Node) []*ir.Node {
	b, vectors := ir.NewBuilder(a.DType()), make([]*ir.Node, len(matrices))
	for i, m := range matrices {
		vectors[i] = b.Input("column", m.Shape[:1])
	}
	outputs := build(b, vectors)
	f, err := b.Func(vectors, outputs)
	if err != nil {
		return slices.Repeat([]*ir.Node{a.Fail(err)}, len(outputs))
	}
	return a.MapColumns(f, matrices, slices.Repeat([]bool{true}, len(matrices)), matrices[0].Shape[1])
}

func (a *actor) saturationPenalty(states *ir.Node) *ir.Node {
	costs := make([]float64, a.Policy.Net.Outputs)
	for i := range costs {
		if !math.IsInf(a.Policy.High[i]-a.Policy.Low[i], 0) {
			costs[i] = saturationCost
		}
	}
	excess := a.Apply(ir.Max, a.Shift(-saturation, a.Apply(ir.Abs, a.policy.Apply(states))), a.Scalar(0))
	return a.Reshape(a.ReduceAxes(ir.Sum, a.Mul(a.Const(costs, ir.ShapeOf(len(costs), 1)), a.Square(excess)), 0), states.Shape[1:])
}
