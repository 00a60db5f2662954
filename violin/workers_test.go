package violin_test

import (
	"bytes"
	"context"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/violin"
)

// atRandom tells the open queries in a random order, up to a count of results in all, and returns
// how many were open before each. If reopen is set, each result goes to a new optimizer.
func atRandom(t *testing.T, f func([]float64) violin.Reply, s violin.Settings, until int, reopen bool) (r violin.Result, open []int) {
	t.Helper()
	o := backendtest.Must(violin.New(s))(t)
	for queries := backendtest.Must(o.Ask())(t); len(queries) > 0 && o.Result().Queries < until; queries = backendtest.Must(o.Ask())(t) {
		q := queries[rand.New(rand.NewPCG(uint64(o.Result().Queries), 1)).IntN(len(queries))]
		if open = append(open, len(queries)); o.TellReply(q.ID, f(q.Action)) != nil {
			t.Fatalf("query %d was refused", q.ID)
		}
		if reopen && o.Close() == nil {
			o = backendtest.Must(violin.New(s))(t)
		}
	}
	r = o.Result()
	if err := o.Close(); err != nil {
		t.Fatal(err)
	}
	return r, open
}

func scalar(f func([]float64) float64) func([]float64) violin.Reply {
	return func(a []float64) violin.Reply { return violin.Reply{Reward: f(a)} }
}

func TestFreeWorkersGetQueriesAndTheSearchGetsOn(t *testing.T) {
	mixed, unbounded, walled := boxed(4, 120), violin.Settings{Dim: 3, Budget: 250}, boxed(3, 250)
	mixed.Integer = []bool{true, false, false, false}
	for name, c := range map[string]struct {
		violin.Settings
		f     func([]float64) float64
		least float64
	}{
		"few": {boxed(4, 250), bowl, -1e-6}, "many": {boxed(30, 900), bowl, -0.1}, "small budget": {boxed(2, 60), bowl, -1e-2},
		"unbounded": {unbounded, bowl, -1e-6}, "mixed": {mixed, bowl, -0.3},
		"failures": {walled, func(a []float64) float64 { return bowl(a) + 0*math.Sqrt(0.6-a[0]) }, -1e-4},
	} {
		t.Run(name, func(t *testing.T) {
			c.Workers = 6
			r, open := atRandom(t, scalar(c.f), c.Settings, c.Budget, false)
			if slices.Min(open[:len(open)-6]) != 6 || slices.Max(open) != 6 || !(r.BestReward > c.least) || r.Queries != c.Budget {
				t.Errorf("got %+v, with %v open", r, open)
			}
		})
	}
}

func TestWorkersResumeExactlyEvenIfTheirNumberChanges(t *testing.T) {
	for name, f := range map[string]func([]float64) violin.Reply{"scalar": scalar(bowl), "constrained": disc} {
		t.Run(name, func(t *testing.T) {
			var journals [2][]byte
			for i := range journals {
				s := boxed(3, 100)
				s.Explore = name == "constrained" // so that it does not converge first
				s.Journal, s.Notice = filepath.Join(t.TempDir(), "journal"), func(text string) { t.Error(text) }
				for stage, workers := range []int{1, 4, 2, 1, 5} {
					s.Workers = workers
					if _, open := atRandom(t, f, s, 12*(stage+1), i == 1); workers > 1 && open[len(open)-1] != workers {
						t.Errorf("%d workers had %v open", workers, open)
					}
				}
				journals[i] = backendtest.Must(os.ReadFile(s.Journal))(t)
			}
			if !bytes.Equal(journals[0], journals[1]) {
				t.Errorf("the journals differ:\n%s\n%s", journals[0], journals[1])
			}
		})
	}
}

// The first evaluation ends only after 40 others, which a search that waited for it would never make.
func TestWorkersGoOnWhileOneIsSlow(t *testing.T) {
	s, others, calls := boxed(3, 70), make(chan struct{}), 0
	s.Workers, s.Journal = 3, filepath.Join(t.TempDir(), "journal")
	var mutex sync.Mutex
	f := func(_ context.Context, a []float64) (float64, error) {
		mutex.Lock()
		if calls++; calls == 40 {
			close(others)
		}
		first := calls == 1
		if mutex.Unlock(); first {
			<-others
		}
		return bowl(a), nil
	}
	first := backendtest.Must(violin.Maximize(t.Context(), f, s))(t)
	s.Budget, s.Notice = 90, func(text string) { t.Error(text) }
	if more := backendtest.Must(violin.Maximize(t.Context(), f, s))(t); first.Queries != 70 || more.Queries != 90 || calls != 90 {
		t.Errorf("got %+v and %+v from %d calls", first, more, calls)
	}
}

func TestWorkersEndARunWhoseRewardHasBroken(t *testing.T) {
	s, calls := boxed(3, 1000), 0
	s.Workers = 4
	o := backendtest.Must(violin.New(s))(t)
	defer func() { _ = o.Close() }()
	queries, err := o.Ask()
	for ; len(queries) > 0; queries, err = o.Ask() {
		calls++
		_ = o.Tell(queries[0].ID, bowl(queries[0].Action)+0*math.Sqrt(float64(40-calls)))
	}
	if err == nil || calls > 110 {
		t.Errorf("got %v after %d calls", err, calls)
	}
}
