package ir

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
)

// Node is one value in a graph.
type Node struct {
	ID         int // operands have smaller IDs
	Op         Op
	In         []*Node
	Shape      Shape
	Attributes Attributes // nil if the op has none
	Label      string     // an input's name, or the user's node that this came from
}

// IsFill reports whether every element of n is known to be value.
func (n *Node) IsFill(value float64) bool { return n.Op == Fill && n.Value() == value }

// Storage returns the node whose elements n views through reshapes.
func (n *Node) Storage() *Node {
	if n.Op == Reshape {
		return n.In[0]
	}
	return n
}

// Builder makes the nodes of one graph.
type Builder struct {
	// Label is given to new nodes, and names them in errors.
	Label string

	dtype  DType
	count  int
	shared map[nodeKey]*Node
	key    []byte
	err    error

	constants map[uint64][]elements // by their hash
}

// nodeKey is equal for nodes that compute the same.
type nodeKey struct {
	wiring     string // the op, its operands and its shape
	attributes Attributes
}

// NewBuilder starts a graph of the given element type.
func NewBuilder(dtype DType) *Builder {
	return &Builder{dtype: dtype, shared: map[nodeKey]*Node{}}
}

// DType returns the graph's element type.
func (b *Builder) DType() DType { return b.dtype }

// Err returns the first error met.
func (b *Builder) Err() error { return b.err }

// NodeError is an error that was met while a labelled node was made.
type NodeError struct {
	Label string
	Err   error
}

func (e *NodeError) Error() string { return fmt.Sprintf("node %s: %v", e.Label, e.Err) }
func (e *NodeError) Unwrap() error { return e.Err }

// Fail records err, unless an earlier error stands, and returns a placeholder.
func (b *Builder) Fail(err error) *Node {
	if b.err == nil {
		b.err = err
		if b.Label != "" {
			b.err = &NodeError{b.Label, err}
		}
	}
	return &Node{Op: Fill, Attributes: numberOf(math.NaN())}
}

// Input adds a new input of real numbers.
func (b *Builder) Input(name string, shape Shape) *Node { return b.InputFrom(Source{}, name, shape) }

// InputFrom adds a new input of any kind.
func (b *Builder) InputFrom(source Source, name string, shape Shape) *Node {
	if err := cmp.Or(Input.check(), shape.validate()); err != nil {
		return b.Fail(fmt.Errorf("input %s: %w", name, err))
	}
	b.count++
	return &Node{ID: b.count, Op: Input, Shape: shape, Attributes: source, Label: name}
}

// InputLike adds an input that stands for the input in of another graph, in a new shape.
func (b *Builder) InputLike(in *Node, shape Shape) *Node {
	return b.InputFrom(in.Source(), in.Label, shape)
}

// InputsLike adds an input for each of the nodes, with its name and shape. With a
// prefix it stands for a tangent or a cotangent.
func (b *Builder) InputsLike(nodes []*Node, prefix string) []*Node {
	inputs := make([]*Node, len(nodes))
	for i, n := range nodes {
		source := n.Source()
		if prefix != "" {
			source = Source{Direction: true}
		}
		inputs[i] = b.InputFrom(source, prefix+n.Label, n.Shape)
	}
	return inputs
}

// Scalar returns a constant of rank 0.
func (b *Builder) Scalar(value float64) *Node { return b.Fill(value, nil) }

// Fill returns a constant whose elements are all equal.
func (b *Builder) Fill(value float64, shape Shape) *Node {
	return b.add(Node{Op: Fill, Attributes: numberOf(b.dtype.Round(value)), Shape: shape})
}

// Const returns a constant with the given elements, which it keeps.
func (b *Builder) Const(data []float64, shape Shape) *Node {
	if Dim(len(data)) != shape.Size() || len(data) == 0 {
		return b.Fail(fmt.Errorf("%d values do not fill shape %v", len(data), shape))
	}
	if len(data) == 1 {
		return b.Fill(data[0], shape)
	}
	return b.add(Node{Op: Const, Attributes: b.intern(data), Shape: shape})
}

// Iota returns the whole numbers from 0 up to a length.
func (b *Builder) Iota(length Dim) *Node {
	if length.Fixed() && float64(length) > MaxInteger(b.dtype) {
		return b.Fail(fmt.Errorf("%v cannot count to %v: the limit is %.0f", b.dtype, length, MaxInteger(b.dtype)))
	}
	return b.add(Node{Op: Iota, Shape: Shape{length}})
}

// OrZero returns n, or zeros of the given shape if n is nil.
func (b *Builder) OrZero(n *Node, shape Shape) *Node {
	if n == nil {
		return b.Fill(0, shape)
	}
	return n
}

// add returns the graph's one node that equals n.
func (b *Builder) add(n Node) *Node {
	if b.err != nil {
		return b.Fail(b.err)
	}
	if err := cmp.Or(n.Op.check(), n.Shape.validate()); err != nil {
		return b.Fail(err)
	}
	key := b.keyOf(&n)
	if found := b.shared[key]; found != nil {
		return found
	}
	b.count++
	added := n
	added.ID, added.Label = b.count, b.Label
	b.shared[key] = &added
	return &added
}

func (b *Builder) keyOf(n *Node) nodeKey {
	k := binary.AppendVarint(append(b.key[:0], byte(n.Op)), int64(len(n.In)))
	for _, in := range n.In {
		k = binary.AppendVarint(k, int64(in.ID))
	}
	for _, d := range n.Shape {
		k = binary.AppendVarint(k, int64(d))
	}
	b.key = k
	return nodeKey{string(k), n.Attributes}
}

// Like applies the op of n, which may belong to another graph, to new operands.
func (b *Builder) Like(n *Node, in ...*Node) *Node {
	if err := n.Op.check(); err != nil {
		return b.Fail(err)
	}
	return table[n.Op].shape(b, n, in)
}
