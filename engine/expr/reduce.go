package expr

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Keep, among the axes of a reduction, leaves the reduced ones in place with a length of 1.
const Keep = math.MinInt

// reduce applies a reduction that keeps its axes, and then drops them unless Keep is listed.
// No axes means all.
func (x Value) reduce(listed []int, reduction func(b *ir.Builder, n *ir.Node, axes ...int) *ir.Node) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node {
		axes := x.axes(slices.DeleteFunc(slices.Clone(listed), func(axis int) bool { return axis == Keep }))
		if len(axes) == 0 {
			axes = ir.Axes(len(n.Shape))
		}
		reduced := reduction(b, n, axes...)
		if slices.Contains(listed, Keep) {
			return reduced
		}
		return b.Reshape(reduced, ir.Pick(n.Shape, unlisted(len(n.Shape), axes)))
	})
}

func unlisted(rank int, axes []int) []bool {
	marks := slices.Repeat([]bool{true}, rank)
	for _, axis := range axes {
		marks[axis] = false
	}
	return marks
}

// Sum adds over the listed axes, or over all.
func (x Value) Sum(axes ...int) Value {
	x.kind = widest(x.kind, ir.Integer)
	return x.reduce(axes, func(b *ir.Builder, n *ir.Node, axes ...int) *ir.Node {
		if x.kind == ir.Real {
			return b.ReduceAxes(ir.Sum, n, axes...)
		}
		return b.Exact(b.ReduceAxes(ir.Sum, n, axes...), b.ReduceAxes(ir.Sum, b.Apply(ir.Abs, n), axes...))
	})
}

// Mean averages over the listed axes, or over all.
func (x Value) Mean(axes ...int) Value { return x.Float().reduce(axes, (*ir.Builder).MeanAxes) }

// Var returns the mean squared distance from the mean, as NumPy's does.
func (x Value) Var(axes ...int) Value {
	return x.Sub(x.Mean(append(slices.Clip(axes), Keep)...)).Square().Mean(axes...)
}

// Max returns the greatest element over the listed axes, or over all. For booleans that is
// whether any is true. Ties share the derivative equally.
func (x Value) Max(axes ...int) Value {
	return x.reduce(axes, func(b *ir.Builder, n *ir.Node, axes ...int) *ir.Node { return b.ReduceAxes(ir.ReduceMax, n, axes...) })
}

// Min returns the least element. For booleans that is whether all are true.
func (x Value) Min(axes ...int) Value { return x.apply(ir.Neg).Max(axes...).apply(ir.Neg) }

// LogSumExp returns log(sum(exp(x))) over an axis, which it drops. It does not overflow.
func (x Value) LogSumExp(axis int) Value {
	return x.Float().reduce([]int{axis}, func(b *ir.Builder, n *ir.Node, axes ...int) *ir.Node { return b.LogSumExp(n, x.axis(axis)) })
}

// Softmax returns exp(x), scaled to sum to 1 along an axis.
func (x Value) Softmax(axis int) Value {
	return x.real(func(b *ir.Builder, n *ir.Node) *ir.Node { return b.Softmax(n, x.axis(axis)) })
}

// LogSoftmax returns the logarithm of Softmax, without overflow.
func (x Value) LogSoftmax(axis int) Value {
	return x.real(func(b *ir.Builder, n *ir.Node) *ir.Node { return b.LogSoftmax(n, x.axis(axis)) })
}

// CumSum returns the running sum along an axis.
func (x Value) CumSum(axis int) Value {
	return x.g.build(func() Value {
		x.kind = widest(x.kind, ir.Integer)
		length := x.Len(axis)
		if Varies(length) {
			terms := x.MoveAxis(axis, 0)
			_, sums := Scan(func(sum, term []Value) (_, _ []Value) {
				sum[0] = sum[0].Add(term[0])
				return sum, sum
			}, []Value{{x.g, x.g.b.Fill(0, terms.n.Shape[1:]), x.kind}}, terms)
			return sums[0].MoveAxis(0, axis)
		}
		for shift := 1; shift < length; shift *= 2 { // Hillis and Steele's scan, whose rounding grows as log(length)
			x = x.Add(x.Slice(axis, 0, length-shift).Pad(axis, shift, 0, 0))
		}
		return x
	})
}

// ArgMax returns the position of the greatest element along an axis, which it drops. The
// first wins a tie, and NaN beats every number.
func (x Value) ArgMax(axis int) Value { return x.firstGreatest(axis, x.g.Full(true)).Squeeze(axis) }

// ArgMin is ArgMax for the least element.
func (x Value) ArgMin(axis int) Value { return x.Neg().ArgMax(axis) }

// firstGreatest is ArgMax among the open elements, and keeps the axis.
func (x Value) firstGreatest(axis int, open Value) Value {
	x = Select(open, x.StopGradient(), math.Inf(-1))
	attains := x.Equal(x.Max(axis, Keep)).Or(x.NotEqual(x)).And(open)
	return Select(attains, x.positions(axis), x.Len(axis)).Min(axis, Keep)
}

// positions counts along an axis of x, in a shape that broadcasts against it.
func (x Value) positions(axis int) Value {
	return x.g.build(func() Value {
		shape := slices.Repeat([]int{1}, x.Rank())
		shape[x.axis(axis)] = x.Len(axis)
		return x.g.Arange(x.Len(axis)).Reshape(shape...)
	})
}

// TopK returns the k greatest elements along an axis, the greatest first, and their positions.
// It takes k passes over x.
func (x Value) TopK(k, axis int) (values, positions Value) {
	positions = x.g.build(func() Value {
		if count := x.g.dim(k); count == 0 || count.Negative() || x.node().Shape[x.axis(axis)].Minus(count).Negative() {
			x.g.fail("shape %v has no %v greatest elements along axis %d", x.n.Shape, count, axis)
		}
		_, found := Scan(func(open, _ []Value) (_, _ []Value) {
			best := x.firstGreatest(axis, open[0])
			return []Value{open[0].And(x.positions(axis).NotEqual(best))}, []Value{best.Squeeze(axis)}
		}, []Value{x.g.Full(true, x.Shape()...)}, x.g.Arange(k))
		return found[0].MoveAxis(0, axis)
	})
	return x.TakeAlong(axis, positions), positions
}
