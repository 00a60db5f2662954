package ir

import (
	"fmt"
	"math"
	"slices"
)

// Reduce applies Sum or ReduceMax over the axes that have length 1 in shape.
func (b *Builder) Reduce(op Op, x *Node, shape Shape) *Node {
	n := Node{Op: op, Shape: shape}
	if wider, ok := Union(n.Shape, x.Shape); !ok || len(n.Shape) != len(x.Shape) || !wider.Equal(x.Shape) {
		return b.Fail(fmt.Errorf("cannot reduce %v to %v", x.Shape, n.Shape))
	}
	if n.Shape.Equal(x.Shape) {
		return x
	}
	if op == Sum && x.IsFill(1) && !x.Shape.Varies() { // a count, whose length has been fixed
		return b.Fill(float64(x.Shape.Size()/shape.Size()), shape)
	}
	n.In = []*Node{x}
	return b.add(n)
}

// ReduceAxes is Reduce over the listed axes, which keep a length of 1.
func (b *Builder) ReduceAxes(op Op, x *Node, axes ...int) *Node {
	shape := slices.Clone(x.Shape)
	for _, axis := range axes {
		if axis < 0 || axis >= len(shape) {
			return b.Fail(fmt.Errorf("shape %v has no axis %d", x.Shape, axis))
		}
		shape[axis] = 1
	}
	return b.Reduce(op, x, shape)
}

// Total returns the sum of all elements, with rank 0.
func (b *Builder) Total(x *Node) *Node {
	return b.Reshape(b.Reduce(Sum, x, Ones(len(x.Shape))), nil)
}

// Count returns a length as a value of rank 0.
func (b *Builder) Count(length Dim) *Node {
	switch {
	case length.symbolic():
		sum := b.Scalar(0)
		for _, t := range length.terms() {
			value := b.Scalar(float64(t.factor))
			for _, name := range t.axes {
				value = b.Mul(value, b.Total(b.Fill(1, Shape{Axis(name)})))
			}
			sum = b.Add(sum, value)
		}
		return sum
	case length < 0:
		return b.Total(b.Fill(float64(-length), Shape{Rows}))
	}
	return b.Scalar(float64(length))
}

// Mean returns the mean of all elements, with rank 0.
func (b *Builder) Mean(x *Node) *Node { return b.Div(b.Total(x), b.Count(x.Shape.Size())) }

// MeanAxes returns the mean over the listed axes, which keep a length of 1.
func (b *Builder) MeanAxes(x *Node, axes ...int) *Node {
	sum := b.ReduceAxes(Sum, x, axes...)
	count, _ := x.Shape.Size().Over(sum.Shape.Size())
	return b.Div(sum, b.Count(count))
}

// Normalize gives x a mean of 0 and a variance of 1 over the listed axes, with
// epsilon added to the variance that it divides by.
func (b *Builder) Normalize(x *Node, epsilon float64, axes ...int) *Node {
	centred := b.Sub(x, b.MeanAxes(x, axes...))
	deviation := b.Apply(Sqrt, b.Shift(epsilon, b.MeanAxes(b.Square(centred), axes...)))
	return b.Mul(centred, b.Div(b.Scalar(1), deviation))
}

func reduceShape(b *Builder, n *Node, in []*Node) *Node {
	return b.Reduce(n.Op, in[0], n.Shape)
}

func sumValue(n *Node, in [][]float64, out []float64) error {
	each(n.In[0].Shape, func(i int, index []int) { out[offset(n.Shape, index)] += in[0][i] })
	return nil
}

func sumAdjoint(a applied, _ int, bar *Node) *Node { return a.Broadcast(bar, a.in[0].Shape) }

func maxValue(n *Node, in [][]float64, out []float64) error {
	for i := range out {
		out[i] = math.Inf(-1)
	}
	each(n.In[0].Shape, func(i int, index []int) {
		at := offset(n.Shape, index)
		out[at] = max(out[at], in[0][i])
	})
	return nil
}

// maxShares spreads 1 evenly over the elements of x that attain its maximum y.
func maxShares(b *Builder, x, y *Node) *Node {
	attains := b.Apply(Equal, x, y)
	return b.Div(attains, b.Reduce(Sum, attains, y.Shape))
}
