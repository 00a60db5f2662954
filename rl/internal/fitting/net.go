// Package fitting holds what the learners of the dynamics and of the policy share: nets
// within a loss, batches of real steps, and arrays on a back end.
//
// Throughout, a batch is a matrix with a sample in each column. A state of three numbers then
// fills the processor's vectors as well as a wide one.
package fitting

import (
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/nets"
)

// Adam has a shorter memory of the mean square than is usual, since each round changes the loss.
func Adam() trainer.Rule { return trainer.Adam{Betas: [2]float64{0.9, 0.99}} }

// Weights is inputs of a graph, and how each starts and is trained.
type Weights struct {
	Inputs []expr.Value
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
	f *engine.Function
}

// NewNet adds the parameters of a class to a graph.
func NewNet(g *expr.Graph, class *nets.Class) Net {
	var params []trainer.Param
	for _, p := range class.Params() {
		params = append(params, trainer.Param{Spread: p.Spread, Radius: p.Radius, NonPositive: p.NonPositive})
	}
	return Net{Weights{g.Arguments(class.Function())[1:], params}, class.Function()}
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
func Dense(g *expr.Graph, net nets.Net) Net {
	class, err := net.Class()
	if err != nil {
		g.Fail(err)
		return Net{}
	}
	n := NewNet(g, class)
	n.Params[0].RateScale = firstRate(net.Dim)
	n.Params[len(n.Params)-2].Spread *= quiet
	return n
}

// Normalized adds a SiLU net with one output, and layer normalisation (Ba, Kiros and Hinton,
// 2016) before each activation. That keeps the output bounded far from the data.
func Normalized(outer *expr.Graph, inputs int, hidden []int) Net {
	const epsilon = 1e-3
	g := expr.New(outer.Dtype())
	x := g.Input("x", inputs)
	args, params := []expr.Value{x}, []trainer.Param(nil)
	for layer, width := range append(slices.Clip(hidden), 1) {
		weight, bias := g.Input(fmt.Sprint(layer, ".weight"), width, x.Len(0)), g.Input(fmt.Sprint(layer, ".bias"), width)
		deviation, biasDeviation := 1/math.Sqrt(float64(x.Len(0))), 1.0 // without biases, the net would not see the length of x
		if x = weight.MatMul(x).Add(bias); layer < len(hidden) {
			x = nn.LayerNorm(nn.Root(g), x, nn.NoAffine, nn.Epsilon(epsilon)).SiLU()
		} else {
			deviation, biasDeviation = quiet*deviation, 0
		}
		args, params = append(args, weight, bias), append(params, trainer.Param{Spread: deviation}, trainer.Param{Spread: biasDeviation})
	}
	params[0].RateScale = firstRate(inputs)
	f, err := g.Function(args, x.Reshape())
	if err != nil {
		outer.Fail(err)
		return Net{}
	}
	return Net{Weights{outer.Arguments(f)[1:], params}, f}
}

// With returns the same net on other parameters.
func (n Net) With(params []expr.Value) Net { return Net{Weights{params, n.Params}, n.f} }

// Apply evaluates the net on each column of a matrix.
func (n Net) Apply(x expr.Value) expr.Value { return Columns(n.f, []expr.Value{x}, n.Inputs...) }

// Columns calls a function of vectors, and then of some shared values, on each column of the matrices.
func Columns(f *engine.Function, matrices []expr.Value, shared ...expr.Value) expr.Value {
	g := matrices[0].Graph()
	return expr.MapLast(func(vectors ...expr.Value) expr.Value {
		return g.Call(f, slices.Concat(vectors, shared)...)[0]
	}, matrices[0], matrices[1:]...)
}

// Column returns a constant that is the same in every column.
func Column(g *expr.Graph, values []float64) expr.Value {
	if slices.Min(values) == slices.Max(values) {
		return g.Full(values[0])
	}
	return g.Vector(values...).Unsqueeze(1)
}

// SideBySide turns a stack of matrices into one matrix with all their columns.
func SideBySide(stack expr.Value) expr.Value { return stack.Transpose(0, 1).Flatten(1) }
