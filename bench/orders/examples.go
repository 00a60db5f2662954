package main

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/violin/violin/bench/internal/serve"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
)

// These jobs write the plain formulas on every example's gradient, and leave it to the engine to find their structure.

// eachGradient returns the inputs, which are a net's parameters and then arrays with rows, and
// the gradient of each row's value in all the parameters, as a matrix.
func eachGradient(sizes []int, arrays []*engine.Array, value func(params, row []expr.Value) expr.Value) (in []expr.Value, gradients expr.Value) {
	g, params := expr.New(tensor.Float32), 2*(len(sizes)-1)
	for i, array := range arrays {
		in = append(in, g.Input(fmt.Sprint("x", i), array.Shape()...))
	}
	return in, expr.Map(func(row ...expr.Value) expr.Value {
		parts := value(in[:params], row).Gradient(in[:params]...)
		for i, part := range parts {
			parts[i] = part.Reshape(-1)
		}
		return expr.Concat(0, parts[0], parts[1:]...)
	}, in[params], in[params+1:]...)
}

// ntk gives the empirical tangent kernel of a net with one output.
func ntk(sizes []int, arrays []*engine.Array, on *engine.Backend) (serve.Job, error) {
	in, jacobian := eachGradient(sizes, arrays, func(params, row []expr.Value) expr.Value { return tanhNet(params, row[0]).Sum() })
	return calling(must(in[0].Graph().Function(in, jacobian.MatMul(jacobian.T()))), arrays, on), nil
}

// clipped gives the norms of the gradients of each row's squared error, and their sum once they are clipped to a norm of 1.
func clipped(sizes []int, arrays []*engine.Array, on *engine.Backend) (serve.Job, error) {
	in, gradients := eachGradient(sizes, arrays, func(params, row []expr.Value) expr.Value {
		return tanhNet(params, row[0]).Sub(row[1]).Square().Sum()
	})
	norms := gradients.Square().Sum(1).Sqrt()
	sum, outputs, start := gradients.Div(norms.Maximum(1).Unsqueeze(1)).Sum(0), []expr.Value{norms}, 0
	for _, array := range arrays[:len(arrays)-2] {
		end := start + array.Shape().TotalSize()
		outputs, start = append(outputs, sum.Slice(0, start, end).Reshape(array.Shape()...)), end
	}
	return calling(must(in[0].Graph().Function(in, outputs...)), arrays, on), nil
}
