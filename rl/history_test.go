package rl

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/file/snapshot"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/internal/sys/contexttest"
)

func TestResumingRepeatsNothingWithAnyThreads(t *testing.T) {
	s := Settings{Episodes: 6, Seed: 3, Width: 8, Backend: must(engine.CPU(engine.CPUSettings{Threads: 3}))}
	whole, env := slider(), slider()
	want := must(Learn(t.Context(), whole, s))

	s.Journal, s.Backend = filepath.Join(t.TempDir(), "journal"), must(engine.CPU(engine.CPUSettings{Threads: 1}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s.Progress = func(episode int, _ float64) {
		if episode == 2 {
			cancel()
		}
	}
	if result, err := Learn(ctx, env, s); !errors.Is(err, context.Canceled) || len(result.Returns) != 2 {
		t.Fatalf("the interrupted run gave %d episodes and %v", len(result.Returns), err)
	}
	var got Result
	for _, s.Episodes = range []int{3, 4, 5, 6, 6, 2} {
		got = must(Learn(t.Context(), env, s))
		switch path := s.Journal + snapshot.Suffix; s.Episodes {
		case 3:
			must(0, os.Remove(path))
		case 4:
			must(0, os.Truncate(path, 1000))
		}
	}
	if !reflect.DeepEqual(got, want) || !slices.Equal(env.seeds, whole.seeds) {
		t.Errorf("the resumed run differs: the returns are %v and %v, and the resets %v and %v", got.Returns, want.Returns, env.seeds, whole.seeds)
	}
	s.Seed++
	_, err := Learn(t.Context(), env, s)
	wantError(t, err, `seed "3", not "4"`)
}

func TestJournalOfVersion1(t *testing.T) {
	sample := string(must(os.ReadFile("testdata/version1.jsonl")))
	resume := func(text string, env *scripted) (Result, error) {
		path := filepath.Join(t.TempDir(), "journal")
		if err := os.WriteFile(path, []byte(text), 0o666); err != nil {
			t.Fatal(err)
		}
		return Learn(t.Context(), env, Settings{Episodes: 3, Width: 2, Journal: path})
	}
	env := slider()
	if result := must(resume(sample+`{"episode":{"obs`, env)); len(env.seeds) != 1 || !slices.Equal(result.Returns[:2], []float64{-0.3125, -1}) {
		t.Errorf("%d resets, and the returns %v", len(env.seeds), result.Returns)
	}
	for _, damage := range [][2]string{{`"rewards":[-1]`, `"rewards":[]`}, {`"after":2`, `"after":3`}, {`[[-1],[0]`, `[[-1,1],[0]`}} {
		_, err := resume(strings.Replace(sample, damage[0], damage[1], 1), env)
		wantError(t, err, "is damaged")
	}
}

func TestAJournalKeepsPredictionsAndRetrials(t *testing.T) {
	sample := string(must(os.ReadFile("testdata/version1_predicted.jsonl")))
	open := func(text string) (*history, error) {
		u := must(Settings{Width: 1, Journal: filepath.Join(t.TempDir(), "journal")}.setup(slider().spec))
		must(0, os.WriteFile(u.Journal, []byte(text), 0o666))
		return u.openHistory()
	}
	h := must(open(sample))
	must(0, h.journal.Close())
	if !reflect.DeepEqual(h.predictions, map[int]float64{1: -0.75}) || !reflect.DeepEqual(h.trials(2), trials{0: {-0.3125, -1}}) {
		t.Errorf("the predictions are %v, and the trials %v", h.predictions, h.trials(2))
	}
	for _, retries := range []string{"2", "-1"} {
		_, err := open(strings.Replace(sample, `"retries":1`, `"retries":`+retries, 1))
		wantError(t, err, "retries no policy")
	}
}

// A round with a snapshot behind it looks at its context less often than all the rounds before it did.
func TestASnapshotSparesTheEarlierRounds(t *testing.T) {
	s := Settings{Width: 2, Ensemble: 1, Journal: filepath.Join(t.TempDir(), "journal")}
	looks := func(episodes int) int {
		ctx := &contexttest.Countdown{Context: t.Context(), Left: math.MaxInt32}
		s.Episodes = episodes
		must(Learn(ctx, slider(), s))
		return math.MaxInt32 - ctx.Left
	}
	if whole, more := looks(5), looks(6); more > whole/5 {
		t.Errorf("five episodes took %d looks, and the sixth %d", whole, more)
	}
	s.Lookahead = 2
	if whole, more := looks(7), looks(8); more > whole/5 {
		t.Errorf("with other settings the snapshot was used: %d looks, and then %d", whole, more)
	}
}

func TestInterruptingAWideRoundKeepsTheEpisode(t *testing.T) {
	env := slider()
	env.spec.ObservationDim = 2000
	env.observe = func(s []float64) []float64 { return slices.Repeat(s, 2000) }
	s := Settings{Width: 8, Ensemble: 1, Journal: filepath.Join(t.TempDir(), "journal")}
	for _, looks := range []int{5, 20, 130} { // in measuring, in the fit and in the ascent
		ctx := &contexttest.Countdown{Context: t.Context(), Left: looks}
		result, err := Learn(ctx, env, s)
		if !errors.Is(err, context.Canceled) || ctx.Left < -2 || len(result.Returns) != 1 || len(env.seeds) != 1 {
			t.Errorf("after %d looks and %d more: %v, with %d episodes from %d resets", looks, -ctx.Left, err, len(result.Returns), len(env.seeds))
		}
	}
}

// The two samples hold the default policy with one hidden layer, and with two.
func TestStoredPoliciesOpenWhole(t *testing.T) {
	silu := func(x float64) float64 { return x / (1 + math.Exp(-x)) }
	for name, c := range map[string]struct {
		width int
		want  float64
	}{"version1.jsonl": {2, math.Tanh(math.Tanh(-0.5))}, "version1_deep.jsonl": {1, math.Tanh(silu(2 * silu(-0.5)))}} {
		path, env := filepath.Join(t.TempDir(), "journal"), slider()
		must(0, os.WriteFile(path, must(os.ReadFile("testdata/"+name)), 0o666))
		result := must(Learn(t.Context(), env, Settings{Episodes: 2, Width: c.width, Journal: path}))
		if got := must(must(result.Policy.Actor()).Act([]float64{0.5}, nil))[0]; numtest.Far(got, c.want, 1e-12) || len(env.seeds) > 0 {
			t.Errorf("%s: the action is %v, want %v, after %d resets", name, got, c.want, len(env.seeds))
		}
		want := must(Learn(t.Context(), env, Settings{Episodes: 3, Width: c.width, Journal: path}))
		if got := must(Learn(t.Context(), env, Settings{Episodes: 3, Width: c.width, Journal: path})); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: once extended, it opens as %v, want %v", name, got, want)
		}
	}
}
