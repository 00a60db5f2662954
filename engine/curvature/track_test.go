package curvature_test

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/numeric/numtest"
)

var live = curvature.Settings{Live: true}

// cubic returns a live Hessian that is the diagonal matrix of its weights. Its eigenvectors never
// move, so a warm start always meets an exact one, whichever eigenvalue is on top.
func cubic(size int) (hessian *curvature.Operator, weights *engine.Array) {
	g := expr.New(tensor.Float64)
	m := must(g.Model(expr.Outputs{"loss": g.Param("w", nil, size).Pow(3).Sum().Div(6)}))
	return must(curvature.Loss{Model: m, Output: "loss", Data: curvature.InMemory(engine.Tensors{})}.Hessian(live)), must(m.Param("w"))
}

func TestTrackingFollowsCrossings(t *testing.T) {
	const size, calls = 300, 40
	rest := func(i int) float64 { return 2*math.Sin(float64(i)) + 0.5 }
	for name, leaders := range map[string]func(time float64) []float64{
		"the second rises":     func(time float64) []float64 { return []float64{10, 6 + 8*time, 4} },
		"the first falls":      func(time float64) []float64 { return []float64{10 - 9*time, 6, 5} },
		"the fourth rises":     func(time float64) []float64 { return []float64{10, 9, 8, 4 + 12*time} },
		"they weave":           func(time float64) []float64 { return []float64{10 + math.Sin(12*time), 10, 10 + math.Cos(7*time)} },
		"they stay equal":      func(time float64) []float64 { return []float64{8 + time, 8 + time, 5} },
		"the bottom dominates": func(time float64) []float64 { return []float64{-40, 10, 6 + 8*time} },
	} {
		for seed := range uint64(4) {
			hessian, weights := cubic(size)
			top := 1 + int(seed%2)
			for call := range calls {
				values := leaders(float64(call) / calls)
				for i := len(values); i < size; i++ {
					values = append(values, rest(i))
				}
				check(t, weights.Write(dense(values, size)))
				found := must(hessian.Track(t.Context(), curvature.EigenSettings{Top: top, Seed: seed}))
				slices.Sort(values)
				for j := range top {
					if want := values[size-1-j]; !found.Converged || numtest.Far(found.Top[j].Value, want, 2e-3*want) {
						t.Errorf("%s, seed %d, call %d: eigenvalue %d is %v, not %v", name, seed, call, j, found.Top[j].Value, want)
					}
				}
			}
			hessian.Close()
		}
	}
}

// Nothing leads to an eigenvector that was in the bulk and is coupled to no other, but an audit.
func TestTrackingFindsANewcomer(t *testing.T) {
	for seed := range uint64(4) {
		hessian, weights := cubic(300)
		var found curvature.Spectrum
		for call := range 21 {
			check(t, weights.Fill(func(i int) float64 {
				return cmp.Or(map[int]float64{0: 10, 1: 7, 2: min(1+float64(call), 14)}[i], math.Sin(float64(i)))
			}))
			found = must(hessian.Track(t.Context(), curvature.EigenSettings{Seed: seed}))
		}
		if got := found.Top[0].Value; numtest.Far(got, 14, 0.014) {
			t.Errorf("with seed %d the top is %v", seed, got)
		}
	}
}

func TestTrackingOddSpectra(t *testing.T) {
	for _, spectra := range [][][]float64{
		{{3}, {-2}, {0}},
		{{1, 2}, {2, 1}, {5, 5}},
		{{0, 0, 0, 0}, {1, 0, 0, 0}, {0, 0, 0, 0}},
		{{-1, -2, -3, -4}, {-2.1, -2, -3, -4}},
	} {
		hessian, weights := cubic(len(spectra[0]))
		for _, values := range spectra {
			check(t, weights.Write(dense(values, len(values))))
			found := must(hessian.Track(t.Context(), curvature.EigenSettings{}))
			if want := slices.Max(values); !found.Converged || numtest.Far(found.Top[0].Value, want, 2e-3*math.Abs(want)+1e-12) {
				t.Errorf("the top of %v is not %+v", values, found)
			}
		}
	}
}

func TestTrackingWhileTraining(t *testing.T) {
	ctx, m := t.Context(), classifier(tensor.Float64, perceptron(12, 24))
	data := labelled(m, 0, 48)
	fit := must(trainer.For(m, "loss", trainer.Settings{}))
	loss := curvature.Loss{Model: m, Output: "loss", Data: curvature.InMemory(data)}
	hessian, cold := must(loss.Hessian(curvature.Settings{Live: true, Batch: 32})), 0
	must(fit.Fit(ctx, data, trainer.Loop{Steps: 300, Batch: 16, After: func(s trainer.Status) error {
		if s.Step%10 == 0 {
			copied := must(loss.Hessian(curvature.Settings{}))
			defer copied.Close()
			want := must(copied.Eigenpairs(ctx, curvature.EigenSettings{Tolerance: 1e-3})).Top[0].Value
			if got := must(hessian.Track(ctx, curvature.EigenSettings{})).Top[0].Value; numtest.Far(got, want, 1e-3*want) {
				t.Errorf("at step %d the sharpness is %v, not %v", s.Step, got, want)
			}
			cold += copied.Products()
		}
		return nil
	}}))
	if 3*hessian.Products() > cold {
		t.Errorf("tracking took %d products, and cold starts %d", hessian.Products(), cold)
	}
}

func TestTrackingStopsAndGoesOn(t *testing.T) {
	hessian, weights := cubic(50)
	rising := func(i int) float64 { return float64(i + 1) }
	check(t, weights.Fill(rising))
	if found := must(hessian.Track(t.Context(), curvature.EigenSettings{Products: 3})); found.Converged || hessian.Products() != 3 {
		t.Errorf("after %d products, Converged is %t", hessian.Products(), found.Converged)
	}
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, stopped := hessian.Track(cancelled, curvature.EigenSettings{})
	_, bottom := hessian.Track(t.Context(), curvature.EigenSettings{Bottom: 1})
	check(t, weights.Fill(func(int) float64 { return math.NaN() }))
	_, nan := hessian.Track(t.Context(), curvature.EigenSettings{})
	check(t, weights.Fill(rising))
	if got := must(hessian.Track(t.Context(), curvature.EigenSettings{Top: 3})).Top[2].Value; numtest.Far(got, 48, 2e-3*48) {
		t.Errorf("the third eigenvalue is %v", got)
	}
	weights.Close()
	_, closed := hessian.Track(t.Context(), curvature.EigenSettings{})
	_, problem := curvature.Hessian(newStudy(false, 4, 2, 3, 1).problem(tensor.Float64), live)
	for want, err := range map[string]error{"canceled": stopped, "only the top": bottom, "not finite": nan, "closed or moved": closed, "can be Live": problem} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, and not one with %q", err, want)
		}
	}
	hessian.Close()
}
