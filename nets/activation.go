package nets

import (
	"fmt"
	"maps"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/violin/violin/engine/ops"
)

// Activation names the nonlinearity of a net. The zero value means Tanh.
type Activation string

// The activations. LeakyReLU has the slope 0.01 below zero.
const (
	Tanh      Activation = "tanh"
	Sigmoid   Activation = "sigmoid"
	Softplus  Activation = "softplus"
	Sin       Activation = "sin"
	Cos       Activation = "cos"
	Square    Activation = "square"
	ReLU      Activation = "relu"
	LeakyReLU Activation = "leaky-relu"
	GELU      Activation = "gelu"
	SiLU      Activation = "silu"
)

var activations = map[Activation]func(*gorgonia.Node) (*gorgonia.Node, error){
	Tanh: gorgonia.Tanh, Sigmoid: gorgonia.Sigmoid, Softplus: gorgonia.Softplus, Sin: gorgonia.Sin, Cos: gorgonia.Cos,
	Square: gorgonia.Square, GELU: ops.GELU, SiLU: ops.SiLU,
	ReLU:      func(x *gorgonia.Node) (*gorgonia.Node, error) { return ops.LeakyReLU(x, 0) },
	LeakyReLU: func(x *gorgonia.Node) (*gorgonia.Node, error) { return ops.LeakyReLU(x, 0.01) },
}

// Activations returns the known activations in alphabetical order.
func Activations() []Activation { return slices.Sorted(maps.Keys(activations)) }

func (a Activation) apply(x *gorgonia.Node) (*gorgonia.Node, error) {
	if a == "" {
		a = Tanh
	}
	if activations[a] == nil {
		return nil, fmt.Errorf("unknown activation %q; choose from %v", a, Activations())
	}
	return activations[a](x)
}
