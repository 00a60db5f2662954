package gorgon

import (
	"errors"
	"fmt"
	"hash"
	"hash/fnv"
	"slices"
	"sync/atomic"

	"github.com/chewxy/hm"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/compiler/interp"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/tensors"
)

// funcOp is a Gorgonia op that computes a function with one output. The importer
// inlines it, the tape machine evaluates it, and its derivative is another one.
type funcOp struct {
	name   string
	f      *ir.Func
	serial uint64 // keeps Gorgonia from merging two of them
}

var serials atomic.Uint64

// Apply adds the first output of f, applied to the arguments, to their graph.
func Apply(name string, f *ir.Func, args ...*gorgonia.Node) (n *gorgonia.Node, err error) {
	defer Guard(&err)
	if len(args) != len(f.Inputs()) || slices.Contains(args, nil) {
		return nil, fmt.Errorf("%s takes %d nodes, none of them nil", name, len(f.Inputs()))
	}
	for i, in := range f.Inputs() {
		if arg := args[i]; !shapeOf(arg).Equal(in.Shape) || !Accepts(f.DType(), in.Integer(), arg.Dtype()) {
			return nil, fmt.Errorf("%s: input %s is %v with shape %v, but node %s is %v with shape %v",
				name, in.Label, f.DType(), in.Shape, arg.Name(), arg.Dtype(), shapeOf(arg))
		}
	}
	return gorgonia.ApplyOp(&funcOp{name, f, serials.Add(1)}, slices.Clone(args)...) // the node keeps the list
}

// Define applies the op that build makes from nodes like the arguments.
func Define(name string, build func(b *ir.Builder, in []*ir.Node) *ir.Node, args ...*gorgonia.Node) (n *gorgonia.Node, err error) {
	defer Guard(&err)
	if slices.Contains(args, nil) {
		return nil, errors.New(name + " of a nil node")
	}
	first := args[max(0, slices.IndexFunc(args, func(arg *gorgonia.Node) bool { return !IsInteger(arg.Dtype()) }))]
	dtype, err := tensors.DTypeOf(first.Dtype())
	if err != nil {
		return nil, fmt.Errorf("%s of %s: %w", name, first.Name(), err)
	}
	b := ir.NewBuilder(dtype)
	in := make([]*ir.Node, len(args))
	for i, arg := range args {
		in[i] = b.InputFrom(ir.Source{Kind: KindOf(arg.Dtype())}, arg.Name(), shapeOf(arg))
	}
	f, err := b.Func(in, []*ir.Node{build(b, in)})
	if err != nil {
		return nil, fmt.Errorf("%s of %s: %w", name, args[0].Name(), err)
	}
	return Apply(name, f, args...)
}

func (op *funcOp) String() string       { return op.name }
func (op *funcOp) Arity() int           { return len(op.f.Inputs()) }
func (op *funcOp) ReturnsPtr() bool     { return false }
func (op *funcOp) CallsExtern() bool    { return false }
func (op *funcOp) OverwritesInput() int { return -1 }

func (op *funcOp) WriteHash(h hash.Hash) { _, _ = fmt.Fprint(h, op.name, op.serial) }

func (op *funcOp) Hashcode() uint32 {
	h := fnv.New32a()
	op.WriteHash(h)
	return h.Sum32()
}

func (op *funcOp) Type() hm.Type {
	var types []hm.Type
	for i := range op.f.Inputs() { // Apply has checked the operands, and Gorgonia keeps 'b' for itself
		types = append(types, hm.TypeVariable('c'+rune(i)))
	}
	var result hm.Type = tensors.Dtype(op.f.DType())
	if rank := len(op.f.Outputs()[0].Shape); rank > 0 {
		result = gorgonia.TensorType{Dims: rank, Of: result}
	}
	return hm.NewFnType(append(types, result)...)
}

func (op *funcOp) InferShape(...gorgonia.DimSizer) (tensor.Shape, error) {
	return op.f.Outputs()[0].Shape.At(1), nil
}

func (op *funcOp) Do(values ...gorgonia.Value) (gorgonia.Value, error) {
	args := make([][]float64, len(values))
	for i, v := range values {
		var err error
		if args[i], err = FloatsOf(v); err != nil {
			return nil, err
		}
		if want := op.f.Inputs()[i].Shape; ir.Dim(len(args[i])) != want.Size() {
			return nil, fmt.Errorf("%s expects shape %v, but was given %v", op.name, want, v.Shape())
		}
	}
	out, err := interp.Run(op.f, args, nil)
	if err != nil {
		return nil, err
	}
	return newValue(op.f.DType(), op.f.Outputs()[0].Shape, out[0]), nil
}

func (op *funcOp) DiffWRT(inputs int) []bool {
	real := make([]bool, inputs)
	for i, in := range op.f.Inputs() {
		real[i] = !in.Integer()
	}
	return real
}

// SymDiff lets Gorgonia's own Grad pass through.
func (op *funcOp) SymDiff(inputs gorgonia.Nodes, _, grad *gorgonia.Node) (gorgonia.Nodes, error) {
	grads := make(gorgonia.Nodes, len(inputs))
	for _, i := range ir.Pick(ir.Axes(len(inputs)), op.DiffWRT(len(inputs))) {
		var err error
		grads[i], err = Define("∂"+op.name, func(b *ir.Builder, in []*ir.Node) *ir.Node {
			out, pullback := b.VJP(op.f, in[:len(inputs)], ir.Marks(len(inputs), i))
			bar := in[len(inputs)]
			if bar.Shape.Size() == out[0].Shape.Size() {
				bar = b.Reshape(bar, out[0].Shape)
			}
			return b.OrZero(pullback(b.Broadcast(bar, out[0].Shape))[i], in[i].Shape)
		}, append(slices.Clone(inputs), grad)...)
		if err != nil {
			return nil, err
		}
	}
	return grads, nil
}
