package main

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/violin/violin/bench/internal/serve"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/trainer"
)

type field = func(expr.Value) expr.Value

// partial returns the derivative of u along a constant direction.
func partial(u field, direction ...float64) field {
	return func(x expr.Value) expr.Value {
		_, slope := expr.JVP(u, x, x.Graph().Vector(direction...))
		return slope
	}
}

// kuramoto trains a net of (t, x) on the residual of the Kuramoto-Sivashinsky equation.
// It nests JVPs, and leaves it to the engine to find Taylor mode in them.
func kuramoto(sizes []int, on *engine.Backend) *trainer.Trainer {
	g := expr.New(tensor.Float32)
	var params []expr.Value
	for i, width := range sizes[1:] {
		params = append(params, g.Input(fmt.Sprint("weight", i), width, sizes[i]), g.Input(fmt.Sprint("bias", i), width))
	}
	points := g.Input("points", g.Axis("rows"), 2)
	u := func(p expr.Value) expr.Value { return tanhNet(params, p) }
	ut, ux := partial(u, 1, 0), partial(u, 0, 1)
	uxx := partial(ux, 0, 1)
	uxxxx := partial(partial(uxx, 0, 1), 0, 1)
	residual := ut(points).Add(u(points).Mul(ux(points))).Add(uxx(points)).Add(uxxxx(points))
	loss := must(g.Function(append(params, points), residual.Square().Mean()))
	return must(trainer.New(loss, make([]trainer.Param, len(params)), trainer.Settings{Backend: on}))
}

// derivative takes a net's parameters, points, and a direction for each. The first size is the order.
func derivative(sizes []int, arrays []*engine.Array, on *engine.Backend) (serve.Job, error) {
	g := expr.New(tensor.Float32)
	var in []expr.Value
	for i, array := range arrays {
		in = append(in, g.Input(fmt.Sprint("x", i), array.Shape()...))
	}
	n := len(in) - 2
	u := func(p expr.Value) expr.Value { return tanhNet(in[:n], p) }
	for range sizes[0] {
		lower := u
		u = func(p expr.Value) expr.Value {
			_, slope := expr.JVP(lower, p, in[n+1])
			return slope
		}
	}
	return calling(must(g.Function(in, u(in[n]))), arrays, on), nil
}
