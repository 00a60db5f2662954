package backendtest

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/violin/violin/internal/compiler/ir"
)

// examples builds each op that is not pointwise, from three inputs of shape (3, 4).
var examples = map[ir.Op]func(b *ir.Builder, x, y, z *ir.Node) *ir.Node{
	ir.Input: func(_ *ir.Builder, x, _, _ *ir.Node) *ir.Node { return x },
	ir.Fill:  func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node { return b.Concat(0, x, b.Fill(2, x.Shape)) },
	ir.Const: func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node {
		return b.Mul(x, b.Const([]float64{1, 2, 3, 4}, ir.Shape{4}))
	},
	ir.Reshape:   func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node { return b.Reshape(x, ir.Shape{2, 6}) },
	ir.Broadcast: func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node { return b.Broadcast(x, x.Shape.Prepend(2)) },
	ir.Transpose: func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node {
		return b.Transpose(b.Reshape(x, ir.Shape{2, 3, 2}), 2, 0, 1)
	},
	ir.Slice:     func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node { return b.Slice(x, 1, 1, 2, 2) },
	ir.Pad:       func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node { return b.Pad(x, 0, 1, 2, 7) },
	ir.Concat:    func(b *ir.Builder, x, y, z *ir.Node) *ir.Node { return b.Concat(1, x, y, z) },
	ir.Sum:       func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node { return b.ReduceAxes(ir.Sum, x, 0) },
	ir.ReduceMax: func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node { return b.ReduceAxes(ir.ReduceMax, x, 1) },
	ir.Threshold: func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node { return b.Threshold(x, 2.5) },
	ir.MatMul:    productsExample,
	ir.Gather:    indexedExample, ir.Scatter: indexedExample,
	ir.Conv: convExample, ir.ConvImage: convExample, ir.ConvFilter: convExample,
	ir.ArgMax: func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node {
		return b.MaxPool(x, window(b, [2]int{3, 4}, [2]int{2, 3}, [2]int{2, 1}, [2]int{1, 1}, [2]int{1, 1}))
	},
	ir.Random: randomExample,
	ir.Loop:   loopExample,
	ir.Result: loopExample,
	// Finite differences see through a Stop, unless its operand is flat anyway.
	ir.Stop: func(b *ir.Builder, x, y, _ *ir.Node) *ir.Node { return b.Mul(x, b.Stop(b.Apply(ir.Sign, y))) },
	ir.Iota: func(b *ir.Builder, x, _, _ *ir.Node) *ir.Node { return b.Mul(x, b.Iota(4)) },
	ir.Mode: func(b *ir.Builder, x, y, z *ir.Node) *ir.Node {
		return b.Mul(x, b.Apply(ir.Select, b.Training(), y, z))
	},
	ir.Custom: customExample,
	ir.AllReduce: func(b *ir.Builder, x, y, _ *ir.Node) *ir.Node {
		return b.Mul(x, b.AllReduce(b.Mul(x, y), ir.Exchange{}))
	},
	ir.Factor: factorExample, ir.Solve: solveExample, ir.Invert: invertExample, ir.Factored: eigenExample,
}

func productsExample(b *ir.Builder, x, y, z *ir.Node) *ir.Node {
	square := b.Add(b.MatMul(x, y, false, true), b.MatMul(b.Reshape(y, ir.Shape{4, 3}), z, true, true))
	stacked := b.MatMul(b.Reshape(x, ir.Shape{3, 2, 2}), b.Reshape(z, ir.Shape{3, 2, 2}), true, false)
	return b.Add(b.MatMul(square, z, false, false), b.Reshape(stacked, x.Shape))
}

// indices turns normal values into whole numbers below length, with repeats. It
// scales by a power of two, so that no rounding can differ between devices.
func indices(b *ir.Builder, x *ir.Node, length ir.Dim) *ir.Node {
	scale := math.Exp2(math.Floor(math.Log2(float64(length))))
	return b.Apply(ir.Min, b.Apply(ir.Floor, b.Scale(scale, b.Apply(ir.Abs, x))), b.Scalar(float64(length-1)))
}

// indexedExample has indices for each matrix, and indices that they share.
func indexedExample(b *ir.Builder, x, y, z *ir.Node) *ir.Node {
	own, shared := indices(b, y, 2), b.Reshape(indices(b, z, 4), ir.Shape{1, 12})
	spread := b.Scatter(b.Apply(ir.Sin, b.Gather(b.Reshape(x, ir.Shape{3, 2, 2}), own)), own, 4)
	return b.Scatter(b.Gather(spread, shared), shared, 5)
}

func window(b *ir.Builder, image, size, stride, pad, dilation [2]int) ir.Window {
	w, err := ir.Window{Image: image, Size: size, Stride: stride, Pad: pad, Dilation: dilation}.Fit(pad)
	if err != nil {
		b.Fail(err)
	}
	return w
}

func convExample(b *ir.Builder, x, y, z *ir.Node) *ir.Node {
	w := window(b, [2]int{2, 3}, [2]int{1, 2}, [2]int{1, 2}, [2]int{0, 2}, [2]int{1, 2})
	image, filter := b.Reshape(x, ir.Shape{1, 1, 2, 2, 3}), b.Reshape(y, ir.Shape{1, 3, 2, 1, 2})
	result := b.Apply(ir.Sin, b.Convolve(ir.Conv, image, filter, w))
	filter = b.Apply(ir.Sin, b.Convolve(ir.ConvFilter, b.Reshape(z, image.Shape), result, w))
	return b.Convolve(ir.ConvImage, filter, result, w)
}

func randomExample(b *ir.Builder, x, y, _ *ir.Node) *ir.Node {
	draw := ir.NewBuilder(b.DType())
	f, err := draw.Func(nil, nodes{draw.Random(7, x.Shape)})
	if err == nil {
		f, err = f.Keyed(y.Shape)
	}
	if err != nil {
		return b.Fail(err)
	}
	return b.Mul(x, b.Call(f, b.Apply(ir.Floor, y))[0])
}

// customExample is exp(x) times the column sums of z, with a rule that reads the result.
func customExample(b *ir.Builder, x, _, z *ir.Node) *ir.Node {
	value := b.Mul(b.Apply(ir.Exp, b.Apply(ir.Sin, x)), b.ReduceAxes(ir.Sum, z, 0))
	rule := ir.NewBuilder(b.DType())
	in := rule.InputsLike(nodes{value, x, z, x, z}, "")
	alongX := rule.Mul(rule.Mul(in[0], rule.Apply(ir.Cos, in[1])), in[3])
	alongZ := rule.Mul(rule.Apply(ir.Exp, rule.Apply(ir.Sin, in[1])), rule.ReduceAxes(ir.Sum, in[4], 0))
	slope, err := rule.Func(in, nodes{rule.Add(alongX, alongZ)})
	if err != nil {
		return b.Fail(err)
	}
	return b.Custom(value, ir.Rule{Slope: slope, Tangents: 2}, x, z)
}

func loopExample(b *ir.Builder, x, y, z *ir.Node) *ir.Node {
	step := ir.NewBuilder(b.DType())
	in := nodes{step.Input("carry", x.Shape), step.Input("row", y.Shape[1:]), step.Input("fixed", z.Shape)}
	next := step.Apply(ir.Tanh, step.Add(step.Mul(in[0], in[2]), in[1]))
	body, err := step.Func(in, nodes{next, step.ReduceAxes(ir.Sum, next, 0)})
	if err != nil {
		return b.Fail(err)
	}
	results := b.Loop(&ir.Scan{Body: body, Count: 3, Carries: 1, Sequences: 1}, x, y, z)
	return b.Add(results[0], b.Reshape(results[1], x.Shape))
}

// pointwiseExample keeps the operands of a pointwise op inside every op's domain.
func pointwiseExample(b *ir.Builder, op ir.Op, in nodes) *ir.Node {
	operands := slices.Clone(in[:op.Arity()])
	for i, x := range operands {
		operands[i] = b.Shift(1.5, b.Apply(ir.Sin, x))
	}
	if op == ir.Select {
		operands[0] = b.Apply(ir.Less, in[0], b.Scalar(0))
	}
	return b.Apply(op, operands...)
}

// Example returns a function of three inputs that uses op, under a sine so that it
// has derivatives of every order. An op without an example is an error.
func Example(op ir.Op, dtype ir.DType) (*ir.Func, error) {
	b := ir.NewBuilder(dtype)
	in := nodes{b.Input("x", ir.Shape{3, 4}), b.Input("y", ir.Shape{3, 4}), b.Input("z", ir.Shape{3, 4})}
	var y *ir.Node
	switch {
	case op.Pointwise():
		y = pointwiseExample(b, op, in)
	case examples[op] != nil:
		y = examples[op](b, in[0], in[1], in[2])
	default:
		return nil, fmt.Errorf("op %v has no example", op)
	}
	f, err := b.Func(in, nodes{b.Apply(ir.Sin, y)})
	if err == nil && !slices.ContainsFunc(slices.Concat(in, f.Nodes()), func(n *ir.Node) bool { return n.Op == op }) {
		err = fmt.Errorf("the example of op %v does not use it", op)
	}
	return f, err
}

// table runs every op, its derivatives in both modes, and their batches.
func (s suite) table(t *testing.T) {
	for op := range ir.OpCount {
		t.Run(op.String(), func(t *testing.T) {
			f := Must(Example(op, s.dtype))(t)
			reverse := Must(Differentiate(f, true))(t)
			s.compare(t, f, 0, 1)
			s.compare(t, Must(Differentiate(f, false))(t), 0, 1)
			s.compare(t, Must(Batched(reverse, uint64(op)))(t), 0, 3)
		})
	}
}
