package learn

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/gorgonia"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/nets"
)

// family is the members of a list of models that share a class. They are computed
// together, with each parameter stacked along a leading axis.
type family struct {
	class   *nets.Class
	members []int
}

func familiesOf(models []nets.Model) ([]family, error) {
	if len(models) == 0 {
		return nil, errors.New("the list of models is empty")
	}
	var families []family
	for i, m := range models {
		if err := m.Check(); err != nil {
			return nil, fmt.Errorf("model %d: %w", i, err)
		}
		if first := models[0].Class; m.Class.Dim() != first.Dim() || m.Class.Function().Dtype() != first.Function().Dtype() {
			return nil, fmt.Errorf("model %d has another input length or type than model 0", i)
		}
		at := slices.IndexFunc(families, func(f family) bool { return f.class == m.Class })
		if at < 0 {
			at, families = len(families), append(families, family{class: m.Class})
		}
		families[at].members = append(families[at].members, i)
	}
	return families, nil
}

func (f family) stack(models []nets.Model) [][]float64 {
	stacked := make([][]float64, len(f.class.Params()))
	for p := range stacked {
		stacked[p] = make([]float64, 0, len(f.members)*len(models[f.members[0]].Values[p]))
		for _, i := range f.members {
			stacked[p] = append(stacked[p], models[i].Values[p]...)
		}
	}
	return stacked
}

// over applies a function for every member. Its inputs from first on begin with the
// parameters, which the result takes stacked.
func (f family) over(one *engine.Function, first int) (*engine.Function, error) {
	all, err := one.Batch(span(first, len(f.class.Params()))...)
	if err != nil {
		return nil, err
	}
	return all.Fix(len(f.members))
}

// mixture returns the class of weighted sums of the members. Its parameters are
// each family's stacked parameters and then its weights.
func mixture(families []family) (*nets.Class, error) {
	g := expr.New(families[0].class.Function().Dtype())
	inputs, total := g.Arguments(families[0].class.Function())[:1], g.Zeros()
	for i, f := range families {
		all, err := f.over(f.class.Function(), 1)
		if err != nil {
			return nil, err
		}
		stacked, weights := g.Arguments(all)[1:], g.Input(fmt.Sprint("weights ", i), len(f.members))
		results := g.Call(all, slices.Concat(inputs[:1], stacked)...)[0]
		inputs, total = append(slices.Concat(inputs, stacked), weights), total.Add(weights.Mul(results.Reshape(len(f.members))).Sum())
	}
	f, err := g.Function(inputs, total)
	if err != nil {
		return nil, err
	}
	graph, names := gorgonia.NewGraph(), f.InputNames()
	nodes, params := make(gorgonia.Nodes, len(inputs)), make([]nets.Param, len(inputs))
	for i, shape := range f.Inputs() {
		if nodes[i], err = ops.Input(graph, f.Dtype(), fmt.Sprint(i, ":", names[i]), shape...); err != nil {
			return nil, err
		}
		params[i].Node = nodes[i]
	}
	outputs, err := f.Apply(nodes...)
	if err != nil {
		return nil, err
	}
	return nets.NewClass(nodes[0], outputs[0], params[1:]...)
}
