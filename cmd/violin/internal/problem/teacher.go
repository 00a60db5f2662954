package problem

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"

	"github.com/violin/violin/cmd/violin/internal/modelspec"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/violin"
)

// teacher is a sparse two-layer net, written out by hand so that it owes nothing
// to the engine.
type teacher struct {
	support    []int
	rows       [][]float64 // over the support
	output     []float64
	activation func(z float64) (value, slope float64)
}

// weights returns magnitudes uniform in [0.5, 1] with random signs, scaled to an L1 norm.
func weights(random *rand.Rand, count int, norm float64) []float64 {
	w := make([]float64, count)
	for i := range w {
		w[i] = (0.5 + 0.5*random.Float64()) * float64(2*random.IntN(2)-1)
	}
	floats.Scale(norm/floats.Norm(w, 1), w)
	return w
}

func newTeacher(random *rand.Rand, dim, units, nonzeros int, radius float64) *teacher {
	t := &teacher{output: weights(random, units, 1)}
	for range units {
		row, places := make([]float64, units*nonzeros), random.Perm(dim)[:min(nonzeros, dim)]
		for j, w := range weights(random, len(places), radius) {
			if !slices.Contains(t.support, places[j]) {
				t.support = append(t.support, places[j])
			}
			row[slices.Index(t.support, places[j])] = w
		}
		t.rows = append(t.rows, row)
	}
	return t
}

// sign gives every output weight the same sign.
func (t *teacher) sign(s float64) {
	for i, c := range t.output {
		t.output[i] = math.Copysign(c, s)
	}
}

// at returns the reward at the support's values, and adds its gradient if one is given.
func (t *teacher) at(x, gradient []float64) (reward float64) {
	for i, row := range t.rows {
		value, slope := t.activation(floats.Dot(row[:len(x)], x))
		if reward += t.output[i] * value; gradient != nil {
			floats.AddScaled(gradient, t.output[i]*slope, row[:len(x)])
		}
	}
	return reward
}

// problem adds the ridge, 1 by default, and finds the local maxima by ascents on the support
// from 100 random starts.
func (t *teacher) problem(o Options, random *rand.Rand, spec modelspec.Spec) *Problem {
	ridge := orDefault(o.Ridge, 1)
	p := &Problem{Settings: violin.Settings{Ridge: ridge}, Model: spec, Optimum: math.Inf(-1), WorstMaximum: math.Inf(1)}
	p.Mean = func(action []float64) float64 {
		x := make([]float64, len(t.support))
		for j, i := range t.support {
			x[j] = action[i]
		}
		return t.at(x, nil)
	}
	descent := optimize.Problem{
		Func: func(x []float64) float64 { return ridge*floats.Dot(x, x)/2 - t.at(x, nil) },
		Grad: func(gradient, x []float64) {
			clear(gradient)
			t.at(x, gradient)
			floats.Scale(-1, gradient)
			floats.AddScaled(gradient, ridge, x)
		},
	}
	for range 100 {
		start := domain.Gaussian(random, len(t.support))
		floats.Scale(0.5*random.Float64(), start)
		// An error here only says that rounding ended the last line search.
		if found, _ := optimize.Minimize(descent, start, &optimize.Settings{GradientThreshold: 1e-10}, &optimize.BFGS{}); found != nil {
			p.Optimum, p.WorstMaximum = max(p.Optimum, -found.F), min(p.WorstMaximum, -found.F)
		}
	}
	return p
}

func sparseNet(o Options, random *rand.Rand) (*Problem, error) {
	t := newTeacher(random, o.Dim, 4, 3, 1)
	t.activation = func(z float64) (float64, float64) { return math.Tanh(z), 1 - math.Tanh(z)*math.Tanh(z) }
	return t.problem(o, random, modelspec.Spec{Name: modelspec.Net, Radius: 1}), nil
}

func saddle(o Options, random *rand.Rand) (*Problem, error) {
	t := newTeacher(random, o.Dim, 4, 3, 6)
	t.sign(1)
	t.activation = func(z float64) (float64, float64) { return 1 - math.Cos(z), math.Sin(z) }
	return t.problem(o, random, modelspec.Spec{Name: modelspec.Net, Radius: 6, Activation: nets.Cos}), nil
}

func concaveNet(o Options, random *rand.Rand) (*Problem, error) {
	t := newTeacher(random, o.Dim, 4, 3, 1)
	t.sign(-1)
	t.activation = func(z float64) (float64, float64) { return math.Log1p(math.Exp(z)), 1 / (1 + math.Exp(-z)) }
	return t.problem(o, random, modelspec.Spec{Name: modelspec.ConcaveNet, Radius: 1}), nil
}

func sparseLinear(o Options, random *rand.Rand) (*Problem, error) {
	t := newTeacher(random, o.Dim, 1, 5, 1)
	t.activation = func(z float64) (float64, float64) { return z, 1 }
	return t.problem(o, random, modelspec.Spec{Name: modelspec.Linear, Radius: 1}), nil
}
