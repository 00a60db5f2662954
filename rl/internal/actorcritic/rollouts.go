package actorcritic

import (
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/rl/internal/discrete"
	"github.com/violin/violin/rl/internal/dynamics"
	"github.com/violin/violin/rl/internal/fitting"
	"github.com/violin/violin/rl/internal/rollout"
)

const (
	// reach is about how much predicted deviation, in standard units, a rollout gathers before it is cut.
	// The variances of its steps add. Far less would leave the value to judge alone, and it then promises too much.
	reach = 0.4
	// persistence is the most chance that a rollout goes on, if episodes can end. Where they
	// do is learned from few steps, and the predicted variance does not show the errors in that.
	persistence = 0.95
)

// rollouts is the graph of a batch of them. Each column runs for the horizon, and starts
// again from a real state whenever its rollout is cut.
type rollouts struct {
	*Settings
	g      *expr.Graph
	actor  rollout.Actor
	world  *dynamics.World
	policy fitting.Net
	critic critic
	// starts holds a real state for each step of each column, and baseline is the value of the mean real reward.
	starts, baseline expr.Value
}

func (s *Settings) newRollouts(actor rollout.Actor, worlds *dynamics.Ensemble) *rollouts {
	g := expr.New(tensor.Float32)
	return &rollouts{
		Settings: s, g: g, actor: actor, world: worlds.World(g), policy: fitting.Dense(g, s.Policy.Net), critic: s.newCritic(g),
		starts: g.Input("starts", s.Horizon*actor.StateDim(), s.columns()), baseline: g.Input("baseline"),
	}
}

// given returns the inputs that follow the policy and its noise.
func (r *rollouts) given() []expr.Value {
	return slices.Concat([]expr.Value{r.starts, r.baseline}, r.critic.weights().Inputs, r.world.Inputs())
}

// steps holds all those of a batch, side by side.
type steps struct {
	dynamics.Move
	state, scores, noise expr.Value
	goesOn               expr.Value // 1 if the column's next step starts at Next, and not from a real state
}

// roll cuts a rollout with the chance that its episode ends, and the sooner the more variance the model predicts.
func (r *rollouts) roll(sigmas expr.Value) steps {
	g, shape := r.g, []int{r.Horizon, r.actor.StateDim(), r.columns()}
	offsets, noise := g.RandomNormal(r.Horizon, r.actor.ActionDim(), r.columns()).Mul(sigmas.Mul(fitting.Column(g, r.actor.Deviations(1)))), g.RandomNormal(shape...)
	// A draw above 1 is a cut, as the last step's always is.
	draws := g.RandomUniform(r.Horizon, r.columns())
	draws = expr.Select(r.world.Ends(), draws.Div(persistence), draws).Add(g.Arange(r.Horizon).Equal(r.Horizon - 1).Float().Unsqueeze(1))
	_, stacked := expr.Scan(func(carries, in []expr.Value) (next, outputs []expr.Value) {
		state := expr.Select(carries[1].Greater(0), carries[0], in[0])
		scores := r.actor.Act(state, in[1], r.policy.Inputs)
		m := r.world.Move(state, r.space().OneHot(scores), in[2])
		goesOn := in[3].Less(m.Survival.Mul(m.Variance.Mul(-1 / (reach * reach)).Exp())).Float()
		// A return reads the next one as a constant, and gets its derivative through the state, discounted here.
		onward := scaledGradient(m.Next, m.Survival.StopGradient().Mul(r.Discount))
		return []expr.Value{onward, goesOn}, []expr.Value{state, scores, m.Next, m.Survival, goesOn, m.Variance}
	}, []expr.Value{g.Zeros(shape[1:]...), g.Zeros(r.columns())}, r.starts.Reshape(shape...), offsets, noise, draws)
	return steps{
		Move:  dynamics.Move{Next: fitting.SideBySide(stacked[2]), Survival: stacked[3].Flatten(0), Variance: stacked[5].Flatten(0)},
		state: fitting.SideBySide(stacked[0]), scores: fitting.SideBySide(stacked[1]), noise: fitting.SideBySide(noise), goesOn: stacked[4].Flatten(0),
	}
}

// scaledGradient returns x, with its derivative times a constant factor.
func scaledGradient(x, factor expr.Value) expr.Value {
	return x.StopGradient().Add(slopeOf(x).Mul(factor))
}

// slopeOf is 0, with the derivative of x.
func slopeOf(x expr.Value) expr.Value { return x.Sub(x.StopGradient()) }

func (s *Settings) space() discrete.Space { return discrete.Space{Space: s.Actions} }

func (r *rollouts) value(states expr.Value) expr.Value {
	return r.baseline.Add(r.critic.value(states).Mul(r.valueUnit()))
}

// batch is what the policy and the value learn from.
type batch struct {
	// states holds those of all steps, and returns the return from each, in the critic's units.
	states, returns expr.Value
	// cuts is the mean number of rollouts in a column. doubt is how far from a step's mean the value is read,
	// for the model's noise or for a rival action, in standard units.
	cuts, doubt expr.Value
}

// batch takes the noise of each score, in halves of its range.
func (r *rollouts) batch(sigmas expr.Value) batch {
	s := r.roll(sigmas)
	reward, value := r.world.Reward(s.state, r.space().OneHot(s.scores), s.Move), r.value(s.Next)
	cut := s.goesOn.Neg().Add(1)
	later := r.later(reward, value, s).StopGradient().Add(slopeOf(value).Mul(cut))
	returns, variance := r.worth(reward, s.Survival, later), s.Variance
	if !r.Actions.Continuous() {
		term, rivals := r.choiceTerm(s, r.worth(reward, s.Survival, value))
		returns, variance = returns.Add(term), variance.Add(rivals.Sub(s.Next).Square().Mean(0))
	}
	return batch{s.state, returns.Sub(r.baseline).Div(r.valueUnit()), cut.Sum().Div(r.columns()), variance.StopGradient().Sqrt().Mean()}
}

func (r *rollouts) worth(reward, survival, later expr.Value) expr.Value {
	return reward.Add(survival.Mul(later).Mul(r.Discount))
}

// later returns what follows each step: the next one's return, or the value where the rollout is cut.
func (r *rollouts) later(reward, value expr.Value, s steps) expr.Value {
	backward := func(x expr.Value) expr.Value { return x.StopGradient().Reshape(r.Horizon, -1).Flip(0) }
	_, stacked := expr.Scan(func(following, in []expr.Value) (next, outputs []expr.Value) {
		later := expr.Select(in[0].Greater(0), following[0], in[1])
		return []expr.Value{r.worth(in[2], in[3], later)}, []expr.Value{later}
	}, []expr.Value{r.g.Zeros(r.columns())}, backward(s.goesOn), backward(value), backward(reward), backward(s.Survival))
	return stacked[0].Flip(0).Flatten(0)
}

// choiceTerm is 0, with the gradient that discrete actions lack. It takes each step again with a
// rival action and the same noise, and the scores move toward the one that is worth more. next is where the rivals lead.
func (r *rollouts) choiceTerm(s steps, taken expr.Value) (term, next expr.Value) {
	rival, weight := r.space().Rival(s.scores, r.g.RandomUniform(s.scores.Shape()...))
	m := r.world.Move(s.state, rival, s.noise)
	gain := r.worth(r.world.Reward(s.state, rival, m), m.Survival, r.value(m.Next)).Sub(taken)
	return gain.StopGradient().Mul(slopeOf(weight)), m.Next
}
