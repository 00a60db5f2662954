package importer

import "github.com/violin/violin/engine/expr"

const normEpsilon = 1e-5

// standardise returns x with a mean of 0 and a variance of 1 over some axes.
func (n *node) standardise(x expr.Value, axes []int) (y, mean, inverseDeviation expr.Value) {
	mean = x.Mean(kept(axes)...)
	centred := x.Sub(mean)
	inverseDeviation = n.inverseRoot(centred.Square().Mean(kept(axes)...))
	return centred.Mul(inverseDeviation), mean, inverseDeviation
}

func (n *node) inverseRoot(variance expr.Value) expr.Value {
	return variance.Add(n.float("epsilon", normEpsilon)).Sqrt().Reciprocal()
}

// perChannel returns an input in a shape that broadcasts along the channels of the first.
func (n *node) perChannel(i int) expr.Value {
	return along(n.x(i).Reshape(n.in(0).shape[1]), 1, n.in(0).rank())
}

func batchNorm(n *node) {
	x := n.ranked(0, 2, anyRank)
	mean, variance := n.perChannel(3), n.perChannel(4)
	training, others := n.flag("training_mode"), with(span(0, x.Rank()), 1)
	if training {
		mean, variance = x.Mean(kept(others)...), x.Var(kept(others)...)
	}
	n.result(x.Sub(mean).Mul(n.inverseRoot(variance).Mul(n.perChannel(1))).Add(n.perChannel(2)))
	if momentum := n.float("momentum", 0.9); training {
		for i, statistic := range []expr.Value{mean, variance} {
			n.result(n.x(3 + i).Mul(momentum).Add(statistic.Reshape(-1).Mul(1 - momentum)))
		}
	}
}

func instanceNorm(n *node) {
	x := n.ranked(0, 3, anyRank)
	y, _, _ := n.standardise(x, span(2, x.Rank()))
	n.result(y.Mul(n.perChannel(1)).Add(n.perChannel(2)))
}

// groupNorm has a scale and a bias for each channel, or for each group before opset 21.
func groupNorm(n *node) {
	x, groups := n.ranked(0, 2, anyRank), n.positive("num_groups")
	grouped := x.Reshape(x.Len(0), groups, n.Over(x.Len(1), groups), -1)
	y, _, _ := n.standardise(grouped, []int{2, 3})
	n.result(y.Mul(n.x(1).Reshape(groups, -1, 1)).Add(n.x(2).Reshape(groups, -1, 1)).Reshape(x.Shape()...))
}

func layerNorm(n *node) {
	x := n.x(0)
	y, mean, inverseDeviation := n.standardise(x, span(n.axisAttribute(-1), x.Rank()))
	if y = y.Mul(n.x(1)); n.has(2) {
		y = y.Add(n.x(2))
	}
	n.result(y.Broadcast(x.Shape()...), mean, inverseDeviation)
}

func rmsNorm(n *node) {
	x := n.x(0)
	y := x.Mul(n.inverseRoot(x.Square().Mean(kept(span(n.axisAttribute(-1), x.Rank()))...))).Mul(n.x(1))
	n.give(n.typed(y.Broadcast(x.Shape()...), n.in(1).typ))
}

func meanVarianceNorm(n *node) {
	const epsilon = 1e-9
	x, axes := n.x(0), n.ints("axes")
	if axes == nil {
		axes = []int{0, 2, 3}
	}
	n.result(x.Sub(x.Mean(kept(axes)...)).Div(x.Var(kept(axes)...).Sqrt().Add(epsilon)))
}

func lpNorm(n *node) {
	x, axis := n.x(0), n.axisAttribute(-1)
	norm := root(x.Square().Sum(axis, expr.Keep))
	if n.int("p", 2) == 1 {
		norm = x.Abs().Sum(axis, expr.Keep)
	}
	n.result(x.Div(expr.Select(norm.Equal(0), 1.0, norm)))
}

func localResponseNorm(n *node) {
	x, width := n.ranked(0, 3, anyRank), n.positive("size")
	w := slide{size: width, stride: 1, dilation: 1, before: (width - 1) / 2, after: width / 2}
	sums := n.combineTaps(x.Square(), 1, w, 0, sum)
	n.result(x.Div(sums.Mul(n.float("alpha", 1e-4) / float64(width)).Add(n.float("bias", 1)).Pow(n.float("beta", 0.75))))
}
