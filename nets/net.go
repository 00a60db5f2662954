package nets

import (
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/ops"
)

// Net describes a fully connected net. With one hidden layer it is the two-layer
// net w2 . activation(W1 a), and with none it is linear.
type Net struct {
	// Dim is the length of the input.
	Dim int
	// Hidden lists the widths of the hidden layers.
	Hidden []int
	// Outputs is the length of the output; 0 gives a scalar.
	Outputs    int
	Activation Activation
	Bias       bool
	// Radius bounds the L1 norm of each row of weights before the last layer, and
	// OutputRadius those of the last layer. 0 means no bound. Setting both to 1
	// gives the class of the paper's Theorem C.6.
	Radius, OutputRadius float64
	// Concave keeps the net concave in its input, by keeping the output weights at
	// or below 0. It needs one hidden layer and a convex activation.
	Concave bool
	// Float64 selects float64 instead of float32.
	Float64 bool
	// OutputActivation, unless it is empty, follows the last layer.
	OutputActivation Activation
	// Unbiased lists the layers, counted from 0, that have no bias although Bias is set.
	Unbiased []int
	// Tied maps the name of a weight or bias, such as 4.weight, to that of the one in an
	// earlier layer which stands for it. The class has only the earlier as a parameter.
	Tied map[string]string
}

func weightName(layer int) string { return fmt.Sprint(2*layer, ".weight") }
func biasName(layer int) string   { return fmt.Sprint(2*layer, ".bias") }

func (n Net) hasBias(layer int) bool { return n.Bias && !slices.Contains(n.Unbiased, layer) }

// names returns those of the weights and biases in order, tied ones included.
func (n Net) names() (names []string) {
	for layer := range len(n.Hidden) + 1 {
		if names = append(names, weightName(layer)); n.hasBias(layer) {
			names = append(names, biasName(layer))
		}
	}
	return names
}

// Class builds the net's graph. Its parameters are each layer's weights and then
// its bias, named as in PyTorch: 0.weight, 0.bias, 2.weight and so on.
func (n Net) Class() (*Class, error) {
	if n.Dim < 1 || n.Outputs < 0 || slices.ContainsFunc(n.Hidden, func(width int) bool { return width < 1 }) {
		return nil, fmt.Errorf("a net needs positive sizes, not dim %d, widths %v and %d outputs", n.Dim, n.Hidden, n.Outputs)
	}
	if convex := []Activation{Softplus, Square, ReLU, LeakyReLU}; n.Concave && (len(n.Hidden) != 1 || !slices.Contains(convex, n.Activation) || !n.OutputActivation.isNone()) {
		return nil, fmt.Errorf("a concave net needs one hidden layer, no output activation and one of the activations %v", convex)
	}
	for name := range n.Tied {
		if !slices.Contains(n.names(), name) {
			return nil, fmt.Errorf("the net has no %s to tie", name)
		}
	}
	dtype := tensor.Float32
	if n.Float64 {
		dtype = tensor.Float64
	}
	input, err := ops.Input(gorgonia.NewGraph(), dtype, "a", n.Dim)
	if err != nil {
		return nil, err
	}
	x, params := input, []Param(nil)
	for layer := range len(n.Hidden) + 1 {
		if x, params, err = n.layer(layer, x, params); err != nil {
			return nil, err
		}
	}
	return NewClass(input, x, params...)
}

// layer adds its own parameters to those of the earlier layers.
func (n Net) layer(index int, x *gorgonia.Node, params []Param) (*gorgonia.Node, []Param, error) {
	parameter := func(p Param, name string, shape ...int) (node *gorgonia.Node, err error) {
		original, tied := n.Tied[name]
		if !tied {
			p.Node, err = ops.Input(x.Graph(), x.Dtype(), name, shape...)
			params = append(params, p)
			return p.Node, err
		}
		for _, earlier := range params {
			if earlier.Node.Name() == original && slices.Equal(earlier.Node.Shape(), shape) {
				return earlier.Node, nil
			}
		}
		return nil, fmt.Errorf("%s is tied to %s, which is no earlier parameter of shape %v", name, original, shape)
	}
	fanIn, last := x.Shape()[0], index == len(n.Hidden)
	weight := Param{Spread: 1 / math.Sqrt(float64(fanIn)), Radius: n.Radius}
	var units []int
	if last {
		weight.Radius, weight.NonPositive = n.OutputRadius, n.Concave
		if n.Outputs > 0 {
			units = []int{n.Outputs}
		}
	} else {
		units = []int{n.Hidden[index]}
	}
	w, err := parameter(weight, weightName(index), append(units, fanIn)...)
	if err != nil {
		return nil, nil, err
	}
	y, err := gorgonia.Mul(w, x)
	if err != nil {
		return nil, nil, err
	}
	if n.hasBias(index) {
		b, err := parameter(Param{}, biasName(index), units...)
		if err != nil {
			return nil, nil, err
		}
		if y, err = gorgonia.Add(y, b); err != nil {
			return nil, nil, err
		}
	}
	if last {
		y, err = n.OutputActivation.applyToOutput(y)
	} else {
		y, err = n.Activation.apply(y)
	}
	return y, params, err
}
