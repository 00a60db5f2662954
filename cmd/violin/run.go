package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/violin/violin/cmd/violin/internal/problem"
	"github.com/violin/violin/cmd/violin/internal/trace"
	"github.com/violin/violin/internal/file/identity"
	"github.com/violin/violin/violin"
)

type runFlags struct {
	searchFlags
	compare bool
	size    int
	noise   float64
}

type runReport struct {
	searchReport
	Optimum     number `json:"optimum"`
	ShareOfGain number `json:"share_of_gain"`
	// QueriesToTarget is null if 99% of the gain was not reached.
	QueriesToTarget *int          `json:"queries_to_target"`
	Compare         []rivalReport `json:"compare,omitempty"`
}

type rivalReport struct {
	Method      string `json:"method"`
	Queries     int    `json:"queries"`
	Reached     bool   `json:"reached"`
	ShareOfGain number `json:"share_of_gain"`
}

func runCommand() *cobra.Command {
	var f runFlags
	long := "Solve a built-in problem, whose optimum is known. Without --budget, --stop-at or\n--certify, the run stops at 99% of the gain from the start to the optimum.\n"
	for _, name := range problem.Names() {
		long += fmt.Sprintf("\n  %-15s%s", name, problem.About(name))
	}
	cmd := &cobra.Command{
		Use: "run PROBLEM", Short: "Solve a built-in problem", Long: long, ValidArgs: problem.Names(),
		Example: "  violin run sparse-net --compare\n  violin run saddle --dim 100 --out saddle",
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return badInput(fmt.Errorf("run takes one problem from %v", problem.Names()))
			}
			return f.run(cmd.Context(), newConsole(cmd), args[0])
		},
	}
	cmd.Flags().BoolVar(&f.compare, "compare", false, "also run finite-difference L-BFGS and SPSA, and UCB on optimism-trap")
	cmd.Flags().IntVar(&f.size, "size", 0, "the number of models in a finite class, or of decoys (default 1000)")
	cmd.Flags().Float64Var(&f.noise, "noise", 0, "the standard deviation of the reward's noise (default 0, or 1 for noisy-linear)")
	f.add(cmd)
	f.addEvaluation(cmd)
	return cmd
}

func (f *runFlags) prepare(ctx context.Context, c *console, name string) (*problem.Problem, *search, error) {
	set, err := f.parameters(ctx, c)
	if err != nil {
		return nil, nil, badInput(err)
	}
	if f.settings.Minimize {
		return nil, nil, badInput(errors.New("--minimize does not apply to a built-in problem, whose maximum is what is known"))
	}
	options := problem.Options{Dim: f.settings.Dim, Seed: f.seed, Size: f.size}
	if f.given("noise") {
		options.Noise = &f.noise
	}
	if f.given("ridge") {
		options.Ridge = &f.settings.Ridge
	}
	p, err := problem.New(name, options)
	if err != nil {
		return nil, nil, badInput(err)
	}
	s, err := f.resolve(ctx, c, set, p.Settings, p.Model)
	if err != nil {
		return nil, nil, err
	}
	s.Labels["problem"], s.Labels["size"], s.Labels["noise"] = name, fmt.Sprint(f.size), fmt.Sprint(p.Noise)
	s.Objective = identity.Facts{"the problem": name}
	s.Workers = min(s.Workers, 1) // the noise follows the order of the queries
	return p, s, p.Adopt(s.Settings)
}

func (f *runFlags) run(ctx context.Context, c *console, name string) error {
	p, s, err := f.prepare(ctx, c, name)
	if err != nil {
		return err
	}
	t := &trace.Trace{Title: fmt.Sprintf("%s, dim %d", name, s.Dim), Problem: p}
	report, err := f.solve(ctx, c, s, t)
	if isBadInput(err) {
		return err
	}
	var rivals []problem.Rival
	if f.compare && err == nil {
		rivals, err = p.Compare(ctx, f.seed), ctx.Err()
	}
	for _, r := range rivals {
		if len(r.Best) > 0 {
			report.Compare = append(report.Compare, rivalReport{r.Method, len(r.Best), r.Solved, number(p.Share(r.Best[len(r.Best)-1]))})
		}
	}
	if f.out != "" && len(t.Rows) > 0 {
		err = errors.Join(err, t.Save(f.out, rivals))
	}
	if f.json {
		return errors.Join(err, printJSON(c, report))
	}
	return errors.Join(err, report.print(c))
}

func (f *runFlags) solve(ctx context.Context, c *console, s *search, t *trace.Trace) (runReport, error) {
	p, stopAtGoal := t.Problem, !f.given("budget") && !f.given("stop-at") && !f.certify
	if stopAtGoal && p.Noise == 0 {
		s.StopAt = new(p.Goal())
	}
	// A noisy reward cannot show that the goal is met, so the trace ends that run.
	solving, solved := context.WithCancel(ctx)
	defer solved()
	stored, _ := violin.ReadJournal(s.Journal) // the search reports a journal that is damaged
	queries := len(stored)
	searched, err := s.maximize(solving, c, func(_ context.Context, action []float64) (violin.Reply, error) {
		queries++
		return violin.Reply{Reward: p.Mean(action) + p.NoiseAt(f.seed, queries)}, nil
	}, t, func() {
		if stopAtGoal && p.Noise > 0 && t.Solved > 0 {
			solved()
		}
	})
	if errors.Is(err, context.Canceled) && ctx.Err() == nil {
		searched.Stopped, err = violin.Reached, nil
	}
	if t.Chosen != nil {
		searched.BestAction, searched.BestReward = s.parameters.JSON(t.Chosen), number(t.Best)
	}
	report := runReport{searchReport: searched, Optimum: number(p.Optimum), ShareOfGain: number(p.Share(float64(searched.BestReward)))}
	if t.Solved > 0 {
		report.QueriesToTarget = &t.Solved
	}
	return report, err
}

func (r *runReport) print(c *console) error {
	percent := func(share number) string { return fmt.Sprintf("%.2f%%", 100*float64(share)) }
	rows := r.rows(false)
	if r.BestAction != nil {
		rows = slices.Insert(rows, 1, []string{"optimum", r.Optimum.String()}, []string{"share of gain", percent(r.ShareOfGain)})
	}
	if err := c.table(rows...); err != nil || r.Compare == nil {
		return err
	}
	own := rivalReport{"ViOlin", r.Queries, false, r.ShareOfGain}
	if r.QueriesToTarget != nil {
		own.Queries, own.Reached = *r.QueriesToTarget, true
	}
	rows = [][]string{{}, {"method", "queries to 99% of the gain"}}
	for _, rival := range append([]rivalReport{own}, r.Compare...) {
		outcome := fmt.Sprint(rival.Queries)
		if !rival.Reached {
			outcome = fmt.Sprintf("not reached: %s after %d", percent(rival.ShareOfGain), rival.Queries)
		}
		rows = append(rows, []string{rival.Method, outcome})
	}
	return c.table(rows...)
}
