package main

import (
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/violin/violin/bench/measure"
	"github.com/violin/violin/internal/file/chart"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/sys/hostmem"
)

type hessianReport struct {
	benchSetting
	Model  string        `json:"model,omitempty"`
	Width  []int         `json:"width"`
	Costs  []costReport  `json:"costs"`
	Orders []orderReport `json:"orders,omitempty"`
}

type costReport struct {
	Name              string  `json:"name"`
	Base              string  `json:"base"`
	Seconds           float64 `json:"seconds"`
	TimeRatio         float64 `json:"time_ratio"`
	Bytes             int64   `json:"device_bytes"`
	MemoryRatio       float64 `json:"memory_ratio"`
	DifferenceSeconds number  `json:"finite_difference_seconds"`
	DifferenceError   number  `json:"finite_difference_error"`
	GorgoniaSeconds   number  `json:"gorgonia_seconds"`
	GradientTimes     float64 `json:"gradient_time_ratio"`
	GradientMemories  float64 `json:"gradient_memory_ratio"`
}

func benchHessianCommand() *cobra.Command {
	var f benchFlags
	var source modelFlags
	general := modelBench{benchFlags: &f}
	cmd := &cobra.Command{
		Use: "hessian [MODEL]", Short: "Measure what slopes, curvatures, Hessian-vector products and higher derivatives cost", Args: cobra.MaximumNArgs(1),
		Example: "  violin bench hessian --dim 1024 --width 4096 --batch 64 --out costs\n  violin bench hessian diabetes.safetensors --batch 256",
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			c, report := newConsole(cmd), hessianReport{}
			var weights [][]float64
			if len(args) == 1 {
				report.Model = args[0]
				if model, err := source.openModel(cmd, report.Model); err != nil {
					return err
				} else if model != nil {
					return general.run(cmd, &source, model, report.Model)
				}
				if weights, err = f.adopt(cmd, &source, report.Model); err != nil {
					return err
				}
			}
			if err := onlyFor(cmd, modelsKind, "length", "value-only"); err != nil {
				return err
			}
			if report.benchSetting, err = f.open(c); err != nil {
				return err
			}
			source.announce(c)
			c.startBar(100)
			costs, err := measure.HessianCosts(cmd.Context(), f.Case, weights, func(done, total int) { c.progress(100*done/(total+1), "timing") })
			if err == nil {
				report.Orders, err = measureOrders(cmd.Context(), f.Case, weights)
			}
			if c.stopBar(); err != nil {
				return err
			}
			report.Width = f.Net.Hidden
			output := hessianOutput(fmt.Sprintf("width %v, %s", report.Width, report.benchSetting), report, costs)
			output.text = append(output.text, ordersText(report.Orders)...)
			if err = output.deliver(c, &f); f.out == "" {
				return err
			}
			return errors.Join(err, saveOrders(f.out, report.String(), report.Orders))
		},
	}
	f.add(cmd, 1024, 32)
	general.add(cmd)
	source.addReading(cmd)
	return cmd
}

// addReading adds the flags for reading a model, but for --activation, which a benchmark has already.
func (f *modelFlags) addReading(cmd *cobra.Command) {
	var reading cobra.Command
	f.addModel(&reading)
	cmd.Flags().AddFlagSet(reading.Flags())
}

// adopt makes a saved model the net to measure, and returns its weights.
func (f *benchFlags) adopt(cmd *cobra.Command, source *modelFlags, path string) ([][]float64, error) {
	given := cmd.Flags().Changed
	if given("dim") || given("width") {
		return nil, badInput(errors.New("a model has its own sizes, so leave out --dim and --width"))
	}
	if given("activation") {
		source.model.Activation = f.Net.Activation
	}
	model, err := source.loadModel(path)
	if err != nil {
		return nil, err
	}
	if len(model.Net.Hidden) == 0 {
		return nil, badInput(fmt.Errorf("%s has no hidden layer to measure", path))
	}
	if f.Net = model.Net; f.Net.Float64 && !given("precision") {
		f.precision = "float64"
	}
	return model.Values, nil
}

func hessianOutput(title string, report hessianReport, costs []measure.Cost) benchOutput[hessianReport] {
	o := benchOutput[hessianReport]{
		name: "hessian", report: report,
		text: [][]string{{title}, {"quantity", "time", "ratio", "gradients", "memory", "ratio", "gradients", "differences", "their error", "gorgonia"}},
		csv: [][]string{{"name", "base", "seconds", "time_ratio", "device_bytes", "memory_ratio", "finite_difference_seconds", "finite_difference_error",
			"gorgonia_seconds", "gradient_time_ratio", "gradient_memory_ratio"}},
		plot: &chart.Chart{Title: title, Y: "seconds", LogY: true, Series: []chart.Series{{Name: "exact"}, {Name: "finite differences"}, {Name: "gorgonia"}}},
	}
	ratio := func(x float64) string { return fmt.Sprintf("%.2f", x) }
	for i, c := range costs {
		o.report.Costs = append(o.report.Costs, costReport{c.Name, c.Base, c.Seconds, c.TimeRatio, c.Bytes, c.MemoryRatio,
			number(c.DifferenceSeconds), number(c.DifferenceError), number(c.GorgoniaSeconds), c.GradientTimes, c.GradientMemories})
		name, miss := c.Name, "-"
		if c.Name != c.Base { // shown under the base of its ratios
			name = "  " + name
		}
		if !math.IsNaN(c.DifferenceError) {
			miss = fmt.Sprintf("%.0e", c.DifferenceError)
		}
		o.text = append(o.text, []string{name, formatSeconds(c.Seconds), ratio(c.TimeRatio), ratio(c.GradientTimes),
			hostmem.Format(c.Bytes), ratio(c.MemoryRatio), ratio(c.GradientMemories), formatSeconds(c.DifferenceSeconds), miss, formatSeconds(c.GorgoniaSeconds)})
		o.csv = append(o.csv, append([]string{c.Name, c.Base},
			table.Cells(c.Seconds, c.TimeRatio, float64(c.Bytes), c.MemoryRatio, c.DifferenceSeconds, c.DifferenceError, c.GorgoniaSeconds, c.GradientTimes, c.GradientMemories)...))
		o.plot.Names = append(o.plot.Names, c.Name)
		for j, seconds := range []float64{c.Seconds, c.DifferenceSeconds, c.GorgoniaSeconds} {
			series := &o.plot.Series[j]
			series.Marks, series.Loose = true, true
			series.Add(float64(i), seconds)
		}
	}
	return o
}
