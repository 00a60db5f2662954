package problem

import (
	"cmp"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/cmd/violin/internal/modelspec"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/violin"
)

func unitVectors(random *rand.Rand, count, dim int) [][]float64 {
	vectors := make([][]float64, count)
	for i := range vectors {
		vectors[i] = domain.Gaussian(random, dim)
		floats.Scale(1/floats.Norm(vectors[i], 2), vectors[i])
	}
	return vectors
}

// oneOf returns link(w . a) for a random member w of a class of unit vectors, with
// a ridge that puts the optimum at w.
func oneOf(o Options, random *rand.Rand, name string, ridge float64, link func(float64) float64) (*Problem, error) {
	size := cmp.Or(o.Size, 1000)
	if err := reserve(3*size, o.Dim); err != nil {
		return nil, err
	}
	members := unitVectors(random, size, o.Dim)
	truth, optimum := members[random.IntN(size)], link(1)-ridge/2
	return &Problem{
		Mean:     func(action []float64) float64 { return link(floats.Dot(truth, action)) },
		Settings: violin.Settings{Ridge: ridge, Budget: 500}, Model: modelspec.Spec{Name: name, Members: members},
		Optimum: optimum, WorstMaximum: optimum,
	}, nil
}

func finiteLinear(o Options, random *rand.Rand) (*Problem, error) {
	return oneOf(o, random, modelspec.FiniteLinear, 1, func(z float64) float64 { return z })
}

func logistic(o Options, random *rand.Rand) (*Problem, error) {
	return oneOf(o, random, modelspec.Logistic, nets.LogisticRidge, func(z float64) float64 { return 1 / (1 + math.Exp(-z)) })
}

// reluNeedle is zero on all of the unit ball but a cap of height 0.1, whose share
// of the sphere falls exponentially with dim. The plateau is a local maximum.
func reluNeedle(o Options, random *rand.Rand) (*Problem, error) {
	const height = 0.1
	truth := unitVectors(random, 1, o.Dim)[0]
	return &Problem{
		Mean:     func(action []float64) float64 { return max(floats.Dot(truth, action)-1+height, 0) },
		Settings: violin.Settings{Ball: 1, Budget: 1000}, Model: modelspec.Spec{Name: modelspec.Net, Activation: nets.ReLU},
		Optimum: height,
	}, nil
}

// noisyLinear is one coordinate of a point on the sphere. Under noise the probes
// are wide and repeated, and their curvatures say nothing.
func noisyLinear(o Options, random *rand.Rand) (*Problem, error) {
	if err := reserve(3*o.Dim, o.Dim); err != nil {
		return nil, err
	}
	members, truth := make([][]float64, o.Dim), random.IntN(o.Dim)
	start := make([]float64, o.Dim)
	for i := range members {
		members[i], start[i] = make([]float64, o.Dim), 1/math.Sqrt(float64(o.Dim))
		members[i][i] = 1
	}
	p := &Problem{
		Mean: func(action []float64) float64 { return action[truth] }, Noise: orDefault(o.Noise, 1),
		Settings: violin.Settings{Sphere: 1, Start: start, Budget: 1000 * o.Dim}, Model: modelspec.Spec{Name: modelspec.FiniteLinear, Members: members},
		Optimum: 1, WorstMaximum: 1,
	}
	if p.Noise > 0 {
		p.Settings.Step, p.Settings.Repeats, p.Model.Noisy = 0.5*start[0], 4, true
	}
	return p, nil
}
