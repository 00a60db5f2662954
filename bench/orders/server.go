// Command orders is violin's side of orders.py. Each job has a file of its own.
package main

import (
	"log"

	"gorgonia.org/tensor"

	"github.com/violin/violin/bench/internal/serve"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
)

func main() {
	serve.Main(map[string]serve.Maker{
		"kuramoto":   serve.Training(kuramoto),
		"derivative": derivative,
		"gp":         gaussianProcess,
		"ntk":        ntk,
		"clipped":    clipped,
	})
}

// calling makes a job of a function of the arrays, whose outputs have fixed shapes.
func calling(f *engine.Function, arrays []*engine.Array, on *engine.Backend) serve.Job {
	program := must(engine.Compile(f, on))
	var results []*engine.Array
	for _, shape := range f.Outputs() {
		results = append(results, must(engine.NewArray(on, tensor.Float32, shape...)))
	}
	return serve.Job{Run: func() error { return program.RunInto(results, arrays...) }, Results: results, Program: program}
}

// tanhNet applies the weights and biases that harness.layers makes.
func tanhNet(params []expr.Value, x expr.Value) expr.Value {
	for i := 0; i < len(params); i += 2 {
		if i > 0 {
			x = x.Tanh()
		}
		x = x.MatMul(params[i].T()).Add(params[i+1])
	}
	return x
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
