// Package ops builds the Gorgonia nodes that Gorgonia lacks or gets wrong while
// it builds a graph. The engine imports them, and Gorgonia's own tape machine and
// first-order Grad accept them too.
package ops

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
)

// Input adds an input to g. Gorgonia silently returns an old input of the same
// shape and name; this refuses to.
func Input(g *gorgonia.ExprGraph, dtype tensor.Dtype, name string, shape ...int) (n *gorgonia.Node, err error) {
	defer gorgon.Guard(&err)
	if err := checkPlace(g, fmt.Sprintf("input %q", name), shape); err != nil {
		return nil, err
	}
	// Asking Gorgonia for it again would mark the old input as merged.
	taken := slices.ContainsFunc(g.AllNodes(), func(old *gorgonia.Node) bool {
		return old.Op() == nil && old.Name() == name && old.Dtype() == dtype && slices.Equal(old.Shape(), shape)
	})
	if before := len(g.AllNodes()); !taken {
		if n = gorgonia.NewTensor(g, dtype, len(shape), gorgonia.WithName(name), gorgonia.WithShape(shape...)); len(g.AllNodes()) > before {
			return n, nil
		}
	}
	return nil, fmt.Errorf("the graph already has an input %q of shape %v", name, shape)
}

func checkPlace(g *gorgonia.ExprGraph, what string, shape []int) error {
	if g == nil || slices.ContainsFunc(shape, func(length int) bool { return length < 1 }) {
		return fmt.Errorf("%s needs a graph and positive lengths, and has shape %v", what, shape)
	}
	return nil
}

// Distinct is x as a node of its own, so that Gorgonia merges nothing that is built on it with
// what is built on x. A second Dropout, BatchNorm, Sparsemax or convolution of one node needs that.
func Distinct(x *gorgonia.Node) (*gorgonia.Node, error) {
	return unary("distinct", x, func(_ *ir.Builder, x *ir.Node) *ir.Node { return x })
}

var constants atomic.Uint64

// Const adds a copy of value to g. Gorgonia merges constants that print alike,
// such as long tensors that differ in the middle; these stay apart.
func Const(g *gorgonia.ExprGraph, value tensor.Tensor) (n *gorgonia.Node, err error) {
	defer gorgon.Guard(&err)
	if value == nil {
		return nil, errors.New("the constant is nil")
	}
	copied, err := gorgon.Clone(value)
	if err != nil {
		return nil, err
	}
	if n, err = Input(g, value.Dtype(), fmt.Sprint("const#", constants.Add(1)), value.Shape()...); err != nil {
		return nil, err
	}
	if n.IsScalar() {
		return n, gorgonia.Let(n, value.Data())
	}
	return n, gorgonia.Let(n, copied)
}

// Slice takes the elements from start up to stop, step apart, along an axis, and
// keeps that axis. Gorgonia confuses bounds that differ by 256, drops an axis of
// length 1, and miscounts steps that do not divide the range.
func Slice(x *gorgonia.Node, axis, start, stop, step int) (*gorgonia.Node, error) {
	if step < 1 {
		return nil, fmt.Errorf("a slice needs a positive step, not %d", step)
	}
	return unary("slice", x, func(b *ir.Builder, x *ir.Node) *ir.Node {
		return b.Slice(x, axis, start, step, (stop-start+step-1)/step)
	})
}

// Log is the natural logarithm. Gorgonia's rewrites its operand in place, which
// corrupts a sum 1+x or a softmax that has other readers.
func Log(x *gorgonia.Node) (*gorgonia.Node, error) {
	return unary("log", x, func(b *ir.Builder, x *ir.Node) *ir.Node { return b.Apply(ir.Log, x) })
}

// Softmax normalises exp(x) along an axis. Gorgonia takes the softmax and the
// log-softmax of one node for the same.
func Softmax(x *gorgonia.Node, axis int) (*gorgonia.Node, error) {
	return unary("softmax", x, func(b *ir.Builder, x *ir.Node) *ir.Node { return b.Softmax(x, axis) })
}

// LogSoftmax is the logarithm of Softmax, without overflow.
func LogSoftmax(x *gorgonia.Node, axis int) (*gorgonia.Node, error) {
	return unary("logsoftmax", x, func(b *ir.Builder, x *ir.Node) *ir.Node { return b.LogSoftmax(x, axis) })
}

// LogSumExp is log(sum(exp(x))) over an axis, which it drops. Gorgonia's function
// of this name computes something else.
func LogSumExp(x *gorgonia.Node, axis int) (*gorgonia.Node, error) {
	return unary("logsumexp", x, func(b *ir.Builder, x *ir.Node) *ir.Node {
		result := b.LogSumExp(x, axis)
		if b.Err() != nil {
			return result
		}
		return b.Reshape(result, slices.Concat(x.Shape[:axis], x.Shape[axis+1:]))
	})
}

// GELU is x times the standard normal distribution function, in its exact form.
func GELU(x *gorgonia.Node) (*gorgonia.Node, error) { return unary("gelu", x, (*ir.Builder).GELU) }

// SiLU is x times its sigmoid.
func SiLU(x *gorgonia.Node) (*gorgonia.Node, error) { return unary("silu", x, (*ir.Builder).SiLU) }

// LeakyReLU is x where that is positive, and slope times x elsewhere; a slope of
// 0 gives ReLU. Its derivative at 0 is slope, as in PyTorch.
func LeakyReLU(x *gorgonia.Node, slope float64) (*gorgonia.Node, error) {
	return unary("leakyrelu", x, func(b *ir.Builder, x *ir.Node) *ir.Node { return b.LeakyReLU(x, slope) })
}

// Atan2 is the angle of the point (x, y). The operands broadcast as in NumPy.
func Atan2(y, x *gorgonia.Node) (*gorgonia.Node, error) {
	return gorgon.Define("atan2", func(b *ir.Builder, in []*ir.Node) *ir.Node { return b.Apply(ir.Atan2, in...) }, y, x)
}

func unary(name string, x *gorgonia.Node, build func(*ir.Builder, *ir.Node) *ir.Node) (*gorgonia.Node, error) {
	return gorgon.Define(name, func(b *ir.Builder, in []*ir.Node) *ir.Node { return build(b, in[0]) }, x)
}
