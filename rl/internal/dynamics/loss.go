package dynamics

import (
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/rl/internal/fitting"
)

// The penalties weigh against a sum over samples, so they fade as real steps accumulate.
const (
	// sparsity is the group lasso on a net's inputs. A few trajectories let one input stand in
	// for another, and this keeps out the needless ones.
	sparsity = 0.3
	// The classifier of ends has the stronger decay, since its classes are often separable,
	// and only the penalty then keeps its slope from becoming a cliff that no planner can follow.
	decay, endDecay = 0.01, 0.03
)

// sampleHeight is the length of a sample: a state, an action, the next state and the
// reward in standard units, and 1 if the episode ends.
func (s *Settings) sampleHeight() int { return 2*s.States + s.actions() + 2 }

// loss takes a member's parameters, the measures, and a batch of samples in columns.
func (s *Settings) loss() (*engine.Function, []trainer.Param, error) {
	g := expr.New(tensor.Float32)
	w, samples := s.newWorld(g), g.Input("samples", s.sampleHeight(), batchSize)
	penalty := w.penalty(w.rewardNet, decay).Add(w.penalty(w.endNet, endDecay))
	if s.Dynamics == nil {
		penalty = penalty.Add(w.penalty(w.changeNet, decay))
	}
	f, err := g.Function(append(w.Inputs(), samples), w.misfit(samples).Mean().Add(w.inverseCount.Reshape().Mul(penalty)))
	return f, w.weights().Params, err
}

// misfit is the sum of the nets' losses on each sample.
func (w *World) misfit(samples expr.Value) expr.Value {
	top, s := 0, w.settings
	take := func(length int) expr.Value {
		top += length
		return samples.Slice(0, top-length, top)
	}
	z, next, reward, ended := take(s.States+s.actions()), take(s.States), take(1), take(1)
	logit := w.endNet.Apply(next)
	total := w.ends.Mul(logit.Softplus().Sub(ended.Mul(logit))).Add(w.changeMisfit(z, next).Sum(0))
	if s.Reward != nil {
		return total
	}
	going, last := w.rewardRemainders(z, next)
	going, last = going.Sub(target(reward.Sub(w.trendReward(z)), w.going)), last.Sub(target(reward, w.last))
	return total.Add(expr.Select(w.apart.Mul(ended).Greater(0), last, going).Square())
}

// changeMisfit is the squared error of a given class. That of the net is the Gaussian
// negative log likelihood times the deviation, or beta-NLL with beta 1/2 (Seitzer et al., 2022).
// Plain likelihood gives up on contacts and other hard regions, and calls them noise.
func (w *World) changeMisfit(z, next expr.Value) expr.Value {
	state := z.Slice(0, 0, w.settings.States)
	if w.settings.Dynamics != nil {
		action := fromStandard(z.Slice(0, w.settings.States, expr.End), w.action)
		return w.classNext(state, action).Sub(fromStandard(next, w.state)).Square()
	}
	mean, logDeviation := w.remainder(z)
	surprise := mean.Sub(target(next.Sub(w.trendNext(state, z)), w.change)).Mul(logDeviation.Neg().Exp())
	deviation := logDeviation.Exp().StopGradient()
	return deviation.Mul(surprise.Square().Mul(0.5).Add(logDeviation)).Add(w.sensitivity(z, mean, deviation))
}

// sensitivity is the mean misfit that a nudge of the state would add, on a part of the batch.
//
// Observations often lie on a surface, as an angle's sine and cosine do. The data do not say what happens
// off it, and the best linear fit may be unstable there. A long rollout then blows up whatever the policy does,
// with no predicted deviation. This penalty on the Jacobian makes such errors die out. Where the
// data do vary, it costs a bias of the order of the nudge's square.
func (w *World) sensitivity(z, mean, deviation expr.Value) expr.Value {
	const (
		nudge, columns = 0.015, batchSize / 4 // in standard units
		leastError     = nudge / 5            // bounds the weight of a coordinate that is nearly exact
	)
	some := func(x expr.Value) expr.Value { return x.Slice(1, batchSize-columns, batchSize) }
	shift := w.g.RandomNormal(w.settings.States, columns).Mul(nudge)
	joined := expr.Concat(0, shift, w.g.Zeros(w.settings.actions(), columns))
	moved, _ := w.remainder(some(z).Add(joined))
	scale := w.change.Scale
	response := w.trendNext(shift, joined).Add(moved.Sub(some(mean)).Mul(scale))
	weight := expr.Select(scale.Greater(0), scale.Reciprocal(), 0).Div(scale.Mul(some(deviation)).Maximum(leastError))
	return response.Square().Mul(weight).Mean(1, expr.Keep).Mul(0.5)
}

// target returns x in the units of a net's output, or 0 where there is nothing to learn.
func target(x expr.Value, units affine[expr.Value]) expr.Value {
	return x.Sub(units.Shift).Mul(expr.Select(units.Scale.Greater(0), units.Scale.Reciprocal(), 0))
}

func (w *World) penalty(net fitting.Net, decay float64) expr.Value {
	const smoothing = 1e-4 // gives a norm of 0 a derivative
	total := w.g.Zeros()
	for i, weights := range net.Inputs {
		if total = total.Add(weights.Square().Sum().Mul(decay)); i == 0 {
			total = total.Add(weights.Square().Sum(0).Add(smoothing).Sqrt().Sum().Mul(sparsity))
		}
	}
	return total
}
