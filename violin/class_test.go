package violin_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/violin"
)

const unknowns = 6

// shapes returns a matrix of unknowns x dim, and the combination of its rows that is the truth's centre.
func shapes(dim int, seed uint64) (matrix, centre []float64) {
	random := rand.New(rand.NewPCG(seed, 3))
	matrix, centre = make([]float64, unknowns*dim), make([]float64, dim)
	for i := range matrix {
		matrix[i] = random.NormFloat64() / 8
		centre[i%dim] += math.Sin(float64(1+i/dim)) * matrix[i]
	}
	return matrix, centre
}

// misses is how far each coordinate lies from a centre, on scales that differ tenfold.
func misses(a, centre []float64) []float64 {
	return floats.MulTo(make([]float64, len(a)), floats.SubTo(make([]float64, len(a)), a, centre), scales(len(a)))
}

func scales(dim int) []float64 { return floats.LogSpan(make([]float64, dim), 1, 10) }

// classOf returns the class of those misses for any combination of a matrix's rows, after a last step.
func classOf(t *testing.T, matrix []float64, last func(expr.Value) expr.Value) *nets.Class {
	g, dim := expr.New(tensor.Float32), len(matrix)/unknowns
	centre := g.Param("mix", expr.Constant(0), 1, unknowns).MatMul(g.Vector(matrix...).Reshape(unknowns, dim)).Reshape(dim)
	model := backendtest.Must(g.Model(expr.Outputs{"y": last(g.Input("a", dim).Sub(centre).Mul(g.Vector(scales(dim)...)))}))(t)
	return backendtest.Must(nets.ClassOf(model, "y"))(t)
}

func sumOfSquares(y expr.Value) expr.Value { return y.Square().Sum() }

// toGoal returns the queries to 99% of the gain.
func toGoal(t *testing.T, centre []float64, s violin.Settings) int {
	cost := func(a []float64) float64 { m := misses(a, centre); return floats.Dot(m, m) }
	s.Minimize, s.StopAt = true, new(0.01*cost(make([]float64, s.Dim)))
	if r := maximize(t, cost, s); r.Stopped == violin.Reached {
		return r.Queries
	}
	return math.MaxInt32
}

func TestARightClassTakesFewQueriesInAnyDomain(t *testing.T) {
	wide := boxed(40, 100)
	wide.Workers = 3
	for name, s := range map[string]violin.Settings{
		"box": boxed(40, 100), "large": boxed(2000, 100), "open": {Dim: 40, Budget: 100}, "ball": {Dim: 40, Budget: 100, Ball: 3}, "workers": wide,
	} {
		for seed := range uint64(3) {
			matrix, centre := shapes(s.Dim, seed)
			s.Class, s.Seed = classOf(t, matrix, sumOfSquares), seed
			if got := toGoal(t, centre, s); got > 3*unknowns*max(s.Workers, 1) {
				t.Errorf("%s, seed %d: it took %d queries", name, seed, got)
			}
		}
	}
}

func TestANearClassHelpsAndAWrongOneCostsLittle(t *testing.T) {
	var without, near, wrong int
	for seed := range uint64(4) {
		s := boxed(60, 3000)
		matrix, centre := shapes(s.Dim, seed)
		other, _ := shapes(s.Dim, seed+100)
		without += toGoal(t, centre, s)
		s.Class = classOf(t, other, sumOfSquares)
		wrong += toGoal(t, centre, s)
		floats.AddScaled(matrix, 0.3, other)
		s.Class = classOf(t, matrix, sumOfSquares)
		near += toGoal(t, centre, s)
	}
	if 2*near > without || 10*wrong > 13*without {
		t.Errorf("no class took %d queries, a near one %d and a wrong one %d", without, near, wrong)
	}
}

func TestAClassMayPredictResiduals(t *testing.T) {
	s := boxed(50, 4)
	matrix, centre := shapes(s.Dim, 0)
	s.Minimize, s.Class = true, classOf(t, matrix, func(y expr.Value) expr.Value { return y })
	wantNear(t, solve(t, func(a []float64) violin.Reply { return violin.Reply{Residuals: misses(a, centre)} }, s).BestAction, centre, 1e-3)
	if _, err := violin.Maximize(t.Context(), reward(bowl), s); err == nil || !strings.Contains(err.Error(), "50 outputs") {
		t.Errorf("a scalar reward gave %v", err)
	}
}

// The class has more unknowns than get Jacobians, and starts at the truth less a constant.
func TestALargeGorgoniaClassIsFollowedAtOnce(t *testing.T) {
	s, g := boxed(1200, 6), gorgonia.NewGraph()
	_, centre := shapes(s.Dim, 0)
	a := gorgonia.NewVector(g, tensor.Float64, gorgonia.WithName("a"), gorgonia.WithShape(s.Dim))
	w := gorgonia.NewVector(g, tensor.Float64, gorgonia.WithName("w"), gorgonia.WithValue(tensor.New(tensor.WithBacking(slices.Clone(centre)))))
	y := gorgonia.Must(gorgonia.Neg(gorgonia.Must(gorgonia.Sum(gorgonia.Must(gorgonia.Square(gorgonia.Must(gorgonia.Sub(a, w))))))))
	s.Class = backendtest.Must(nets.NewClass(a, y, nets.Param{Node: w}))(t)
	r := maximize(t, func(a []float64) float64 { return 7 - math.Pow(floats.Distance(a, centre, 2), 2) }, s)
	wantNear(t, r.BestAction, centre, 1e-3)
}
