package engine_test

import (
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/frontend/gorgon"
)

func TestBatchOfBatchHasTwoFreeLengths(t *testing.T) {
	f := layer(3, 2)
	values := normal(must(must(f.Batch()).Fix(40)), 1)
	x, w := values[0], values[1]
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		grid, pairs := must(engine.Compile(must(must(f.Batch(0)).Batch(0)), b)), must(engine.Compile(must(must(f.Batch(0)).Batch(1)), b))
		defer grid.Close()
		for _, size := range [][2]int{{2, 5}, {4, 1}, {1, 3}, {3, 5}} {
			outer, inner := size[0], size[1]
			got := must(grid.Run(dense(x[:outer*inner*3], outer, inner, 3), dense(w[:6], 2, 3)))[0]
			if !slices.Equal(got.Shape(), shape{outer, inner, 2}) {
				t.Fatalf("the shape is %v for %v", got.Shape(), size)
			}
			expect(t, "a grid of rows", must(gorgon.FloatsOf(got)), run(must(f.Batch(0)), nil, x[:outer*inner*3], w[:6])[0])
			var want []float64
			for weights := range slices.Chunk(w[:outer*6], 6) {
				want = append(want, run(must(f.Batch(0)), nil, x[:inner*3], weights)[0]...)
			}
			got = must(pairs.Run(dense(x[:inner*3], inner, 3), dense(w[:outer*6], outer, 2, 3)))[0]
			expect(t, "each row under each matrix", must(gorgon.FloatsOf(got)), want)
		}
	})
	twice := must(must(f.Batch(0)).Batch(0))
	if got := twice.Inputs()[0]; !slices.Equal(got, shape{engine.Rows, engine.Rows, 3}) {
		t.Errorf("the input has shape %v", []int(got))
	}
	thrice := must(runOn(must(twice.Batch(0)), nil, dense(x[:72], 2, 4, 3, 3), dense(w[:6], 2, 3)))
	expect(t, "three varying axes", thrice, run(must(f.Batch(0)), nil, x[:72], w[:6])[0])
	if got := must(must(must(twice.Fix(4)).Batch(0)).Fix(5)).Inputs()[0]; !slices.Equal(got, shape{5, 4, engine.Rows, 3}) {
		t.Errorf("a third batch has shape %v", []int(got))
	}
	_, err := runOn(must(must(f.Batch()).Batch()), nil, dense(x[:18], 2, 3, 3), dense(w[:24], 2, 2, 2, 3))
	mentions(t, err, "x1", "(2, 3, 2, 3)")
}

func TestAMeanHVPCanBeBatchedOverItsVectors(t *testing.T) {
	const rows, vectors = 5, 3
	f := layer(3, 2)
	sum, mean := must(must(must(f.Batch(0)).Sum()).HVP(1)), must(must(must(f.Batch(0)).Mean()).HVP(1))
	values := normal(must(must(f.Batch()).Fix(rows)), 2)
	x, w, v := values[0], values[1][:6], values[1][6:][:vectors*6]
	var want []float64
	for vector := range slices.Chunk(v, 6) {
		want = append(want, run(sum, nil, x, w, vector)[0]...)
	}
	args := []tensor.Tensor{dense(x, rows, 3), dense(w, 2, 3), dense(v, vectors, 2, 3)}
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		expect(t, "the products of the sum", must(runOn(must(sum.Batch(2)), b, args...)), want)
		got := must(runOn(must(mean.Batch(2)), b, args...))
		floats.Scale(2*rows, got)
		expect(t, "the products of the mean", got, want)
	})
	grid := must(must(must(f.Batch(0)).Batch(0)).Mean())
	expect(t, "a mean over two varying axes", must(runOn(grid, nil, dense(x[:12], 2, 2, 3), args[1])), []float64{floats.Sum(run(must(f.Batch(0)), nil, x[:12], w)[0]) / 8})
}

func TestPerExampleGradientsAddUpToTheBatchGradient(t *testing.T) {
	for name, c := range map[string]opCase{"conv": layerCases()["strided conv"], "product": opCases()["matrix product"]} {
		loss := must(c.underSine().Sum())
		each := must(must(loss.Grad(1)).Batch(0))
		args := normal(each, 3)
		want := run(must(must(must(loss.Batch(0)).Sum()).Grad(1)), nil, args...)[0]
		got := slices.Collect(slices.Chunk(run(each, nil, args...)[0], len(want)))
		expect(t, name+", the first example", got[0], run(must(loss.Grad(1)), nil, args[0][:len(args[0])/3], args[1])[0])
		floats.Add(got[0], floats.AddTo(got[1], got[1], got[2]))
		expect(t, name+", their sum", got[0], want)
	}
}

func TestApplyFixesTheRows(t *testing.T) {
	batched := must(layer(3, 2).Batch(0))
	applied := function(func(x G.Nodes) *G.Node { return must(batched.Apply(x...))[0] }, shape{3, 3}, shape{2, 3})
	args := normal(applied, 1)
	expect(t, "the rows", run(applied, nil, args...)[0], run(batched, nil, args...)[0])
	_, err := batched.Apply(inputs(tensor.Float64, shape{4, 2}, shape{2, 3})...)
	mentions(t, err, "x0", "(4, 3)", "(4, 2)")
}

func TestApplyDoesTheOutputsSharedWorkOnce(t *testing.T) {
	x := inputs(tensor.Float64, shape{2}, shape{2})
	next := must(G.Tanh(must(G.HadamardProd(x[0], x[1]))))
	loop := must(must(must(engine.Import(x, next, must(G.Square(next)))).Loop(9, 1, 0)).Batch(0))
	f := function(func(x G.Nodes) *G.Node {
		results := must(loop.Apply(x...))
		return must(G.Add(must(G.Sum(results[0])), must(G.Sum(results[1]))))
	}, shape{4, 2}, shape{2})
	for loops, g := range map[int]*engine.Function{1: f, 2: must(f.ValueAndGrad())} {
		if steps := must(engine.Compile(g, nil)).String(); strings.Count(steps, "loop of") != loops {
			t.Errorf("want %d loops in\n%s", loops, steps)
		}
	}
}

func TestApplyDoesNotKeepTheCallersSlice(t *testing.T) {
	x := inputs(tensor.Float64, shape{}, shape{})
	args := G.Nodes{x[0]}
	square := must(function(func(x G.Nodes) *G.Node { return must(G.Square(x[0])) }, shape{}).Apply(args...))[0]
	args[0] = x[1]
	expect(t, "the square of the first input", run(must(engine.Import(x, square)), nil, []float64{2}, []float64{3})[0], []float64{4})
}
