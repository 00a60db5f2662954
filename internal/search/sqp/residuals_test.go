package sqp

import (
	"math"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/search/domain"
)

func TestLinearResidualsReachTheNormalEquationsSolution(t *testing.T) {
	const dim, count = 12, 40
	for seed := range uint64(seeds) {
		source := random(seed)
		a, b := mat.NewDense(count, dim, domain.Gaussian(source, count*dim)), mat.NewVecDense(count, domain.Gaussian(source, count))
		var want mat.VecDense
		if err := want.SolveVec(a, b); err != nil {
			t.Fatal(err)
		}
		newRun(t, make([]float64, dim), 3*dim, seed, func(x []float64) Reply {
			var r mat.VecDense
			r.MulVec(a, mat.NewVecDense(dim, x))
			r.SubVec(&r, b)
			return Reply{Residuals: r.RawVector().Data}
		}).reaches(want.RawVector().Data, 1e-6, Converged)
	}
}

func TestStepsFollowACurvedValley(t *testing.T) {
	newRun(t, []float64{-1.2, 1}, 30, 1, rosenbrock).reaches(filled(2, 1), 1e-7, Converged)
	newRun(t, make([]float64, 10), 150, 1, rosenbrock).reaches(filled(10, 1), 1e-7, Converged)
}

func TestUnitsDoNotMatter(t *testing.T) {
	for _, size := range []float64{1e-12, 1, 1e12} {
		units := []float64{size, 1 / size, 1e3}
		r := newRun(t, units, 40, 1, func(x []float64) Reply {
			return Reply{Residuals: scaled(size, decay(floats.DivTo(make([]float64, 3), x, units)).Residuals)}
		})
		if err := r.finish(); err != nil || r.Outcome != Converged || !floats.EqualApprox(floats.DivTo(make([]float64, 3), r.Best.Point, units), decayTruth, 1e-6) {
			t.Errorf("at size %g: %v, outcome %d, error %v", size, r.Best.Point, r.Outcome, err)
		}
	}
}

func TestAStartNearZeroIsNoScale(t *testing.T) {
	for _, tiny := range []float64{1e-300, 1e-12, 1e-6, 1e-3} {
		newRun(t, []float64{1, 1, tiny}, 60, 1, decay).reaches(decayTruth, 1e-6, Converged)
	}
}

func TestAParameterMayMoveByOrdersOfMagnitude(t *testing.T) {
	for _, want := range []float64{1e-12, 1e12} {
		r := newRun(t, filled(2, 1), 400, 1, func(x []float64) Reply {
			return Reply{Residuals: []float64{math.Log(x[0] / want), x[1] - 2, 1}}
		})
		err := r.finish()
		if err != nil || r.Outcome != Converged || !floats.EqualApprox([]float64{r.Best.Point[0] / want, r.Best.Point[1]}, []float64{1, 2}, 1e-4) {
			t.Errorf("%v, outcome %d, error %v", r.Best.Point, r.Outcome, err)
		}
	}
}

// The valley of an amplitude against an exponent is straight only in the amplitude's logarithm.
func TestAnExponentFarTooLargeIsBroughtBack(t *testing.T) {
	for _, exponent := range []float64{9000, 15000, 24000} {
		r := newRun(t, []float64{1e-6, exponent}, 1500, 1, func(x []float64) (r Reply) {
			for kelvin := 300.0; kelvin <= 350; kelvin += 5 {
				r.Residuals = append(r.Residuals, x[0]*math.Exp(x[1]/kelvin)-1e-6*math.Exp(6000/kelvin))
			}
			return r
		})
		r.reaches([]float64{1e-6, 6000}, 1e-2, Converged)
	}
}

func TestResidualsThatVanishToSecondOrderEnd(t *testing.T) {
	for seed := range uint64(seeds) {
		newRun(t, domain.Gaussian(random(seed), 4), 300, seed, func(x []float64) Reply {
			u, v := x[1]-2*x[2], x[0]-x[3]
			return Reply{Residuals: []float64{x[0] + 10*x[1], x[2] - x[3], u * u, v * v}}
		}).reaches(make([]float64, 4), 1e-4, Converged)
	}
}

func TestBoundsHoldAFit(t *testing.T) {
	r := newRun(t, []float64{-1.2, 1, 7}, 40, 1, func(x []float64) Reply { return rosenbrock(x[:2]) })
	r.Upper[0], r.Lower[2], r.Upper[2] = 0.5, 3, 3
	r.reaches([]float64{0.5, 0.25, 3}, 1e-6, Converged)
}

func TestNoisyResidualsAreFittedToTheirNoise(t *testing.T) {
	for _, noise := range []float64{1e-7, 1e-4, 1e-2} {
		for seed := range uint64(seeds) {
			source := random(seed)
			newRun(t, filled(3, 1), 300, seed, func(x []float64) Reply {
				r := decay(x)
				floats.AddScaled(r.Residuals, noise, domain.Gaussian(source, len(r.Residuals)))
				return r
			}).reaches(decayTruth, 10*noise, Converged, Stalled)
		}
	}
}

func TestRoundedResidualsAreFittedToTheirDigits(t *testing.T) {
	for _, digits := range []int{2, 4, 6} {
		newRun(t, filled(3, 1), 150, 1, func(x []float64) Reply {
			r := decay(x)
			for i, v := range r.Residuals {
				r.Residuals[i], _ = strconv.ParseFloat(strconv.FormatFloat(v, 'f', digits, 64), 64)
			}
			return r
		}).reaches(decayTruth, 10*math.Pow10(-digits), Converged, Stalled)
	}
}

func TestChanceFailuresAreSurvived(t *testing.T) {
	for seed := range uint64(seeds) {
		source := random(seed)
		newRun(t, filled(3, 1), 500, seed, func(x []float64) Reply {
			if source.Float64() < 0.25 {
				return Reply{Cost: math.NaN()}
			}
			return decay(x)
		}).reaches(decayTruth, 1e-5, Converged, Stalled)
	}
}

func TestStepsSlideAlongARegionThatFails(t *testing.T) {
	for seed := range uint64(seeds) {
		newRun(t, []float64{0.2, 0.7}, 2000, seed, func(x []float64) Reply {
			if x[0]+x[1] > 2 {
				return Reply{Residuals: []float64{0, math.Inf(1)}}
			}
			return Reply{Residuals: []float64{x[0] - 3, x[1] - 1}}
		}).reaches([]float64{2, 0}, 0.1, Stalled)
	}
}

// From two equal terms, the slopes lead to a saddle at which they are still equal.
func TestMergedTermsAreParted(t *testing.T) {
	for seed := range uint64(seeds) {
		r := newRun(t, []float64{1, 2, 1, 2}, 600, seed, func(x []float64) (r Reply) {
			for t := 0.0; t < 3; t += 0.125 {
				r.Residuals = append(r.Residuals, x[0]*math.Exp(-x[1]*t)+x[2]*math.Exp(-x[3]*t)-math.Exp(-t)-2*math.Exp(-3*t))
			}
			return r
		})
		if err := r.finish(); err != nil || !(r.Best.Total() < 1e-14) {
			t.Errorf("%g at %v, error %v", r.Best.Total(), r.Best.Point, err)
		}
	}
}

func TestAPenaltyBesideTheStartIsNoSlope(t *testing.T) {
	for _, penalty := range []float64{1e8, 1e30, 1e140} {
		for _, edge := range []float64{1.01, 1.3} {
			newRun(t, []float64{1, 1, 1}, 100, 1, func(x []float64) Reply {
				r := decay(x)
				if x[2] > edge || x[0] > 3.1 {
					r.Residuals[0] = penalty
				}
				return r
			}).reaches(decayTruth, 1e-6, Converged)
		}
	}
}

func TestAPlateauIsLeftOrOwnedTo(t *testing.T) {
	for seed := range uint64(seeds) {
		newRun(t, []float64{1, 300, 1}, 400, seed, decay).reaches(decayTruth, 1e-5, Converged)
		newRun(t, filled(2, 1), 100, seed, func([]float64) Reply { return Reply{Residuals: []float64{1}} }).reaches(filled(2, 1), 0, Stalled)
	}
}

func TestAKinkAcrossTheWayIsNotCalledConverged(t *testing.T) {
	for seed := range uint64(2 * seeds) {
		r := newRun(t, domain.Gaussian(random(seed), 3), 600, seed, func(x []float64) Reply {
			return Reply{Residuals: []float64{1 + 20*math.Abs(x[0]-x[1]) + 20*math.Abs(x[1]-x[2]), x[0] - 2}}
		})
		err := r.finish()
		if err == nil && r.Outcome == Converged && !(r.Best.Total() < 1.001) {
			t.Errorf("converged at %v, where the total is %g and not 1", r.Best.Point, r.Best.Total())
		}
	}
}

// dense returns residuals that each depend on every coordinate, and vanish at truth.
func dense(dim, count int) (reply func([]float64) Reply, truth []float64) {
	a := mat.NewDense(count, dim, scaled(1/math.Sqrt(float64(dim)), domain.Gaussian(random(1), count*dim)))
	truth = domain.Gaussian(random(2), dim)
	return func(x []float64) Reply {
		r := Reply{Residuals: make([]float64, count)}
		for i := range count {
			r.Residuals[i] = math.Tanh(floats.Dot(a.RawRowView(i), x)) - math.Tanh(floats.Dot(a.RawRowView(i), truth))
		}
		return r
	}, truth
}

func TestManyCoordinatesTakeAFewQueriesEach(t *testing.T) {
	const dim = 40
	reply, truth := dense(dim, 5*dim)
	newRun(t, make([]float64, dim), 6*dim, 1, reply).reaches(truth, 1e-6, Converged)
}

func BenchmarkResiduals(b *testing.B) {
	for _, dim := range []int{10, 100, 300} {
		b.Run(strconv.Itoa(dim), func(b *testing.B) {
			reply, truth := dense(dim, 10*dim)
			for b.Loop() {
				r := newRun(b, make([]float64, dim), 20*dim, 1, reply)
				r.reaches(truth, 1e-6, Converged)
				b.ReportMetric(float64(len(r.queries)), "queries")
			}
		})
	}
}
