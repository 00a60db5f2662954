package bench

import (
	"fmt"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/bench/measure"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

// BenchmarkCompileStep goes from nothing to the end of a learner's first step.
func BenchmarkCompileStep(b *testing.B) {
	for b.Loop() {
		step := backendtest.Must(measure.NewRandomStep(measure.Case{Net: nets.Net{Dim: 64, Hidden: []int{64}}, Batch: 1}, learn.Settings{}))(b)
		if err := step.Update(); err != nil {
			b.Fatal(err)
		}
	}
}

// chain builds x <- x + tanh(W x), or x + tanh(x) with no products, so many times over.
func chain(b *testing.B, length int, products bool) (inputs gorgonia.Nodes, x *gorgonia.Node) {
	g := gorgonia.NewGraph()
	x = backendtest.Must(ops.Input(g, tensor.Float32, "x", 16))(b)
	inputs = gorgonia.Nodes{x, backendtest.Must(ops.Input(g, tensor.Float32, "w", 16, 16))(b)}
	for range length {
		z := x
		if products {
			z = gorgonia.Must(gorgonia.Mul(inputs[1], x))
		}
		x = gorgonia.Must(gorgonia.Add(x, gorgonia.Must(gorgonia.Tanh(z))))
	}
	return inputs, x
}

// compileAndRun takes a Hessian-vector product through to its first result.
func compileAndRun(b *testing.B, f *engine.Function) {
	product := backendtest.Must(backendtest.Must(f.Sum())(b).HVP())(b)
	var args []tensor.Tensor
	for _, shape := range product.Inputs() {
		args = append(args, tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(shape...)))
	}
	backendtest.Must(backendtest.Must(engine.Compile(product, nil))(b).Run(args...))(b)
}

func BenchmarkCompileGraph(b *testing.B) {
	for _, products := range []bool{false, true} {
		for _, length := range []int{10, 100, 1000} {
			b.Run(fmt.Sprintf("products=%v/layers=%d", products, length), func(b *testing.B) {
				inputs, output := chain(b, length, products)
				for b.Loop() {
					compileAndRun(b, backendtest.Must(engine.Import(inputs, output))(b))
				}
			})
		}
	}
}

func BenchmarkCompileLoop(b *testing.B) {
	for _, length := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint("steps=", length), func(b *testing.B) {
			inputs, output := chain(b, 1, true)
			for b.Loop() {
				compileAndRun(b, backendtest.Must(backendtest.Must(engine.Import(inputs, output))(b).Loop(length, 1, 0))(b))
			}
		})
	}
}
