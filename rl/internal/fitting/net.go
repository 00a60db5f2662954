// Package fitting holds what the learners of the dynamics and of the policy share: nets
// within a loss, batches of real steps, and arrays on a back end.
package fitting

import (
	"math"
	"slices"

	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/nets"
)

// Adam has a shorter memory of the mean square than is usual, since each round changes the loss.
func Adam() trainer.Rule { return trainer.Adam{Betas: [2]float64{0.9, 0.99}} }

// Weights is inputs of a graph, and how each starts and is trained.
type Weights struct {
	Inputs []*ir.Node
	Params []trainer.Param
}

// Join lists the weights of all the parts.
func Join(parts ...Weights) (all Weights) {
	for _, part := range parts {
		all.Inputs, all.Params = append(all.Inputs, part.Inputs...), append(all.Params, part.Params...)
	}
	return all
}

// Net is a model whose parameters are inputs of a graph. The graph keeps any error.
type Net struct {
	Weights
	b *ir.Builder
	f *ir.Func
}

func newNet(b *ir.Builder, params []trainer.Param, f *ir.Func, err error) Net {
	if err != nil {
		b.Fail(err)
		return Net{b: b}
	}
	return Net{Weights{b.InputsLike(f.Inputs()[1:], ""), params}, b, f}
}

// NewNet adds the parameters of a class to a graph.
func NewNet(b *ir.Builder, class *nets.Class) Net {
	var params []trainer.Param
	for _, p := range class.Params() {
		params = append(params, trainer.Param{Spread: p.Spread, Radius: p.Radius, NonPositive: p.NonPositive})
	}
	f, err := (*ir.Func)(class.Function()).Specialize(1, b.DType())
	return newNet(b, params, f, err)
}

// quiet shrinks the last weights of a new net, so that its outputs start near 0.
const quiet = 0.01

// firstRate scales the rate of a first layer. Each weight moves by about the rate, and a wide
// observation's coordinates move together, so past some number their effects would only add up.
func firstRate(inputs int) float64 {
	const mostInputs = 128
	return min(1, mostInputs/float64(inputs))
}

// Dense adds a fully connected net with biases.
func Dense(b *ir.Builder, net nets.Net) Net {
	class, err := net.Class()
	if err != nil {
		return newNet(b, nil, nil, err)
	}
	n := NewNet(b, class)
	if n.f != nil {
		n.Params[0].RateScale = firstRate(net.Dim)
		n.Params[len(n.Params)-2].Spread *= quiet
	}
	return n
}

// Normalized adds a SiLU net with one output, and layer normalisation (Ba, Kiros and Hinton,
// 2016) before each activation. That keeps the output bounded far from the data.
func Normalized(b *ir.Builder, inputs int, hidden []int) Net {
	const epsilon = 1e-3
	g := ir.NewBuilder(b.DType())
	args := []*ir.Node{g.Input("x", ir.ShapeOf(inputs))}
	x := g.Reshape(args[0], ir.ShapeOf(inputs, 1))
	var params []trainer.Param
	for layer, width := range append(slices.Clip(hidden), 1) {
		weight, bias := g.Input("weight", ir.ShapeOf(width, inputs)), g.Input("bias", ir.ShapeOf(width, 1))
		deviation, biasDeviation := 1/math.Sqrt(float64(inputs)), 1.0 // without biases, the net would not see the length of x
		if x = g.Add(g.MatMul(weight, x, false, false), bias); layer < len(hidden) {
			x = g.Normalize(x, epsilon, 0)
			x = g.Mul(x, g.Apply(ir.Sigmoid, x))
		} else {
			deviation, biasDeviation = quiet*deviation, 0
		}
		args, params, inputs = append(args, weight, bias), append(params, trainer.Param{Spread: deviation}, trainer.Param{Spread: biasDeviation}), width
	}
	params[0].RateScale = firstRate(int(args[0].Shape.Size()))
	f, err := g.Func(args, []*ir.Node{g.Reshape(x, nil)})
	return newNet(b, params, f, err)
}

// Apply evaluates the net on a vector, or on each column of a matrix.
func (n Net) Apply(x *ir.Node) *ir.Node {
	if n.b.Err() != nil {
		return n.b.Fail(n.b.Err())
	}
	args := append([]*ir.Node{x}, n.Inputs...)
	if len(x.Shape) == 1 {
		return n.b.Call(n.f, args...)[0]
	}
	return n.b.MapColumns(n.f, args, ir.Marks(len(args), 0), x.Shape[1])[0]
}
