package optim

import (
	"math/rand/v2"

	"github.com/violin/violin/internal/compiler/ir"
)

const (
	// scaleMemory is that of a row's running size: short, as the gradient shrinks fast.
	scaleMemory = 0.9
	// maxLogit keeps exp and its sums far inside float32.
	maxLogit = 30
	// leastScale keeps a row with no gradient from dividing by zero.
	leastScale = 1e-30
)

// EG is exponentiated gradient with positive and negative weights (Kivinen and Warmuth,
// 1997). trainer.ExponentiatedGradient describes the fields.
type EG struct {
	Momentum     float64
	Normalize    bool
	Decay, Noise float64
	Cycle        int
}

// Exponentiated moves each row's logits against the gradient. It returns the new
// weights, and the index of the logits in the state.
func (u *Update) Exponentiated(m Move, e EG) (*ir.Node, int) {
	name, gradient := m.Weight.Label, asRows(u.Builder, m.Gradient)
	pace := u.Scalar(1)
	if e.Cycle > 0 {
		cycle := u.Scalar(float64(e.Cycle))
		pace = u.Div(u.Sub(cycle, u.Phase(e.Cycle)), cycle)
	}
	size := u.Mul(m.Rate, pace)
	if e.Normalize {
		largest := u.ReduceAxes(ir.ReduceMax, u.Apply(ir.Abs, gradient), 1)
		scale := u.Apply(ir.Sqrt, u.Div(u.moving(name+" scale", scaleMemory, u.Square(largest)), u.weight(scaleMemory)))
		size = u.Div(size, u.Shift(leastScale, scale))
	}
	// Nothing below moves the logits of a step that is skipped.
	size, pace = u.Keep(size, u.Scalar(0)), u.Mul(u.taken, pace)
	if e.Momentum != 0 {
		gradient = u.moving(name+" momentum", e.Momentum, gradient)
	}
	step, i := u.Mul(size, gradient), u.variable(name+" logits", gradient.Shape)
	logits := u.Old[i]
	if e.Decay != 0 {
		logits = u.Mul(u.Shift(1, u.Scale(-e.Decay, pace)), logits)
	}
	if e.Noise != 0 && gradient.Shape[0] > 1 {
		step = u.Add(step, u.Mul(u.Scale(e.Noise, pace), u.noise(name, gradient.Shape, u.Apply(ir.Equal, pace, u.Scalar(1)))))
	}
	u.Next[i] = Clamp(u.Builder, u.Sub(logits, step), u.Scalar(maxLogit))
	return u.Keep(u.Reshape(FromLogits(u.Builder, m.Radius, u.Next[i]), m.Weight.Shape), m.Weight), i
}

// noise returns values from -1 to 1 that change whenever turn is 1. It needs no generator
// on the device: each element is the sine of its row's angle times its column's frequency.
func (u *Update) noise(name string, shape ir.Shape, turn *ir.Node) *ir.Node {
	// Frequencies this high leave no likeness between rows whose angles are close.
	const topFrequency = 5000
	random := rand.New(rand.NewPCG(1, 1))
	uniform := func(shape ir.Shape, scale float64) *ir.Node {
		values := make([]float64, shape.Size())
		for i := range values {
			values[i] = u.DType().Round(scale * random.Float64())
		}
		return u.Const(values, shape)
	}
	i := u.variable(name+" angles", shape.With(1, 1))
	turned := u.Add(u.Old[i], u.Mul(uniform(shape.With(1, 1), 1), turn))
	u.Next[i] = u.Sub(turned, u.Apply(ir.Floor, turned))
	return u.Apply(ir.Sin, u.Mul(u.Next[i], uniform(shape.With(0, 1), topFrequency)))
}

// FromLogits returns radius (e^L - e^-L) / (1 + sum(e^L + e^-L)) for each row: a
// distribution over the ball's corners and its centre.
func FromLogits(b *ir.Builder, radius float64, logits *ir.Node) *ir.Node {
	up := b.Apply(ir.Exp, logits)
	down := b.Div(b.Scalar(1), up)
	total := b.Shift(1, b.ReduceAxes(ir.Sum, b.Add(up, down), 1))
	return b.Mul(b.Sub(up, down), b.Div(b.Scalar(radius), total))
}
