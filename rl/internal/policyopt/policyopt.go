// Package policyopt is Algorithm 2's planner. It maximises the mean return under an
// ensemble of models over the policy's parameters, and takes no real step.
//
// The gradient of a long rollout is chaotic wherever the system is unstable, and
// that of a short one is blind to what comes later. So some policies climb on each,
// and all are judged by the long one.
package policyopt

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/rl/internal/rollout"
)

const (
	// ShortHorizon is the length of the short rollouts.
	ShortHorizon = 32
	// climbRollouts is the size of the batch of one gradient step, and judgeRollouts
	// that of the fixed batch on which policies are compared.
	climbRollouts, judgeRollouts = 32, 128
)

// stage is a stretch of gradient steps. Over it a candidate's rate, times the pace,
// falls in a line to 0.
type stage struct {
	steps int
	pace  float64
}

var rough, fine, finest = stage{150, 1}, stage{200, 0.4}, stage{100, 0.1}

// rates is the cycle of the starting policies' rates. A weak actuator needs large
// weights soon, while a strong one is thrown by all but the gentlest steps.
var rates = []float64{0.015, 0.05, 0.015, 0.03}

// Problem is a policy to improve.
type Problem struct {
	rollout.System
	Members [][][]float64
	// RewardUnit is about the size of the differences between rewards, or 0 if that is not known.
	RewardUnit float64
	// Start draws a first state. Several goroutines call it at once.
	Start   func(*rand.Rand) []float64
	Backend *engine.Backend
}

type planner struct {
	Problem
	ctx         context.Context
	random      *rand.Rand
	pool        rollout.Pool
	judge       *rollout.Objective
	long, short *slope // the same if the horizon is short
}

// slope is the loss of the rollouts of one length.
type slope struct {
	rollout.System
	loss *engine.Function
}

type candidate struct {
	policy []float64
	value  float64 // -Inf if its rollouts diverge
	slope  *slope  // the one that it climbs
	rate   float64
}

func (c candidate) on(s *slope) candidate { return candidate{c.policy, c.value, s, c.rate} }

// Maximize climbs from each of the starting policies, and returns the best that it
// finds. That is finite, and under the models no worse than any of them.
func Maximize(ctx context.Context, problem Problem, starts [][]float64, random *rand.Rand) ([]float64, error) {
	p, err := newPlanner(ctx, problem, random)
	if err != nil {
		return nil, err
	}
	defer p.judge.Free()
	field := make([]candidate, len(starts))
	for i, start := range starts {
		if field[i], err = p.moved(candidate{slope: p.short, rate: rates[i%len(rates)]}, start); err != nil {
			return nil, err
		}
	}
	field[len(field)-1].slope = p.long
	if field, err = p.race(p.fork(field), rough); err != nil {
		return nil, err
	}
	if field, err = p.race(p.fork(field[:min(len(field), 2)]), fine); err != nil {
		return nil, err
	}
	for range mostEscapes {
		escaped, found, err := p.escape(field[0])
		if err != nil {
			return nil, err
		}
		if !found {
			break
		}
		if field, err = p.race([]candidate{escaped}, fine); err != nil {
			return nil, err
		}
	}
	if field, err = p.race(field[:1], finest); err != nil {
		return nil, err
	}
	return field[0].policy, nil
}

// fork enters the first candidate on both slopes.
func (p *planner) fork(field []candidate) []candidate {
	if p.long == p.short {
		return field
	}
	return append([]candidate{field[0].on(p.long), field[0].on(p.short)}, field[1:]...)
}

func newPlanner(ctx context.Context, problem Problem, random *rand.Rand) (p *planner, err error) {
	p = &planner{Problem: problem, ctx: ctx, random: random, pool: rollout.NewPool(problem.Backend, len(rates)+1)}
	if p.long, err = p.newSlope(p.Horizon); err != nil {
		return nil, err
	}
	if p.short = p.long; p.Horizon > ShortHorizon {
		if p.short, err = p.newSlope(ShortHorizon); err != nil {
			return nil, err
		}
	}
	p.judge = p.objective(p.System, judgeRollouts)
	return p, nil
}

func (p *planner) newSlope(horizon int) (s *slope, err error) {
	s = &slope{System: p.System}
	s.Horizon = horizon
	// One action, moved by half its range, should change the return by no more than this.
	s.loss, err = s.Loss(climbRollouts, cmp.Or(float64(horizon)*p.RewardUnit, math.Inf(1)))
	return s, err
}

func (p *planner) objective(s rollout.System, rollouts int) *rollout.Objective {
	o := &rollout.Objective{System: s, Backend: p.Backend, Members: p.Members, Batch: s.NewBatch(rollouts)}
	p.draw(o.Batch, p.random)
	return o
}

func (p *planner) draw(batch rollout.Batch, random *rand.Rand) {
	for i := range batch.Count {
		rollout.SetColumn(batch.Starts, i, p.Start(random))
	}
	for i := range batch.Noise {
		batch.Noise[i] = random.NormFloat64()
	}
}

// moved returns the candidate with another policy, and its value.
func (p *planner) moved(c candidate, policy []float64) (candidate, error) {
	value, err := p.judge.Value(policy)
	if c.policy, c.value = policy, value; !finite.All(value) {
		c.value = math.Inf(-1)
	}
	return c, err
}

// race climbs from all the candidates, and returns them best first. One that climbing
// made worse goes back to where it was.
func (p *planner) race(field []candidate, s stage) ([]candidate, error) {
	// The longest jobs go first, so that the cores finish together.
	slices.SortStableFunc(field, func(x, y candidate) int { return y.slope.Horizon - x.slope.Horizon })
	climbed, seed := make([][]float64, len(field)), p.random.Uint64()
	if err := p.pool.Run(len(field), func(i int) (err error) {
		climbed[i], err = p.climb(field[i], s, rand.New(rand.NewPCG(seed, uint64(i))))
		return err
	}); err != nil {
		return nil, err
	}
	for i, policy := range climbed {
		c, err := p.moved(field[i], policy)
		if err != nil {
			return nil, err
		}
		if c.value > field[i].value || math.IsInf(field[i].value, -1) {
			field[i] = c
		}
	}
	slices.SortStableFunc(field, func(x, y candidate) int { return cmp.Compare(y.value, x.value) })
	return field, nil
}

// climb is stochastic gradient ascent, in which each step uses one member of the
// ensemble. A step whose rollouts diverge moves the policy halfway back to the last
// one that was safe, or at first halfway to zero.
func (p *planner) climb(from candidate, s stage, random *rand.Rand) ([]float64, error) {
	climber, err := NewClimber(from.slope.loss, from.policy, p.pool.Backend)
	if err != nil {
		return nil, err
	}
	defer climber.Close()
	batch, shapes := from.slope.NewBatch(climbRollouts), from.slope.Shapes(climbRollouts)
	rate, safe := RateFor(from.rate*s.pace, p.StateDim()), make([]float64, len(from.policy))
	for step := range s.steps {
		p.draw(batch, random)
		var inputs []tensor.Tensor
		for i, values := range append([][]float64{batch.Starts, batch.Noise}, p.Members[step%len(p.Members)]...) {
			inputs = append(inputs, single(values, shapes[i]))
		}
		before, err := climber.Policy()
		if err = cmp.Or(err, p.ctx.Err()); err != nil {
			return nil, err
		}
		moved, err := climber.Climb(rate*(1-float64(step)/float64(s.steps)), inputs...)
		if moved {
			safe = before
		} else if err == nil {
			floats.Add(before, safe)
			floats.Scale(0.5, before)
			err = climber.Move(before)
		}
		if err != nil {
			return nil, err
		}
	}
	return climber.Policy()
}

// single returns the values as a tensor of float32.
func single(values []float64, shape tensor.Shape) tensor.Tensor {
	rounded := make([]float32, len(values))
	for i, x := range values {
		rounded[i] = float32(x)
	}
	return tensor.New(tensor.WithBacking(rounded), tensor.WithShape(shape...))
}
