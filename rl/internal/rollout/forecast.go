package rollout

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/rl/internal/fitting"
)

const (
	// ForecastRollouts is the number of episodes that a forecast runs side by side.
	ForecastRollouts = 16
	// stretch is the most steps that one member takes before it hands over to the next.
	stretch = 25
	// negligible is the chance of survival below which a forecast ends.
	negligible = 1e-3
)

// Forecaster runs whole episodes of any length in a model.
type Forecaster struct {
	system  System
	program *engine.Program
}

// NewForecaster compiles a stretch of steps. It takes the system's horizon for that of an episode.
func NewForecaster(s System, members int, on *engine.Backend) (*Forecaster, error) {
	s.Horizon = min(max(s.Horizon/members, 1), stretch)
	g := s.graph(ForecastRollouts)
	counted := g.Input("counted", s.Horizon, 1)
	p := g.roll(g.noise.Mul(fitting.Column(g.Graph, s.Deviations(1))), g.policy)
	f, err := g.Function(append(g.inputs(), counted), expr.Select(counted.Greater(0), p.rewards, 0).Sum(0), p.last, p.survival)
	if err != nil {
		return nil, err
	}
	program, err := engine.Compile(f, on)
	return &Forecaster{s, program}, err
}

// Returns gives those of ForecastRollouts episodes, which take the starts in turn. They share the noise, which
// gives each step's offsets of the actions in halves of their ranges, and may be nil.
func (f *Forecaster) Returns(policy [][]float64, members [][][]float64, starts [][]float64, noise func() []float64, steps int) ([]float64, error) {
	batch, flat, counted := f.system.NewBatch(ForecastRollouts), slices.Concat(policy...), make([]float64, f.system.Horizon)
	for i := range batch.Count {
		SetColumn(batch.Starts, i, starts[i%len(starts)])
	}
	returns, alive := make([]float64, batch.Count), slices.Repeat([]float64{1}, batch.Count)
	f.program.Seed(0)
	for turn := 0; steps > 0 && slices.Max(alive) > negligible; turn++ {
		clear(counted)
		for t := 0; t < len(counted) && steps > 0; t, steps = t+1, steps-1 {
			if counted[t] = 1; noise == nil {
				continue
			}
			for i, offset := range noise() {
				copy(batch.Noise[(t*f.system.ActionDim()+i)*batch.Count:], slices.Repeat([]float64{offset}, batch.Count))
			}
		}
		out, err := engine.RunSlices(f.program, slices.Concat([][]float64{flat, batch.Starts, batch.Noise}, members[turn%len(members)], [][]float64{counted})...)
		if err != nil {
			return nil, err
		}
		floats.Mul(out[0], alive)
		floats.Add(returns, out[0])
		floats.Mul(alive, out[2])
		batch.Starts = out[1]
	}
	return returns, nil
}

// Close releases the back end's memory.
func (f *Forecaster) Close() {
	if f != nil {
		f.program.Close()
	}
}
