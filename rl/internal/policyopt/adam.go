package policyopt

import (
	"cmp"
	"math"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/sys/raw"
)

// Adam climbs along gradients that it first scales to one length, since those of
// rollouts differ in size by orders of magnitude. The zero value is ready.
type Adam struct{ trainer *trainer.Trainer }

// squareMemory is shorter than the usual 0.999, as a climb takes only some hundred steps.
const squareMemory = 0.99

// Step moves x. It leaves x alone and returns false if the gradient is not finite.
func (a *Adam) Step(x, gradient []float64, rate float64) (moved bool, err error) {
	norm := floats.Norm(gradient, 2)
	if norm == 0 || !finite.All(norm) {
		return norm == 0, nil
	}
	if a.trainer == nil {
		// The gradient is given, so the loss is the linear function that has it.
		b, shape := ir.NewBuilder(ir.Float64), ir.ShapeOf(len(x))
		point, slope := b.Input("policy", shape), b.Input("gradient", shape)
		loss, err := b.Func([]*ir.Node{point, slope}, []*ir.Node{b.Total(b.Mul(point, slope))})
		if err != nil {
			return false, err
		}
		settings := trainer.Settings{Rule: trainer.Adam{Betas: [2]float64{0.9, squareMemory}}, NoOutputs: true}
		if a.trainer, err = trainer.New((*engine.Function)(loss), make([]trainer.Param, 1), settings); err != nil {
			return false, err
		}
	}
	point, downhill := a.trainer.Params()[0], floats.ScaleTo(make([]float64, len(x)), -1/norm, gradient)
	_, err = point.WriteAt(raw.Bytes(x), 0)
	if err = cmp.Or(err, a.trainer.SetRate(rate), a.trainer.Feed(tensor.New(tensor.WithBacking(downhill)))); err != nil {
		return false, err
	}
	_, err = point.ReadAt(raw.Bytes(x), 0)
	return true, err
}

// RateFor adapts a rate to a policy with so many inputs. Every weight of a unit moves
// by about the rate, so a unit with many needs a smaller one.
func RateFor(rate float64, inputs int) float64 { return rate * min(1, math.Sqrt(8/float64(inputs))) }
