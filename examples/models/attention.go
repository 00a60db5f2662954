package models

import (
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/engine/trainer"
)

// Transformer is an embedding of tokens and positions, one block of causal attention
// and a GELU net, each after a layer norm, and a linear layer. Both functions take the
// parameters and rows of integer tokens. The loss also takes a label for each position,
// and predict gives the logits.
func Transformer(vocabulary, length, width, heads int) (loss, predict *engine.Function, params []trainer.Param) {
	g := G.NewGraph()
	var weights G.Nodes
	weight := func(name string, p trainer.Param, shape ...int) *G.Node {
		weights, params = append(weights, must(ops.Input(g, tensor.Float32, name, shape...))), append(params, p)
		return weights[len(weights)-1]
	}
	linear := func(name string, x *G.Node, outputs int) *G.Node {
		inputs := x.Shape()[1]
		return must(G.Mul(x, weight(name, trainer.Param{Spread: 1 / math.Sqrt(float64(inputs))}, inputs, outputs)))
	}
	norm := func(name string, x *G.Node) *G.Node {
		ones := trainer.Param{Start: tensor.Ones(tensor.Float32, width)}
		return must(ops.LayerNorm(x, weight(name+" scale", ones, width), weight(name+" bias", trainer.Param{}, width), 1e-5))
	}
	split := func(x *G.Node) *G.Node { // to (heads, positions, features)
		return must(G.Transpose(must(G.Reshape(x, tensor.Shape{length, heads, width / heads})), 1, 0, 2))
	}
	earlier := make([]bool, length*length)
	for i := range earlier {
		earlier[i] = i%length <= i/length
	}
	causal := must(ops.Const(g, tensor.New(tensor.WithShape(length, length), tensor.WithBacking(earlier))))
	tokens, labels := must(ops.Input(g, tensor.Int, "tokens", length)), must(ops.Input(g, tensor.Int, "labels", length))

	x := must(ops.Embedding(weight("embedding", trainer.Param{Spread: 1}, vocabulary, width), tokens))
	x = must(G.Add(x, weight("positions", trainer.Param{Spread: 1}, length, width)))
	h := norm("first", x)
	h = must(ops.Attention(split(linear("query", h, width)), split(linear("key", h, width)), split(linear("value", h, width)), causal))
	x = must(G.Add(x, linear("join", must(G.Reshape(must(G.Transpose(h, 1, 0, 2)), tensor.Shape{length, width})), width)))
	x = must(G.Add(x, linear("down", must(ops.GELU(linear("up", norm("second", x), 4*width))), width)))
	logits := linear("head", x, vocabulary)

	n := len(weights)
	loss = must(must(must(engine.Import(append(weights, tokens, labels), must(ops.CrossEntropy(logits, labels)))).Batch(n, n+1)).Mean())
	return loss, must(must(engine.Import(append(weights, tokens), logits)).Batch(n)), params
}
