package importer

import (
	"slices"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

// node is one use of an op.
type node struct {
	*converter
	source          *pb.Node
	scope           *scope
	attributes      map[string]*pb.Attribute
	inputs, outputs []*value
}

// optional returns an input, or nil.
func (n *node) optional(i int) *value {
	if i >= len(n.inputs) {
		return nil
	}
	return n.inputs[i]
}

func (n *node) has(i int) bool { return n.optional(i) != nil }

// wants reports whether the file names an output.
func (n *node) wants(i int) bool { return i < len(n.source.Output) && n.source.Output[i] != "" }

func (n *node) in(i int) *value {
	if !n.has(i) || n.inputs[i].sequence != nil {
		n.fail("its input %d is missing, or is no tensor", i)
	}
	return n.inputs[i]
}

// x returns an input as a value of the graph.
func (n *node) x(i int) expr.Value { return n.build(n.in(i)) }

// ranked is x for an input whose rank has bounds.
func (n *node) ranked(i, least, most int) expr.Value {
	if rank := n.in(i).rank(); rank < least || rank > most {
		n.fail("its input %d, %v, has the wrong rank", i, n.x(i))
	}
	return n.x(i)
}

// anyRank is no bound in practice.
const anyRank = 64

// give adds outputs.
func (n *node) give(values ...*value) { n.outputs = append(n.outputs, values...) }

// result adds outputs that have the type of the first input.
func (n *node) result(values ...expr.Value) {
	for _, x := range values {
		n.give(n.typed(x, n.in(0).typ))
	}
}

// static returns an input that must be known while the graph is built.
func (n *node) static(i int) []number {
	v := n.in(i)
	if !v.constant() && v.stored == nil {
		n.fail("its input %q must be a constant, or follow from the inputs' shapes by sums, products and whole quotients", n.source.Input[i])
	}
	return n.elements(v)
}

// lengthsIn returns a static input of integers, some of which may be tokens.
func (n *node) lengthsIn(i int) []int {
	elements := n.static(i)
	if isReal(n.in(i).typ) {
		n.fail("its input %q must hold integers", n.source.Input[i])
	}
	lengths := make([]int, len(elements))
	for j, e := range elements {
		lengths[j] = n.length(e)
	}
	return lengths
}

// intsIn is lengthsIn for numbers alone.
func (n *node) intsIn(i int) []int {
	ints := n.lengthsIn(i)
	if slices.ContainsFunc(ints, expr.Varies) {
		n.fail("its input %q cannot depend on a varying length", n.source.Input[i])
	}
	return ints
}

func (n *node) realsIn(i int) (reals []float64) {
	for _, e := range n.static(i) {
		if e.varies {
			n.fail("its input %q cannot depend on a varying length", n.source.Input[i])
		}
		reals = append(reals, e.float(n.in(i).typ))
	}
	return reals
}

func single[T any](n *node, list []T) T {
	if len(list) != 1 {
		n.fail("an input has %d elements in place of one", len(list))
	}
	return list[0]
}

// listedAxes returns those that newer opsets give as an input and older ones as an attribute.
func (n *node) listedAxes(i int) []int {
	if n.has(i) {
		return n.intsIn(i)
	}
	return n.ints("axes")
}

func (n *node) attribute(name string, typ pb.Attribute_Type) *pb.Attribute {
	a := n.attributes[name]
	if a != nil && a.Type != typ {
		n.fail("its attribute %s is %v, not %v", name, a.Type, typ)
	}
	return a
}

func (n *node) required(name string, typ pb.Attribute_Type) *pb.Attribute {
	if n.attributes[name] == nil {
		n.fail("it lacks the attribute %s", name)
	}
	return n.attribute(name, typ)
}

func (n *node) int(name string, otherwise int) int {
	if n.attributes[name] == nil {
		return otherwise
	}
	return n.requiredInt(name)
}

func (n *node) requiredInt(name string) int {
	return n.bounded(n.required(name, pb.Attribute_INT).GetI())
}

func (n *node) positive(name string) int {
	count := n.requiredInt(name)
	if count < 1 {
		n.fail("its %s must be positive, not %d", name, count)
	}
	return count
}

func (n *node) flag(name string) bool { return n.int(name, 0) != 0 }

func (n *node) ints(name string) (ints []int) {
	for _, i := range n.attribute(name, pb.Attribute_INTS).GetInts() {
		ints = append(ints, n.bounded(i))
	}
	return ints
}

// perAxis returns a list of so many numbers, none below the default.
func (n *node) perAxis(name string, count, otherwise int) []int {
	list := n.ints(name)
	if list == nil {
		return slices.Repeat([]int{otherwise}, count)
	}
	if len(list) != count || slices.Min(list) < otherwise {
		n.fail("its %s %v must be %d numbers of at least %d", name, list, count, otherwise)
	}
	return list
}

func (n *node) float(name string, otherwise float32) float64 {
	if a := n.attribute(name, pb.Attribute_FLOAT); a != nil {
		return float64(a.GetF())
	}
	return float64(otherwise)
}

func (n *node) text(name, otherwise string) string {
	if a := n.attribute(name, pb.Attribute_STRING); a != nil {
		return string(a.S)
	}
	return otherwise
}

// axis counts a negative axis from the end.
func (c *converter) axis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		c.fail("a tensor of rank %d has no axis %d", rank, axis)
	}
	return (axis + rank) % rank
}

// axisAttribute returns the axis of the first input that the node names.
func (n *node) axisAttribute(otherwise int) int {
	return n.axis(n.int("axis", otherwise), n.in(0).rank())
}

// axes is axis for a list without repeats. The empty list stands for all.
func (c *converter) axes(listed []int, rank int) (axes []int) {
	if len(listed) == 0 {
		return span(0, rank)
	}
	for _, axis := range listed {
		if axis = c.axis(axis, rank); slices.Contains(axes, axis) {
			c.fail("the axes %v name one twice", listed)
		}
		axes = append(axes, axis)
	}
	return axes
}

func span(from, to int) (all []int) {
	for i := from; i < to; i++ {
		all = append(all, i)
	}
	return all
}

func ones(count int) []int { return slices.Repeat([]int{1}, count) }

// with returns a shape with one length replaced by any number of others.
func with(shape []int, axis int, lengths ...int) []int {
	return slices.Concat(shape[:axis], lengths, shape[axis+1:])
}

// along returns a vector in a shape that broadcasts along one axis of a tensor.
func along(vector expr.Value, axis, rank int) expr.Value {
	return vector.Reshape(with(ones(rank), axis, -1)...)
}
