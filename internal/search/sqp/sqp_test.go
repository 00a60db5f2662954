package sqp

import (
	"bytes"
	"encoding/gob"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestASavedStateGoesOnAsTheSearchWould(t *testing.T) {
	newNoisy := func() *run {
		source := random(1)
		r := newRun(t, filled(3, 1), 1000, 1, func(x []float64) Reply {
			r := decay(x)
			r.Cost, r.Inequalities = 1e-5*source.NormFloat64(), []float64{x[0]*x[1] - 4}
			if source.Float64() < 0.1 {
				r.Cost = math.NaN()
			}
			return r
		})
		r.Restarts = 1
		return r
	}
	whole, resumed := newNoisy(), newNoisy()
	if err := whole.finish(); err != nil {
		t.Fatal(err)
	}
	for more := true; more; {
		var saved bytes.Buffer
		encodeErr := gob.NewEncoder(&saved).Encode(resumed.State)
		resumed.State = &State{}
		decodeErr := gob.NewDecoder(&saved).Decode(resumed.State)
		var err error
		if more, err = resumed.Step(); errors.Join(encodeErr, decodeErr, err) != nil {
			t.Fatal(encodeErr, decodeErr, err)
		}
	}
	if !slices.EqualFunc(whole.queries, resumed.queries, slices.Equal) {
		t.Error("the queries differ")
	}
}

func TestWideRoundsAreFewer(t *testing.T) {
	narrow, wide := newRun(t, filled(4, 3), 200, 1, rosenbrock), newRun(t, filled(4, 3), 400, 1, rosenbrock)
	wide.Width = 8
	narrow.reaches(filled(4, 1), 1e-6, Converged)
	wide.reaches(filled(4, 1), 1e-6, Converged)
	if wide.rounds >= narrow.rounds {
		t.Errorf("%d wide rounds, and %d narrow ones", wide.rounds, narrow.rounds)
	}
}

func TestEarlierResultsSaveQueries(t *testing.T) {
	first, second := newRun(t, filled(3, 1), 60, 1, decay), newRun(t, filled(3, 1), 8, 1, decay)
	first.reaches(decayTruth, 1e-6, Converged)
	for _, x := range first.queries {
		if err := second.Observe(Trial{x, decay(x)}); err != nil {
			t.Fatal(err)
		}
	}
	second.reaches(decayTruth, 1e-6, Converged)
}

func TestAResultOutsideTheBoundsIsIgnored(t *testing.T) {
	r := newRun(t, []float64{-1.2, 1}, 40, 1, rosenbrock)
	r.Upper[0] = 0.5
	if err := r.Observe(Trial{filled(2, 1), rosenbrock(filled(2, 1))}); err != nil {
		t.Fatal(err)
	}
	r.reaches([]float64{0.5, 0.25}, 1e-6, Converged)
}

func TestRestartsFindTheLowerOfTwoMinima(t *testing.T) {
	for seed := range uint64(seeds) {
		r := newRun(t, []float64{-1.1}, 600, seed, func(x []float64) Reply { return Reply{Residuals: []float64{x[0]*x[0] - 1, 0.1 * (x[0] - 1)}} })
		r.Lower[0], r.Upper[0], r.Restarts = -2, 2, 20
		r.reaches([]float64{1}, 1e-6, Converged)
	}
}

func TestAFailedStartIsLeft(t *testing.T) {
	for seed := range uint64(seeds) {
		newRun(t, []float64{0}, 80, seed, func(x []float64) Reply { return Reply{Residuals: []float64{math.Log(x[0]) - 1}} }).reaches([]float64{math.E}, 1e-6, Converged)
	}
}

func TestASinglePointIsAskedOnce(t *testing.T) {
	r := newRun(t, filled(2, 0), 1, 1, rosenbrock)
	r.Linear = []Linear{{[]float64{1, 1}, 3, 3}, {[]float64{1, -1}, 1, 1}}
	r.reaches([]float64{2, 1}, 1e-12, Converged)
	r = newRun(t, filled(2, 0), 1, 1, disc)
	r.Lower, r.Upper = filled(2, 1), filled(2, 1)
	r.reaches(filled(2, 1), 0, Infeasible)
}

func TestACostWithoutAFloorIsNotCalledConverged(t *testing.T) {
	r := newRun(t, filled(2, 1), 3000, 1, func(x []float64) Reply { return Reply{Cost: -x[0], Inequalities: []float64{x[1]*x[1] - 4}} })
	err := r.finish()
	if err == nil && r.Outcome == Converged || !(r.Best.Cost < -1e6) {
		t.Errorf("outcome %d at %v", r.Outcome, r.Best.Point)
	}
}

func TestBadProblemsAreRefused(t *testing.T) {
	if err := newRun(t, filled(MostCoordinates+1, 1), 0, 1, disc).finish(); !errors.Is(err, ErrTooLarge) {
		t.Error(err)
	}
	short := newRun(t, filled(2, 1), 0, 1, disc)
	short.Linear = []Linear{{filled(3, 1), 0, 1}}
	if err := short.finish(); err == nil || !strings.Contains(err.Error(), "3 coefficients") {
		t.Error(err)
	}
	var count int
	err := newRun(t, filled(2, 1), 10, 1, func([]float64) Reply { count++; return Reply{Residuals: filled(count, 1)} }).finish()
	if err == nil || !strings.Contains(err.Error(), "2 residuals") {
		t.Error(err)
	}
}
