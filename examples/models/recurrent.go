package models

import (
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/engine/trainer"
)

// Recurrent trains an Elman net to give a number at each step of a sequence, with the
// gradient's norm clipped to 1. A sample is (inputs of steps x dim, targets of steps).
func Recurrent(steps, dim, width int, on *engine.Backend) *trainer.Trainer {
	g := G.NewGraph()
	input := func(name string, shape ...int) *G.Node { return must(ops.Input(g, tensor.Float32, name, shape...)) }
	weights := G.Nodes{input("input weight", width, dim), input("state weight", width, width), input("bias", width), input("readout", width)}

	// One step takes the state, its slice of each sequence, and then what stays fixed.
	state, x, y := input("state", width), input("x", dim), input("y")
	next := must(G.Tanh(must(G.ReduceAdd(G.Nodes{must(G.Mul(weights[0], x)), weights[2], must(G.Mul(weights[1], state))}))))
	miss := must(G.Square(must(G.Sub(must(G.Mul(weights[3], next)), y))))
	loop := must(must(engine.Import(append(G.Nodes{state, x, y}, weights...), next, miss)).Loop(steps, 1, 2))

	start, xs, ys := must(ops.Const(g, tensor.New(tensor.WithBacking(make([]float32, width))))), input("inputs", steps, dim), input("targets", steps)
	misses := must(loop.Apply(append(G.Nodes{start, xs, ys}, weights...)...))[1]
	loss := must(must(must(engine.Import(append(weights, xs, ys), misses)).Batch(4, 5)).Mean())

	deviation := 1 / math.Sqrt(float64(width))
	params := []trainer.Param{{Spread: deviation}, {Spread: deviation / 2}, {}, {Spread: deviation}}
	return must(trainer.New(loss, params, trainer.Settings{ClipNorm: 1, Backend: on}))
}
