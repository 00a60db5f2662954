package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"github.com/violin/violin/bench/measure"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/file/chart"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/sys/atomicfile"
	"github.com/violin/violin/internal/sys/comm"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

func benchCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "bench", Short: "Measure the engine on this machine", Example: "  violin bench step --dim 1024 --width 4096 --batch 64",
		RunE: func(*cobra.Command, []string) error {
			return badInput(errors.New("bench takes step, hessian, profile, width or rates"))
		},
	}
	cmd.AddCommand(benchStepCommand(), benchHessianCommand(), benchProfileCommand(), benchWidthCommand(), benchRatesCommand())
	return cmd
}

// benchFlags holds the flags of every benchmark.
type benchFlags struct {
	commonFlags
	measure.Case
	cpu       engine.CPUSettings
	precision string
}

// benchSetting is the part of a report that says what was measured.
type benchSetting struct {
	Dim        int             `json:"dim"`
	Batch      int             `json:"batch"`
	Activation nets.Activation `json:"activation"`
	Precision  string          `json:"precision"`
	Device     string          `json:"device"`
	Kernel     string          `json:"kernel"`
}

func (s benchSetting) String() string {
	return fmt.Sprintf("dim %d, batch %d, %s, %s, on %s (%s)", s.Dim, s.Batch, s.Activation, s.Precision, s.Device, s.Kernel)
}

func (f *benchFlags) add(cmd *cobra.Command, width, batch int) {
	f.commonFlags.add(cmd, "a `folder` for the results as files")
	flags := cmd.Flags()
	if flags.IntVar(&f.Net.Dim, "dim", 256, "the length of an input"); width > 0 {
		flags.IntSliceVar(&f.Net.Hidden, "width", []int{width}, "the hidden units; a comma-separated list gives a deeper net")
	}
	flags.IntVar(&f.Batch, "batch", batch, "the number of samples")
	flags.StringVar((*string)(&f.Net.Activation), "activation", string(nets.Tanh), fmt.Sprint("one of ", nets.Activations()))
	flags.StringVar(&f.precision, "precision", "float32", "float32 or float64")
	flags.IntVar(&f.cpu.Threads, "threads", 0, "the CPU's cores to use (default all)")
	flags.StringVar(&f.cpu.Kernel, "kernel", "", "the CPU's kernels: avx512, avx2, neon or portable (default the fastest)")
}

// open checks the flags and chooses the device.
func (f *benchFlags) open(c *console) (s benchSetting, err error) {
	if f.Net.Float64, f.Seed = f.precision == "float64", f.seed; !f.Net.Float64 && f.precision != "float32" {
		return s, badInput(fmt.Errorf("--precision must be float32 or float64, not %q", f.precision))
	}
	if err = f.Check(); err != nil {
		return s, badInput(err)
	}
	err = f.openBackend(c, f.Operations())
	if err == nil && f.out != "" {
		err = badInput(os.MkdirAll(f.out, 0o777))
	}
	return benchSetting{f.Net.Dim, f.Batch, f.Net.Activation, f.precision, c.describe(f.Backend), f.Backend.Kernel()}, err
}

// openBackend chooses the device for steps of so many operations.
func (f *benchFlags) openBackend(c *console, operations float64) (err error) {
	switch {
	case f.cpu == engine.CPUSettings{}:
		f.Backend, err = c.openDevice(f.device, operations)
		return err
	case f.device == "auto" || f.device == "cpu":
		f.cpu.Threads = cmp.Or(f.cpu.Threads, (*comm.Group)(c.ranks).Threads())
		if f.Backend, err = engine.CPU(f.cpu); err == nil {
			f.Backend, err = c.share(f.Backend)
		}
		return badInput(err)
	}
	return badInput(errors.New("--threads and --kernel apply to the CPU alone"))
}

// benchOutput is a benchmark's result in each of its forms.
type benchOutput[Report any] struct {
	name   string
	report Report
	text   [][]string
	csv    [][]string // the header first
	plot   *chart.Chart
}

func (o benchOutput[Report]) deliver(c *console, f *benchFlags) (err error) {
	if f.json {
		err = printJSON(c, o.report)
	} else {
		err = c.table(o.text...)
	}
	if f.out == "" || c.ranks.Rank() > 0 {
		return err
	}
	path := filepath.Join(f.out, o.name)
	err = errors.Join(err, atomicfile.Write(path+".json", func(w io.Writer) error { return json.NewEncoder(w).Encode(o.report) }))
	if o.plot != nil {
		err = errors.Join(err, table.Write(path+".csv", o.csv[0], slices.Values(o.csv[1:])), o.plot.Save(path+".png"))
	}
	return err
}

func formatSeconds(seconds float64) string {
	if math.IsNaN(seconds) {
		return "-"
	}
	units := []string{"s", "ms", "us", "ns"}
	for len(units) > 1 && seconds < 0.9995 {
		seconds, units = 1000*seconds, units[1:]
	}
	return fmt.Sprintf("%.3g %s", seconds, units[0])
}

type stepReport struct {
	benchSetting
	measure.Speed
	Width     []int `json:"width"`
	PeakBytes int64 `json:"peak_process_bytes,omitempty"`
}

func benchStepCommand() *cobra.Command {
	var f benchFlags
	var rule string
	cmd := &cobra.Command{
		Use: "step", Short: "Time one training step through values, slopes and curvatures", Args: cobra.NoArgs,
		Example: "  violin bench step --dim 1024 --width 4096 --batch 64\n  violin bench step --dim 10000 --width 16 --batch 128 --learner eg",
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, chosen := newConsole(cmd), learn.Adam
			switch rule {
			case "adam":
			case "eg":
				chosen = learn.ExponentiatedGradient
				fallthrough
			case "projected":
				f.Net.Radius, f.Net.OutputRadius = 1, 1
			default:
				return badInput(fmt.Errorf("--learner must be adam, projected or eg, not %q", rule))
			}
			setting, err := f.open(c)
			if err != nil {
				return err
			}
			report := stepReport{benchSetting: setting, Width: f.Net.Hidden}
			if report.Speed, err = measure.StepSpeed(cmd.Context(), f.Case, chosen); err != nil {
				return err
			}
			text := [][]string{
				{"step", fmt.Sprintf("%s, width %v, %s", rule, f.Net.Hidden, setting)}, {"time", formatSeconds(report.Seconds)},
				{"GFLOP/s", fmt.Sprintf("%.1f", report.GFLOPS)}, {"allocations", fmt.Sprint(report.Allocations)}, {"device memory", hostmem.Format(report.Bytes)},
			}
			if peak, known := hostmem.Peak(); known {
				report.PeakBytes, text = peak, append(text, []string{"process peak", hostmem.Format(peak)})
			}
			return benchOutput[stepReport]{name: "step", report: report, text: text}.deliver(c, &f)
		},
	}
	f.add(cmd, 1024, 32)
	addSplitFlag(cmd, byWidth)
	cmd.Flags().StringVar(&rule, "learner", "adam", "the update: adam, projected (Adam, then onto L1 balls) or eg (exponentiated gradient)")
	return cmd
}
