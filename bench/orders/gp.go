package main

import (
	"gorgonia.org/tensor"

	"github.com/violin/violin/bench/internal/serve"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
)

// gaussianProcess gives the negative log marginal likelihood, less its constant, and its gradient in
// the logarithms of the length scales, the signal's variance and the noise's.
func gaussianProcess(_ []int, arrays []*engine.Array, on *engine.Backend) (serve.Job, error) {
	g := expr.New(tensor.Float32)
	scales, signal, noise := g.Input("scales", arrays[0].Shape()...), g.Input("signal", 1), g.Input("noise", 1)
	x, y := g.Input("x", arrays[3].Shape()...), g.Input("y", arrays[4].Shape()...)

	z := x.Div(scales.Exp())
	half := z.Square().Sum(1).Div(2)
	k := z.MatMul(z.T()).Sub(half).Sub(half.Unsqueeze(1)).Add(signal).Exp().Add(g.Identity(x.Len(0)).Mul(noise.Exp()))
	loss := y.MatMul(k.Solve(y, expr.Positive)).Add(k.LogDet(expr.Positive)).Div(2)

	results := append([]expr.Value{loss}, loss.Gradient(scales, signal, noise)...)
	return calling(must(g.Function([]expr.Value{scales, signal, noise, x, y}, results...)), arrays, on), nil
}
