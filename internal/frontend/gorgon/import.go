package gorgon

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"gorgonia.org/gorgonia"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/tensors"
)

// Import returns the function from the inputs to the outputs. Any other input
// node that they need must hold a value, which becomes a constant.
func Import(inputs, outputs []*gorgonia.Node) (f *ir.Func, err error) {
	defer Guard(&err)
	if len(outputs) == 0 || slices.Contains(outputs, nil) || slices.Contains(inputs, nil) {
		return nil, errors.New("a function needs at least one output, and no node may be nil")
	}
	dtype, first := ir.Float64, firstReal(slices.Concat(outputs, inputs))
	if first == nil {
		first = outputs[0]
	} else if dtype, err = tensors.DTypeOf(first.Dtype()); err != nil {
		return nil, fmt.Errorf("node %s: %w", first.Name(), err)
	}
	im := &importer{Builder: ir.NewBuilder(dtype), values: map[*gorgonia.Node]*ir.Node{}, inputs: inputs, first: first}
	hashes := map[uint32]*gorgonia.Node{}
	in := make([]*ir.Node, len(inputs))
	for i, n := range inputs {
		switch other := hashes[n.Hashcode()]; {
		case other == n:
			return nil, fmt.Errorf("input %q is listed twice; Gorgonia merges inputs of one shape unless their names differ, which ops.Input checks", n.Name())
		case other != nil:
			return nil, fmt.Errorf("inputs %q and %q have the same hash, so Gorgonia confuses what is built on them; rename one", other.Name(), n.Name())
		}
		hashes[n.Hashcode()] = n
		if im.Label = inputName(n, i); im.checkType(n) {
			in[i] = im.InputFrom(sourceOf(n), im.Label, shapeOf(n))
		}
		im.values[n], im.reached = in[i], append(im.reached, n)
	}
	out := make([]*ir.Node, len(outputs))
	for i, n := range outputs {
		if out[i] = im.value(n); isLogSoftmax(n) && !im.isInput(n) && im.historyOf(n.Graph()).loggedInProduct(n) {
			out[i] = im.Apply(ir.Exp, out[i])
		}
	}
	im.checkMerges(outputs)
	return im.Func(in, out)
}

func sourceOf(n *gorgonia.Node) ir.Source {
	source := ir.Source{Kind: KindOf(n.Dtype())}
	if n.Op() == nil && n.Value() != nil {
		source.Initial = held{n.Value()}
	}
	return source
}

// held is the value of an input node, which is copied only if a trainer starts from it.
type held struct{ value gorgonia.Value }

// Values implements ir.Initializer.
func (h held) Values() ([]float64, error) { return FloatsOf(h.value) }

// firstReal returns the nearest node, among these and their operands, that holds
// neither integers nor booleans, or nil.
func firstReal(nodes gorgonia.Nodes) *gorgonia.Node {
	for seen := map[*gorgonia.Node]bool{}; len(nodes) > 0; nodes = nodes[1:] {
		if n := nodes[0]; !IsInteger(n.Dtype()) {
			return n
		} else if !seen[n] {
			seen[n], nodes = true, append(nodes, children(n)...)
		}
	}
	return nil
}

func inputName(n *gorgonia.Node, index int) string {
	if name := n.Name(); n.Op() != nil || name != "%!s(<nil>)()" {
		return name
	}
	return fmt.Sprint("input", index)
}

type importer struct {
	*ir.Builder
	values  map[*gorgonia.Node]*ir.Node
	inputs  gorgonia.Nodes
	reached gorgonia.Nodes // in the order that they were
	history *history
	first   *gorgonia.Node // sets the element type
}

func shapeOf(n *gorgonia.Node) ir.Shape { return ir.ShapeOf(n.Shape()...) }

// children reads a node's operands from its own field. The graph's From method
// takes time in proportion to the graph, and goes wrong once a rewrite has
// removed a node.
func children(n *gorgonia.Node) gorgonia.Nodes {
	return *(*gorgonia.Nodes)(unsafe.Add(unsafe.Pointer(n), childrenField.Offset))
}

var childrenField, _ = reflect.TypeFor[gorgonia.Node]().FieldByName("children")

func (im *importer) checkType(n *gorgonia.Node) bool {
	switch {
	case !Accepts(im.DType(), true, n.Dtype()):
		im.Fail(fmt.Errorf("it is %v with shape %v, but %s is %v with shape %v; a graph has one type, and Gorgonia merges constants that print alike, unless they come from ops.Const",
			n.Dtype(), shapeOf(n), im.first.Name(), im.DType(), shapeOf(im.first)))
	case !n.IsScalar() && len(n.Shape()) == 0 && n.Op() == nil:
		im.Fail(errors.New("it has no shape; give it one with WithShape"))
	case slices.ContainsFunc(n.Shape(), func(length int) bool { return length < 1 }):
		im.Fail(fmt.Errorf("shape %v is empty", n.Shape()))
	}
	return im.Err() == nil
}

func (im *importer) isInput(n *gorgonia.Node) bool { return slices.Contains(im.inputs, n) }

func (im *importer) value(n *gorgonia.Node) *ir.Node {
	if im.Err() != nil {
		return im.Fail(im.Err())
	}
	if known := im.values[n]; known != nil {
		return known
	}
	var in []*ir.Node
	operands := children(n)
	if patches := im.unfolded(n); patches != nil {
		operands, im.reached = gorgonia.Nodes{children(patches)[0], operands[1]}, append(im.reached, patches)
	}
	for _, child := range operands {
		// Operands are older than their users, unless the node has been recycled.
		if child.Graph() != n.Graph() || child.ID() >= n.ID() || child.ID() < 0 {
			im.Label = n.Name()
			return im.Fail(errors.New("Gorgonia discarded one of its operands while rewriting a logarithm; build that with ops.Log")) //nolint:staticcheck // a name
		}
		if readsOnlyShape(n) {
			in = append(in, im.Fill(0, shapeOf(child)))
		} else {
			in = append(in, im.value(child))
		}
	}
	if im.Label = n.Name(); !im.checkType(n) {
		return im.Fail(im.Err())
	}
	result := im.decode(n, in)
	if want := shapeOf(n); result.Shape.Size() != want.Size() {
		result = im.Fail(fmt.Errorf("Gorgonia gave it shape %v, but its operands give %v; see package ops", want, result.Shape)) //nolint:staticcheck // a name
	}
	im.values[n], im.reached = im.Reshape(result, shapeOf(n)), append(im.reached, n)
	return im.values[n]
}

func (im *importer) constant(n *gorgonia.Node) *ir.Node {
	if n.Value() == nil {
		return im.Fail(errors.New("it is not among the inputs and holds no value"))
	}
	return im.literal(n.Value(), shapeOf(n))
}

func (im *importer) literal(v gorgonia.Value, shape ir.Shape) *ir.Node {
	values, err := exactly(im.DType(), v)
	if err != nil {
		return im.Fail(err)
	}
	return im.Const(values, shape)
}
