package contract

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// expose moves masks from outer products to their factors. It also has the readers of a concatenation of
// outer products, such as several layers' gradients, take its parts one by one, as far as the sums that they end in.
func expose(f *ir.Func, s *survey) (*ir.Func, error) {
	d := distributor{Builder: ir.NewBuilder(f.DType()), parted: map[*ir.Node]bool{}, joined: map[*ir.Node]bool{}}
	inputs := d.InputsLike(f.Inputs(), "")
	values := ir.Bind(f, inputs)
	d.Walk(f.Nodes(), func(n *ir.Node) {
		x := d.apply(n, values.Of(n.In))
		switch {
		case !s.needless(n):
		case x.Op == ir.Concat:
			d.parted[x] = true
		case masksProduct(x):
			x = maskFactors(d.Builder, x)
		}
		values[n.ID] = x
	})
	return d.Func(inputs, values.Of(f.Outputs()))
}

type distributor struct {
	*ir.Builder
	parted map[*ir.Node]bool
	// joined are the concatenations of sums that it has made. A reshape goes inside them, so that a slice still finds its part.
	joined map[*ir.Node]bool
}

// along says which axis of each operand and of the result runs through the parts, or -1 for none.
// A result with none is the sum over the parts.
type along struct {
	operands [2]int
	result   int
}

// apply is Like, for operands that may be parted.
func (d distributor) apply(n *ir.Node, in []*ir.Node) *ir.Node {
	i := slices.IndexFunc(in, func(x *ir.Node) bool { return d.parted[x] || d.joined[x] && n.Op == ir.Reshape })
	if i < 0 {
		return d.Like(n, in...)
	}
	axes, ok := follow(n, i, in[i].Range().Axis)
	if !ok {
		return d.Like(n, in...)
	}
	var results []*ir.Node
	start := ir.Dim(0)
	for _, part := range in[i].In {
		length, like, operands := part.Shape[axes.operands[i]], *n, slices.Clone(in)
		for j, x := range in {
			if axes.operands[j] >= 0 {
				operands[j] = d.cut(x, axes.operands[j], start, length)
			}
		}
		if start += length; axes.result >= 0 {
			like.Shape = n.Shape.With(axes.result, length)
		}
		like.In = operands
		results = append(results, d.apply(&like, operands)) // a part may have parts
	}
	if axes.result >= 0 {
		all := d.Concat(axes.result, results...)
		d.parted[all], d.joined[all] = d.parted[in[i]] && !contracts(n), true
		return all
	}
	total := results[0]
	for _, x := range results[1:] {
		total = d.Add(total, x)
	}
	return total
}

// cut slices x, but not along an axis on which it only repeats.
func (d distributor) cut(x *ir.Node, axis int, start, length ir.Dim) *ir.Node {
	if x.Op != ir.Broadcast {
		return d.Cut(x, ir.Range{Axis: axis, Start: start, Step: 1}, length)
	}
	source := x.In[0]
	if source.Shape[axis] != 1 {
		source = d.cut(source, axis, start, length)
	}
	return d.Broadcast(source, x.Shape.With(axis, length))
}

// follow returns where an axis of operand i of n goes, if it stays whole.
func follow(n *ir.Node, i, axis int) (a along, ok bool) {
	a = along{[2]int{axis, axis}, axis}
	switch from := n.In[i].Shape; n.Op {
	case ir.Mul, ir.Div, ir.Add, ir.Sub, ir.Neg, ir.Broadcast:
	case ir.Transpose:
		a.result = slices.Index(n.Perm(), axis)
	case ir.Reshape:
		for a.result = range n.Shape {
			if n.Shape[a.result] == from[axis] && n.Shape[a.result:].Size() == from[axis:].Size() {
				return a, true
			}
		}
		return a, false
	case ir.Sum:
		if n.Shape[axis] == 1 {
			a.result = -1
		}
	case ir.MatMul:
		return followProduct(n, i, axis), contracts(n) && axis >= len(from)-2
	default:
		return a, false
	}
	return a, true
}

func followProduct(n *ir.Node, i, axis int) along {
	last := len(n.Shape) - 1
	inner := [2]int{last, last - 1}
	if n.Transposes().A {
		inner[0]--
	}
	if n.Transposes().B {
		inner[1]++
	}
	if i %= 2; axis == inner[i] {
		return along{inner, -1}
	}
	a := along{[2]int{-1, -1}, last - 1 + i}
	a.operands[i] = axis
	return a
}
