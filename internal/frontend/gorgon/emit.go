package gorgon

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/tensors"
)

// Emitted is a function as a Gorgonia graph.
type Emitted struct {
	Graph           *gorgonia.ExprGraph
	Inputs, Outputs gorgonia.Nodes
}

var errClash = errors.New("two nodes have the same 32-bit hash")

// Emit builds f, whose shapes are fixed, as a new graph. Gorgonia takes nodes
// with one hash for the same, so after a clash the inputs are renamed.
func Emit(f *ir.Func) (emitted *Emitted, err error) {
	defer Guard(&err)
	for attempt := range 16 {
		e := &emitter{f: f, graph: gorgonia.NewGraph(), nodes: ir.NewTable[*gorgonia.Node](f), hashes: map[uint32]bool{}, attempt: attempt}
		if emitted, err = e.emit(); !errors.Is(err, errClash) {
			break
		}
	}
	return emitted, err
}

type emitter struct {
	f       *ir.Func
	graph   *gorgonia.ExprGraph
	nodes   ir.Table[*gorgonia.Node]
	hashes  map[uint32]bool
	attempt int
}

func (e *emitter) emit() (*Emitted, error) {
	for i, in := range e.f.Inputs() {
		name := in.Label
		if e.attempt > 0 {
			name = fmt.Sprintf("%s#%d.%d", name, i, e.attempt)
		}
		if err := e.record(in, e.variable(name, in.Shape), nil); err != nil {
			return nil, err
		}
	}
	for _, n := range e.f.Nodes() {
		if n.Op == ir.Fill || n.Op == ir.Loop { // these become part of their readers
			continue
		}
		made, err := e.node(n)
		if err := e.record(n, made, err); err != nil {
			return nil, err
		}
	}
	emitted := &Emitted{Graph: e.graph, Inputs: e.nodes.Of(e.f.Inputs())}
	for _, out := range e.f.Outputs() {
		// The tape machine overwrites values that have readers, so each output is a copy.
		made, err := e.wrap("output", []*ir.Node{out}, func(_ *ir.Builder, in []*ir.Node) *ir.Node { return in[0] })
		if err := e.record(nil, made, err); err != nil {
			return nil, err
		}
		emitted.Outputs = append(emitted.Outputs, made)
	}
	return emitted, nil
}

func (e *emitter) record(n *ir.Node, made *gorgonia.Node, err error) error {
	if err != nil {
		return err
	}
	if e.hashes[made.Hashcode()] {
		return errClash
	}
	if e.hashes[made.Hashcode()] = true; n != nil {
		e.nodes[n.ID] = made
	}
	return nil
}

func (e *emitter) variable(name string, shape ir.Shape, options ...gorgonia.NodeConsOpt) *gorgonia.Node {
	options = append([]gorgonia.NodeConsOpt{gorgonia.WithName(name), gorgonia.WithShape(shape.At(1)...)}, options...)
	return gorgonia.NewTensor(e.graph, tensors.Dtype(e.f.DType()), len(shape), options...)
}

// constant is a variable with a value, since Gorgonia merges constants that print alike.
func (e *emitter) constant(shape ir.Shape, values []float64) *gorgonia.Node {
	name := fmt.Sprint("constant#", serials.Add(1))
	return e.variable(name, shape, gorgonia.WithValue(newValue(e.f.DType(), shape, values)))
}

// Gorgonia's own ops serve where they are known to be right. Its division,
// logarithms, softplus, reshapes and reductions are not among them.
var (
	nativeUnary = map[ir.Op]func(*gorgonia.Node) (*gorgonia.Node, error){
		ir.Neg: gorgonia.Neg, ir.Abs: gorgonia.Abs, ir.Sqrt: gorgonia.Sqrt, ir.Tanh: gorgonia.Tanh,
	}
	nativeBinary = map[ir.Op]func(x, y *gorgonia.Node) (*gorgonia.Node, error){
		ir.Add: gorgonia.Add, ir.Sub: gorgonia.Sub, ir.Mul: gorgonia.HadamardProd,
	}
)

func (e *emitter) node(n *ir.Node) (*gorgonia.Node, error) {
	in := e.nodes.Of(n.In)
	plain := !slices.Contains(in, nil) && len(n.Shape) > 0 && !slices.Contains(n.Shape, 1)
	switch { // whatever has no safe form in Gorgonia becomes an op that follows the op table
	case n.Op == ir.Const:
		return e.constant(n.Shape, n.Data()), nil
	case n.Op == ir.Result:
		loop := n.In[0]
		return e.wrap(loop.Describe(), loop.In, func(b *ir.Builder, in []*ir.Node) *ir.Node { return b.CompensatedLoop(loop.Scan(), in...)[n.Index()] })
	case plain && nativeUnary[n.Op] != nil:
		return nativeUnary[n.Op](in[0])
	case plain && nativeBinary[n.Op] != nil:
		return nativeBinary[n.Op](in[0], in[1])
	case plain && n.Op == ir.MatMul && len(n.Shape) == 2 && !slices.Contains(n.In[0].Shape, 1) && !longSum(n):
		return e.product(n, in)
	}
	return e.wrap(n.Describe(), n.In, func(b *ir.Builder, in []*ir.Node) *ir.Node {
		b.Label = n.Label
		return b.Like(n, in...)
	})
}

// longSum reports whether Gorgonia's product, which is one chain of additions, would lose digits.
func longSum(product *ir.Node) bool {
	_, inner := product.In[0].Shape.Matrix(product.Transposes().A)
	return inner > plan.LongInner
}

// product gives Gorgonia copies to multiply, as it transposes in place and would
// merge the same product made with other flags.
func (e *emitter) product(n *ir.Node, in []*gorgonia.Node) (*gorgonia.Node, error) {
	for i, transposed := range []bool{n.Transposes().A, n.Transposes().B} {
		if !transposed {
			continue
		}
		made, err := e.wrap("transpose", n.In[i:i+1], func(b *ir.Builder, in []*ir.Node) *ir.Node { return b.Transpose(in[0], 1, 0) })
		if err := e.record(nil, made, err); err != nil {
			return nil, err
		}
		in[i] = made
	}
	return gorgonia.Mul(in[0], in[1])
}

// wrap applies the op that build makes to the operands.
func (e *emitter) wrap(name string, operands []*ir.Node, build func(*ir.Builder, []*ir.Node) *ir.Node) (*gorgonia.Node, error) {
	b := ir.NewBuilder(e.f.DType())
	var inputs, in []*ir.Node
	var args gorgonia.Nodes
	for _, operand := range operands {
		if operand.Op == ir.Fill {
			in = append(in, b.Like(operand))
			continue
		}
		input := b.Input(operand.Label, operand.Shape)
		inputs, in, args = append(inputs, input), append(in, input), append(args, e.nodes[operand.ID])
	}
	if len(args) == 0 { // an op needs an operand to belong to a graph
		inputs, args = append(inputs, b.Input("anchor", nil)), append(args, e.constant(nil, []float64{0}))
	}
	f, err := b.Func(inputs, []*ir.Node{build(b, in)})
	if err != nil {
		return nil, err
	}
	return Apply(name, f, args...)
}
