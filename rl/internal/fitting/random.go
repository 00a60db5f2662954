package fitting

import (
	"math"

	"github.com/violin/violin/internal/compiler/ir"
)

// Uniform returns draws between 0 and 1. Each stream, here or of Normal, is independent.
func Uniform(b *ir.Builder, stream int, shape ir.Shape) *ir.Node { return b.Random(2*stream, shape) }

// Normal returns standard normal draws, by the method of Box and Muller.
func Normal(b *ir.Builder, stream int, shape ir.Shape) *ir.Node {
	radius := b.Apply(ir.Sqrt, b.Scale(-2, b.Apply(ir.Log, Uniform(b, stream, shape))))
	return b.Mul(radius, b.Apply(ir.Cos, b.Scale(2*math.Pi, b.Random(2*stream+1, shape))))
}
