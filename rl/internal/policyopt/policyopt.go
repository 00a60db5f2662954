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

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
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
	Members [][]float64
	// RewardUnit is about the size of the differences between rewards, or 0 if that is not known.
	RewardUnit float64
	// Start draws a first state. Several goroutines call it at once.
	Start  func(*rand.Rand) []float64
	Device backend.Device
}

type planner struct {
	Problem
	ctx         context.Context
	random      *rand.Rand
	pool        rollout.Pool
	judge       *rollout.Objective
	long, short *slope // the same if the horizon is short
}

// slope is the compiled gradient of the rollouts of one length.
type slope struct {
	rollout.System
	f        *ir.Func
	compiled backend.Compiled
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
	p = &planner{Problem: problem, ctx: ctx, random: random, pool: rollout.NewPool(problem.Device, len(rates)+1)}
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
	// A state that is off by one standard deviation should change the return by no more than this.
	limit := cmp.Or(3*float64(horizon)*p.RewardUnit, math.Inf(1))
	if s.f, err = s.Ascent(limit); err != nil {
		return nil, err
	}
	s.compiled, err = p.pool.Device.Compile(s.f, 0)
	return s, err
}

func (p *planner) objective(s rollout.System, rollouts int) *rollout.Objective {
	o := &rollout.Objective{System: s, Device: p.Device, Members: p.Members, Batch: s.NewBatch(rollouts)}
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
	if err := p.pool.Run(len(field), func(_, i int) (err error) {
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
	session, err := backend.NewSession(p.pool.Device, from.slope.f, from.slope.compiled)
	if err != nil {
		return nil, err
	}
	defer session.Free()
	var adam Adam
	policy, batch := slices.Clone(from.policy), from.slope.NewBatch(climbRollouts)
	safe, before := make([]float64, len(policy)), make([]float64, len(policy))
	rate := RateFor(from.rate*s.pace, p.StateDim())
	for step := range s.steps {
		p.draw(batch, random)
		outputs, err := session.Floats(batch.Count, policy, p.Members[step%len(p.Members)], batch.Starts, batch.Noise)
		if err = cmp.Or(err, p.ctx.Err()); err != nil {
			return nil, err
		}
		copy(before, policy)
		moved := finite.All(outputs[0][0])
		if moved {
			if moved, err = adam.Step(policy, outputs[1], rate*(1-float64(step)/float64(s.steps))); err != nil {
				return nil, err
			}
		}
		if moved {
			safe, before = before, safe
			continue
		}
		for i := range policy {
			policy[i] = (policy[i] + safe[i]) / 2
		}
	}
	return policy, nil
}
