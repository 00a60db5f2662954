package rl

import (
	"math"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/nets"
)

// graph builds the Gorgonia graphs of the built-in tasks, and stops at the first error.
type graph struct {
	*gorgonia.ExprGraph
	err error
}

func newGraph() *graph { return &graph{ExprGraph: gorgonia.NewGraph()} }

func (g *graph) input(name string, shape ...int) (n *gorgonia.Node) {
	if g.err == nil {
		n, g.err = ops.Input(g.ExprGraph, tensor.Float64, name, shape...)
	}
	return n
}

func (g *graph) unary(op func(x *gorgonia.Node) (*gorgonia.Node, error), x *gorgonia.Node) (n *gorgonia.Node) {
	if g.err == nil {
		n, g.err = op(x)
	}
	return n
}

func (g *graph) binary(op func(x, y *gorgonia.Node) (*gorgonia.Node, error), x, y *gorgonia.Node) *gorgonia.Node {
	return g.unary(func(x *gorgonia.Node) (*gorgonia.Node, error) { return op(x, y) }, x)
}

func (g *graph) slice(x *gorgonia.Node, start, stop int) *gorgonia.Node {
	return g.unary(func(x *gorgonia.Node) (*gorgonia.Node, error) { return ops.Slice(x, 0, start, stop, 1) }, x)
}

// class returns the models whose parameters are the matrices.
func (g *graph) class(input, output *gorgonia.Node, matrices ...*gorgonia.Node) (class *nets.Class) {
	if g.err != nil {
		return nil
	}
	var params []nets.Param
	for _, m := range matrices {
		params = append(params, nets.Param{Node: m, Spread: 1 / math.Sqrt(float64(m.Shape()[1]))})
	}
	class, g.err = nets.NewClass(input, output, params...)
	return class
}

// term is a weight times the squared norm of a vector.
type term struct {
	weight float64
	vector *gorgonia.Node
}

// cost returns minus the sum of the terms, as a function of the inputs.
func (g *graph) cost(inputs []*gorgonia.Node, terms ...term) (reward *engine.Function) {
	total := gorgonia.NewConstant(0.0)
	for _, t := range terms {
		norm := g.unary(func(x *gorgonia.Node) (*gorgonia.Node, error) { return gorgonia.Sum(x) }, g.unary(gorgonia.Square, t.vector))
		total = g.binary(gorgonia.Add, g.binary(gorgonia.Mul, norm, gorgonia.NewConstant(-t.weight)), total)
	}
	if g.err == nil {
		reward, g.err = engine.Import(inputs, total)
	}
	return reward
}
