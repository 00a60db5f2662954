package replies_test

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/replies"
)

func screen(calls *int, reward func(x float64) float64) replies.Screen {
	line := domain.New(domain.Domain{Start: []float64{0}, Lower: []float64{-9}, Upper: []float64{9}, Log: []bool{false}, Integer: []bool{false}}, domain.Plain)
	return replies.Screen{State: &replies.State{}, Space: line, Oracle: func(actions ...[]float64) (rewards []float64, _ error) {
		for _, action := range actions {
			*calls++
			rewards = append(rewards, reward(action[0]))
		}
		return rewards, nil
	}}
}

// closeIn asks for 200 actions that near 0 from both sides, as a search does, and returns
// how many of the last 50 rewards were not the action itself.
func closeIn(t *testing.T, s replies.Screen) (wrong int) {
	for i, x := 0, 1.0; i < 200; i, x = i+1, -0.9*x {
		rewards, err := s.Rewards([]float64{x})
		if err != nil && !errors.Is(err, replies.ErrReclassified) {
			t.Fatal(err)
		}
		if err == nil && i >= 150 && rewards[0] != x {
			wrong++
		}
	}
	return wrong
}

func TestAnActionIsAskedOnce(t *testing.T) {
	var calls int
	s := screen(&calls, func(x float64) float64 { return x })
	closeIn(t, s)
	if got, err := s.Rewards([]float64{1}, []float64{5}, []float64{5}); err != nil || !slices.Equal(got, []float64{1, 5, 5}) || calls != 201 {
		t.Errorf("got %v and %v, after %d calls", got, err, calls)
	}
}

func TestACliffIsCheckedOnlyAFewTimes(t *testing.T) {
	var calls int
	s := screen(&calls, func(x float64) float64 { return x + min(max(x*1e300, 0), 1) })
	if closeIn(t, s); s.Kind != replies.Exact || calls == 200 || calls > 208 {
		t.Errorf("the kind is %v, after %d calls", s.Kind, calls)
	}
}

func TestOutliersAreToldFromNoise(t *testing.T) {
	const seeds = 40
	for want, disturbance := range map[replies.Kind]func(*rand.Rand) float64{
		replies.Outliers: func(r *rand.Rand) float64 { return 100 * float64(r.IntN(10)/9) },
		replies.Noisy:    func(r *rand.Rand) float64 { return 1e-3 * r.NormFloat64() },
	} {
		var calls, wrong int
		for seed := range uint64(seeds) {
			random := rand.New(rand.NewPCG(seed, 1))
			s := screen(&calls, func(x float64) float64 { return x + disturbance(random) })
			if wrong += closeIn(t, s); s.Kind != want {
				t.Errorf("seed %d: the kind is %v, want %v", seed, s.Kind, want)
			}
		}
		if want == replies.Outliers && wrong > seeds*50/40 {
			t.Errorf("%d outliers in %d got through", wrong, seeds*50)
		}
	}
}
