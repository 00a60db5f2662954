package surface

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/numeric/quadratic"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
	"github.com/violin/violin/internal/search/objective/objectivetest"
)

func TestTheRegressionIgnoresOutliers(t *testing.T) {
	want := quadratic.Model{Gradient: []float64{1, -2}, Hessian: mat.NewSymDense(2, []float64{4, 1, 1, 3})}
	for _, outlier := range []float64{100, -100, 1e100} {
		random := rand.New(rand.NewPCG(1, 1))
		rows := make([]row, 400)
		for i := range rows {
			u := domain.Gaussian(random, 2)
			if rows[i] = (row{offset: u, cost: 7 + want.At(u) + 0.1*random.NormFloat64(), weight: 1}); i%10 == 0 {
				rows[i].cost += outlier
			}
		}
		f, ok := fit(rows, &[2]float64{1, 1}, 0)
		if !ok {
			t.Fatal("there is no fit")
		}
		if got := f.quadratic(); !floats.EqualApprox(got.Gradient, want.Gradient, 0.05) || !mat.EqualApprox(got.Hessian, want.Hessian, 0.05) {
			t.Errorf("outliers of %v gave %v and %v", outlier, got.Gradient, got.Hessian)
		}
	}
}

func follow(o *objective.Objective) *Search {
	s := New(o.Best.Point, 0.3, objective.NewMetric(o.Dim()))
	objectivetest.Run(func() (bool, error) { return true, s.Step(o) })
	return s
}

func TestNoiseIsAveragedOverADesignAsWideAsAQuadraticFits(t *testing.T) {
	const noise, seeds = 0.02, 20
	bowl := objectivetest.Ellipsoid(10)
	var wider int
	for seed := range uint64(seeds) {
		boldness := func(cost func([]float64) float64) float64 {
			random := rand.New(rand.NewPCG(seed, 5))
			o := objectivetest.Box(t, 3, 300, seed, func(x []float64) float64 { return cost(x) + noise*random.NormFloat64() })
			o.Noise = noise
			s := follow(o)
			if gap := cost(s.Optimum); !(gap < noise/2) {
				t.Errorf("seed %d: the gap is %v", seed, gap)
			}
			return s.Boldness
		}
		if boldness(bowl) > boldness(func(x []float64) float64 { return bowl(x) * (1 + 10*bowl(x)) }) {
			wider++
		}
	}
	if wider < seeds*2/3 {
		t.Errorf("the margin was wider for the quadratic than for a quartic in %d runs of %d", wider, seeds)
	}
}

func TestTheTrendIsFoundBeneathRipples(t *testing.T) {
	bowl := objectivetest.Ellipsoid(3)
	for seed := range uint64(5) {
		s := follow(objectivetest.Box(t, 4, 400, seed, func(x []float64) float64 { return bowl(x) + 0.1*math.Sin(300*x[0]*x[1]+200*x[2]*x[3]) }))
		if gap := bowl(s.Centre); !(gap < 0.02) {
			t.Errorf("seed %d: the gap is %v", seed, gap)
		}
	}
}
