package sqp

import (
	"errors"
	"math"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/internal/search/domain"
)

func TestALinearCostEndsOnACurvedConstraint(t *testing.T) {
	for _, dim := range []int{1, 2, 6, 15} {
		for seed := range uint64(seeds) {
			r := newRun(t, domain.Gaussian(random(seed), dim), 30+15*dim, seed, disc)
			if r.reaches(discTruth(dim), 1e-4, Converged); !r.Feasible(disc(r.Best.Point)) {
				t.Errorf("%v is not feasible", r.Best.Point)
			}
		}
	}
}

// The cost falls without end outside the ball, where models of few trials see no constraint.
func TestManyCoordinatesAreNotLedAwayFromTheConstraint(t *testing.T) {
	const dim = 60
	newRun(t, filled(dim, 1), 8*dim, 1, disc).reaches(discTruth(dim), 1e-3, Converged)
}

// The line nearest t^2 on [0, 1], by the greatest error, is t - 1/8.
func TestManyConstraintsFitChebyshevsLine(t *testing.T) {
	newRun(t, make([]float64, 3), 40, 1, func(x []float64) Reply {
		r := Reply{Cost: x[2]}
		for t := 0.0; t <= 1; t += 1.0 / 512 {
			miss := x[0] + x[1]*t - t*t
			r.Inequalities = append(r.Inequalities, miss-x[2], -miss-x[2])
		}
		return r
	}).reaches([]float64{-0.125, 1, 0.125}, 1e-6, Converged)
}

func TestResidualsUnderAnEquality(t *testing.T) {
	target := []float64{1, -2, 2}
	for seed := range uint64(seeds) {
		newRun(t, domain.Gaussian(random(seed), 3), 60, seed, func(x []float64) Reply {
			return Reply{Residuals: floats.SubTo(make([]float64, 3), x, target), Equalities: []float64{floats.Dot(x, x) - 1}}
		}).reaches(scaled(1.0/3, target), 1e-4, Converged)
	}
}

func TestAPenaltyAddsToResiduals(t *testing.T) {
	newRun(t, filled(2, 5), 40, 1, func(x []float64) Reply {
		return Reply{Cost: floats.Dot(x, x), Residuals: []float64{x[0] - 2, x[1] + 4}}
	}).reaches([]float64{1, -2}, 1e-4, Converged)
}

// The greatest entropy with a given mean is geometric.
func TestKnownLinearConstraintsAreNeverBroken(t *testing.T) {
	for seed := range uint64(seeds) {
		r := newRun(t, domain.Gaussian(random(seed), 4), 100, seed, func(x []float64) (r Reply) {
			for _, p := range x {
				r.Cost += p * math.Log(p)
			}
			return r
		})
		r.Lower = filled(4, 1e-3)
		r.Linear = []Linear{{filled(4, 1), 1, 1}, {filled(4, 2), 2, 2}, {[]float64{0, 1, 2, 3}, math.Inf(-1), 11.0 / 15}}
		r.reaches(scaled(1.0/15, []float64{8, 4, 2, 1}), 1e-4, Converged)
	}
}

func TestOppositeInequalitiesAreAnEquality(t *testing.T) {
	want := []float64{0.5, 0.5}
	r := newRun(t, []float64{3, 1}, 60, 1, func(x []float64) Reply { return Reply{Cost: floats.Dot(x, x)} })
	r.Linear = []Linear{{filled(2, 1), 1, math.Inf(1)}, {filled(2, 1), math.Inf(-1), 1}}
	r.reaches(want, 1e-4, Converged)
	newRun(t, []float64{3, 1}, 60, 1, func(x []float64) Reply {
		return Reply{Cost: floats.Dot(x, x), Inequalities: []float64{x[0] + x[1] - 1, 1 - x[0] - x[1]}}
	}).reaches(want, 1e-4, Converged)
}

func TestConstraintsMayHaveAnyUnits(t *testing.T) {
	for _, size := range []float64{1e-3, 1e9} {
		for _, price := range []float64{1e-9, 1e9} {
			newRun(t, filled(3, 2), 80, 1, func(x []float64) Reply {
				r := disc(x)
				return Reply{Cost: price * (r.Cost + 100), Inequalities: []float64{size * r.Inequalities[0], x[0] - 10, -1}}
			}).reaches(discTruth(3), 1e-2, Converged)
		}
	}
}

func TestAConstantCostAsksOnlyForFeasibility(t *testing.T) {
	newRun(t, filled(2, 3), 60, 1, func(x []float64) Reply {
		return Reply{Equalities: []float64{x[0]*x[0] - 2, x[0]*x[1] - 2}}
	}).reaches(filled(2, math.Sqrt2), 1e-7, Converged)
}

func TestNothingFeasibleIsReportedWithTheLeastViolation(t *testing.T) {
	for seed := range uint64(seeds) {
		newRun(t, domain.Gaussian(random(seed), 2), 600, seed, func(x []float64) Reply {
			return Reply{Cost: floats.Sum(x), Inequalities: []float64{floats.Dot(x, x) + 1}}
		}).reaches(make([]float64, 2), 0.01, Infeasible)
		r := newRun(t, domain.Gaussian(random(seed), 2), 1000, seed, func(x []float64) Reply {
			return Reply{Cost: x[1] * x[1], Inequalities: []float64{floats.Dot(x, x) - 1, 3 - x[0]}}
		})
		if err := r.finish(); err != nil || r.Outcome != Infeasible {
			t.Errorf("outcome %d, error %v", r.Outcome, err)
		}
	}
}

func TestAnEmptyRegionIsRefusedBeforeAnyQuery(t *testing.T) {
	r := newRun(t, filled(2, 1), 0, 1, disc)
	r.Upper, r.Linear = filled(2, 1), []Linear{{filled(2, 1), 2.001, math.Inf(1)}}
	if err := r.finish(); !errors.Is(err, ErrEmpty) {
		t.Error(err)
	}
}

func TestProjectFindsTheNearestPoint(t *testing.T) {
	got, err := Project([]float64{2, 1, -3, 5}, []float64{0, 0, 0, 1}, []float64{9, 9, 9, 1}, []Linear{{filled(4, 1), 3, 3}})
	if err != nil || numtest.Far(floats.Distance(got, []float64{1.5, 0.5, 0, 1}, 2), 0, 1e-12) {
		t.Error(got, err)
	}
}

func TestConstraintsWithNoiseOrFailures(t *testing.T) {
	for seed := range uint64(seeds) {
		source := random(seed)
		for _, noise := range []float64{1e-6, 1e-3} {
			newRun(t, filled(3, 2), 400, seed, func(x []float64) Reply {
				r := disc(x)
				r.Cost, r.Inequalities[0] = r.Cost+noise*source.NormFloat64(), r.Inequalities[0]+noise*source.NormFloat64()
				return r
			}).reaches(discTruth(3), 5*math.Sqrt(noise), Converged, Stalled)
		}
		newRun(t, filled(3, 2), 300, seed, func(x []float64) Reply {
			if source.Float64() < 0.2 || x[0] < -0.7 {
				return Reply{Inequalities: []float64{math.NaN()}}
			}
			return disc(x)
		}).reaches(discTruth(3), 1e-3, Converged, Stalled)
	}
}

func BenchmarkConstraints(b *testing.B) {
	for _, dim := range []int{10, 100, 300} {
		b.Run(strconv.Itoa(dim), func(b *testing.B) {
			for b.Loop() {
				r := newRun(b, filled(dim, 1), 20*dim, 1, disc)
				r.reaches(discTruth(dim), 1e-3, Converged)
				b.ReportMetric(float64(len(r.queries)), "queries")
			}
		})
	}
}
