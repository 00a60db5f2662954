// Package trace records a search query by query, for its table and its plot.
package trace

import (
	"errors"
	"math"
	"path/filepath"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/cmd/violin/internal/problem"
	"github.com/violin/violin/internal/file/chart"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/violin"
)

// Trace is the course of one search. Its rewards include the penalty.
type Trace struct {
	Title    string
	Ridge    float64
	Minimize bool
	// Problem, if the reward is a built-in one, adds what only its optimum can tell.
	Problem *problem.Problem

	// Best is the best reward so far, once there are Rows. Under noise the best seen
	// is luck, so it is then the true mean reward of Chosen, the latest round's action.
	Best   float64
	Chosen []float64
	// Solved is the first query that met the problem's goal, or 0.
	Solved int
	Rows   []Row
}

// Row is one query.
type Row struct {
	Round        int
	Reward, Best float64
	// Regret is the local regret, and Cumulative the sum of its positive parts.
	Regret, Cumulative float64
}

// Add records the next query.
func (t *Trace) Add(o violin.Observation) {
	last, sign := Row{Best: math.NaN()}, 1.0
	if len(t.Rows) > 0 {
		last = t.Rows[len(t.Rows)-1]
	}
	if t.Minimize {
		sign = -1
	}
	row := Row{Round: o.Round, Reward: o.Reward - sign*t.Ridge/2*floats.Dot(o.Action, o.Action), Best: last.Best}
	switch p := t.Problem; {
	case p != nil && p.Noise > 0:
		if o.Round > last.Round {
			row.Best, t.Chosen = p.Value(o.Action), o.Action
		}
	case o.Infeasible:
	case sign*row.Reward > sign*last.Best || math.IsNaN(last.Best):
		row.Best = row.Reward
	}
	if p := t.Problem; p != nil {
		if row.Regret = p.Reference() - p.Value(o.Action); p.Noise > 0 { // wide probes are no actions
			row.Regret = p.Reference() - row.Best
		}
		if row.Cumulative = last.Cumulative + max(row.Regret, 0); t.Solved == 0 && row.Best >= p.Goal() {
			t.Solved = len(t.Rows) + 1
		}
	}
	t.Best, t.Rows = row.Best, append(t.Rows, row)
}

// Save writes trace.csv and trace.png, and regret.png for a built-in problem.
func (t *Trace) Save(folder string, rivals []problem.Rival) error {
	header := []string{"query", "round", "reward", "best_reward"}
	if t.Problem != nil {
		header = append(header, "share_of_gain", "local_regret", "cumulative_regret")
	}
	err := table.Write(filepath.Join(folder, "trace.csv"), header, func(yield func([]string) bool) {
		for i, r := range t.Rows {
			cells := table.Cells(float64(i+1), float64(r.Round), r.Reward, r.Best)
			if t.Problem != nil {
				cells = append(cells, table.Cells(t.Problem.Share(r.Best), r.Regret, r.Cumulative)...)
			}
			if !yield(cells) {
				return
			}
		}
	})
	rewards := chart.Chart{Title: t.Title, X: "queries", Y: "best reward", LogX: len(rivals) > 0, Falling: t.Minimize}
	rewards.Series = append(rewards.Series, curve("ViOlin", len(t.Rows), func(i int) float64 { return t.Rows[i].Best }))
	for _, r := range rivals {
		rewards.Series = append(rewards.Series, curve(r.Method, len(r.Best), func(i int) float64 { return r.Best[i] }))
	}
	if t.Problem != nil {
		regret := chart.Chart{Title: t.Title, X: "queries", Y: "cumulative positive local regret"}
		regret.Series = append(regret.Series, curve("", len(t.Rows), func(i int) float64 { return t.Rows[i].Cumulative }))
		err = errors.Join(err, regret.Save(filepath.Join(folder, "regret.png")))
	}
	return errors.Join(err, rewards.Save(filepath.Join(folder, "trace.png")))
}

// curve draws steps, leaving out the points along each flat stretch.
func curve(name string, length int, at func(int) float64) chart.Series {
	s := chart.Series{Name: name}
	for i := range length {
		if i == 0 || i == length-1 || at(i) != at(i-1) || at(i) != at(i+1) {
			s.Add(float64(i+1), at(i))
		}
	}
	return s
}
