package gorgon

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/violin/violin/internal/compiler/ir"
)

// The distributions of a random node, as Gorgonia numbers them.
const (
	Uniform = iota
	Gaussian
	Binomial
)

// maxTrials bounds a binomial node, which makes a comparison for each trial.
const maxTrials = 1 << 16

// Distribution is a kind of random values with its two arguments, in the order of Gorgonia's constructors.
type Distribution struct {
	Kind uint64
	A, B float64
}

func distributionOf(op attributes) Distribution {
	return Distribution{op.FieldByName("which").Uint(), op.real("a"), op.real("b")}
}

// Draw returns values of a stream, in any shape of the given size, or nil for an unknown kind.
func (d Distribution) Draw(b *ir.Builder, shape ir.Shape, stream int) *ir.Node {
	switch d.Kind {
	case Uniform:
		return b.Shift(d.A, b.Scale(d.B-d.A, b.Random(stream, shape)))
	case Gaussian: // by Box and Muller's method
		pairs := b.Random(stream, ir.Shape{2, shape.Size()})
		radius := b.Apply(ir.Sqrt, b.Scale(-2, b.Apply(ir.Log, b.Slice(pairs, 0, 0, 1, 1))))
		return b.Shift(d.A, b.Scale(d.B, b.Mul(radius, b.Apply(ir.Cos, b.Scale(2*math.Pi, b.Slice(pairs, 0, 1, 1, 1))))))
	case Binomial: // by inverting the distribution function
		if !(d.A >= 0 && d.A <= maxTrials && d.B >= 0 && d.B <= 1) {
			return b.Fail(fmt.Errorf("a binomial takes up to %d trials and a probability, not %v and %v", maxTrials, d.A, d.B))
		}
		levels := make([]float64, max(int(d.A), 1))
		for k := range levels {
			levels[k] = b.DType().Round(distuv.Binomial{N: math.Floor(d.A), P: d.B}.CDF(float64(k)))
		}
		passed := b.Apply(ir.Less, b.Const(levels, ir.ShapeOf(len(levels))), b.Random(stream, ir.Shape{shape.Size(), 1}))
		return b.ReduceAxes(ir.Sum, passed, 1)
	}
	return nil
}
