package expr_test

import (
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/ops"
)

func TestAGorgoniaGraphIsCalledInAnExpression(t *testing.T) {
	v := must(ops.Input(G.NewGraph(), tensor.Float32, "v", 2))
	cubes := must(must(engine.Import(G.Nodes{v}, must(G.Sum(must(G.Cube(v)))))).Batch())
	g := expr.New(tensor.Float64)
	x := g.Input("x", g.Axis("batch"), g.Axis("time"), 2)
	gradient := expr.Grad(func(x value) value { return g.Call(cubes, x.Reshape(-1, 2))[0] }, x)
	expect(t, "the gradient", elements(must(evaluate(t, gradient, engine.Tensors{"x": counting(1, 2, 2)}))), floats{3, 12, 27, 48})
	g.Call(cubes, x)
	mentions(t, g.Err(), "gorgonia_test.go:", "input v", "(batch, time, 2)")
}

func TestAnExpressionIsCalledInAGorgoniaGraph(t *testing.T) {
	g := expr.New(tensor.Float64)
	x := g.Input("x", g.Axis("n"))
	f := must(g.Function([]value{x}, expr.Checkpoint(value.Exp, x.CumSum(0)).At(0, -1)))
	graph := G.NewGraph()
	v := must(ops.Input(graph, tensor.Float64, "v", 2))
	y := must(G.Square(must(f.Apply(v))[0]))
	program := must(engine.Compile(must(must(engine.Import(G.Nodes{v}, y)).Grad()), nil))
	expect(t, "the gradient", elements(must(program.Run(counting(2)))[0]), floats{2 * math.Exp(6), 2 * math.Exp(6)})
	if err := G.Let(v, counting(2)); err != nil {
		t.Fatal(err)
	}
	if err := G.NewTapeMachine(graph).RunAll(); err != nil {
		t.Fatal(err)
	}
	expect(t, "the tape machine's value", floats{y.Value().Data().(float64)}, floats{math.Exp(6)})
}
