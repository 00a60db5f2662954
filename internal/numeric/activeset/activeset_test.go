package activeset

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/numtest"
)

func gaussian(random *rand.Rand, dim int) []float64 {
	v := make([]float64, dim)
	for i := range v {
		v[i] = random.NormFloat64()
	}
	return v
}

// randomProgram has a singular Hessian, more rows than unknowns, and a repeated one. Its hard rows hold 0.
func randomProgram(random *rand.Rand) Program {
	dim := 2 + random.IntN(6)
	p := Program{Gradient: gaussian(random, dim), Hessian: &mat.SymDense{}, From: make([]float64, dim), Radius: math.Exp(random.NormFloat64())}
	p.Hessian.SymOuterK(1, mat.NewDense(dim, dim-1, gaussian(random, dim*(dim-1))))
	floats.AddScaled(p.From, p.Radius/10/float64(dim), gaussian(random, dim))
	for i := range 3 * dim {
		row := Row{Normal: gaussian(random, dim), Value: random.NormFloat64(), Equality: i%6 == 1, Price: math.Exp(random.NormFloat64())}
		if i%2 == 0 {
			row.Value, row.Price = -math.Abs(row.Value), math.Inf(1)
		}
		p.Rows = append(p.Rows, row)
	}
	p.Rows = append(p.Rows, p.Rows[0], p.Rows[1])
	return p
}

// The conditions of Karush, Kuhn and Tucker suffice for a convex program.
func TestSolutionsMeetTheOptimalityConditions(t *testing.T) {
	const tolerance = 1e-5
	for seed := range uint64(300) {
		p := randomProgram(rand.New(rand.NewPCG(seed, 1)))
		cold := p.Solve(Solution{})
		p.Gradient[0]++
		for _, s := range []Solution{p.Solve(Solution{}), p.Solve(cold)} {
			dim, end := len(s.Step), floats.AddTo(make([]float64, len(s.Step)), p.From, s.Step)
			gradient := floats.AddScaledTo(make([]float64, dim), p.Gradient, s.Damping, end)
			for j := range gradient {
				gradient[j] += floats.Dot(mat.Row(nil, j, p.Hessian), s.Step)
			}
			for i, row := range p.Rows {
				side, multiplier := row.At(s.Step), s.Multipliers[i]
				floats.AddScaled(gradient, multiplier, row.Normal)
				within := multiplier >= row.leastMultiplier() && multiplier <= row.Price
				if !within || !(side < tolerance || multiplier == row.Price) || !(side > -tolerance || multiplier == row.leastMultiplier()) {
					t.Errorf("seed %d: row %d is %g with multiplier %g", seed, i, side, multiplier)
				}
			}
			share := floats.Norm(end, 2) / p.Radius
			if numtest.Far(floats.Norm(gradient, 2), 0, tolerance) || !(share < 1.04) || s.Damping > 0 && !(share > 0.96) {
				t.Errorf("seed %d: gradient %v, at %g radii with damping %g", seed, gradient, share, s.Damping)
			}
		}
	}
}

func TestNearestPointOfAWedge(t *testing.T) {
	hard := math.Inf(1)
	got := Nearest(3, []Row{{[]float64{-1, 0, 0}, 1, false, hard}, {[]float64{1, 1, 1}, -7, true, hard}, {[]float64{0, 0, 1}, -1, false, hard}, {make([]float64, 3), -1, false, hard}})
	if numtest.Far(floats.Distance(got, []float64{3, 3, 1}, 2), 0, 1e-12) {
		t.Error(got)
	}
}
