package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/violin/violin/cmd/violin/internal/trace"
	"github.com/violin/violin/violin"
)

// searchReport is the result of run and optimize.
type searchReport struct {
	BestReward        number             `json:"best_reward"`
	BestAction        json.RawMessage    `json:"best_action"`
	RecommendedReward number             `json:"recommended_reward"`
	StandardError     number             `json:"standard_error"`
	RecommendedAction json.RawMessage    `json:"recommended_action"`
	Feasible          bool               `json:"feasible"`
	Violation         number             `json:"violation"`
	Residuals         []float64          `json:"residuals,omitempty"`
	Inequalities      []float64          `json:"inequalities,omitempty"`
	Equalities        []float64          `json:"equalities,omitempty"`
	Parameters        []string           `json:"parameters,omitempty"`
	Queries           int                `json:"queries"`
	Failures          int                `json:"failures"`
	Rounds            int                `json:"rounds"`
	Stopped           violin.Status      `json:"stopped"`
	Device            string             `json:"device"`
	Seconds           float64            `json:"seconds"`
	Certificate       *certificateReport `json:"certificate,omitempty"`
}

type certificateReport struct {
	Answer     violin.Answer `json:"answer"`
	Gradient   [2]number     `json:"gradient_norm"`
	Curvature  [2]number     `json:"top_eigenvalue"`
	Confidence float64       `json:"confidence"`
	Queries    int           `json:"queries"`
	Action     []float64     `json:"action"`
	minimum    bool
}

// maximize runs the search under a progress bar, and saves its net if it has one.
// observe, unless it is nil, is called after each result has joined the trace.
func (s *search) maximize(ctx context.Context, c *console, problem violin.Problem, t *trace.Trace, observe func()) (searchReport, error) {
	modelPath := filepath.Join(filepath.Dir(s.Journal), "model.safetensors")
	if err := spare(s.inputs, modelPath); err != nil && s.Journal != "" && s.choice.HasFile() {
		return searchReport{}, err
	}
	t.Ridge, t.Minimize = s.Ridge, s.Minimize
	s.Observer = func(o violin.Observation) {
		t.Add(o)
		if c.progress(len(t.Rows), fmt.Sprintf("best %.6g", t.Best)); observe != nil {
			observe()
		}
	}
	began := time.Now()
	c.startBar(s.Budget)
	result, err := violin.Solve(ctx, problem, s.Settings)
	c.stopBar()
	report := s.report(result)
	if report.Seconds = time.Since(began).Seconds(); err == nil && !result.Improved && result.Stopped != violin.Reached {
		c.notice("nothing better than the start was found")
	}
	if s.Journal != "" {
		err = errors.Join(err, s.choice.Save(modelPath, result.Model, s.parameters.Names))
	}
	return report, err
}

func (s *search) report(r violin.Result) searchReport {
	report := searchReport{
		BestReward: number(r.BestReward), BestAction: s.parameters.JSON(r.BestAction), Parameters: s.parameters.Names,
		RecommendedReward: number(r.RecommendedReward), StandardError: number(r.StandardError), RecommendedAction: s.parameters.JSON(r.RecommendedAction),
		Queries: r.Queries, Failures: r.Failures, Rounds: r.Rounds, Stopped: r.Stopped, Device: s.device,
		Feasible: r.BestAction != nil && !r.Infeasible, Violation: number(r.Violation), Residuals: r.BestReply.Residuals, Inequalities: r.BestReply.Inequalities, Equalities: r.BestReply.Equalities,
	}
	if c := r.Certificate; c != nil {
		pair := func(i violin.Interval) [2]number { return [2]number{number(i.Low), number(i.High)} }
		report.Certificate = &certificateReport{c.Answer, pair(c.Gradient), pair(c.Curvature), c.Confidence, c.Queries, c.Action, s.Minimize}
	}
	return report
}

// rows lays the report out for people. whole shows an action of any length.
func (r *searchReport) rows(whole bool) [][]string {
	var rows [][]string
	if r.BestAction != nil {
		rows = append([][]string{{"best reward", r.BestReward.String()}}, r.actionRows("best action", r.BestAction, whole)...)
	}
	if r.BestAction != nil && !r.Feasible {
		rows = append(rows, []string{"feasible", fmt.Sprintf("no: this action came nearest, and breaks a constraint by %v", r.Violation)})
	} else if len(r.Inequalities)+len(r.Equalities) > 0 {
		rows = append(rows, []string{"feasible", "yes"})
	}
	if r.StandardError > 0 || !bytes.Equal(r.RecommendedAction, r.BestAction) { // without noise, the best action is the one to use
		rows = append(rows, []string{"recommended reward", fmt.Sprintf("%v, estimated with a standard error of %.2g", r.RecommendedReward, float64(r.StandardError))})
		rows = append(rows, r.actionRows("recommended action", r.RecommendedAction, whole)...)
	}
	queries := fmt.Sprintf("%d in %d rounds", r.Queries, r.Rounds)
	if r.Failures > 0 {
		queries += fmt.Sprintf(", of which %d failed", r.Failures)
	}
	rows = append(rows, []string{"queries", queries}, []string{"stopped", string(r.Stopped)}, []string{"time", fmt.Sprintf("%.2f s on %s", r.Seconds, r.Device)})
	if c := r.Certificate; c != nil {
		optimum, eigenvalue, curvature := "local maximum", "  top eigenvalue", c.Curvature
		if c.minimum { // the certificate is of the reward's negative
			optimum, eigenvalue, curvature = "local minimum", "  least eigenvalue", [2]number{-c.Curvature[1], -c.Curvature[0]}
		}
		rows = append(rows, []string{optimum, fmt.Sprintf("%s (%d queries, %.0f%% confidence)", c.Answer, c.Queries, 100*c.Confidence)},
			[]string{"  gradient norm", fmt.Sprintf("%.3g to %.3g", c.Gradient[0], c.Gradient[1])},
			[]string{eigenvalue, fmt.Sprintf("%.3g to %.3g", curvature[0], curvature[1])})
	}
	return rows
}

// actionRows gives each named parameter a row, or else shows the action under the title.
func (r *searchReport) actionRows(title string, action json.RawMessage, whole bool) (rows [][]string) {
	const mostShown = 10
	var values []json.RawMessage
	_ = json.Unmarshal(action, &values) // it is an array that we have encoded
	for i, name := range r.Parameters {
		text := string(values[i])
		_ = json.Unmarshal(values[i], &text) // only a choice is a string
		rows = append(rows, []string{"  " + name, text})
	}
	if r.Parameters == nil && (whole || len(values) <= mostShown) {
		rows = [][]string{{title, string(action)}}
	}
	return rows
}
