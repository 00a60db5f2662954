package violin_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/violin"
)

func problem(f func([]float64) violin.Reply) violin.Problem {
	return func(_ context.Context, action []float64) (violin.Reply, error) { return f(action), nil }
}

func solve(t *testing.T, f func([]float64) violin.Reply, s violin.Settings) violin.Result {
	t.Helper()
	return backendtest.Must(violin.Solve(t.Context(), problem(f), s))(t)
}

func wantNear(t *testing.T, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) || numtest.Far(floats.Distance(got, want, 2), 0, tolerance) {
		t.Errorf("got %v, want %v", got, want)
	}
}

// decay has the residuals of 2 exp(-t/2).
func decay(a []float64) (r violin.Reply) {
	for t := range 6 {
		r.Residuals = append(r.Residuals, a[0]*math.Exp(-a[1]*float64(t))-2*math.Exp(-float64(t)/2))
	}
	return r
}

// disc is the sum of the coordinates, within the disc of radius 1/2 in the first two.
func disc(a []float64) violin.Reply {
	return violin.Reply{Reward: floats.Sum(a), Inequalities: []float64{a[0]*a[0] + a[1]*a[1] - 0.25}}
}

var rim = math.Sqrt(0.125)

func TestResidualsAreFittedInFewerQueriesThanTheirSum(t *testing.T) {
	s := violin.Settings{Dim: 2, Budget: 500, Start: []float64{1, 1}, Minimize: true, StopAt: new(1e-14)}
	whole := solve(t, decay, s)
	sum := maximize(t, func(a []float64) float64 { r := decay(a).Residuals; return floats.Dot(r, r) }, s)
	if wantNear(t, whole.BestAction, []float64{2, 0.5}, 1e-6); whole.Queries >= sum.Queries || !slices.Equal(whole.BestReply.Residuals, decay(whole.BestAction).Residuals) {
		t.Errorf("the residuals gave %+v, and their sum took %d queries", whole, sum.Queries)
	}
}

func TestTheResultMeetsItsConstraints(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*violin.Settings)
		want   []float64
	}{
		"plain":       {func(*violin.Settings) {}, []float64{rim, rim, 1}},
		"minimize":    {func(s *violin.Settings) { s.Minimize = true }, []float64{-rim, -rim, -1}},
		"from beyond": {func(s *violin.Settings) { s.Start = []float64{1, 0.9, 0} }, []float64{rim, rim, 1}},
		"integer":     {func(s *violin.Settings) { s.Integer, s.Upper[2] = []bool{false, false, true}, 7 }, []float64{rim, rim, 7}},
		"workers":     {func(s *violin.Settings) { s.Workers, s.Budget = 4, 600 }, []float64{rim, rim, 1}},
		"linear": {func(s *violin.Settings) {
			s.Linear = []violin.Linear{{Row: []float64{1, 0, 0}, Lower: 0.3, Upper: 0.3}}
		}, []float64{0.3, 0.4, 1}},
		"linear on a log scale": {func(s *violin.Settings) {
			s.Log, s.Lower[2], s.Linear = []bool{false, false, true}, 1e-3, []violin.Linear{{Row: []float64{0, 0, 2}, Lower: math.Inf(-1), Upper: 1}}
		}, []float64{rim, rim, 0.5}},
		"earlier results that lack them": {func(s *violin.Settings) {
			s.Earlier = []violin.Observation{{Query: violin.Query{Action: []float64{1, 1, 1}}, Reward: 3}}
		}, []float64{rim, rim, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			s := boxed(3, 150)
			c.change(&s)
			r := solve(t, disc, s)
			if wantNear(t, r.BestAction, c.want, 1e-3); r.Infeasible || !(disc(r.BestAction).Inequalities[0] <= 1e-8) || !slices.Equal(r.BestAction, r.RecommendedAction) {
				t.Errorf("got %+v", r)
			}
		})
	}
}

func TestNoQueryBreaksALinearConstraint(t *testing.T) {
	for _, workers := range []int{1, 4} {
		s := boxed(4, 80)
		s.Workers, s.Linear = workers, []violin.Linear{{Row: fill(1, 4), Lower: 1, Upper: 1}, {Row: []float64{1, -1, 0, 0}, Lower: 0.1, Upper: math.Inf(1)}}
		_, seen := history(t, bowl, s)
		for _, o := range seen {
			if numtest.Far(floats.Sum(o.Action), 1, 1e-9) || !(o.Action[0]-o.Action[1] >= 0.1-1e-9) {
				t.Fatalf("%d workers asked for %v", workers, o.Action)
			}
		}
	}
}

func TestARunSaysThatNothingWasFeasible(t *testing.T) {
	s := boxed(2, 80)
	s.StopAt = new(-100.0)
	r, err := violin.Solve(t.Context(), problem(func(a []float64) violin.Reply { return violin.Reply{Reward: -a[0], Equalities: []float64{a[0] - 3}} }), s)
	if !errors.Is(err, violin.ErrInfeasible) || !r.Infeasible || numtest.Far(r.Violation, 2, 1e-6) || r.Stopped == violin.Reached || r.Improved {
		t.Errorf("got %+v and %v", r, err)
	}
}

func TestUnusableRepliesAreRefusedAndNotStored(t *testing.T) {
	s := boxed(2, 10)
	s.Journal = filepath.Join(t.TempDir(), "journal")
	o := backendtest.Must(violin.New(s))(t)
	refused := func(err error, word string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, word)
		}
	}
	first := backendtest.Must(o.Ask())(t)[0]
	refused(o.TellReply(first.ID, decay(first.Action)), "minimize")
	if err := o.TellReply(first.ID, disc(first.Action)); err != nil {
		t.Fatal(err)
	}
	second := backendtest.Must(o.Ask())(t)[0]
	if refused(o.Tell(second.ID, 1), "0 inequalities"); o.Close() != nil {
		t.Fatal("the journal did not close")
	}
	_, err := violin.TellJournal(s.Journal, second.ID, 1)
	if refused(err, "0 inequalities"); len(backendtest.Must(violin.ReadJournal(s.Journal))(t)) != 1 {
		t.Error("a refused reply was stored")
	}
}

func TestAResumedRunNoticesOtherConstraints(t *testing.T) {
	s := boxed(2, 12)
	s.Journal, s.Objective = filepath.Join(t.TempDir(), "journal"), map[string]string{"disc": "wide"}
	solve(t, disc, s)
	s.Objective = map[string]string{"disc": "narrow"}
	_, err := violin.Solve(t.Context(), problem(func(a []float64) violin.Reply { r := disc(a); r.Inequalities[0] += 0.1; return r }), s)
	if err == nil || !strings.Contains(err.Error(), "other constraints") {
		t.Errorf("got %v", err)
	}
}

func both(a []float64) violin.Reply {
	return violin.Reply{Residuals: decay(a).Residuals, Inequalities: disc(a).Inequalities}
}

func TestEarlierResultsMayLackTheirResiduals(t *testing.T) {
	s := boxed(2, 80)
	s.Minimize = true
	want := solve(t, both, s)
	s.Earlier = []violin.Observation{{Query: violin.Query{Action: []float64{0.1, 0.1}}, Reward: 6, Inequalities: []float64{-0.23}}}
	wantNear(t, solve(t, both, s).BestAction, want.BestAction, 1e-3)
}

func TestASnapshotHoldsAClassAndConstraints(t *testing.T) {
	guided, limited := boxed(10, 90), boxed(3, 45)
	matrix, _ := shapes(guided.Dim, 0)
	guided.Class, limited.Integer = classOf(t, matrix, func(y expr.Value) expr.Value { return sumOfSquares(y).Neg() }), []bool{false, false, true}
	for _, c := range []struct {
		violin.Settings
		f func([]float64) violin.Reply
	}{{guided, scalar(bowl)}, {limited, disc}} {
		want := solve(t, c.f, c.Settings)
		c.Journal, c.Notice = filepath.Join(t.TempDir(), "journal"), func(text string) { t.Error(text) }
		var got violin.Result
		for got.Stopped == "" || got.Stopped == violin.Running {
			o := backendtest.Must(violin.New(c.Settings))(t)
			skipped := o.Restore()
			for range 4 {
				o.PretendLongWork()
				for _, q := range backendtest.Must(o.Ask())(t) {
					_ = o.TellReply(q.ID, c.f(q.Action))
				}
			}
			if got = o.Result(); o.Close() != nil || got.Queries == c.Budget && skipped == 0 {
				t.Fatal("no snapshot was used")
			}
		}
		wantNear(t, got.BestAction, want.BestAction, 0)
	}
}

func TestNoiseUnderConstraintsIsReported(t *testing.T) {
	s, said, random := boxed(2, 2000), "", rand.New(rand.NewPCG(1, 1))
	s.Notice = func(text string) { said += text }
	r := solve(t, func(a []float64) violin.Reply { r := disc(a); r.Reward += 0.01 * random.NormFloat64(); return r }, s)
	if !strings.Contains(said, "noisy") || !(r.StandardError > 0) {
		t.Errorf("got %+v, and the notices %q", r, said)
	}
}

func TestListsSurviveTheJournal(t *testing.T) {
	s := boxed(2, 14)
	s.Minimize, s.Journal = true, filepath.Join(t.TempDir(), "journal")
	want := solve(t, both, s)
	whole := backendtest.Must(os.ReadFile(s.Journal))(t)
	s.Journal = journalWith(t, whole[:len(whole)*2/3])
	if got := solve(t, both, s); !slices.Equal(got.BestAction, want.BestAction) || !bytes.Equal(backendtest.Must(os.ReadFile(s.Journal))(t), whole) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// The sample has each kind of record and list that version 2 added. Its queries are not this build's.
func TestAVersion2JournalOpensWhole(t *testing.T) {
	s := boxed(2, 4)
	s.Minimize, s.Journal = true, journalWith(t, backendtest.Must(os.ReadFile("testdata/journal-v2.jsonl"))(t))
	calls := 0
	r := solve(t, func([]float64) violin.Reply {
		calls++
		return violin.Reply{Residuals: []float64{9, 9}, Inequalities: []float64{-1}, Equalities: []float64{0}}
	}, s)
	if calls != 1 || r.Queries != 4 || r.BestReward != 5 || !slices.Equal(r.BestAction, []float64{0.5, 0.25}) || !slices.Equal(r.BestReply.Inequalities, []float64{-0.5}) {
		t.Errorf("got %+v from %d calls", r, calls)
	}
}
