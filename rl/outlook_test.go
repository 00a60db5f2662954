package rl

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gorgonia.org/gorgonia"

	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/nets"
)

// bothLearners returns settings for the default policy, and for one that is given.
func bothLearners(s Settings) map[string]Settings {
	s.Width, s.Ensemble = 16, 2
	given := s
	given.Policy = new(must(nets.BoundedPolicy(1, 4, []float64{-1}, []float64{1}, 0.2)))
	return map[string]Settings{"default": s, "given": given}
}

// The slider is linear and its reward is quadratic, so a few steps fix the models.
func TestExactModelsPredictEachReturn(t *testing.T) {
	for name, s := range bothLearners(Settings{Episodes: 8}) {
		result := must(Learn(t.Context(), slider(), s))
		if _, made := result.Predictions[0]; made {
			t.Errorf("%s: the first episode has a prediction", name)
		}
		for episode := 4; episode < s.Episodes; episode++ {
			if got, made := result.Predictions[episode]; !made || numtest.Far(got, result.Returns[episode], 0.01) {
				t.Errorf("%s: episode %d earned %v, and the predictions are %v", name, episode, result.Returns[episode], result.Predictions)
			}
		}
	}
}

// The reward that the learner is given has the wrong sign, so each round makes the policy worse.
func TestAWrongModelDoesNotCostATriedPolicy(t *testing.T) {
	g := newGraph()
	state, action, next := g.input("state", 1), g.input("action", 1), g.input("next", 1)
	for name, s := range bothLearners(Settings{Episodes: 8, Reward: g.cost([]*gorgonia.Node{state, action, next}, term{-1, next})}) {
		env := slider()
		env.start = func(*rand.Rand) []float64 { return []float64{0.5} }
		result := must(Learn(t.Context(), env, s))
		const idle = -5 * 0.25 // the first policy's return
		if got := meanReturn(t, env, result.Policy, 1); !(got > 1.1*idle && result.Returns[6] < 10*idle) {
			t.Errorf("%s: the policy earns %v, after episodes that earned %v", name, got, result.Returns)
		}
	}
}

func TestNoiseWidensUntilAnEpisodeSurprises(t *testing.T) {
	h := history{episodes: make([]Episode, 8), predictions: map[int]float64{2: -4.1, 4: -4, 6: -4}}
	for i := range h.episodes {
		h.episodes[i].Rewards = []float64{-1, -3}
	}
	h.episodes[6].Rewards = []float64{-1, 100}
	for episode, want := range []float64{math.Inf(1), narrowNoise, wideNoise, narrowNoise, widening * wideNoise, narrowNoise, widening * widening * wideNoise, narrowNoise, wideNoise} {
		if got := h.boldness(episode); !(math.Abs(1/got-1/want) < 1e-12) {
			t.Errorf("episode %d has %v times the noise, want %v", episode, got, want)
		}
	}
}

func TestNoiseIsWideUntilAnEpisodeEndsEarly(t *testing.T) {
	h := history{episodes: []Episode{{}, {Terminated: true}, {}}}
	for episode, want := range map[int]float64{0: mostNoise, 1: narrowNoise * freeNoise, 3: narrowNoise * 0.01} {
		if got := h.realNoise(0.01, episode); numtest.Far(got, want, 1e-12) {
			t.Errorf("episode %d has the noise %v, want %v", episode, got, want)
		}
	}
}

// A policy that earned 100 has been lost. It plays again, which shows whether that was luck.
func TestALostPolicyIsTriedAgain(t *testing.T) {
	for again, wantKept := range map[float64]bool{98: true, -90: false} {
		h := history{predictions: map[int]float64{}, retried: map[int]int{}}
		for episode := range 40 {
			r := record{Episode: &Episode{Actions: make([][]float64, 1), Rewards: []float64{float64(episode)}}, Predicted: new(-1000.0)}
			if episode == 2 {
				r.Episode.Rewards[0] = 100
			} else if episode > 2 {
				if policy, due := h.retrial(slices.Collect(maps.Keys(h.trials(episode)))); due {
					r.Episode.Rewards[0], r.Retries = again, policy+1
				}
			}
			h.remember(r)
		}
		played, wantTrials := h.trials(40), 2
		if wantKept {
			wantTrials = mostTrials
		}
		if kept := played.expected(2, 0) > played.expected(40, 0); kept != wantKept || len(played[2]) != wantTrials || len(h.retried) != wantTrials-1 {
			t.Errorf("the policy earned %v, and the retrials are %v", played[2], h.retried)
		}
	}
}
