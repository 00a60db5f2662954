package measure

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"runtime"

	"github.com/violin/violin/engine/ranks"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/sys/comm"
	"github.com/violin/violin/nets/learn"
)

// Step is the online learner itself, holding one batch and taking one step an update.
type Step struct {
	*learn.Online
	Repeat Repeat
}

// NewStep returns a learner with no samples yet. The zero settings give the step
// that all speed figures refer to: the paper's loss, and Adam at PyTorch's default rate.
func NewStep(c Case, s learn.Settings) (*Step, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	class, err := c.Net.Class()
	if err != nil {
		return nil, err
	}
	s.Rule, s.Loss = cmp.Or(s.Rule, learn.Adam), cmp.Or(s.Loss, learn.PaperLoss(1, 1))
	s.Rate, s.Steps, s.Window, s.Backend, s.Seed = 1e-3, 1, c.Batch, c.Backend, c.Seed
	online, err := learn.NewOnline(class, s)
	if err != nil {
		return nil, err
	}
	return &Step{online, repeat(c.Backend, online.Update)}, nil
}

// NewRandomStep is NewStep with a batch of normal samples.
func NewRandomStep(c Case, s learn.Settings) (*Step, error) {
	step, err := NewStep(c, s)
	if err != nil {
		return nil, err
	}
	random := rand.New(rand.NewPCG(c.Seed, 0x73746570))
	vector := func() []float64 { return domain.Gaussian(random, c.Net.Dim) }
	label := func() float64 { return 0.1 * random.NormFloat64() }
	for range c.Batch {
		if err := step.Observe(learn.Sample{
			Action: vector(), Base: vector(), U: vector(), V: vector(),
			Reward: label(), BaseReward: label(), SlopeU: label(), SlopeV: math.NaN(), Curvature: label(),
		}); err != nil {
			step.Close()
			return nil, err
		}
	}
	return step, nil
}

// Speed is what a step costs.
type Speed struct {
	Seconds float64 `json:"seconds_per_step"`
	GFLOPS  float64 `json:"gflops"`
	// Allocations counts those of the whole process in a steady step, rounded down.
	Allocations uint64 `json:"allocs_per_step"`
	// Bytes is all that the learner holds on its device, on one rank.
	Bytes int64 `json:"device_bytes"`
}

// StepSpeed times a step under an update rule.
func StepSpeed(ctx context.Context, c Case, rule learn.Rule) (Speed, error) {
	step, err := NewRandomStep(c, learn.Settings{Rule: rule})
	if err != nil {
		return Speed{}, err
	}
	defer step.Close()
	seconds, err := secondsInBlocks(ctx, (*comm.Group)(ranks.Of(c.Backend)), usualBlock, []Repeat{step.Repeat})
	if err != nil {
		return Speed{}, err
	}
	var before, after runtime.MemStats
	steps := max(8, int(0.05/seconds[0]))
	runtime.ReadMemStats(&before)
	err = step.Repeat(steps)
	runtime.ReadMemStats(&after)
	return Speed{seconds[0], c.Operations() / seconds[0] / 1e9, (after.Mallocs - before.Mallocs) / uint64(steps), step.Bytes()}, err
}
