package rl

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
)

func white(random *rand.Rand, dim int) func() []float64 {
	return func() []float64 {
		draws := make([]float64, dim)
		for i := range draws {
			draws[i] = random.NormFloat64()
		}
		return draws
	}
}

// pink returns standard normal noise with equal shares that last 0, 4, 16 and 64 steps.
// That is close to a 1/f spectrum, and so stirs fast and slow systems alike.
func pink(random *rand.Rand, dim int) func() []float64 {
	memories := []float64{0, 1 - 1.0/4, 1 - 1.0/16, 1 - 1.0/64}
	parts := white(random, dim*len(memories))()
	return func() []float64 {
		draws := make([]float64, dim)
		for i := range parts {
			memory := memories[i/dim]
			parts[i] = memory*parts[i] + math.Sqrt(1-memory*memory)*random.NormFloat64()
			draws[i%dim] += parts[i] / math.Sqrt(float64(len(memories)))
		}
		return draws
	}
}

// recording lets several readers have the same draws.
type recording struct {
	draw  func() []float64
	drawn [][]float64
}

// fromStart returns a reader of the draws, times a factor.
func (r *recording) fromStart(factor float64) func() []float64 {
	next := 0
	return func() []float64 {
		if next++; next > len(r.drawn) {
			r.drawn = append(r.drawn, r.draw())
		}
		return floats.ScaleTo(make([]float64, len(r.drawn[0])), factor, r.drawn[next-1])
	}
}
