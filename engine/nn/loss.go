package nn

import (
	"math"
	"slices"

	"github.com/violin/violin/engine/expr"
)

// Losses holds a loss for each label, which is 0 for one that is ignored.
type Losses struct {
	expr.Value
	weights expr.Value
}

// Mean averages as PyTorch does: over the labels that count, by their classes' weights. It is 0 if none counts.
func (l Losses) Mean(axes ...int) expr.Value {
	total := l.weights.Sum(axes...)
	return l.Sum(axes...).Div(total.Add(total.Equal(0)))
}

// CrossEntropy returns minus the log-probability of each label under the softmax of the logits, whose
// last axis runs over the classes. Labels are integers that lack that axis, or probabilities that
// have it. It takes Ignore, Smoothing and ClassWeights.
func CrossEntropy(logits, labels expr.Value, opts ...Option) Losses {
	g := logits.Graph()
	o := configure(g, "CrossEntropy", opts, "Ignore", "Smoothing", "ClassWeights")
	soft, want := labels.Dtype() == g.Dtype(), logits.Shape()
	if !soft {
		want = want[:max(len(want)-1, 0)]
	}
	if !slices.Equal(labels.Shape(), want) {
		failf(g, "the logits %v, with the classes last, do not fit the labels %v: integers lack that axis, and probabilities have it", logits, labels)
	}
	classWeights := g.Full(1.0)
	if o.weights != nil {
		classWeights = o.weights.Broadcast(logits.Len(-1))
	}
	costs := logits.LogSoftmax(-1).Neg().Mul(classWeights)
	smoothed := func(losses expr.Value) expr.Value {
		if o.smoothing == 0 {
			return losses
		}
		return losses.Mul(1 - o.smoothing).Add(costs.Mean(-1).Mul(o.smoothing))
	}
	if soft {
		losses := smoothed(weighted(labels, costs).Sum(-1))
		return Losses{losses, g.Full(1.0, losses.Shape()...)}
	}
	counts := labels.Int().NotEqual(o.ignore)
	labels = expr.Select(counts, labels.Int(), 0)
	weight := g.Full(1.0)
	if o.weights != nil {
		weight = classWeights.Take(0, labels)
	}
	return Losses{expr.Select(counts, smoothed(logits.Surprisal(-1, labels).Mul(weight)), 0), counts.Float().Mul(weight)}
}

// weighted is probabilities times costs, where an infinite cost that has no probability is 0.
func weighted(probabilities, costs expr.Value) expr.Value {
	return probabilities.Mul(expr.Select(probabilities.Equal(0).And(costs.Abs().Equal(math.Inf(1))), 0, costs))
}

// paired refuses shapes that differ. Broadcasting (rows, 1) against (rows) would compare every row with every other.
func paired(x, targets expr.Value) expr.Value {
	if !slices.Equal(x.Shape(), targets.Shape()) {
		return failf(x.Graph(), "the predictions %v and the targets %v must have one shape", x, targets)
	}
	return targets.Float()
}

// BinaryCrossEntropy returns the loss of each target, a probability, under the sigmoid of its logit.
func BinaryCrossEntropy(logits, targets expr.Value) expr.Value {
	p := paired(logits, targets)
	return weighted(p, logits.Neg().Softplus()).Add(weighted(p.Neg().Add(1), logits.Softplus()))
}

// KLDivergence returns the terms of the divergence of log-probabilities from target probabilities. Their
// sum over the classes is the divergence.
func KLDivergence(logProbabilities, targets expr.Value) expr.Value {
	p := paired(logProbabilities, targets)
	return weighted(p, expr.Select(p.Equal(0), 1, p).Log().Sub(logProbabilities))
}

// SquaredError returns that of each element.
func SquaredError(x, targets expr.Value) expr.Value { return x.Sub(paired(x, targets)).Square() }

// AbsoluteError returns that of each element.
func AbsoluteError(x, targets expr.Value) expr.Value { return x.Sub(paired(x, targets)).Abs() }

// Huber returns half the squared error of each element, and beyond an error of delta a straight line.
func Huber(x, targets expr.Value, delta float64) expr.Value {
	if !(delta > 0) {
		return failf(x.Graph(), "Huber needs a positive delta, not %v", delta)
	}
	errs := x.Sub(paired(x, targets))
	near := errs.Clamp(-delta, delta)
	return near.Mul(errs.Sub(near.Mul(0.5)))
}
