package models

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/engine/trainer"
)

// Convnet is a 3 x 3 convolution, a ReLU and a 2 x 2 max-pool for each step in the
// number of channels, then dropout and a linear layer. Both functions take the
// parameters and rows of square images. The loss also takes their integer labels, and
// predict gives their logits, without dropout.
func Convnet(side int, channels []int, classes int, dropout float64) (loss, predict *engine.Function, params []trainer.Param) {
	g := G.NewGraph()
	var weights G.Nodes
	weight := func(name string, deviation float64, shape ...int) *G.Node {
		weights, params = append(weights, must(ops.Input(g, tensor.Float32, name, shape...))), append(params, trainer.Param{Spread: deviation})
		return weights[len(weights)-1]
	}
	image, label := must(ops.Input(g, tensor.Float32, "image", channels[0], side, side)), must(ops.Input(g, tensor.Int, "label"))

	x := must(G.Reshape(image, tensor.Shape{1, channels[0], side, side})) // Gorgonia's layers want a batch axis
	for i, filters := range channels[1:] {
		filter := weight(fmt.Sprint("filter", i), math.Sqrt(2/float64(9*channels[i])), filters, channels[i], 3, 3)
		x = must(G.Conv2d(x, filter, tensor.Shape{3, 3}, []int{1, 1}, []int{1, 1}, nil))
		x = must(G.BroadcastAdd(x, weight(fmt.Sprint("bias", i), 0, 1, filters, 1, 1), nil, []byte{2, 3}))
		x = must(G.MaxPool2D(must(G.Rectify(x)), tensor.Shape{2, 2}, []int{0, 0}, []int{2, 2}))
	}
	size := x.Shape().TotalSize()
	features := must(G.Reshape(x, tensor.Shape{size}))
	w, b := weight("W", math.Sqrt(1/float64(size)), classes, size), weight("b", 0, classes)
	logits := func(features *G.Node) *G.Node { return must(G.Add(must(G.Mul(w, features)), b)) }
	entropy := must(ops.CrossEntropy(logits(must(G.Dropout(features, dropout))), label))

	n := len(weights)
	loss = must(must(must(engine.Import(append(weights, image, label), entropy)).Batch(n, n+1)).Mean())
	return loss, must(must(engine.Import(append(weights, image), logits(features))).Batch(n)), params
}
