package problem_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/cmd/violin/internal/modelspec"
	"github.com/violin/violin/cmd/violin/internal/problem"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/violin"
)

func maximize(t *testing.T, mean func([]float64) float64, s violin.Settings) violin.Result {
	return backendtest.Must(violin.Maximize(t.Context(), func(_ context.Context, a []float64) (float64, error) { return mean(a), nil }, s))(t)
}

// builtIn returns a problem, and settings that stop at its goal under the named
// model or, for "", its own.
func builtIn(t *testing.T, name, chosen string, o problem.Options) (*problem.Problem, violin.Settings) {
	p := backendtest.Must(problem.New(name, o))(t)
	s, spec := p.Settings, p.Model
	if s.Seed, s.StopAt = o.Seed, new(p.Goal()); chosen != "" {
		spec = modelspec.Spec{Name: chosen}.Over(spec, false)
	}
	if spec.Name != "" {
		backendtest.Must(spec.Apply(&s, nil))(t)
	}
	return p, s
}

func TestBuiltInProblemsAreSolvedWithinTheirBudgets(t *testing.T) {
	for _, c := range []struct {
		name, model string
		dim, most   int
	}{
		{"sparse-net", "", 100, 250}, {"sparse-net", "", 1000, 400}, {"saddle", "", 100, 900}, {"concave-net", "", 300, 650},
		{"sparse-linear", "", 1000, 400}, {"finite-linear", "", 10, 50}, {"finite-linear", "", 1000, 50}, {"logistic", "", 1000, 100},
		{"optimism-trap", "", 50, 100}, {"sparse-net", "auto", 10000, 500}, {"saddle", "auto", 100, 900},
	} {
		var queries []int
		for seed := range uint64(5) {
			p, s := builtIn(t, c.name, c.model, problem.Options{Dim: c.dim, Seed: seed})
			s.Budget = c.most + 1
			queries = append(queries, maximize(t, p.Mean, s).Queries)
		}
		if slices.Sort(queries); queries[2] > c.most {
			t.Errorf("%s at dim %d took %v queries, want a median of at most %d", c.name+" "+c.model, c.dim, queries, c.most)
		}
	}
}

func TestNothingIsFoundOfTheNeedle(t *testing.T) {
	p, s := builtIn(t, "relu-needle", "", problem.Options{})
	if r := maximize(t, p.Mean, s); r.Improved || r.Stopped != violin.OutOfBudget {
		t.Errorf("got %+v", r)
	}
}

func TestTheStartOfTheSaddleIsNeverCertified(t *testing.T) {
	for seed := range uint64(200) {
		p, s := builtIn(t, "saddle", []string{"", "auto"}[seed%2], problem.Options{Seed: seed})
		s.Certify, s.StopAt, s.Budget = &violin.Tolerances{}, new(math.Inf(-1)), 1000
		if c := maximize(t, p.Mean, s).Certificate; c.Answer == violin.Yes || floats.Norm(c.Action, 2) != 0 {
			t.Errorf("seed %d: %+v", seed, c)
		}
	}
}

func TestAConvergedRunIsCertified(t *testing.T) {
	for _, model := range []string{"", "auto"} {
		p, s := builtIn(t, "sparse-net", model, problem.Options{Dim: 100})
		s.Certify, s.StopAt, s.Budget = &violin.Tolerances{}, nil, 800
		if r := maximize(t, p.Mean, s); r.Certificate.Answer != violin.Yes || r.Queries > s.Budget {
			t.Errorf("a converged run of model %q gave %+v after %d queries", model, r.Certificate, r.Queries)
		}
	}
}
