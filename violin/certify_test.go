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
