package domain_test

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/internal/search/domain"
)

func TestPullAgreesWithDifferences(t *testing.T) {
	open := domain.Domain{Start: []float64{2, 0}, Lower: slices.Repeat([]float64{math.Inf(-1)}, 2), Upper: slices.Repeat([]float64{math.Inf(1)}, 2), Log: make([]bool, 2), Integer: make([]bool, 2)}
	box, ball, sphere := open, open, open
	box.Lower, box.Upper, box.Log = []float64{0.1, -5}, []float64{50, 5}, []bool{true, false}
	ball.Radius, sphere.Radius, sphere.Sphere = 3, 2, true
	for _, d := range []domain.Domain{open, box, ball, sphere} {
		space, point, slope := domain.New(d, domain.Free), []float64{0.3, -0.6}, []float64{2, 5}
		want := fd.Gradient(nil, func(x []float64) float64 { return floats.Dot(slope, space.Action(x)) }, point, &fd.Settings{Formula: fd.Central})
		if space.Pull(slope, point); numtest.Far(floats.Distance(slope, want, 2), 0, 1e-6) {
			t.Errorf("%+v: got %v, want %v", d, slope, want)
		}
	}
}
