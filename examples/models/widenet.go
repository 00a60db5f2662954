package models

import (
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/engine/trainer"
)

// WideNet trains w2 . tanh(W1 a) on Algorithm 1's clipped loss. A sample is the vectors
// (action, base, u, v) and four labels: the values at action and at base, the slope at base
// along u, and the curvature u'Hv there.
func WideNet(dim, width int, on *engine.Backend) *trainer.Trainer {
	g := G.NewGraph()
	input := func(name string, shape ...int) *G.Node { return must(ops.Input(g, tensor.Float32, name, shape...)) }
	w1, w2 := input("W1", width, dim), input("w2", width)
	action, base, u, v := input("action", dim), input("base", dim), input("u", dim), input("v", dim)

	value := must(G.Mul(w2, must(G.Tanh(must(G.Mul(w1, action))))))
	net := must(engine.Import(G.Nodes{w1, w2, action}, value))
	// Forward mode twice gives the value, the slopes along u and along v, and the curvature.
	atBase := must(must(must(net.JVP(2)).JVP(2)).Apply(w1, w2, base, u, v))

	inputs := G.Nodes{w1, w2, action, base, u, v}
	var squares G.Nodes
	for i, predicted := range (G.Nodes{value, atBase[0], atBase[1], atBase[3]}) {
		label := input([]string{"reward", "base reward", "slope", "curvature"}[i])
		inputs, squares = append(inputs, label), append(squares, must(G.Square(must(G.Sub(predicted, label)))))
	}
	squares[2] = must(G.MinBetween(squares[2], G.NewConstant(float32(2*2))))
	squares[3] = must(G.MinBetween(squares[3], G.NewConstant(float32(2*640*640))))
	sample := must(engine.Import(inputs, must(G.ReduceAdd(squares))))
	loss := must(must(sample.Batch(2, 3, 4, 5, 6, 7, 8, 9)).Mean())

	params := []trainer.Param{{Spread: 1 / math.Sqrt(float64(dim))}, {Spread: 1 / math.Sqrt(float64(width))}}
	return must(trainer.New(loss, params, trainer.Settings{Backend: on}))
}
