package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/violin/violin/bench/measure"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/sys/atomicfile"
	"github.com/violin/violin/nets/learn"
)

// profiledRuns bounds those of a profile, so that its trace stays small.
const profiledRuns = 100

type profileReport struct {
	benchSetting
	Model       string                `json:"model,omitempty"`
	Runs        int                   `json:"runs"`
	Seconds     float64               `json:"seconds_per_run"`
	Cores       int                   `json:"cores,omitempty"`
	SerialShare float64               `json:"serial_share,omitempty"`
	Speedup     float64               `json:"most_speedup,omitempty"`
	Steps       []engine.ProfiledStep `json:"steps"`
}

// profiledJob prepares what is to be profiled on a back end. done releases it.
type profiledJob func(on *engine.Backend) (job measure.Repeat, done func(), err error)

func benchProfileCommand() *cobra.Command {
	var f benchFlags
	var source modelFlags
	var of string
	var report profileReport
	general := modelBench{benchFlags: &f}
	cmd := &cobra.Command{
		Use: "profile [MODEL]", Short: "Show the time, operations and bytes of each fused step", Args: cobra.MaximumNArgs(1),
		Example: "  violin bench profile --dim 1024 --width 4096 --batch 64\n  violin bench profile resnet.onnx --of hvp --batch 8 --out profile",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if report.Cores < 1 {
				return badInput(errors.New("--cores must be at least 1"))
			}
			var model *engine.Model
			if len(args) == 1 {
				report.Model = args[0]
				if model, err = source.openModel(cmd, report.Model); err == nil && model == nil {
					_, err = f.adopt(cmd, &source, report.Model)
				}
				if err != nil {
					return err
				}
			}
			job, title := f.stepJob, "step"
			if model != nil {
				defer model.Close()
				if report.benchSetting, err = general.open(cmd, model); err == nil {
					job, err = general.profiledJob(model, of)
				}
				title = general.title(of+" of "+report.Model, report.benchSetting)
			} else if err = onlyFor(cmd, modelsKind, "length", "of"); err == nil {
				report.benchSetting, err = f.open(newConsole(cmd))
				title = fmt.Sprintf("%s of width %v, %s", title, f.Net.Hidden, report.benchSetting)
			}
			if err != nil {
				return err
			}
			return report.take(cmd, &f, title, job)
		},
	}
	f.add(cmd, 1024, 32)
	general.addLength(cmd)
	cmd.Flags().StringVar(&of, "of", "gradient", "for an ONNX or saved model, what to profile: value, gradient or hvp")
	cmd.Flags().IntVar(&report.Cores, "cores", 32, "estimate the speed-up that the tasks allow on so many cores")
	source.addReading(cmd)
	return cmd
}

func (f *benchFlags) stepJob(on *engine.Backend) (measure.Repeat, func(), error) {
	c := f.Case
	c.Backend = on
	step, err := measure.NewRandomStep(c, learn.Settings{})
	if err != nil {
		return nil, nil, err
	}
	return step.Repeat, step.Close, nil
}

func (b *modelBench) profiledJob(model *engine.Model, of string) (profiledJob, error) {
	which := slices.Index([]string{"value", "gradient", "hvp"}, of)
	if which < 0 {
		return nil, badInput(fmt.Errorf("--of must be value, gradient or hvp, not %q", of))
	}
	b.valueOnly = which == 0
	functions, err := b.functions(model)
	if err == nil && which >= len(functions) {
		err = errors.New("the model has no trainable parameters, so give --of value")
	}
	return func(on *engine.Backend) (measure.Repeat, func(), error) {
		if err := model.To(on); err != nil {
			return nil, nil, err
		}
		job, err := b.prepare(model, functions[which], on)
		return job.repeat, job.close, err
	}, badInput(err)
}

func (job profiledJob) profile(ctx context.Context, on *engine.Backend) (*engine.Profile, int, error) {
	repeat, done, err := job(on)
	if err != nil {
		return nil, 0, err
	}
	defer done()
	return measure.Profile(ctx, repeat, profiledRuns)
}

// take profiles the job as it runs here, and on the CPU again, cut into tasks for the report's cores.
func (r profileReport) take(cmd *cobra.Command, f *benchFlags, title string, job profiledJob) error {
	many, err := engine.CPU(engine.CPUSettings{Threads: r.Cores, Kernel: f.cpu.Kernel})
	if err != nil {
		return badInput(err)
	}
	profile, runs, err := job.profile(cmd.Context(), f.Backend)
	if err != nil {
		return err
	}
	cores := r.Cores
	r.Runs, r.Seconds, r.Steps, r.Cores = runs, profile.Total().Seconds/float64(runs), profile.Steps, 0
	lines := []string{fmt.Sprintf("%s: %d runs of %s", title, runs, formatSeconds(r.Seconds)), strings.TrimSuffix(profile.String(), "\n")}
	if r.Device == "cpu" {
		cut, _, err := job.profile(cmd.Context(), many)
		if err != nil {
			return err
		}
		total := cut.Total()
		r.Cores, r.SerialShare, r.Speedup = cores, total.SerialSeconds/total.CoreSeconds, total.CoreSeconds/total.IdealSeconds
		lines = append(lines, fmt.Sprintf("on %d cores: %.1f%% of the work is serial, and the tasks allow at most %.1f times one core's speed", cores, 100*r.SerialShare, r.Speedup))
	}
	err = benchOutput[profileReport]{name: "profile", report: r, text: [][]string{{strings.Join(lines, "\n")}}}.deliver(newConsole(cmd), f)
	if f.out == "" {
		return err
	}
	return errors.Join(err, atomicfile.Write(filepath.Join(f.out, "profile.trace.json"), profile.WriteTrace))
}
