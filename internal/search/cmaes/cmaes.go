// Package cmaes is the evolution strategy with a diagonal covariance (Ros and Hansen, "A Simple
// Modification in CMA-ES Achieving Linear Time and Space Complexity", 2008). It uses only the
// ranks of widely spread points, so it follows the trend of a cost that is too rugged for differences.
package cmaes

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective"
)

// Search is the state of one run. Its constants are those of Hansen's tutorial (2016).
type Search struct {
	Mean, Variances []float64
	Sigma           float64
	StepPath, Path  []float64
	Generations     int
}

// New starts with a deviation in each coordinate.
func New(mean []float64, sigma float64) *Search {
	n := len(mean)
	return &Search{Mean: mean, Variances: slices.Repeat([]float64{1}, n), Sigma: sigma, StepPath: make([]float64, n), Path: make([]float64, n)}
}

// Step tries one generation, and returns its median cost.
func (s *Search) Step(o *objective.Objective) (median float64, err error) {
	points := make([][]float64, max(4+int(3*math.Log(float64(o.Dim()))), o.Width))
	for k := range points {
		points[k] = domain.Gaussian(o.Random, o.Dim())
		for i, z := range points[k] {
			points[k][i] = s.Mean[i] + s.Sigma*math.Sqrt(s.Variances[i])*z
		}
		o.Clip(points[k])
	}
	trials, err := o.Evaluate(points...)
	if err != nil {
		return 0, err
	}
	slices.SortStableFunc(trials, func(a, b objective.Trial) int { return cmp.Compare(a.Cost, b.Cost) })
	if trials[0].Failed() {
		s.Sigma /= 2
	} else {
		s.update(trials[:len(trials)/2])
	}
	return trials[len(trials)/2].Cost, nil
}

// update moves the distribution toward the better half of a generation, which is in order.
func (s *Search) update(parents []objective.Trial) {
	weights := make([]float64, len(parents))
	for k := range weights {
		weights[k] = math.Log((float64(len(parents)) + 0.5) / float64(k+1))
	}
	floats.Scale(1/floats.Sum(weights), weights)
	n, mu := float64(len(s.Mean)), 1/floats.Dot(weights, weights)
	stepRate, pathRate, faster := (mu+2)/(n+mu+5), (4+mu/n)/(n+4+2*mu/n), (n+2)/3
	rankOne := faster * 2 / ((n+1.3)*(n+1.3) + mu)
	rankMu := min(1-rankOne, faster*2*(mu-1.75+1/mu)/((n+2)*(n+2)+mu))
	mean := slices.Clone(s.Mean)
	for i, variance := range s.Variances {
		var move, square float64
		for k, t := range parents {
			y := (t.Point[i] - s.Mean[i]) / s.Sigma
			move, square = move+weights[k]*y, square+weights[k]*y*y
		}
		mean[i] += s.Sigma * move
		s.StepPath[i] = (1-stepRate)*s.StepPath[i] + math.Sqrt(stepRate*(2-stepRate)*mu/variance)*move
		s.Path[i] = (1-pathRate)*s.Path[i] + math.Sqrt(pathRate*(2-pathRate)*mu)*move
		s.Variances[i] = max((1-rankOne-rankMu)*variance+rankOne*s.Path[i]*s.Path[i]+rankMu*square, 1e-20)
	}
	s.Mean, s.Generations = mean, s.Generations+1
	expected := math.Sqrt(n*(1-math.Pow(1-stepRate, 2*float64(s.Generations)))) * (1 - 1/(4*n) + 1/(21*n*n))
	damping := 1 + stepRate + 2*max(0, math.Sqrt((mu-1)/(n+1))-1)
	s.Sigma *= math.Exp(min(1, stepRate/damping*(floats.Norm(s.StepPath, 2)/expected-1)))
}
