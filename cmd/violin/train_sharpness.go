package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/sharpness"
	"github.com/violin/violin/engine/trainer"
)

// sharpnessFlags track the Hessian's greatest eigenvalue while a model is trained further.
type sharpnessFlags struct {
	every, rows int
	monitor     *sharpness.Monitor // nil unless they ask for one
}

type sharpnessPoint struct {
	Step      int    `json:"step"`
	Value     number `json:"eigenvalue"`
	Products  int    `json:"products"`
	Converged bool   `json:"converged"`
}

func (f *sharpnessFlags) add(cmd *cobra.Command) {
	const rows = 256 // a product then costs about as much as 25 default steps
	cmd.Flags().IntVar(&f.every, "sharpness", 0, "with --start-model, plot the Hessian's greatest eigenvalue, measured every so many `steps`")
	cmd.Flags().IntVar(&f.rows, "sharpness-rows", rows, "measure it on the first so many `rows`")
}

func (f *sharpnessFlags) check(cmd *cobra.Command) error {
	if !cmd.Flags().Changed("sharpness") {
		return onlyFor(cmd, "--sharpness", "sharpness-rows")
	}
	if f.every < 1 || f.rows < 1 {
		return badInput(errors.New("--sharpness and --sharpness-rows must be above 0"))
	}
	return nil
}

// open makes the monitor, for data of so many rows, or of 0 if it is taken whole.
func (f *sharpnessFlags) open(o *objective, rows int) error {
	if f.every == 0 {
		return nil
	}
	s := sharpness.Settings{Every: f.every}
	data, err := o.data.read(0, min(f.rows, rows))
	if err != nil {
		return err
	}
	if f.monitor, err = sharpness.New(o.Model, lossOutput, data, s); errors.Is(err, curvature.ErrRowsMix) {
		s.Operator.Batch = f.rows
		f.monitor, err = sharpness.New(o.Model, lossOutput, data, s)
	}
	return err
}

func (f *sharpnessFlags) after(ctx context.Context, s trainer.Status) error {
	if f.monitor == nil {
		return nil
	}
	return f.monitor.After(ctx)(s)
}

func (f *sharpnessFlags) points() (points []sharpnessPoint) {
	for i := 0; f.monitor != nil && i < len(f.monitor.Points); i++ {
		p := f.monitor.Points[i]
		points = append(points, sharpnessPoint{p.Step, number(p.Values[0]), p.Products, p.Converged})
	}
	return points
}

func (f *sharpnessFlags) plot(c *console, path string) error {
	switch {
	case f.monitor == nil:
		return nil
	case len(f.monitor.Points) == 0:
		c.notice("this run reached no step at which --sharpness measures, so there is no plot")
		return nil
	}
	return f.monitor.Plot(path)
}
