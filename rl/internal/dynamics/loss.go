package dynamics

import (
	"slices"

	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/compiler/ir"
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

// loss takes a member's parameters, the measures, and samples in columns.
func (s *Settings) loss(columns int) (*ir.Func, []trainer.Param, error) {
	w := s.newWorld(s.blank(), asInput)
	sample, shared := w.Input("sample", ir.ShapeOf(s.sampleHeight())), append(w.weights().Inputs, w.list()...)
	errs, err := w.Func(append([]*ir.Node{sample}, shared...), []*ir.Node{w.misfit(sample)})
	if err != nil {
		return nil, nil, err
	}
	samples := w.Input("samples", ir.ShapeOf(s.sampleHeight(), columns))
	total := w.Mean(w.MapColumns(errs, append([]*ir.Node{samples}, shared...), ir.Marks(1+len(shared), 0), ir.Dim(columns))[0])
	penalty := w.Add(w.penalty(w.rewardNet, decay), w.penalty(w.endNet, endDecay))
	if s.Dynamics == nil {
		penalty = w.Add(penalty, w.penalty(w.changeNet, decay))
	}
	f, err := w.Func(append(slices.Clip(shared), samples), []*ir.Node{w.Add(total, w.Mul(w.inverseCount, penalty))})
	return f, w.weights().Params, err
}

// misfit is the sum of the nets' losses on one sample.
func (w *world) misfit(sample *ir.Node) *ir.Node {
	top := 0
	take := func(length int) *ir.Node {
		top += length
		return w.Slice(sample, 0, top-length, 1, length)
	}
	z, next, reward, ended := take(w.States+w.actions()), take(w.States), take(1), take(1)
	logit := w.endNet.Apply(next)
	total := w.Mul(w.ends, w.Sub(w.Apply(ir.Softplus, logit), w.Mul(ended, logit)))
	total = w.Add(total, w.Total(w.changeMisfit(z, next)))
	if w.Reward == nil {
		going, last := w.rewardRemainders(z, next)
		going, last = w.Sub(going, w.target(w.Sub(reward, w.trendReward(z)), w.going)), w.Sub(last, w.target(reward, w.last))
		total = w.Add(total, w.Square(w.Apply(ir.Select, w.Mul(w.apart, ended), last, going)))
	}
	return w.Reshape(total, nil)
}

// changeMisfit is the squared error of a given class. That of the net is the Gaussian
// negative log likelihood times the deviation, or beta-NLL with beta 1/2 (Seitzer et al., 2022).
// Plain likelihood gives up on contacts and other hard regions, and calls them noise.
func (w *world) changeMisfit(z, next *ir.Node) *ir.Node {
	state := w.Slice(z, 0, 0, 1, w.States)
	if w.Dynamics != nil {
		action := w.fromStandard(w.Slice(z, 0, w.States, 1, w.actions()), w.action)
		return w.Square(w.Sub(w.classNext(state, action), w.fromStandard(next, w.state)))
	}
	mean, logDeviation := w.remainder(z)
	surprise := w.Mul(w.Sub(mean, w.target(w.Sub(next, w.trendNext(state, z)), w.change)), w.Apply(ir.Exp, w.Neg(logDeviation)))
	return w.Mul(w.Detach(w.Apply(ir.Exp, logDeviation)), w.Add(w.Scale(0.5, w.Square(surprise)), logDeviation))
}

// target returns x in the units of a net's output, or 0 where there is nothing to learn.
func (w *world) target(x *ir.Node, units affine[*ir.Node]) *ir.Node {
	return w.Mul(w.Sub(x, units.Shift), w.Apply(ir.Select, units.Scale, w.Div(w.Scalar(1), units.Scale), w.Scalar(0)))
}

func (w *world) penalty(net fitting.Net, decay float64) *ir.Node {
	const smoothing = 1e-4 // gives a norm of 0 a derivative
	total := w.Scalar(0)
	for i, weights := range net.Inputs {
		if total = w.Add(total, w.Scale(decay, w.Total(w.Square(weights)))); i == 0 {
			norms := w.Apply(ir.Sqrt, w.Shift(smoothing, w.ReduceAxes(ir.Sum, w.Square(weights), 0)))
			total = w.Add(total, w.Scale(sparsity, w.Total(norms)))
		}
	}
	return total
}
