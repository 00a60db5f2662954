package violin_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/file/identity"
	"github.com/violin/violin/violin"
)

func TestAChangedRewardIsRefusedAndAMendedOneResumes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	about := func(centre, scale, noise float64) func([]float64) float64 {
		return func(a []float64) float64 { return -scale*(a[0]-centre)*(a[0]-centre) + noise*random.NormFloat64() }
	}
	for _, noise := range []float64{0, 0.001} {
		s, calls := boxed(1, 30), 0
		s.Journal = filepath.Join(t.TempDir(), "journal")
		resume := func(version string, f func([]float64) float64) (violin.Result, error) {
			s.Objective, calls = map[string]string{"the data": version}, 0
			return violin.Maximize(t.Context(), reward(func(a []float64) float64 { calls++; return f(a) }), s)
		}
		first := backendtest.Must(resume("1", about(0.5, 1, noise)))(t)
		stored := backendtest.Must(os.ReadFile(s.Journal))(t)
		// One agrees at the start, and another at the optimum.
		for _, other := range []func([]float64) float64{about(-0.5, 1, noise), about(0.5, 2, noise), about(math.NaN(), 1, 0)} {
			if r, err := resume("2", other); err == nil || !strings.Contains(err.Error(), "the data has changed") || r.BestAction != nil {
				t.Errorf("with noise %v, another reward gave %+v and %v", noise, r, err)
			}
		}
		for _, c := range []struct {
			version string
			checked bool
		}{{"1", false}, {"3", true}, {"3", false}} {
			r, err := resume(c.version, about(0.5, 1, noise))
			if err != nil || r.BestReward != first.BestReward || r.Queries != first.Queries || (calls > 0) != c.checked || noise == 0 && calls > 2 {
				t.Errorf("with noise %v, version %s gave %+v and %v from %d calls", noise, c.version, r, err, calls)
			}
		}
		if !bytes.Equal(backendtest.Must(os.ReadFile(s.Journal))(t), stored) {
			t.Error("a check changed the journal")
		}
	}
}

func TestAnotherGoProgramIsCheckedByDefault(t *testing.T) {
	s := boxed(2, 10)
	s.Journal = filepath.Join(t.TempDir(), "journal")
	maximize(t, bowl, s)
	facts := identity.Load(s.Journal + identity.Suffix)
	facts["the command line"] = "another"
	backendtest.Must(0, facts.Save(s.Journal+identity.Suffix))(t)
	if _, err := violin.Maximize(t.Context(), reward(func(a []float64) float64 { return bowl(a) + 1 }), s); err == nil || !strings.Contains(err.Error(), "another objective") {
		t.Errorf("got %v", err)
	}
}
