package main

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/cmd/violin/internal/protocol"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/internal/search/pool"
	"github.com/violin/violin/internal/search/portfolio"
)

// proposal is the Optuna sampler's request for one point, from trials that it keeps itself. It is
// private to the Python package: a choice is its index, and every parameter has bounds.
type proposal struct {
	Trials []struct {
		Action []float64 `json:"action"`
		Reward *float64  `json:"reward"`
		protocol.Lists
	} `json:"trials"`
	Pending    [][]float64           `json:"pending"`
	Conditions []portfolio.Condition `json:"conditions"`
	Seed       uint64                `json:"seed"`
}

// propose returns null if every point has been tried.
func (s *search) propose(p proposal) (json.RawMessage, error) {
	d, err := s.box()
	if err != nil {
		return nil, err
	}
	results, actions := make([]pool.Result, len(p.Trials)), slices.Clone(p.Pending)
	for i, t := range p.Trials {
		reply, err := t.Reply(t.Reward)
		if err != nil {
			return nil, err
		}
		if s.Minimize {
			reply.Reward = -reply.Reward
		}
		if !finite.All(slices.Concat(reply.Inequalities, reply.Equalities)...) {
			reply.Reward = math.NaN()
		}
		results[i], actions = pool.Result{Job: pool.Job{Action: t.Action}, Reply: pool.Reply(reply)}, append(actions, t.Action)
	}
	for _, action := range actions {
		inside := len(action) == s.Dim
		for i := 0; inside && i < s.Dim; i++ {
			inside = d.Lower[i] <= action[i] && action[i] <= d.Upper[i]
		}
		if !inside {
			return nil, fmt.Errorf("the action %v is not within the bounds", action)
		}
	}
	for _, c := range p.Conditions {
		if min(c.Coordinate, c.Parent) < 0 || max(c.Coordinate, c.Parent) >= s.Dim {
			return nil, fmt.Errorf("a condition names a coordinate beyond the %d that there are", s.Dim)
		}
	}
	action := portfolio.Propose(d, results, p.Pending, p.Conditions, rand.New(rand.NewPCG(s.Seed, p.Seed)))
	return json.Marshal(action)
}

// box returns the bounds of a parameter file, about their middle.
func (s *search) box() (d domain.Domain, err error) {
	for i, count := range append(slices.Clone(s.Choices), make([]int, s.Dim-len(s.Choices))...) {
		low, high := 0.0, float64(count-1)
		if count == 0 && len(s.Lower) > 0 {
			low, high = s.Lower[i], s.Upper[i]
		}
		if !finite.All(low, high) || low > high {
			return d, fmt.Errorf("a proposal needs bounds, which coordinate %d lacks", i+1)
		}
		log, integer := len(s.Log) > 0 && s.Log[i], count > 0 || len(s.Integer) > 0 && s.Integer[i]
		middle := low/2 + high/2
		if log {
			middle = min(max(math.Sqrt(low)*math.Sqrt(high), low), high)
		}
		if integer {
			low, high, middle = math.Ceil(low), math.Floor(high), math.Round(middle)
		}
		d.Start, d.Lower, d.Upper = append(d.Start, middle), append(d.Lower, low), append(d.Upper, high)
		d.Log, d.Integer, d.Choice = append(d.Log, log), append(d.Integer, integer), append(d.Choice, count > 0)
	}
	return d, nil
}
