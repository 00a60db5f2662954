package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/violin/violin/internal/file/chart"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/rl"
)

// rlRun is one run of violin rl.
type rlRun struct {
	*rlFlags
	*console
	ctx        context.Context
	task       *rl.Task
	own, rival rl.Result
}

// rlScore is what one method spent and earned. The means are null without evaluation episodes.
type rlScore struct {
	Method      string  `json:"method"`
	Episodes    int     `json:"episodes"`
	Steps       int     `json:"steps"`
	MeanReturn  number  `json:"mean_return"`
	ShareOfGain *number `json:"share_of_gain,omitempty"`
}

type rlReport struct {
	rlScore
	EvalEpisodes int `json:"eval_episodes"`
	// Optimum is the mean return of a policy that was planned in the true dynamics.
	Optimum *number   `json:"optimum,omitempty"`
	Compare []rlScore `json:"compare,omitempty"`
	Device  string    `json:"device"`
	Seconds float64   `json:"seconds"`
}

// learn runs the methods. What they have learned is saved however they end.
func (r *rlRun) learn(title string) error {
	s := r.task.Settings
	s.Progress = func(episode int, total float64) { r.progress(episode, fmt.Sprintf("return %.4g", total)) }
	if r.out != "" {
		if err := os.MkdirAll(r.out, 0o777); err != nil {
			return badInput(fmt.Errorf("--out: %w", err))
		}
		s.Journal = episodesPath(r.out)
	}
	var err error
	r.startBar(barTotal(s.Episodes, 1)) // the last planning follows the last episode
	r.own, err = rl.Learn(r.ctx, r.task, s)
	r.stopBar()
	if saved := len(r.own.Returns); saved > 0 && r.out != "" {
		if err != nil {
			err = fmt.Errorf("%w; %s keeps the episodes so far (%d), and the same command resumes", err, r.out, saved)
		}
		err = errors.Join(err, r.own.Policy.Save(filepath.Join(r.out, "policy.safetensors")))
	}
	if r.compare && err == nil {
		if s.Episodes = r.rivalRuns; r.given("compare-episodes") || s.Episodes != r.episodes {
			s.Steps = 0
		}
		r.startBar(barTotal(s.Episodes, 0))
		r.rival, err = rl.Reinforce(r.ctx, r.task, s)
		r.stopBar()
	}
	if len(r.own.Returns) > 0 && r.out != "" {
		err = errors.Join(err, r.saveCurve(title))
	}
	return err
}

func episodesPath(folder string) string { return filepath.Join(folder, "episodes.jsonl") }

// barTotal returns the length of a progress bar, which is unknown if only steps limit the run.
func barTotal(episodes, extra int) int {
	if episodes == 0 {
		return -1
	}
	return episodes + extra
}

func (r *rlRun) saveCurve(title string) error {
	plot := chart.Chart{Title: title, X: "real episodes", Y: "return, with exploration noise", LogX: len(r.rival.Returns) > 10*len(r.own.Returns)}
	var rows [][]string
	forecast := chart.Series{Name: "predicted by the models", Marks: true, Loose: true}
	for i, result := range []rl.Result{r.own, r.rival} {
		curve := chart.Series{Name: []string{"ViOlin", "REINFORCE"}[i], Marks: len(result.Returns) <= 100}
		for episode, total := range result.Returns {
			row := []string{curve.Name, fmt.Sprint(episode + 1), table.Cell(total), ""}
			if prediction, made := result.Predictions[episode]; made {
				row[3] = table.Cell(prediction)
				forecast.Add(float64(episode+1), withinSight(prediction, result.Returns))
			}
			if rows = append(rows, row); !curve.Marks { // a long curve shows the mean of the latest tenth
				total = stat.Mean(result.Returns[max(episode-episode/10, episode-500):episode+1], nil)
			}
			curve.Add(float64(episode+1), total)
		}
		plot.Series = append(plot.Series, curve)
	}
	plot.Series = append(plot.Series, forecast)
	header := []string{"method", "episode", "return", "predicted_return"}
	return errors.Join(table.Write(filepath.Join(r.out, "curve.csv"), header, slices.Values(rows)), plot.Save(filepath.Join(r.out, "curve.png")))
}

// withinSight keeps a prediction within one range of the real returns, or a wild one would flatten their curve.
func withinSight(prediction float64, returns []float64) float64 {
	low, high := slices.Min(returns), slices.Max(returns)
	if low == high {
		return prediction
	}
	return min(max(prediction, low-(high-low)), high+(high-low))
}

// report evaluates the policies, unless learning failed. Ours comes last.
func (r *rlRun) report(err error) (rlReport, error) {
	report := rlReport{EvalEpisodes: r.evaluations}
	meanReturn := func(policy nets.Policy) number {
		var returns []float64
		if err == nil {
			returns, err = rl.Evaluate(r.ctx, r.task, policy, r.evaluations)
		}
		if err != nil || len(returns) == 0 {
			return number(math.NaN())
		}
		return number(stat.Mean(returns, nil))
	}
	var start number
	if r.task.Truth != nil && r.evaluations > 0 && err == nil {
		var best nets.Policy
		best, err = rl.Plan(r.ctx, r.task.Spec(), r.task.Truth, r.task.Settings)
		start, report.Optimum = meanReturn(*r.task.Settings.Policy), new(meanReturn(best))
	}
	score := func(method string, result rl.Result) rlScore {
		s := rlScore{Method: method, Episodes: len(result.Returns), Steps: result.Steps, MeanReturn: meanReturn(result.Policy)}
		if report.Optimum != nil {
			s.ShareOfGain = new((s.MeanReturn - start) / (*report.Optimum - start))
		}
		return s
	}
	if len(r.rival.Returns) > 0 {
		report.Compare = []rlScore{score("REINFORCE", r.rival)}
	}
	report.rlScore = score("ViOlin", r.own)
	return report, err
}

func (r rlReport) print(c *console) error {
	rows := [][]string{{"method"}, {"episodes"}, {"steps"}, {fmt.Sprintf("mean return over %d", r.EvalEpisodes)}, {"share of gain"}}
	for _, s := range append([]rlScore{r.rlScore}, r.Compare...) {
		cells := []string{s.Method, fmt.Sprint(s.Episodes), fmt.Sprint(s.Steps), fmt.Sprintf("%.5g", float64(s.MeanReturn))}
		if s.ShareOfGain != nil {
			cells = append(cells, fmt.Sprintf("%.2f%%", 100*float64(*s.ShareOfGain)))
		}
		for i, cell := range cells {
			rows[i] = append(rows[i], cell)
		}
	}
	switch {
	case r.EvalEpisodes == 0:
		rows = rows[:3]
	case r.Optimum == nil:
		rows = rows[:4]
	default:
		rows = append(rows, []string{"in the true dynamics", fmt.Sprintf("%.5g", float64(*r.Optimum))})
	}
	return c.table(append(rows, []string{"device", r.Device}, []string{"seconds", fmt.Sprintf("%.1f", r.Seconds)})...)
}
