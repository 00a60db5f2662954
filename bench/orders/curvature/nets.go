package main

import (
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
)

const vocabulary = 1000

// net is a model with one output for regression, or one for each class.
type net struct {
	name          string
	rows, outputs int
	// features makes the input "x", and returns what the last layer reads.
	features func(s nn.Scope, g *expr.Graph) expr.Value
}

func (n net) model(seed uint64) *engine.Model {
	g := expr.New(tensor.Float32)
	g.Seed(seed)
	s, rows := nn.Root(g), g.Axis("rows")
	out := nn.Linear(s.In("out"), n.features(s, g), n.outputs)
	if n.outputs == 1 {
		return must(g.Model(expr.Outputs{"loss": nn.SquaredError(out, g.Input("y", rows, 1)).Mean()}))
	}
	return must(g.Model(expr.Outputs{"loss": nn.CrossEntropy(out, g.Integers("y", rows)).Mean()}))
}

func (n net) label(x []float32) float32 {
	if n.outputs == 1 {
		return float32(math.Sin(2*float64(x[0]))) + x[1]*x[2]/2
	}
	return float32(slices.Index(x, slices.Max(x[:n.outputs])))
}

func mlp(activation func(expr.Value) expr.Value, inputs int, widths ...int) func(nn.Scope, *expr.Graph) expr.Value {
	return func(s nn.Scope, g *expr.Graph) expr.Value {
		x := g.Input("x", g.Axis("rows"), inputs)
		for i, width := range widths {
			x = activation(nn.Linear(s.In(fmt.Sprint(i)), x, width))
		}
		return x
	}
}

func cnn(size int, filters ...int) func(nn.Scope, *expr.Graph) expr.Value {
	return func(s nn.Scope, g *expr.Graph) expr.Value {
		x := g.Input("x", g.Axis("rows"), 3, size, size)
		for i, count := range filters {
			x = nn.AvgPool(nn.Conv(s.In(fmt.Sprint(i)), x, count, 3, nn.Pad(1)).SiLU(), 2)
		}
		return x.Flatten(1)
	}
}

func transformer(tokens, width, blocks int) func(nn.Scope, *expr.Graph) expr.Value {
	return func(s nn.Scope, g *expr.Graph) expr.Value {
		x := nn.Embedding(s.In("words"), g.Integers("x", g.Axis("rows"), tokens), vocabulary, width)
		for i := range blocks {
			s := s.In(fmt.Sprint(i))
			x = x.Add(nn.SelfAttention(s.In("attn"), nn.LayerNorm(s.In("ln1"), x), 2))
			x = x.Add(nn.Linear(s.In("down"), nn.Linear(s.In("up"), nn.LayerNorm(s.In("ln2"), x), 4*width).GELU(), width))
		}
		return x.Mean(1)
	}
}
