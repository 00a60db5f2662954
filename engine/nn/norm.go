package nn

import (
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
)

// inverseDeviation is the factor that gives a variance of 1.
func (o options) inverseDeviation(variance expr.Value) expr.Value {
	return variance.Add(o.epsilon).Sqrt().Reciprocal()
}

// standardize gives x a mean of 0 and a variance of 1 over the axes, which include expr.Keep.
func (o options) standardize(x expr.Value, axes ...int) expr.Value {
	return x.Sub(x.Mean(axes...)).Mul(o.inverseDeviation(x.Var(axes...)))
}

// affine scales and shifts x by parameters of a shape, which fit gives the shape to broadcast in.
func (o options) affine(s Scope, x expr.Value, fit func(expr.Value) expr.Value, shape ...int) expr.Value {
	if o.noAffine {
		return x
	}
	if x = x.Mul(fit(s.Param("weight", expr.Constant(1), shape...))); o.noBias {
		return x
	}
	return x.Add(fit(s.Param("bias", nil, shape...)))
}

func (o options) channelAffine(s Scope, x expr.Value) expr.Value {
	return o.affine(s, x, func(p expr.Value) expr.Value { return perChannel(p, x) }, x.Len(1))
}

// lastAxes returns those that a norm runs over, with expr.Keep, and their lengths.
func (o options) lastAxes(x expr.Value) (axes, shape []int) {
	for axis := -min(o.axes, x.Rank()+1); axis < 0; axis++ {
		axes, shape = append(axes, axis), append(shape, x.Len(axis))
	}
	return append(axes, expr.Keep), shape
}

// LayerNorm normalises over the last axis. Its parameters are weight and bias. It takes Epsilon,
// LastAxes, NoBias and NoAffine.
func LayerNorm(s Scope, x expr.Value, opts ...Option) expr.Value {
	defer s.enter()()
	o := configure(s.g, "LayerNorm", opts, "Epsilon", "LastAxes", "NoBias", "NoAffine")
	axes, shape := o.lastAxes(x)
	return o.affine(s, o.standardize(x, axes...), expr.Value.Float, shape...)
}

// RMSNorm divides by the root mean square over the last axis. Its parameter is weight. It takes
// LastAxes, NoAffine and Epsilon, which defaults to the precision of the graph's type.
func RMSNorm(s Scope, x expr.Value, opts ...Option) expr.Value {
	defer s.enter()()
	precision := 0x1p-52
	if s.g.Dtype() == tensor.Float32 {
		precision = 0x1p-23
	}
	o := configure(s.g, "RMSNorm", append([]Option{Epsilon(precision)}, opts...), "Epsilon", "LastAxes", "NoAffine")
	axes, shape := o.lastAxes(x)
	o.noBias = true
	return o.affine(s, x.Mul(o.inverseDeviation(x.Square().Mean(axes...))), expr.Value.Float, shape...)
}

// GroupNorm normalises each row's channels in so many groups; with a group for each channel it is an
// instance norm. Its parameters are weight and bias. It takes Epsilon and NoAffine.
func GroupNorm(s Scope, x expr.Value, groups int, opts ...Option) expr.Value {
	defer s.enter()()
	o := configure(s.g, "GroupNorm", opts, "Epsilon", "NoAffine")
	grouped := x.Unflatten(1, groups, -1).Flatten(2)
	return o.channelAffine(s, o.standardize(grouped, -1, expr.Keep).Reshape(x.Shape()...))
}

// BatchNorm normalises each channel, which is axis 1, over all the other axes. Its parameters are weight
// and bias, and its statistics running_mean and running_var. It takes Epsilon, Momentum and NoAffine.
//
// A batch with one value to a channel has no variance. Even in training it is normalised by the
// running statistics, and leaves them alone.
func BatchNorm(s Scope, x expr.Value, opts ...Option) expr.Value {
	defer s.enter()()
	o := configure(s.g, "BatchNorm", opts, "Epsilon", "Momentum", "NoAffine")
	axes, count := []int{0}, x.Len(0)
	for axis := 2; axis < x.Rank(); axis++ {
		axes, count = append(axes, axis), s.g.Times(count, x.Len(axis))
	}
	n := s.g.Full(1.0).Mul(count)
	// track returns the statistic that is in use. The running one moves toward unbiasing times the batch's.
	track := func(name string, init expr.Init, batch expr.Value, unbiasing expr.Operand) expr.Value {
		running := s.Param(name, init, x.Len(1))
		s.g.Track(running, func(old expr.Value) expr.Value {
			moved := old.Add(batch.Mul(unbiasing).Sub(old).Mul(o.momentum))
			return expr.Select(s.Training(), expr.Select(n.Greater(1), moved, old), old)
		})
		return perChannel(expr.Select(s.Training(), expr.Select(n.Greater(1), batch, running), running), x)
	}
	centred := x.Sub(track("running_mean", nil, x.Mean(axes...), 1))
	variance := track("running_var", expr.Constant(1), centred.Square().Mean(axes...), n.Div(n.Sub(1)))
	return o.channelAffine(s, centred.Mul(o.inverseDeviation(variance)))
}
