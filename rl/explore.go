package rl

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

const (
	// These multiply the policy's learned noise in real episodes. They take turns, to show what lies
	// around the policy and along it.
	wideNoise, narrowNoise = 1.2, 0.4
	// freeNoise is the least that they multiply while no episode has ended early. Noise then costs no data, and
	// without it the actions follow the states so closely that a model cannot tell their effects apart.
	freeNoise = 0.3
	// widening takes even a slight noise to the most in a few wide episodes.
	widening = 3
	// mostNoise, in halves of an action's range, uses most of that range.
	mostNoise = 0.8
	// An episode was foreseen if the error of its predicted return is within this share of the
	// sum of its rewards' distances from their mean.
	foreseenShare = 0.1
)

// realNoise returns the noise of a score in an episode, for the one that it has learned.
func (h *history) realNoise(learned float64, episode int) float64 {
	if !slices.ContainsFunc(h.episodes[:episode], func(e Episode) bool { return e.Terminated }) {
		learned = max(learned, freeNoise)
	}
	return min(learned*h.boldness(episode), mostNoise)
}

// boldness returns the multiple of the learned noise that an episode is played with. The first has
// the most, since its policy knows nothing. A wide episode whose return the models foresaw has shown nothing
// new, so the next is wider. That lasts until one surprises them, as the first sight of a sparse reward does.
func (h *history) boldness(episode int) float64 {
	switch {
	case episode == 0:
		return math.Inf(1)
	case episode%2 == 1:
		return narrowNoise
	}
	boldness := wideNoise
	for earlier := episode - 2; earlier > 0 && h.foreseen(earlier); earlier -= 2 {
		boldness *= widening
	}
	return boldness
}

func (h *history) foreseen(episode int) bool {
	const rounding = 1e-5 // of a model in float32
	e := h.episodes[episode]
	mean, room := stat.Mean(e.Rewards, nil), 0.0
	for _, reward := range e.Rewards {
		room += foreseenShare*math.Abs(reward-mean) + rounding*math.Abs(mean)
	}
	prediction, made := h.predictions[episode]
	return made && math.Abs(e.Return()-prediction) <= room
}
