package cmaes_test

import (
	"math"
	"testing"

	"github.com/violin/violin/internal/search/cmaes"
	"github.com/violin/violin/internal/search/objective/objectivetest"
)

// Without its variances it would stall on these scales, and without its step size short of these digits.
func TestItLearnsEachCoordinatesScale(t *testing.T) {
	for seed := range uint64(5) {
		o := objectivetest.Box(t, 20, 9000, seed, func(x []float64) (cost float64) {
			for i, v := range x {
				cost += math.Pow(1e6, float64(i)/19) * (v - 0.5) * (v - 0.5)
			}
			return cost
		})
		s := cmaes.New(o.Best.Point, 0.2)
		objectivetest.Run(func() (bool, error) { _, err := s.Step(o); return true, err })
		if !(o.Best.Cost < 1e-8) {
			t.Errorf("seed %d reached %v", seed, o.Best.Cost)
		}
	}
}
