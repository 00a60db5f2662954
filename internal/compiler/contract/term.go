package contract

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// The search for an order takes 3^factors steps, and holds a set of labels in a word.
const maxFactors, maxLabels = 8, 64

// label names an index, as a letter does in einsum. None has the length 1.
type label int

// factor is an array whose elements, in row-major order, go by some labels.
type factor struct {
	node    *ir.Node
	labels  []label
	divides bool
	made    func(emitter) *ir.Node // unless it is nil, gives the array in place of the node
}

// term is a product of factors, summed over some labels. Its elements go by the labels of result, in
// row-major order, so a reshape changes nothing. Along a label that no factor has, it is the same throughout.
type term struct {
	factors        []factor
	result, summed []label
	lengths        []ir.Dim // by label
	negative       bool
}

// whole returns the term that is the array n.
func whole(n *ir.Node) *term {
	t := &term{}
	t.result = t.fresh(n.Shape.Size())
	if t.factors = []factor{{node: n}}; n.Op != ir.Fill {
		t.factors[0].labels = slices.Clone(t.result)
	}
	return t
}

// fresh returns new labels for an axis.
func (t *term) fresh(length ir.Dim) []label {
	if length == 1 {
		return nil
	}
	t.lengths = append(t.lengths, length)
	return []label{label(len(t.lengths) - 1)}
}

// edit replaces each list of labels.
func (t *term) edit(change func([]label) []label) {
	t.result, t.summed = change(t.result), change(t.summed)
	for i := range t.factors {
		t.factors[i].labels = change(t.factors[i].labels)
	}
}

// shifted returns a copy whose labels start from a number.
func (t *term) shifted(first int) *term {
	c := *t
	c.factors, c.lengths = slices.Clone(t.factors), slices.Clone(t.lengths)
	c.edit(func(labels []label) []label {
		labels = slices.Clone(labels)
		for i := range labels {
			labels[i] += label(first)
		}
		return labels
	})
	return &c
}

func (t *term) clone() *term { return t.shifted(0) }

// replace puts some labels wherever one stands.
func (t *term) replace(old label, with ...label) {
	t.edit(func(labels []label) []label {
		for i, l := range slices.Backward(labels) {
			if l == old {
				labels = slices.Concat(labels[:i], with, labels[i+1:])
			}
		}
		return labels
	})
}

// divides reports whether a length divides another whatever the number of rows.
func divides(part, whole ir.Dim) bool { return whole%part == 0 && (part > 0 || whole < 0) }

// split shortens a label to a divisor of its length, and returns the label for the rest, which follows it everywhere.
func (t *term) split(l label, length ir.Dim) label {
	rest := t.fresh(t.lengths[l] / length)[0]
	t.lengths[l] = length
	t.replace(l, l, rest)
	return rest
}

// axes returns the labels of each axis when the result has a shape.
func (t *term) axes(shape ir.Shape) ([][]label, bool) { return t.axesOf(&t.result, shape) }

// axesOf does so for any of the term's lists. It splits labels as needed, and
// fails if an axis ends within one where it cannot be split.
func (t *term) axesOf(labels *[]label, shape ir.Shape) (axes [][]label, ok bool) {
	at := 0
	for _, left := range shape {
		from := at
		for ; left != 1; at++ {
			l := (*labels)[at]
			if !divides(t.lengths[l], left) {
				if !divides(left, t.lengths[l]) {
					return nil, false
				}
				t.split(l, left)
			}
			left /= t.lengths[l]
		}
		axes = append(axes, slices.Clone((*labels)[from:at]))
	}
	return axes, true
}

// identify makes two lists of labels, which span one length, the same.
func (t *term) identify(xs, ys []label) bool {
	for len(xs) > 0 {
		x, y := xs[0], ys[0]
		switch m, n := t.lengths[x], t.lengths[y]; {
		case m == n:
			xs, ys = xs[1:], ys[1:]
		case divides(m, n):
			xs, ys[0] = xs[1:], t.split(y, m)
		case divides(n, m):
			xs[0], ys = t.split(x, n), ys[1:]
		default:
			return false
		}
		t.replace(y, x)
	}
	return true
}

// rearranged returns the term of n, a view or a Sum, given that of its operand. It is nil if the labels do not fit.
func (t *term) rearranged(n *ir.Node) *term {
	t = t.clone()
	axes, ok := t.axes(n.In[0].Shape)
	if !ok {
		return nil
	}
	result := slices.Clone(axes)
	switch n.Op {
	case ir.Neg:
		t.negative = !t.negative
	case ir.Transpose:
		for i, axis := range n.Perm() {
			result[i] = axes[axis]
		}
	case ir.Broadcast, ir.Sum:
		for i, length := range n.Shape {
			if length != n.In[0].Shape[i] {
				result[i], t.summed = t.fresh(length), append(t.summed, axes[i]...)
			}
		}
	}
	t.result = slices.Concat(result...)
	if _, ok := t.axes(n.Shape); !ok || len(t.lengths) > maxLabels {
		return nil
	}
	return t
}

// multiplied returns the term of n, a Mul, Div or MatMul, given those of its operands.
// It is nil if the labels do not fit, or if it would be too large.
func multiplied(n *ir.Node, x, y *term) *term {
	t, y := x.clone(), y.shifted(len(x.lengths))
	for _, f := range y.factors {
		f.divides = f.divides != (n.Op == ir.Div)
		t.factors = append(t.factors, f)
	}
	t.result, t.summed, t.lengths = append(t.result, y.result...), append(t.summed, y.summed...), append(t.lengths, y.lengths...)
	t.negative = t.negative != y.negative

	// A pointwise product is a stack of products of 1 x 1 matrices.
	const stackX, stackY = 0, 3
	shape, rows, innerX, innerY, cols := ir.Shape{n.Shape.Size(), 1, 1, n.Shape.Size(), 1, 1}, 1, 2, 4, 5
	if n.Op == ir.MatMul {
		lead := ir.Ones(3 - len(n.Shape))
		shape = slices.Concat(lead, n.In[0].Shape, lead, n.In[1].Shape)
		if n.Transposes().A {
			rows, innerX = innerX, rows
		}
		if n.Transposes().B {
			cols, innerY = innerY, cols
		}
	}
	axes, ok := t.axes(shape)
	if !ok || !t.identify(axes[stackX], axes[stackY]) || !t.identify(axes[innerX], axes[innerY]) {
		return nil
	}
	if axes, ok = t.axes(shape); !ok || len(t.factors) > maxFactors || len(t.lengths) > maxLabels {
		return nil
	}
	t.result, t.summed = slices.Concat(axes[stackX], axes[rows], axes[cols]), append(t.summed, axes[innerX]...)
	return t
}
