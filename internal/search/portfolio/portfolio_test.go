package portfolio_test

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/objective/objectivetest"
	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/portfolio"
)

// scenario is a cost on [-bound, bound]^dim, whose first coordinates may be integers.
type scenario struct {
	dim, integers, budget int
	bound                 float64
	cost                  func(x []float64, random *rand.Rand) float64
}

// run returns the actions of a search. If reload is set, it goes on from a saved copy of
// its state after every step.
func (c scenario) run(t *testing.T, reload bool, without ...portfolio.Part) (actions [][]float64) {
	d := domain.Domain{
		Start: make([]float64, c.dim), Lower: slices.Repeat([]float64{-c.bound}, c.dim), Upper: slices.Repeat([]float64{c.bound}, c.dim),
		Log: make([]bool, c.dim), Integer: make([]bool, c.dim), Choice: make([]bool, c.dim),
	}
	copy(d.Integer, slices.Repeat([]bool{true}, c.integers))
	noise := rand.New(rand.NewPCG(1, 1))
	fresh := portfolio.Search{Domain: d, Random: rand.New(rand.NewPCG(2, 2)), Notice: func(string) {}, Without: without}
	fresh.Pool = &pool.Pool{}
	fresh.Pool.Round = func(round ...[]float64) (rewards []pool.Reply, _ error) {
		if actions = append(actions, round...); len(actions) > c.budget {
			return nil, objectivetest.ErrSpent
		}
		for _, action := range round {
			rewards = append(rewards, pool.Reply{Reward: -c.cost(action, noise)})
		}
		return rewards, nil
	}
	s := new(fresh)
	objectivetest.Run(func() (bool, error) {
		if saved := (bytes.Buffer{}); reload {
			err := gob.NewEncoder(&saved).Encode(&s.State)
			s = new(fresh)
			if err := errors.Join(err, gob.NewDecoder(&saved).Decode(&s.State)); err != nil {
				t.Fatal(err)
			}
		}
		return s.Step()
	})
	return actions
}

var bowl = objectivetest.Ellipsoid(100)

func smooth(x []float64, _ *rand.Rand) float64 { return bowl(x[:min(len(x), 5)]) }

func rippled(x []float64, _ *rand.Rand) (cost float64) {
	for i, v := range x {
		z := 5*v - 3*math.Sin(float64(i+1))
		cost += z*z + 10 - 10*math.Cos(2*math.Pi*z)
	}
	return cost
}

// terraced is level about the start, and lower only far from it.
func terraced(x []float64, _ *rand.Rand) float64 { return math.Min(math.Round(100*bowl(x)), 50) }

// chaotic is Schaffer's F7, which is rugged at every scale.
func chaotic(x []float64, _ *rand.Rand) (cost float64) {
	for i := range len(x) - 1 {
		r := 5 * math.Hypot(x[i]-0.7*math.Sin(float64(i)), x[i+1]-0.7*math.Sin(float64(i+1)))
		cost += math.Sqrt(r) * (1 + squared(math.Sin(50*math.Pow(r, 0.2))))
	}
	return squared(cost)
}

func TestTheEvolutionPaysOnARuggedReward(t *testing.T) {
	c := scenario{40, 0, 2500, 1, chaotic}
	least := func(actions [][]float64) float64 {
		return chaotic(slices.MinFunc(actions, func(x, y []float64) int { return cmp.Compare(chaotic(x, nil), chaotic(y, nil)) }), nil)
	}
	if with, without := least(c.run(t, false)), least(c.run(t, false, portfolio.Evolution)); !(with < without/1.5) {
		t.Errorf("the cost is %v with it, and %v without", with, without)
	}
}

func TestTheStateIsAllThatASearchKnows(t *testing.T) {
	noisy := func(x []float64, r *rand.Rand) float64 { return smooth(x, r) + 0.1*r.NormFloat64() }
	for name, c := range map[string]scenario{
		"smooth": {2, 0, 400, 1, smooth}, "sparse": {60, 0, 400, 1, smooth}, "additive": {3, 0, 200, 1, rippled},
		"rugged": {2, 0, 400, 1, func(x []float64, r *rand.Rand) float64 { return rippled([]float64{x[0] + x[1], x[0] - x[1]}, r) }},
		"noisy":  {3, 0, 200, 1, noisy}, "noisy and wide": {110, 0, 1500, 1, noisy},
		"outliers": {2, 0, 300, 1, func(x []float64, r *rand.Rand) float64 { return smooth(x, r) + float64(100*(r.IntN(10)/9)) }},
		"failing":  {2, 0, 200, 1, func(x []float64, r *rand.Rand) float64 { return smooth(x, r) + 0*math.Sqrt(0.2-x[0]) }},
		"flat":     {2, 0, 100, math.Inf(1), func(x []float64, _ *rand.Rand) float64 { return math.Round(1e5 + squared(x[0]/1e3-30)) }},
		"plateau":  {3, 0, 150, 1, terraced}, "rugged and wide": {30, 0, 1200, 1, chaotic},
		"mixed": {2, 1, 160, 3, smooth}, "mixed and wide": {40, 2, 250, 3, smooth},
	} {
		if want, got := c.run(t, false), c.run(t, true); len(want) < c.budget/2 || !slices.EqualFunc(got, want, slices.Equal) {
			t.Errorf("%s: a search of %d queries went another way when it was reloaded", name, len(want))
		}
	}
}

func TestEachModelPaysWhereItFits(t *testing.T) {
	stiff := objectivetest.Ellipsoid(1e6)
	for part, c := range map[portfolio.Part]scenario{
		portfolio.Sparse:   {500, 0, 300, 1, smooth},
		portfolio.Additive: {6, 0, 400, 1, rippled},
		portfolio.Local:    {8, 0, 200, 1, func(x []float64, _ *rand.Rand) float64 { return math.Pow(stiff(x), 1.1) }},
	} {
		least := func(actions [][]float64) float64 {
			cost := math.Inf(1)
			for _, action := range actions[:min(len(actions), c.budget)] {
				cost = min(cost, c.cost(action, nil))
			}
			return cost
		}
		if with, without := least(c.run(t, false)), least(c.run(t, false, part)); !(with < without/100) {
			t.Errorf("the cost is %v with the %s model, and %v without", with, part, without)
		}
	}
}

func squared(x float64) float64 { return x * x }
