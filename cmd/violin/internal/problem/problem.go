// Package problem holds the built-in rewards, whose optima are known.
package problem

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/cmd/violin/internal/modelspec"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/violin"
)

// Target is the share of the gain that counts as solving a problem.
const Target = 0.99

// Options chooses an instance. Zero values mean the problem's defaults.
type Options struct {
	Dim  int
	Seed uint64
	// Size is the number of models in a finite class, or of decoys.
	Size int
	// Noise and Ridge are nil for the default.
	Noise, Ridge *float64
}

// Problem is an instance.
type Problem struct {
	// Mean is the reward without noise or penalty.
	Mean  func(action []float64) float64
	Noise float64
	// Settings holds the action set, the start, the ridge and a default budget. If it
	// has a Learner, that is the default model.
	Settings violin.Settings
	Model    modelspec.Spec
	// Optimum is the greatest value, and WorstMaximum the least at a local maximum.
	Optimum, WorstMaximum float64
	// Optimist, if it is set, runs the tightest UCB over the problem's class and
	// returns the values that it meets.
	Optimist func(ctx context.Context, target float64) []float64
}

type maker struct {
	about string
	dim   int
	make  func(Options, *rand.Rand) (*Problem, error)
}

var makers = map[string]maker{
	"sparse-net":    {"a sparse two-layer tanh net", 1000, sparseNet},
	"saddle":        {"a net whose gradient is zero at the start", 100, saddle},
	"concave-net":   {"a sparse input-concave net", 1000, concaveNet},
	"sparse-linear": {"a linear reward with 5 nonzero weights", 10000, sparseLinear},
	"finite-linear": {"one of 1,000 known linear rewards", 1000, finiteLinear},
	"logistic":      {"one of 1,000 known logistic rewards", 1000, logistic},
	"optimism-trap": {"a linear reward, in a class full of decoys", 50, optimismTrap},
	"relu-needle":   {"a reward that is zero but on a tiny cap", 50, reluNeedle},
	"noisy-linear":  {"one coordinate, seen through noise", 30, noisyLinear},
}

// Names returns the problems' names in alphabetical order.
func Names() []string { return slices.Sorted(maps.Keys(makers)) }

// About describes a problem in a line.
func About(name string) string {
	return fmt.Sprintf("%s (dim %d)", makers[name].about, makers[name].dim)
}

// New returns an instance, drawn from the seed.
func New(name string, o Options) (*Problem, error) {
	m, known := makers[name]
	if !known {
		return nil, fmt.Errorf("unknown problem %q; choose from %v", name, Names())
	}
	if o.Dim = cmp.Or(o.Dim, m.dim); o.Dim < 1 || o.Size < 0 || o.Noise != nil && !(*o.Noise >= 0) || o.Ridge != nil && !(*o.Ridge > 0) {
		return nil, fmt.Errorf("a problem needs a positive dim, size and ridge, and noise of 0 or more")
	}
	if err := reserve(64, o.Dim); err != nil {
		return nil, err
	}
	p, err := m.make(o, rand.New(rand.NewPCG(o.Seed, 0x70726f626c656d)))
	if err != nil {
		return nil, err
	}
	if p.Settings.Dim, p.Settings.Budget = o.Dim, cmp.Or(p.Settings.Budget, 2000); p.Settings.Start == nil {
		p.Settings.Start = make([]float64, o.Dim)
	}
	if o.Ridge != nil && *o.Ridge != p.Settings.Ridge {
		return nil, fmt.Errorf("the ridge of %s is part of the problem, and is %v", name, p.Settings.Ridge)
	}
	p.Noise = orDefault(o.Noise, p.Noise)
	return p, nil
}

func orDefault(given *float64, otherwise float64) float64 {
	if given != nil {
		return *given
	}
	return otherwise
}

func reserve(vectors, dim int) error {
	return hostmem.Reserve(hostmem.Bytes(8 * float64(vectors) * float64(dim)))
}

// Adopt takes on the action set, the start and the budget of a run. The optimum
// remains that of the problem's own action set.
func (p *Problem) Adopt(s violin.Settings) error {
	p.Settings = violin.Settings{Dim: s.Dim, Budget: s.Budget, Start: s.Start, Lower: s.Lower, Upper: s.Upper, Log: s.Log, Ball: s.Ball, Sphere: s.Sphere, Ridge: s.Ridge}
	o, err := violin.New(p.Settings)
	if err != nil {
		return err
	}
	first, err := o.Ask() // the start, with its defaults filled in
	if err == nil {
		p.Settings.Start = first[0].Action
	}
	return errors.Join(err, o.Close())
}

// Value is the mean reward with the penalty.
func (p *Problem) Value(action []float64) float64 {
	return p.Mean(action) - p.Settings.Ridge/2*floats.Dot(action, action)
}

// Share returns how much of the gain from the start to the optimum a value makes.
func (p *Problem) Share(value float64) float64 {
	start := p.Value(p.Settings.Start)
	if p.Optimum <= start {
		return 1
	}
	return (value - start) / (p.Optimum - start)
}

// Goal returns the value that makes the Target share.
func (p *Problem) Goal() float64 { return p.Optimum - p.allowance() }

// Reference stands for the least value at an approximate local maximum, from
// which local regret is measured.
func (p *Problem) Reference() float64 { return p.WorstMaximum - p.allowance() }

func (p *Problem) allowance() float64 { return (1 - Target) * (p.Optimum - p.Value(p.Settings.Start)) }
