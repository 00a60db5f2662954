package train

import (
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
)

// graph is a function of a class's parameters and of rows of data, being built.
type graph struct {
	*expr.Graph
	params []expr.Value
	// given holds an input for each field that has been asked for, a matrix of rows.
	given     [fieldCount]expr.Value
	predicted [fieldCount]expr.Value
}

// directionsFor returns the fields from which the labels are predicted.
func directionsFor(labels []field) []field {
	switch {
	case slices.Contains(labels, curvature):
		return []field{inputs, alongU, alongV}
	case slices.Contains(labels, slope):
		return []field{inputs, alongU}
	}
	return []field{inputs}
}

// predict derives the labels, which are in order, from a class's function. Its
// inputs so far are the parameters and directionsFor(labels).
func predict(net *engine.Function, labels []field) (*graph, error) {
	one, err := predictOne(net, labels)
	if err != nil {
		return nil, err
	}
	all, err := one.Batch(positions(len(one.Inputs()))[len(net.Inputs())-1:]...)
	if err != nil {
		return nil, err
	}
	g := &graph{Graph: expr.New(net.Dtype())}
	g.params = g.Arguments(net)[1:]
	for _, f := range directionsFor(labels) {
		g.add(f, f.String(), net.Inputs()[0][0])
	}
	for i, rows := range g.Call(all, g.inputs()...) {
		g.predicted[labels[i]] = rows.Reshape(g.rows(), -1)
	}
	return g, g.Err()
}

func (g *graph) rows() int { return g.Axis("rows") }

// add makes the input of a field.
func (g *graph) add(f field, name string, width int) expr.Value {
	g.given[f] = g.Input(name, g.rows(), width)
	return g.given[f]
}

func (g *graph) inputs() []expr.Value {
	return slices.DeleteFunc(slices.Concat(g.params, g.given[:]), func(v expr.Value) bool { return v.Graph() == nil })
}

// predictOne gives the labels of one point. What they have in common is built only once.
func predictOne(net *engine.Function, labels []field) (*engine.Function, error) {
	g := expr.New(net.Dtype())
	params := g.Arguments(net)[1:]
	var vectors, outputs []expr.Value
	for _, f := range directionsFor(labels) {
		vectors = append(vectors, g.Input(f.String(), net.Inputs()[0]...))
	}
	for _, f := range labels {
		derived, directions, err := net, 0, error(nil)
		switch {
		case f == gradient && net.Outputs()[0].TotalSize() <= 1:
			derived, err = derived.Grad(0)
		case f == gradient:
			derived, err = derived.Jacobian(0)
		case f == slope:
			derived, err = derived.JVP(0)
			directions = 1
		case f == curvature:
			derived, err = derived.Curvature(0)
			directions = 2
		case f == laplacian:
			derived, err = derived.Laplacian(0)
		}
		if err != nil {
			return nil, err
		}
		results := g.Call(derived, slices.Concat(vectors[:1], params, vectors[1:1+directions])...)
		outputs = append(outputs, results[len(results)-1])
	}
	return g.Function(slices.Concat(params, vectors), outputs...)
}
