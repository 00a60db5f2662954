package violin_test

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/violin"
)

// certifyStart leaves the search only the start, so that the certificate has no model to lean on.
func certifyStart(t *testing.T, f func([]float64) float64, s violin.Settings) *violin.Certificate {
	s.Certify, s.StopAt, s.Budget = &violin.Tolerances{}, new(math.Inf(-1)), 1000
	return maximize(t, f, s).Certificate
}

func TestTheBoundsHoldAsOftenAsTheyClaim(t *testing.T) {
	const trials, dim = 200, 20
	held := 0
	for seed := range uint64(trials) {
		random := rand.New(rand.NewPCG(seed, 9))
		g, hessian := domain.Gaussian(random, dim), mat.NewSymDense(dim, nil)
		for range 1 + seed%4 { // a low rank is the hard case
			hessian.SymRankOne(hessian, random.NormFloat64(), mat.NewVecDense(dim, domain.Gaussian(random, dim)))
		}
		var eigen mat.EigenSym
		eigen.Factorize(hessian, false)
		c := certifyStart(t, func(a []float64) float64 {
			return floats.Dot(g, a) + mat.Inner(mat.NewVecDense(dim, a), hessian, mat.NewVecDense(dim, a))/2
		}, violin.Settings{Dim: dim, Seed: seed})
		within := func(i violin.Interval, x float64) bool { return i.Low <= x && x <= i.High }
		if within(c.Gradient, floats.Norm(g, 2)) && within(c.Curvature, eigen.Values(nil)[dim-1]) {
			held++
		}
	}
	if t.Logf("the bounds held in %d trials of %d", held, trials); held < 0.95*trials {
		t.Fail()
	}
}

func TestCertificatesRespectConstraints(t *testing.T) {
	slope := func(a []float64) float64 { return a[0] - a[1]*a[1] }
	for name, c := range map[string]struct {
		start []float64
		want  violin.Answer
	}{"pressed on a bound": {[]float64{1, 0}, violin.Yes}, "free to leave one": {[]float64{-1, 0}, violin.No}, "inside": {[]float64{0.5, 0}, violin.No}} {
		s := boxed(2, 0)
		if s.Start = c.start; certifyStart(t, slope, s).Answer != c.want {
			t.Errorf("%s: got %+v", name, certifyStart(t, slope, s))
		}
	}
}

func TestASteepMinimumIsCertified(t *testing.T) {
	for seed := range uint64(5) {
		s := boxed(2, 700)
		s.Seed, s.Minimize, s.Certify = seed, true, &violin.Tolerances{}
		if c := maximize(t, func(a []float64) float64 { return math.Exp(30*a[0]) - 30*a[0] + a[1]*a[1] }, s).Certificate; c.Answer != violin.Yes {
			t.Errorf("seed %d: got %+v", seed, c)
		}
	}
}

// The gradients are in closed form, and the fits stop at all distances from the optimum.
func TestTheIntervalHoldsTheGradientOfACurveFit(t *testing.T) {
	const runs = 40
	held := 0
	for seed := range uint64(runs) {
		s := violin.Settings{Dim: 2, Start: []float64{2e4, 1e-4}, Budget: 260 + 4*int(seed), Seed: seed, Minimize: true, Certify: &violin.Tolerances{}}
		c, gradient := maximize(t, saturation, s).Certificate, make([]float64, 2)
		for b, x := c.Action, 200.0; x <= 2000; x += 200 {
			rate := x / (1 + b[1]*x)
			floats.AddScaled(gradient, 2*(b[0]*rate-9000*x/(1+0.002*x))/1e6, []float64{rate, -b[0] * rate * rate})
		}
		if norm := floats.Norm(gradient, 2); c.Gradient.Low <= norm && norm <= c.Gradient.High && c.Gradient.High < 2*norm+1e3 {
			held++
		} else {
			t.Logf("seed %d: the norm is %v, not %v", seed, norm, c.Gradient)
		}
	}
	if held < 0.95*runs {
		t.Errorf("the interval held in %d runs of %d", held, runs)
	}
}

func TestCoarseOrNoisyRepliesGiveNoFalseAnswer(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for name, distort := range map[string]func(float64) float64{
		"six digits":     func(r float64) float64 { return sixDigits(r + 5) },
		"three decimals": func(r float64) float64 { return math.Round(1e3*r) / 1e3 },
		"noise":          func(r float64) float64 { return r + 1e-3*random.NormFloat64() },
	} {
		for seed := range uint64(20) {
			s := boxed(2, 0)
			slope, wrong := []float64{0, 0.1}[seed%2], []violin.Answer{violin.No, violin.Yes}[seed%2]
			s.Seed = seed
			if c := certifyStart(t, func(a []float64) float64 { return distort(slope*a[0] - floats.Dot(a, a) + a[1]*a[1]*a[1]) }, s); c.Answer == wrong {
				t.Errorf("%s, seed %d: got %+v", name, seed, c)
			}
		}
	}
}
