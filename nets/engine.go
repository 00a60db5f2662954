package nets

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/ops"
)

// ClassOf returns the class of one output of a model, in evaluation mode. The output must
// need exactly one input, of real numbers.
//
// The class computes one example, so any axis of rows is dropped, and what then has several axes
// is flattened to a vector. Its parameters are the trainable ones that the output uses, and they
// start at their present values. Frozen parameters and statistics become constants. The class
// keeps copies of them all: [Model.CopyTo] gives the model what was learned.
func ClassOf(model *engine.Model, output string) (*Class, error) {
	f, err := model.Evaluation().Function(output)
	if err == nil {
		f, err = f.Unbatch()
	}
	if err != nil {
		return nil, err
	}
	params := model.Params()
	if names := f.InputNames()[len(params):]; len(names) != 1 {
		return nil, fmt.Errorf("a model class has one input, but output %q needs %q", output, names)
	}
	if shape := f.Inputs()[len(params)]; slices.Contains(shape, engine.Rows) {
		return nil, fmt.Errorf("a model class needs an input of fixed length, but an axis of %q varies beside its rows", f.InputNames()[len(params)])
	}
	g := expr.New(model.Dtype())
	args, used := g.Arguments(f), f.UsedInputs()
	inputs := []expr.Value{g.Input(f.InputNames()[len(params)], max(f.Inputs()[len(params)].TotalSize(), 1))}
	args[len(params)] = inputs[0].Reshape(f.Inputs()[len(params)]...)
	starts := []*tensor.Dense{nil}
	for i, p := range params {
		value, err := p.Value.Read()
		switch {
		case err != nil:
			return nil, fmt.Errorf("parameter %s: %w", p.Name, err)
		case !used[i]:
		case p.Trainable():
			inputs, starts = append(inputs, args[i]), append(starts, value)
		default:
			args[i] = g.Const(value)
		}
	}
	y := g.Call(f, args...)[0]
	if g.Err() == nil && y.Dtype() != g.Dtype() {
		return nil, fmt.Errorf("output %q is of type %v, and so has no derivative to learn by", output, y.Dtype())
	} else if y.Rank() > 1 {
		y = y.Flatten(0)
	}
	if f, err = g.Function(inputs, y); err != nil {
		return nil, err
	}
	return startingAt(f, starts)
}

// startingAt returns the class of a function of the input and the parameters, whose nodes hold the starts.
func startingAt(f *engine.Function, starts []*tensor.Dense) (_ *Class, err error) {
	graph, names := gorgonia.NewGraph(), f.InputNames()
	nodes, params := make(gorgonia.Nodes, len(starts)), make([]Param, len(starts))
	for i, shape := range f.Inputs() {
		if nodes[i], err = ops.Input(graph, f.Dtype(), names[i], shape...); err != nil {
			return nil, err
		}
		switch params[i].Node = nodes[i]; {
		case i == 0:
		case len(shape) == 0:
			err = gorgonia.Let(nodes[i], starts[i].ScalarValue())
		default:
			err = gorgonia.Let(nodes[i], starts[i])
		}
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", names[i], err)
		}
	}
	outputs, err := f.Apply(nodes...)
	if err != nil {
		return nil, err
	}
	return NewClass(nodes[0], outputs[0], params[1:]...)
}

// CopyTo sets the parameters of a model, by name, to the values of m. It undoes [ClassOf].
func (m Model) CopyTo(model *engine.Model) error {
	if err := m.Check(); err != nil {
		return err
	}
	arrays := make([]*engine.Array, len(m.Values))
	for i, shape := range m.Class.function.Inputs()[1:] {
		name := m.Class.params[i].Node.Name()
		array, err := model.Param(name)
		if err != nil {
			return err
		}
		if arrays[i] = array; !slices.Equal(array.Shape(), shape) {
			return fmt.Errorf("parameter %s has shape %v in the class, but %v in the model", name, shape, array.Shape())
		}
	}
	for i, array := range arrays {
		if err := array.Fill(func(j int) float64 { return m.Values[i][j] }); err != nil {
			return err
		}
	}
	return nil
}

// Engine returns a copy of m as the engine's model, which can be saved, measured and exported.
// It maps rows of "input" to rows of "output".
func (m Model) Engine() (*engine.Model, error) {
	if err := m.Check(); err != nil {
		return nil, err
	}
	y := m.formula("input", nil)
	return y.Graph().Model(expr.Outputs{"output": y})
}

// formula returns the outputs for rows of the named input, in a new graph. tied is as in Net.
func (m Model) formula(input string, tied map[string]string) expr.Value {
	f := m.Class.function
	g := expr.New(f.Dtype())
	var params []expr.Value
	for i, shape := range f.Inputs()[1:] {
		params = append(params, g.Param(m.Class.params[i].Node.Name(), func(_ *rand.Rand, j int) float64 { return m.Values[i][j] }, shape...))
	}
	for _, alias := range slices.Sorted(maps.Keys(tied)) {
		original, _ := g.Lookup(tied[alias]) // Net.Class has checked it
		g.Alias(original, alias)
	}
	one := func(x ...expr.Value) expr.Value { return g.Call(f, slices.Concat(x, params)...)[0] }
	return expr.Map(one, g.Input(input, g.Axis("rows"), m.Class.Dim()))
}

// Engine is [Model.Engine] for a net, with the parameters and shapes of its file: "output" has a
// column for each output, even for one. A classifier has "logits" and "probabilities" instead,
// each with a column for every class, and "class", the place in Classes of the most probable.
func (f Fitted) Engine() (*engine.Model, error) {
	f.Net.Outputs = max(f.Net.Outputs, 1)
	m, err := f.Model()
	if err != nil {
		return nil, err
	}
	y := m.formula("input", f.Net.Tied)
	if f.Classes == nil {
		return y.Graph().Model(expr.Outputs{"output": y})
	}
	if f.Net.Outputs == 1 { // the log-odds of the second class
		y = y.Pad(1, 1, 0, 0)
	}
	return y.Graph().Model(expr.Outputs{"logits": y, "probabilities": y.Softmax(1), "class": y.ArgMax(1)})
}

// Engine is [Model.Engine] for the policy without noise. It maps rows of "observation" to rows
// of "action", which are within the bounds, and whole numbers where they are discrete.
func (p Policy) Engine() (*engine.Model, error) {
	m, err := p.Mean()
	if err != nil {
		return nil, err
	}
	if p.Class != nil {
		p.Net = Net{}
	}
	action := m.formula("observation", p.Net.Tied)
	return action.Graph().Model(expr.Outputs{"action": action})
}

// PolicyOf returns the policy whose net is the [ClassOf] one output of a model, with its present
// weights. It has no bounds or noise until you set them.
func PolicyOf(model *engine.Model, output string) (Policy, error) {
	class, err := ClassOf(model, output)
	if err != nil {
		return Policy{}, err
	}
	start, err := class.Start()
	return Policy{Class: class, Values: start.Values}, err
}
