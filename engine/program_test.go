package engine_test

import (
	"errors"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
)

// layer is tanh(W x), as a function of x and then W.
func layer(dim, width int) *engine.Function {
	return function(func(x G.Nodes) *G.Node { return must(G.Tanh(must(G.Mul(x[1], x[0])))) }, shape{dim}, shape{width, dim})
}

func TestOneProgramServesConcurrentCallers(t *testing.T) {
	f := must(must(must(layer(40, 300).Batch(0)).Sum()).HVP())
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		p := must(engine.Compile(f, b))
		defer p.Close()
		var callers sync.WaitGroup
		for seed := range uint64(6) {
			values := normal(f, seed)
			want, args := run(f, b, values...), tensorsOf(f, values...)
			for range 2 { // these share their tensors too
				callers.Go(func() {
					for range 3 {
						expect(t, "a concurrent result", must(p.Run(args...))[0].Float64s(), want[0])
					}
				})
			}
		}
		callers.Wait()
	})
}

func TestMemoryIsFlatOverAMillionRuns(t *testing.T) {
	f, runs := layer(3, 2), 1_000_000
	if testing.Short() {
		runs = 20_000
	}
	p, args := must(engine.Compile(f, nil)), tensorsOf(f, normal(f, 1)...)
	after := func(runs int) int64 {
		for range runs {
			must(p.Run(args...))
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	if before := after(1000); after(runs)-before > 100_000 {
		t.Errorf("the heap grew from %d to %d bytes", before, after(0))
	}
	runtime.KeepAlive(p)
}

func TestFaultsAreNamed(t *testing.T) {
	f := layer(3, 2)
	p, w := must(engine.Compile(f, nil)), tensorsOf(f, normal(f, 1)...)[1]
	image := inputs(tensor.Float64, shape{1, 1, 4, 4})
	pooled := must(G.Sum(must(G.MaxPool2D(image[0], shape{2, 2}, []int{0, 0}, []int{2, 2}))))
	mixed := inputs(tensor.Float64, shape{3, 1}, shape{1, 3})
	failure := func(_ *engine.Function, err error) error { return err }
	ran := func(args ...tensor.Tensor) error { _, err := p.Run(args...); return err }
	var none *engine.Function
	for _, c := range []struct {
		err   error
		words []string
	}{
		{ran(tensor.New(tensor.Of(tensor.Float64), tensor.WithShape(4)), w), []string{"x0", "3", "4"}},
		{ran(tensor.New(tensor.Of(tensor.Float64), tensor.WithShape(3, 1)), w), []string{"x0", "shape"}},
		{ran(tensor.New(tensor.Of(tensor.Float32), tensor.WithShape(3)), w), []string{"x0", "float32", "float64"}},
		{ran(w), []string{"2 inputs"}}, {ran(nil, w), []string{"x0", "nil"}},
		{failure(engine.Import(image, must(G.Grad(pooled, image...))[0])), []string{"maxPoolDiffOp", "not supported"}},
		{failure(engine.Import(mixed[:1], must(G.Mul(mixed[0], mixed[1])))), []string{"x1"}},
		{failure(engine.Import(nil)), []string{"output"}}, {failure(engine.Import(G.Nodes{nil}, mixed[0])), []string{"nil"}},
		{failure(f.Grad()), []string{"one element"}}, {failure(f.JVP(2)), []string{"no input 2"}}, {failure(f.Select(1)), []string{"output"}},
		{failure(f.Loop(3, 1, 0)), []string{"2", "3"}}, {failure(none.HVP()), []string{"nil"}},
	} {
		mentions(t, c.err, c.words...)
	}
}

func TestFindNaNNamesTheFirstOp(t *testing.T) {
	f := function(func(x G.Nodes) *G.Node {
		root := must(G.Sqrt(x[0]))
		G.WithName("root")(root)
		return must(G.Tanh(root))
	}, shape{3})
	var found *engine.NaNError
	if err := f.FindNaN(tensorsOf(f, []float64{1, -4, 9})...); !errors.As(err, &found) || found.Node != "root" || found.Op != "sqrt" || found.Index != 1 {
		t.Errorf("got %v", err)
	}
	if err := f.FindNaN(tensorsOf(f, []float64{1, 4, 9})...); err != nil {
		t.Errorf("finite values gave %v", err)
	}
}

func TestCheckGradientNoticesAKink(t *testing.T) {
	f := function(func(x G.Nodes) *G.Node { return must(G.Rectify(x[0])) }, shape{1})
	if err := f.CheckGradient(nil, tensorsOf(f, []float64{0})...); err == nil || !strings.Contains(err.Error(), "x0") {
		t.Errorf("got %v", err)
	}
}

func TestDenseDerivativesMatchClosedForms(t *testing.T) {
	for _, size := range [][2]int{{2, 5}, {5, 2}} { // forward mode, then reverse
		dim, width := size[0], size[1]
		f := layer(dim, width)
		both := must(f.Curvature(0))
		args := normal(both, 4)
		h, w, u, v := run(f, nil, args[:2]...)[0], args[1], args[2], args[3]
		jacobian, hessian, curvature := make([]float64, width*dim), make([]float64, dim*dim), make([]float64, width)
		for k := range width {
			for i := range dim {
				jacobian[k*dim+i] = (1 - h[k]*h[k]) * w[k*dim+i]
				for j := range dim {
					entry := -2 * h[k] * jacobian[k*dim+i] * w[k*dim+j]
					hessian[i*dim+j] += entry
					curvature[k] += u[i] * entry * v[j]
				}
			}
		}
		expect(t, "the Jacobian", run(must(f.Jacobian(0)), nil, args[:2]...)[0], jacobian)
		expect(t, "the Hessian", run(must(must(f.Sum()).Hessian(0)), nil, args[:2]...)[0], hessian)
		expect(t, "the curvature", run(both, nil, args...)[0], curvature)
	}
}

func TestALoopHasTheDerivativesOfItsClosedForm(t *testing.T) {
	const steps, rate = 200.0, 1.01
	grow := must(function(func(x G.Nodes) *G.Node { return must(G.Mul(x[0], x[1])) }, shape{}, shape{}).Loop(steps, 1, 0))
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		f, factor := grow, 2.0
		for order := 0.0; order < 4; order++ {
			expect(t, "a derivative of 2 r^200", run(f, b, []float64{2}, []float64{rate})[0], []float64{factor * math.Pow(rate, steps-order)})
			f, factor = must(f.Grad(1)), factor*(steps-order)
		}
	})
}

func TestDerivativesReturnToGorgoniaAsGraphs(t *testing.T) {
	cube := function(func(x G.Nodes) *G.Node { return must(G.Sum(must(G.Cube(x[0])))) }, shape{2})
	gradient := must(cube.Grad())
	x, y, err := gradient.Graph(1)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, "the emitted graph", run(must(engine.Import(x, y...)), nil, []float64{1, 2})[0], []float64{3, 12})
	penalty := function(func(x G.Nodes) *G.Node { return must(G.Sum(must(G.Square(must(gradient.Apply(x...))[0])))) }, shape{2})
	expect(t, "the gradient of 9 x^4", run(must(penalty.Grad()), nil, []float64{1, 2})[0], []float64{36, 288})
}
