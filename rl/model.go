package rl

import (
	"fmt"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
)

// RewardOf returns one output of a model, at its present weights, as a reward for [Settings].
// inputs names those of the model that take the observation, the action and, if there is a
// third, the next observation. Any axis of rows is dropped.
//
// For a model of the dynamics use nets.ClassOf, and for a policy nets.PolicyOf.
func RewardOf(model *engine.Model, output string, inputs ...string) (*engine.Function, error) {
	f, err := model.Evaluation().Function(output)
	if err == nil {
		f, err = f.Unbatch()
	}
	if err != nil {
		return nil, err
	}
	g, ports := expr.New(model.Dtype()), model.Inputs()
	given, named := make([]expr.Value, len(inputs)), map[string]expr.Value{}
	for i, name := range inputs {
		at := slices.IndexFunc(ports, func(p engine.Port) bool { return p.Name == name })
		if at < 0 {
			return nil, fmt.Errorf("the model has no input %q", name)
		}
		shape := slices.DeleteFunc(ports[at].Shape.Clone(), func(length int) bool { return length == engine.Rows })
		given[i] = g.Input(name, max(shape.TotalSize(), 1))
		named[name] = given[i].Reshape(shape...)
	}
	for _, p := range model.Params() {
		value, err := p.Value.Read()
		if err != nil {
			return nil, fmt.Errorf("parameter %s: %w", p.Name, err)
		}
		named[p.Name] = g.Const(value)
	}
	var args []expr.Value
	for _, name := range f.InputNames() {
		arg, known := named[name]
		if !known {
			return nil, fmt.Errorf("output %q needs the input %q, which is not among %q", output, name, inputs)
		}
		args = append(args, arg)
	}
	return g.Function(given, g.Call(f, args...)[0].Float())
}
