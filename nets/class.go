// Package nets defines model classes, from Gorgonia graphs or from the engine's models.
package nets

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/sys/tensors"
)

// Class is a set of models: one function, and the values that its parameters may take.
type Class struct {
	function *engine.Function
	params   []Param
}

// Param describes one parameter of a class.
type Param struct {
	// Node is the parameter's input node.
	Node *gorgonia.Node
	// Spread is the standard deviation of its random starting values. With 0 it starts at
	// the value that Node holds, or else at zeros.
	Spread float64
	// Radius, unless it is 0, bounds the L1 norm along its last axis.
	Radius float64
	// NonPositive keeps every element at or below 0.
	NonPositive bool
}

// NewClass returns the class of a user's graph, which computes the output for one
// input vector. The engine derives everything else, batches included. The output must
// use every parameter.
func NewClass(input, output *gorgonia.Node, params ...Param) (*Class, error) {
	nodes := []*gorgonia.Node{input}
	for _, p := range params {
		nodes = append(nodes, p.Node)
	}
	f, err := engine.Import(nodes, output)
	if err != nil {
		return nil, err
	}
	if shape := f.Inputs()[0]; len(shape) != 1 {
		return nil, fmt.Errorf("the input %s must be a vector, not of shape %v", input.Name(), shape)
	}
	if len(params) == 0 {
		return nil, errors.New("a model class needs at least one parameter")
	}
	used := f.UsedInputs()[1:]
	for i, p := range params {
		if !used[i] {
			return nil, fmt.Errorf("the output does not use parameter %s, which could never be trained", p.Node.Name())
		}
		if !(p.Spread >= 0 && p.Radius >= 0) || math.IsInf(p.Spread+p.Radius, 0) {
			return nil, fmt.Errorf("parameter %s needs a finite spread and radius of 0 or more, not %v and %v", p.Node.Name(), p.Spread, p.Radius)
		}
	}
	return &Class{f, slices.Clone(params)}, nil
}

// then returns the class whose output is what change makes of this one's.
func (c *Class) then(change func(output expr.Value) expr.Value) (*Class, error) {
	g := expr.New(c.function.Dtype())
	args := g.Arguments(c.function)
	f, err := g.Function(args, change(g.Call(c.function, args...)[0]))
	return &Class{f, c.params}, err
}

// Function returns the function of the input and then the parameters.
func (c *Class) Function() *engine.Function { return c.function }

// Params returns the parameters in order.
func (c *Class) Params() []Param { return slices.Clone(c.params) }

// Dim returns the length of the input.
func (c *Class) Dim() int { return c.function.Inputs()[0][0] }

// Start returns the member whose parameters are the values that their nodes hold, or zeros. For
// a class from [ClassOf], those are the model's weights.
func (c *Class) Start() (Model, error) {
	if c == nil || c.function == nil {
		return Model{}, errors.New("the model class is nil or empty")
	}
	m := Model{Class: c}
	for i, shape := range c.function.Inputs()[1:] {
		values := make([]float64, max(shape.TotalSize(), 1))
		if held := c.params[i].Node.Value(); held != nil {
			elements, err := tensors.Values(held)
			if err != nil {
				return Model{}, fmt.Errorf("parameter %s: %w", c.params[i].Node.Name(), err)
			}
			copy(values, elements)
		}
		m.Values = append(m.Values, values)
	}
	return m, nil
}

// Model is one member of a class.
type Model struct {
	Class *Class
	// Values holds the elements of each parameter, in row-major order.
	Values [][]float64
}

// Check returns an error unless the values fit the class.
func (m Model) Check() error {
	if m.Class == nil || m.Class.function == nil {
		return errors.New("the model has no class")
	}
	if len(m.Values) != len(m.Class.params) {
		return fmt.Errorf("the class has %d parameters, but the model has %d", len(m.Class.params), len(m.Values))
	}
	for i, p := range m.Class.params {
		if shape := m.Class.function.Inputs()[i+1]; max(shape.TotalSize(), 1) != len(m.Values[i]) {
			return fmt.Errorf("parameter %s has shape %v, but the model has %d values for it", p.Node.Name(), shape, len(m.Values[i]))
		}
	}
	return nil
}
