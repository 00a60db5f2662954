package violin_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
	"github.com/violin/violin/violin"
)

// runWithSnapshot spends the budget, and leaves a snapshot from its last queries.
func runWithSnapshot(t *testing.T, s violin.Settings) {
	o := backendtest.Must(violin.New(s))(t)
	for queries := backendtest.Must(o.Ask())(t); len(queries) > 0; queries = backendtest.Must(o.Ask())(t) {
		for _, q := range queries {
			if err := o.Tell(q.ID, bowl(q.Action)); err != nil {
				t.Fatal(err)
			}
			if q.ID > s.Budget-15 {
				o.PretendLongWork()
			}
		}
	}
	if _, err := os.Stat(s.Journal + ".state"); errors.Join(err, o.Close()) != nil {
		t.Fatal(err)
	}
}

func TestAResumedRunSkipsItsComputationAndGoesTheSameWay(t *testing.T) {
	net, linear := netLearner(t, 3), backendtest.Must(nets.Net{Dim: 3}.Class())(t)
	for name, learner := range map[string]func(uint64) (learn.Learner, error){
		"auto": nil, "net": net,
		"ensemble": func(seed uint64) (learn.Learner, error) {
			return learn.NewEnsemble(backendtest.Must(net(seed))(t), backendtest.Must(net(seed+1))(t))
		},
		"finite": func(uint64) (learn.Learner, error) {
			member := func(weights ...float64) nets.Model { return nets.Model{Class: linear, Values: [][]float64{weights}} }
			return learn.NewFinite([]nets.Model{member(1, 0, 0), member(0, 1, 0), member(0.5, 0.5, 0)}, learn.PaperLoss(1, 1))
		},
	} {
		s := boxed(3, 140)
		if name == "ensemble" {
			s.Restart = 7
		}
		s.Learner, s.Rescale = learner, name == "net"
		whole, want := history(t, bowl, s)
		s.Budget, s.Journal = 100, filepath.Join(t.TempDir(), "journal")
		runWithSnapshot(t, s)

		s.Budget = 140
		o := backendtest.Must(violin.New(s))(t)
		if skipped := o.Restore(); o.Close() != nil || skipped < 85 {
			t.Errorf("%s: resuming skipped %d results of 100", name, skipped)
		}
		if r, got := history(t, bowl, s); !sameHistory(got, want) || r.Rounds != whole.Rounds || (r.Model == nil) != (whole.Model == nil) {
			t.Errorf("%s: the resumed run differs", name)
		}
	}
}

func TestTheJournalOutranksItsSnapshot(t *testing.T) {
	methods(t, boxed(3, 60), func(t *testing.T, s violin.Settings) {
		s.Journal = filepath.Join(t.TempDir(), "journal")
		runWithSnapshot(t, s)
		journal, state := backendtest.Must(os.ReadFile(s.Journal))(t), backendtest.Must(os.ReadFile(s.Journal+".state"))(t)
		flipped := slices.Clone(state)
		flipped[len(state)/2] ^= 1
		lines := strings.SplitAfter(string(journal), "\n")
		for name, files := range map[string][2][]byte{
			"a damaged snapshot": {journal, flipped}, "a cut snapshot": {journal, state[:9]},
			"a cut journal":      {[]byte(strings.Join(lines[:30], "")), state},
			"a corrected reward": {bytes.Replace(journal, []byte(`"reward":-`), []byte(`"reward":-1`), 1), state},
		} {
			s.Budget, s.Journal = 70, journalWith(t, files[0])
			_, want := history(t, bowl, s)
			s.Journal = journalWith(t, files[0])
			if err := os.WriteFile(s.Journal+".state", files[1], 0o666); err != nil {
				t.Fatal(err)
			}
			if _, got := history(t, bowl, s); !sameHistory(got, want) {
				t.Errorf("with %s, the run differs from one with no snapshot", name)
			}
		}
	})
}
