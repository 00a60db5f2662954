// Package learn fits model classes to values, slopes and curvatures. The engine
// derives those terms from the class's graph and trains through them.
package learn

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/nets"
)

// Sample is what one round of ViOlin measures. A label that is NaN is absent, and
// a vector that is nil counts as zeros.
type Sample struct {
	// Reward is the value at Action.
	Action []float64
	Reward float64
	// The other labels are measured at Base: the value, the slopes along U and
	// along V, and the curvature U' Hessian V.
	Base, U, V                            []float64
	BaseReward, SlopeU, SlopeV, Curvature float64
}

func (s *Sample) vectors() [vectorCount][]float64 {
	return [...][]float64{s.Action, s.Base, s.U, s.V}
}

func (s *Sample) labels() [labelCount]float64 {
	return [...]float64{s.Reward, s.BaseReward, s.SlopeU, s.SlopeV, s.Curvature}
}

// fields returns the sample in the order of the loss's inputs.
func (s *Sample) fields(dim int) [][]float64 {
	var fields [][]float64
	for _, vector := range s.vectors() {
		if vector == nil {
			vector = make([]float64, dim)
		}
		fields = append(fields, vector)
	}
	for _, label := range s.labels() {
		fields = append(fields, []float64{label})
	}
	return fields
}

const (
	vectorCount = 4
	labelCount  = 5
)

// Loss is the mean over samples of a weighted sum of squared errors, one for each
// label. A term with no weight costs nothing.
type Loss struct {
	Reward, BaseReward, SlopeU, SlopeV, Curvature float64
	// SlopeClip and CurvatureClip, unless they are 0, cap the size of those errors.
	SlopeClip, CurvatureClip float64
}

// PaperLoss returns the paper's clipped four-term loss, for a reward whose
// gradient and Hessian have norms within the bounds.
func PaperLoss(gradientBound, hessianBound float64) Loss {
	return Loss{
		Reward: 1, BaseReward: 1, SlopeU: 1, Curvature: 1,
		SlopeClip: 2 * gradientBound, CurvatureClip: 640 * math.Sqrt2 * hessianBound,
	}
}

var unclipped = PaperLoss(0, 0)

// Function returns the loss of a class with a scalar output. Its inputs are the
// parameters; then Action, Base, U and V; then Reward, BaseReward, SlopeU, SlopeV
// and Curvature. All but the parameters have a row for each sample.
func (l Loss) Function(class *nets.Class) (*engine.Function, error) {
	weights := [labelCount]float64{l.Reward, l.BaseReward, l.SlopeU, l.SlopeV, l.Curvature}
	clips := [labelCount]float64{0, 0, l.SlopeClip, l.SlopeClip, l.CurvatureClip}
	invalid := func(x float64) bool { return !(x >= 0) || math.IsInf(x, 0) }
	if slices.ContainsFunc(append(weights[:], clips[:]...), invalid) || slices.Max(weights[:]) == 0 {
		return nil, fmt.Errorf("a loss needs finite weights and clips of 0 or more, and some weight, not %+v", l)
	}
	predict, err := Predictions(class)
	if err != nil {
		return nil, err
	}
	g := expr.New(predict.Dtype())
	inputs, total, rows := g.Arguments(predict), g.Zeros(), g.Axis("rows")
	for i, prediction := range g.Call(predict, inputs...) {
		label := g.Input(labelNames[i], rows)
		if inputs = append(inputs, label); weights[i] > 0 {
			total = total.Add(squaredError(prediction, label, clips[i]).Mul(weights[i]))
		}
	}
	return g.Function(inputs, total.Sum().Div(rows))
}

var labelNames = [labelCount]string{"reward", "base reward", "slope u", "slope v", "curvature"}

// squaredError is 0 where the label is absent.
func squaredError(prediction, label expr.Value, clip float64) expr.Value {
	square := expr.Select(label.Equal(label), prediction.Sub(label), 0).Square()
	if clip == 0 {
		return square
	}
	return expr.Select(square.Greater(clip*clip), clip*clip, square)
}

// Predictions returns the function that gives a model's five labels, from the
// inputs of Loss.Function that come before the labels.
func Predictions(class *nets.Class) (*engine.Function, error) {
	if class == nil || class.Function() == nil {
		return nil, errors.New("the model class is nil or empty")
	}
	if shape := class.Function().Outputs()[0]; shape.TotalSize() > 1 {
		return nil, fmt.Errorf("a reward model must have one output, not shape %v", shape)
	}
	scalar, err := class.Function().Sum()
	if err != nil {
		return nil, err
	}
	alongU, err := scalar.JVP(0)
	if err != nil {
		return nil, err
	}
	alongBoth, err := alongU.JVP(0)
	if err != nil {
		return nil, err
	}
	g := expr.New(scalar.Dtype())
	params, dim := g.Arguments(scalar)[1:], class.Dim()
	action, base, u, v := g.Input("action", dim), g.Input("base", dim), g.Input("u", dim), g.Input("v", dim)
	atBase := g.Call(alongBoth, slices.Concat([]expr.Value{base}, params, []expr.Value{u, v})...)
	reward := g.Call(scalar, slices.Concat([]expr.Value{action}, params)...)
	one, err := g.Function(append(params, action, base, u, v), append(reward, atBase...)...)
	if err != nil {
		return nil, err
	}
	return one.Batch(span(len(params), vectorCount)...)
}

// span returns so many positions, from the first on.
func span(first, count int) []int {
	positions := make([]int, count)
	for i := range positions {
		positions[i] = first + i
	}
	return positions
}
