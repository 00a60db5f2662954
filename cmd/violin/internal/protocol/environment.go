package protocol

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/violin/violin/internal/sys/child"
	"github.com/violin/violin/rl"
)

// SpecError says that a program described an environment that cannot be learned.
type SpecError struct{ error }

func (e SpecError) Unwrap() error { return e.error }

// Environment is a running program.
type Environment struct {
	process *child.Process
	timeout time.Duration
	spec    rl.Spec
	broken  bool // its replies may be out of step
}

type request struct {
	Op     string    `json:"op"`
	Seed   *uint64   `json:"seed,omitempty"`
	Action []float64 `json:"action,omitempty"`
}

// Start runs the command and asks for its spec. timeout, unless it is 0, bounds the
// wait for each reply.
func Start(ctx context.Context, command child.Command, timeout time.Duration) (*Environment, error) {
	process, err := command.Start()
	if err != nil {
		return nil, err
	}
	e := &Environment{process: process, timeout: timeout}
	r, err := e.exchange(ctx, request{Op: "spec"})
	if err == nil {
		e.spec, err = r.spec()
	}
	if err != nil {
		e.Close()
		if r.Error != "" || !e.broken {
			err = SpecError{err}
		}
		return nil, fmt.Errorf("spec: %w", err)
	}
	return e, nil
}

func (r reply) spec() (rl.Spec, error) {
	if r.ActionLow == nil || r.ActionHigh == nil {
		return rl.Spec{}, errors.New("the reply has no action_low and action_high; a choice among N values has the bounds 0 and N-1, and is marked in the list discrete")
	}
	for name, n := range map[string]float64{"observation_dim": r.ObservationDim, "horizon": r.Horizon} {
		if n < 1 || n > math.MaxInt32 || n != math.Trunc(n) {
			return rl.Spec{}, fmt.Errorf("the reply needs a positive whole %s, and has observation_dim %v and horizon %v", name, r.ObservationDim, r.Horizon)
		}
	}
	spec := rl.Spec{
		ObservationDim: int(r.ObservationDim), Horizon: int(r.Horizon),
		ActionLow: floatsOf(r.ActionLow, math.Inf(-1)), ActionHigh: floatsOf(r.ActionHigh, math.Inf(1)),
	}
	for _, discrete := range r.Discrete {
		spec.Discrete = append(spec.Discrete, bool(discrete))
	}
	return spec, spec.Check()
}

func (e *Environment) exchange(ctx context.Context, q request) (r reply, err error) {
	line, err := json.Marshal(q)
	if err != nil {
		return r, err
	}
	waiting, name := ctx, e.process.Args[0]
	if e.timeout > 0 {
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, e.timeout)
		defer cancel()
	}
	text, err := e.process.Exchange(waiting, line)
	if err == nil {
		if r, err = parse(text); err != nil {
			err = fmt.Errorf("%s %w", name, err)
		}
	} else if ctx.Err() == nil && waiting.Err() != nil {
		err = fmt.Errorf("%s did not reply within %v; %s", name, e.timeout, child.FlushHint)
	}
	e.broken = e.broken || err != nil
	return r, err
}

// Spec implements rl.Environment.
func (e *Environment) Spec() rl.Spec { return e.spec }

// Reset implements rl.Environment.
func (e *Environment) Reset(ctx context.Context, seed uint64) ([]float64, error) {
	r, err := e.exchange(ctx, request{Op: "reset", Seed: &seed})
	if err == nil && r.Observation == nil {
		err = errors.New("the reply has no observation")
	}
	return floatsOf(r.Observation, math.NaN()), err
}

// Step implements rl.Environment.
func (e *Environment) Step(ctx context.Context, action []float64) (rl.Outcome, error) {
	r, err := e.exchange(ctx, request{Op: "step", Action: action})
	if err == nil && (r.Observation == nil || r.Reward == nil) {
		err = errors.New("the reply needs an observation and a reward")
	}
	if err != nil {
		return rl.Outcome{}, err
	}
	return rl.Outcome{Observation: floatsOf(r.Observation, math.NaN()), Reward: float64(*r.Reward), Terminated: bool(r.Terminated), Truncated: bool(r.Truncated)}, nil
}

// Close stops the program, and all that it started.
func (e *Environment) Close() {
	if e.broken {
		e.process.Kill()
	} else {
		e.process.Close()
	}
}
