package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
)

// expectHessianTraces holds the Laplacians of f to the sum of its curvatures along the coordinates.
func expectHessianTraces(t *testing.T, name string, f *engine.Function, input int) {
	t.Helper()
	point := normal(f, 3)
	got, curvature := run(must(f.Laplacian(input)), nil, point...), must(f.Curvature(input))
	program, want := must(engine.Compile(curvature, nil)), make([][]float64, len(got))
	for i := range point[input] {
		unit := make([]float64, len(point[input]))
		unit[i] = 1
		for j, out := range must(program.Run(tensorsOf(curvature, append(point, unit, unit)...)...)) {
			if i == 0 {
				want[j] = make([]float64, len(got[j]))
			}
			floats.Add(want[j], must(gorgon.FloatsOf(out)))
		}
	}
	for j := range got {
		if d := backendtest.Distance(got[j], want[j], 1e-3); !(d <= 1e-10) {
			t.Errorf("%s: the Laplacian of output %d in input %d is %v, want %v", name, j, input, got[j], want[j])
		}
	}
}

func TestTheLaplacianOfEveryOpIsItsHessiansTrace(t *testing.T) {
	for name, c := range opCases() {
		for input := range c.shapes {
			expectHessianTraces(t, name, c.underSine(), input)
		}
	}
}

func TestTheLaplacianOfRandomGraphsWithLoopsIsTheirHessiansTrace(t *testing.T) {
	for seed := range uint64(90) {
		expectHessianTraces(t, fmt.Sprint("graph ", seed), (*engine.Function)(must(backendtest.RandomGraph(seed, ir.Float64))), int(seed%3))
	}
}

func TestTheLaplacianOfTheLaplacianHasItsClosedForm(t *testing.T) {
	quartic := function(func(x G.Nodes) *G.Node { return must(G.Square(must(G.Mul(x[0], x[0])))) }, shape{3})
	once := must(quartic.Laplacian(0))
	onEveryBackend(t, func(t *testing.T, backend *engine.Backend) {
		// In d dimensions, the Laplacian of |x|^4 is 4(d+2)|x|^2.
		expect(t, "the Laplacian", run(must(once.Batch(0)), backend, []float64{1, 2, 3, 0, 0, 1})[0], []float64{280, 20})
		expect(t, "the second Laplacian", run(must(once.Laplacian(0)), backend, []float64{1, 2, 3})[0], []float64{120})
	})
}

func TestTheLaplacianIgnoresABranchThatIsNotTaken(t *testing.T) {
	f := function(func(x G.Nodes) *G.Node {
		total := must(G.Sum(x[0]))
		return must(G.Square(must(ops.Where(must(G.Gt(total, G.NewConstant(0.0), true)), must(G.Sum(must(G.Sqrt(x[0])))), G.NewConstant(1.0)))))
	}, shape{2})
	// The Laplacian of (sqrt(x) + sqrt(y))^2 is -1 at (1, 1).
	expect(t, "the Laplacian", run(must(must(f.Laplacian(0)).Batch(0)), nil, []float64{1, 1, -1, -1})[0], []float64{-1, 0})
}

func siluNet(dim, width int) *engine.Function {
	return function(func(x G.Nodes) *G.Node {
		hidden := must(ops.SiLU(must(G.Mul(x[2], must(ops.SiLU(must(G.Mul(x[1], x[0]))))))))
		return must(G.Mul(x[3], hidden))
	}, shape{dim}, shape{width, dim}, shape{width, width}, shape{width})
}

func TestABatchedLaplacianCanBeTrainedThrough(t *testing.T) {
	f := must(must(must(siluNet(3, 4).Laplacian(0)).Batch(0)).Sum())
	for _, modes := range []string{"", "r"} {
		g := derive(f, 4, modes)
		if err := g.CheckGradient(nil, tensorsOf(g, normal(g, 1)...)...); err != nil {
			t.Errorf("after %q: %v", modes, err)
		}
	}
}

func TestTheLaplacianOfANetHoldsNothingOfTheHessiansSize(t *testing.T) {
	const dim = 5000
	nodes := (*ir.Func)(must(siluNet(dim, 4).Laplacian(0))).Nodes()
	if at := slices.IndexFunc(nodes, func(n *ir.Node) bool { return n.Shape.Size() >= dim*dim }); at >= 0 {
		t.Errorf("it computes a %v of shape %v", nodes[at].Op, nodes[at].Shape)
	}
}

func TestTheLaplacianRefusesAnInputThatIsMissingOrBatched(t *testing.T) {
	f := siluNet(3, 4)
	if _, err := f.Laplacian(4); err == nil || !strings.Contains(err.Error(), "no input 4") {
		t.Errorf("a missing input gives %v", err)
	}
	if _, err := must(f.Batch(0)).Laplacian(0); err == nil || !strings.Contains(err.Error(), "before Batch") {
		t.Errorf("a batched input gives %v", err)
	}
}
