package ops

import (
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/tensors"
)

// Uniform adds to g values that are drawn evenly from low to high. Gorgonia merges random nodes
// whose arguments print alike; each of these draws its own. On the tape machine they never change.
func Uniform(g *gorgonia.ExprGraph, dtype tensor.Dtype, low, high float64, shape ...int) (*gorgonia.Node, error) {
	return random(g, dtype, gorgon.Distribution{Kind: gorgon.Uniform, A: low, B: high}, shape)
}

// Normal is [Uniform] for normal values of a mean and a standard deviation.
func Normal(g *gorgonia.ExprGraph, dtype tensor.Dtype, mean, deviation float64, shape ...int) (*gorgonia.Node, error) {
	return random(g, dtype, gorgon.Distribution{Kind: gorgon.Gaussian, A: mean, B: deviation}, shape)
}

// Binomial is [Uniform] for the number of successes in up to 65,536 trials.
func Binomial(g *gorgonia.ExprGraph, dtype tensor.Dtype, trials int, probability float64, shape ...int) (*gorgonia.Node, error) {
	return random(g, dtype, gorgon.Distribution{Kind: gorgon.Binomial, A: float64(trials), B: probability}, shape)
}

func random(g *gorgonia.ExprGraph, dtype tensor.Dtype, d gorgon.Distribution, shape []int) (*gorgonia.Node, error) {
	element, err := tensors.DTypeOf(dtype)
	if err == nil {
		err = checkPlace(g, "a random node", shape)
	}
	if err != nil {
		return nil, err
	}
	// An op needs an operand to belong to a graph, and that one's number tells these draws from all others.
	anchor, err := Const(g, tensors.New(element, nil, make([]byte, 8)))
	if err != nil {
		return nil, err
	}
	return unary("random", anchor, func(b *ir.Builder, _ *ir.Node) *ir.Node {
		return b.Reshape(d.Draw(b, ir.ShapeOf(shape...), int(anchor.ID())), ir.ShapeOf(shape...))
	})
}
