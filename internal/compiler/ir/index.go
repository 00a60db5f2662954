package ir

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
)

// MaxInteger returns the bound up to which a type holds every whole number.
// Integers travel through a function in its own element type.
func MaxInteger(dtype DType) float64 {
	if dtype == Float32 {
		return 1 << 24
	}
	return 1 << 53
}

// exactness ends the label of the Gather that Exact makes.
const exactness = " (integers)"

var errInexact = errors.New("an integer is not a number below 2^24 in float32, or 2^53 in float64, and so cannot be exact")

// Exact returns the integers x. It is an error, when they are computed, if an element of bound is
// not below MaxInteger in magnitude. An index out of range is the one error that every back end reports.
func (b *Builder) Exact(x, bound *Node) *Node {
	within := b.Apply(Less, b.Apply(Abs, bound), b.Scalar(MaxInteger(b.dtype)))
	switch {
	case within.IsFill(1):
		return x
	case within.IsFill(0):
		return b.Fail(errInexact)
	}
	beyond := b.Reduce(ReduceMax, b.Apply(Equal, within, b.Scalar(0)), Ones(len(bound.Shape)))
	label := b.Label
	b.Label += exactness
	one := b.Gather(b.Fill(1, Ones(3)), b.Reshape(beyond, Ones(2)))
	b.Label = label
	return b.Mul(x, b.Reshape(one, nil))
}

// ValidIndex reports whether x is a whole number from 0 to length-1.
func ValidIndex(x float64, length int) bool {
	return x >= 0 && x < float64(length) && x == math.Floor(x)
}

// IndexError is what every back end reports for an index that is not valid.
func IndexError(node string, index float64, length int) error {
	if place, found := strings.CutSuffix(node, exactness); found {
		return fmt.Errorf("node %s: %w", place, errInexact)
	}
	if index == math.Floor(index) {
		return fmt.Errorf("node %s: index %.0f is out of range for an axis of length %d", node, index, length)
	}
	return fmt.Errorf("node %s: index %v is not a whole number", node, index)
}

// Gather picks rows from each matrix of a stack. x is (batch, length, width), and
// indices is (batch, count), or (1, count) if the matrices share them.
func (b *Builder) Gather(x, indices *Node) *Node {
	if len(x.Shape) != 3 || len(indices.Shape) != 2 {
		return b.Fail(fmt.Errorf("cannot gather from shape %v with indices of shape %v", x.Shape, indices.Shape))
	}
	return b.indexed(Gather, x, indices, x.Shape[1], indices.Shape[1])
}

// Scatter is the adjoint of Gather. It adds the rows of x, in order, into the
// indexed rows of matrices of zeros that have the given length.
func (b *Builder) Scatter(x, indices *Node, length Dim) *Node {
	if len(x.Shape) != 3 || len(indices.Shape) != 2 || x.Shape[1] != indices.Shape[1] {
		return b.Fail(fmt.Errorf("cannot scatter shape %v with indices of shape %v", x.Shape, indices.Shape))
	}
	return b.indexed(Scatter, x, indices, length, length)
}

func (b *Builder) indexed(op Op, x, indices *Node, length, rows Dim) *Node {
	if batch := indices.Shape[0]; batch != 1 && batch != x.Shape[0] {
		return b.Fail(fmt.Errorf("indices of shape %v do not fit shape %v", indices.Shape, x.Shape))
	}
	if length.Fixed() && float64(length) > MaxInteger(b.dtype) {
		return b.Fail(fmt.Errorf("an axis of length %v cannot be indexed in %v, where the limit is %.0f", length, b.dtype, MaxInteger(b.dtype)))
	}
	return b.add(Node{Op: op, In: []*Node{x, indices}, Shape: x.Shape.With(1, rows)})
}

// Take indexes one axis of x, which gives way to the axes of the indices.
func (b *Builder) Take(x *Node, axis int, indices *Node) *Node {
	if axis < 0 || axis >= len(x.Shape) {
		return b.Fail(fmt.Errorf("shape %v has no axis %d", x.Shape, axis))
	}
	outer, inner := x.Shape[:axis], x.Shape[axis+1:]
	rows := b.Gather(b.Reshape(x, Shape{outer.Size(), x.Shape[axis], inner.Size()}), b.Reshape(indices, Shape{1, indices.Shape.Size()}))
	return b.Reshape(rows, slices.Concat(outer, indices.Shape, inner))
}

func gatherShape(b *Builder, _ *Node, in []*Node) *Node { return b.Gather(in[0], in[1]) }

func scatterShape(b *Builder, n *Node, in []*Node) *Node { return b.Scatter(in[0], in[1], n.Shape[1]) }

func gatherValue(n *Node, in [][]float64, out []float64) error {
	return eachIndexed(n, n.In[0].Shape, in[1], func(listed, indexed int) { out[listed] = in[0][indexed] })
}

func scatterValue(n *Node, in [][]float64, out []float64) error {
	return eachIndexed(n, n.Shape, in[1], func(listed, indexed int) { out[indexed] += in[0][listed] })
}

// eachIndexed pairs each element of the listed rows with its place in the indexed shape.
func eachIndexed(n *Node, indexed Shape, indices []float64, visit func(listed, indexed int)) error {
	for _, index := range indices {
		if !ValidIndex(index, int(indexed[1])) {
			return IndexError(n.Label, index, int(indexed[1]))
		}
	}
	each(indexed.With(1, n.In[1].Shape[1]), func(i int, at []int) {
		at[1] = int(indices[offset(n.In[1].Shape, at)])
		visit(i, offset(indexed, at))
	})
	return nil
}

func gatherAdjoint(a applied, _ int, bar *Node) *Node {
	return a.Scatter(bar, a.in[1], a.in[0].Shape[1])
}

func scatterAdjoint(a applied, _ int, bar *Node) *Node { return a.Gather(bar, a.in[1]) }

// indexedBatch joins the batch to the stack, unless that would copy a shared table.
func indexedBatch(m mapper, n *Node, in []*Node, batched []bool) *Node {
	shape, indices := m.batchOf(n.Shape), in[1]
	if n.Op == Gather && !batched[0] {
		lists := m.MoveAxis(indices, 0, 1) // each matrix gets the indices of the whole batch
		rows := m.Gather(in[0], m.Reshape(lists, Shape{n.In[1].Shape[0], m.length.Times(n.Shape[1])}))
		return m.MoveAxis(m.Reshape(rows, Shape{n.Shape[0], m.length, n.Shape[1], n.Shape[2]}), 1, 0)
	}
	if batched[1] || indices.Shape[0] != 1 {
		indices = m.merged(m.Broadcast(indices, Shape{m.length, n.Shape[0], n.In[1].Shape[1]}))
	}
	return m.Reshape(m.Like(n, m.merged(m.widen(in[:1], batched)[0]), indices), shape)
}
