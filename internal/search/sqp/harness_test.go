package sqp

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/numeric/numtest"
)

var errSpent = errors.New("the budget is spent")

// run is a search that checks each query against the bounds and the linear constraints.
type run struct {
	Search
	t       testing.TB
	queries [][]float64
	rounds  int
}

func newRun(t testing.TB, start []float64, budget int, seed uint64, reply func(x []float64) Reply) *run {
	r := &run{t: t, Search: Search{
		State: &State{}, Start: start, Random: rand.New(rand.NewPCG(seed, 1)),
		Lower: filled(len(start), math.Inf(-1)), Upper: filled(len(start), math.Inf(1)),
	}}
	r.Query = func(points ...[]float64) (replies []Reply, err error) {
		if r.rounds++; len(r.queries)+len(points) > budget {
			return nil, errSpent
		}
		for _, x := range points {
			for i := range x {
				if !(x[i] >= r.Lower[i] && x[i] <= r.Upper[i]) {
					t.Fatalf("%v is outside the bounds", x)
				}
			}
			for _, l := range r.Linear {
				if v := floats.Dot(l.Row, x); !(v >= l.Lower-1e-10 && v <= l.Upper+1e-10) {
					t.Fatalf("%v breaks %v", x, l)
				}
			}
			r.queries, replies = append(r.queries, x), append(replies, reply(x))
		}
		return replies, nil
	}
	return r
}

func (r *run) finish() error {
	for {
		if more, err := r.Step(); err != nil || !more {
			return err
		}
	}
}

// reaches requires the search to end within its budget, near a point, and with one of some outcomes.
func (r *run) reaches(want []float64, tolerance float64, outcomes ...Outcome) {
	r.t.Helper()
	err := r.finish()
	distance := floats.Distance(r.Best.Point, want, 2)
	if err != nil || numtest.Far(distance, 0, tolerance) || !slices.Contains(outcomes, r.Outcome) {
		r.t.Errorf("after %d queries the best point is %.2g away, with outcome %d and error %v", len(r.queries), distance, r.Outcome, err)
	}
}

func filled(dim int, value float64) []float64 { return slices.Repeat([]float64{value}, dim) }

func random(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 2)) }

// seeds is how many each random case is run with.
const seeds = 4

func rosenbrock(x []float64) Reply {
	var r Reply
	for i, next := range x[1:] {
		r.Residuals = append(r.Residuals, 10*(next-x[i]*x[i]), 1-x[i])
	}
	return r
}

// decay fits 3 exp(-1.5 t) + 0.5, and so is least at that point.
func decay(x []float64) Reply {
	var r Reply
	for t := 0.0; t < 4; t += 0.125 {
		r.Residuals = append(r.Residuals, x[0]*math.Exp(-x[1]*t)+x[2]-3*math.Exp(-1.5*t)-0.5)
	}
	return r
}

var decayTruth = []float64{3, 1.5, 0.5}

// disc minimises the sum over the unit ball, and so is least where each coordinate is -1/sqrt(dim).
func disc(x []float64) Reply {
	return Reply{Cost: floats.Sum(x), Inequalities: []float64{floats.Dot(x, x) - 1}}
}

func discTruth(dim int) []float64 { return filled(dim, -1/math.Sqrt(float64(dim))) }
