package engine_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/numtest"
)

func ones(n int) []float64 { return slices.Repeat([]float64{1}, n) }

func dropout(n int) *engine.Function {
	return function(func(x G.Nodes) *G.Node { return must(G.Dropout(x[0], 0.5)) }, shape{n})
}

// The first outputs of SplitMix64 from the seed 1234567, as in its reference code.
func TestDrawsAreSplitMix64(t *testing.T) {
	for i, bits := range []uint64{6457827717110365317, 3203168211198807973, 9817491932198370423} {
		if got, want := ir.Uniform(1234567, i), (float64(bits>>41)+0.5)/(1<<23); got != want {
			t.Errorf("draw %d is %v, want %v", i, got, want)
		}
	}
}

func TestRandomNodesHaveTheirDistributions(t *testing.T) {
	const n = 40000
	for name, c := range map[string]struct {
		draw           func(x *G.Node) *G.Node
		mean, variance float64
	}{
		"uniform":  {func(x *G.Node) *G.Node { return G.UniformRandomNode(x.Graph(), x.Dtype(), -1, 5, n) }, 2, 3},
		"gaussian": {func(x *G.Node) *G.Node { return G.GaussianRandomNode(x.Graph(), x.Dtype(), 1, 2, n) }, 1, 4},
		"binomial": {func(x *G.Node) *G.Node { return G.BinomialRandomNode(x.Graph(), x.Dtype(), 10, 0.3, n) }, 3, 2.1},
		"coin":     {func(x *G.Node) *G.Node { return G.BinomialRandomNode(x.Graph(), x.Dtype(), 1, 0.3, n) }, 0.3, 0.21},
		"dropout":  {func(x *G.Node) *G.Node { return must(G.Dropout(x, 0.2)) }, 1, 0.25},
	} {
		x := inputs(tensor.Float32, shape{n})
		f := must(must(engine.Import(x, c.draw(x[0]))).WithKey())
		first, second := run(f, nil, ones(n), []float64{1})[0], run(f, nil, ones(n), []float64{2})[0]
		const errors = 5 / 200.0 // five standard errors, at a deviation of 1
		mean, variance := stat.MeanVariance(first, nil)
		if numtest.Far(mean, c.mean, errors*math.Sqrt(c.variance)) || numtest.Far(variance/c.variance, 1, 2*errors) {
			t.Errorf("%s has mean %v and variance %v", name, mean, variance)
		}
		for _, other := range [][]float64{second, append(first[1:n:n], first[0])} {
			if correlation := stat.Correlation(first, other, nil); numtest.Far(correlation, 0, errors) {
				t.Errorf("%s has a correlation of %v with another key's draws, or with its own neighbours", name, correlation)
			}
		}
	}
}

func TestAKeyGivesOneMaskEverywhere(t *testing.T) {
	const n = 20001
	f := must(dropout(n).WithKey())
	want := run(f, must(engine.CPU(engine.CPUSettings{Threads: 1})), ones(n), []float64{7})[0]
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		for _, g := range []*engine.Function{f, must(must(f.Sum()).Grad())} {
			if !slices.Equal(run(g, b, ones(n), []float64{7})[0], want) {
				t.Error("the mask differs")
			}
		}
	})
	if got := run(must(f.Batch(0)), nil, ones(2*n), []float64{7})[0]; !slices.Equal(got, slices.Concat(want, want)) {
		t.Error("rows with one key have different masks")
	}
}

func TestEachUseOfAFunctionHasItsOwnDraws(t *testing.T) {
	const n = 64
	f := dropout(n)
	twice := function(func(x G.Nodes) *G.Node { return must(G.Concat(0, must(f.Apply(x[0]))[0], must(f.Apply(x[0]))[0])) }, shape{n})
	for name, c := range map[string]struct {
		f          *engine.Function
		given, got int
	}{
		"Batch": {must(f.Batch()), 3, 3}, "Loop": {must(f.Loop(3, 0, 1)), 3, 3}, "Apply": {twice, 1, 2},
		"Batch of Loop": {must(must(f.Loop(2, 0, 1)).Batch()), 4, 4}, "Loop of Batch": {must(must(must(f.Batch()).Fix(2)).Loop(2, 0, 1)), 4, 4},
	} {
		masks := run(c.f, nil, ones(c.given*n))[0]
		rows := slices.Collect(slices.Chunk(masks, n))
		slices.SortFunc(rows, slices.Compare)
		if distinct := len(slices.CompactFunc(rows, slices.Equal)); distinct != c.got {
			t.Errorf("%s has %d different masks, want %d", name, distinct, c.got)
		}
		total := must(c.f.Sum())
		expect(t, "the gradient after "+name, []float64{floats.Sum(run(must(total.Grad()), nil, ones(c.given*n))[0])}, []float64{floats.Sum(masks)})
	}
	mask, jacobian := run(f, nil, ones(n))[0], run(must(f.Jacobian(0)), nil, ones(n))[0]
	for i := range mask {
		if jacobian[i*n+i] != mask[i] {
			t.Fatalf("the Jacobian has another mask than the value at %d", i)
		}
	}
}

func TestEachRunDrawsAfreshFromTheSeed(t *testing.T) {
	const n = 64
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		p := must(engine.Compile(dropout(n), b))
		defer p.Close()
		in, out := must(engine.Upload(b, dense(ones(n), n))), must(engine.NewArray(b, tensor.Float64, n))
		byRun := func() []float64 { return must(p.Run(dense(ones(n), n)))[0].Float64s() }
		byRunInto := func() []float64 {
			if err := p.RunInto([]*engine.Array{out}, in); err != nil {
				t.Fatal(err)
			}
			return must(out.Values())
		}
		first, second := byRun(), byRunInto()
		p.Seed(0)
		if slices.Equal(first, second) || !slices.Equal(byRunInto(), first) || !slices.Equal(byRun(), second) {
			t.Error("the runs of one seed are not one sequence of different masks")
		}
		if p.Seed(1 << 60); slices.Equal(byRun(), first) {
			t.Error("another seed gives the same mask")
		}
	})
}

// The Hessian of sum(dropout(x)^2) is diagonal, with 8 where x is kept.
func TestABatchOfVectorsSharesItsMask(t *testing.T) {
	const n = 64
	f := function(func(x G.Nodes) *G.Node { return must(G.Sum(must(G.Square(must(G.Dropout(x[0], 0.5)))))) }, shape{n})
	one := run(must(f.HVP(0)), nil, ones(n), ones(n))[0]
	if !slices.Contains(one, 0) || !slices.Contains(one, 8) {
		t.Fatalf("the product is %v", one)
	}
	expect(t, "three products", run(must(must(f.HVP(0)).Batch(1)), nil, ones(n), ones(3*n))[0], slices.Repeat(one, 3))
}

func TestATrainerDrawsAfreshAtEachStep(t *testing.T) {
	const n, steps = 50, 400
	weights := func(seed uint64) []float64 {
		tr := must(trainer.New(must(dropout(n).Sum()), []trainer.Param{{}}, trainer.Settings{Rule: trainer.SGD{}, Rate: 1.0 / steps, Seed: seed}))
		defer tr.Close()
		for range steps {
			if err := tr.Step(); err != nil {
				t.Fatal(err)
			}
		}
		return must(tr.Params()[0].Values())
	}
	got := weights(1 << 40)
	if slices.ContainsFunc(got, func(w float64) bool { return numtest.Far(w, -1, 5/math.Sqrt(steps)) }) {
		t.Errorf("each weight should be kept at about half of the steps, but they are %v", got)
	}
	if !slices.Equal(got, weights(1<<40)) || slices.Equal(got, weights(0)) {
		t.Error("the seed does not decide the masks")
	}
}
