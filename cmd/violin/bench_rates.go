package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/violin/violin/internal/file/chart"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/train"
)

type ratesFlags struct {
	benchFlags
	columns  train.ReadSettings
	settings train.Settings
	widths   []int
	rates    []float64
	depth    int
	usual    bool
}

type ratesReport struct {
	MaximalUpdate bool         `json:"mup"`
	Rates         []float64    `json:"rates"`
	Widths        []widthRates `json:"widths"`
}

type widthRates struct {
	Width    int      `json:"width"`
	Losses   []number `json:"losses"`
	BestRate number   `json:"best_rate"`
}

func benchRatesCommand() *cobra.Command {
	var f ratesFlags
	cmd := &cobra.Command{
		Use: "rates DATA", Short: "Plot the loss against the learning rate, at several widths", Args: cobra.ExactArgs(1),
		Long: `Train a net as train does for each width and rate, at a constant rate and with no penalty,
and give the mean training loss over the second half of the epochs. Under the maximal-update
parametrisation the best rate stays in place, so a narrow net can find it for train --mup.`,
		Example: "  violin bench rates examples/diabetes/diabetes.csv --target progression --widths 128,512 --out rates",
		RunE:    func(cmd *cobra.Command, args []string) error { return f.run(cmd.Context(), newConsole(cmd), args[0]) },
	}
	f.commonFlags.add(cmd, "a `folder` for the results as files")
	addColumnFlags(cmd, &f.columns)
	flags := cmd.Flags()
	flags.BoolVar(&f.columns.Classify, "classify", false, "take the target for classes even if it holds numbers")
	flags.IntSliceVar(&f.widths, "widths", []int{128, 512, 2048}, "the widths to try")
	flags.Float64SliceVar(&f.rates, "rates", []float64{0.000625, 0.00125, 0.0025, 0.005, 0.01, 0.02, 0.04, 0.08, 0.16}, "the rates to try")
	flags.IntVar(&f.depth, "depth", 2, "the number of hidden layers")
	flags.StringVar((*string)(&f.Net.Activation), "activation", string(nets.SiLU), fmt.Sprint("one of ", nets.Activations()))
	flags.IntVar(&f.settings.Epochs, "epochs", 4, "the passes over the data")
	flags.IntVar(&f.settings.Batch, "batch", 0, "the rows in a step (default 32 to 256, by the data's size)")
	flags.BoolVar(&f.usual, "no-mup", false, "use the usual parametrisation, to compare")
	return cmd
}

func (f *ratesFlags) run(ctx context.Context, c *console, path string) error {
	slices.Sort(f.rates)
	if len(f.widths)*len(f.rates) == 0 || min(slices.Min(f.widths), f.depth, f.settings.Epochs) < 1 || f.depth > deepest || !(f.rates[0] > 0) {
		return badInput(fmt.Errorf("--widths, --rates and --epochs must be above 0, and --depth from 1 to %d", deepest))
	}
	f.columns.Notice = c.notice
	data, err := train.Read(path, f.columns)
	if err == nil && f.out != "" {
		err = os.MkdirAll(f.out, 0o777)
	}
	if err != nil {
		return badInput(err)
	}
	s := &f.settings
	s.Seed, s.MaximalUpdate, s.Validation, s.Patience, s.Decay = f.seed, !f.usual, new(0.0), new(0), new(0.0)
	if s.Backend, err = c.openDevice(f.device, stepWork(slices.Repeat([]int{slices.Max(f.widths)}, f.depth), data, max(s.Batch, usualBatch))); err != nil {
		return err
	}
	report := ratesReport{MaximalUpdate: s.MaximalUpdate, Rates: f.rates}
	c.startBar(len(f.widths) * len(f.rates))
	for i := 0; i < len(f.widths) && err == nil; i++ {
		row, least := widthRates{Width: f.widths[i], BestRate: number(math.NaN())}, math.Inf(1)
		for j := 0; j < len(f.rates) && err == nil; j++ {
			c.progress(i*len(f.rates)+j, fmt.Sprintf("width %d, rate %.3g", row.Width, f.rates[j]))
			var loss float64
			if loss, err = f.loss(ctx, data, row.Width, f.rates[j]); loss < least {
				least, row.BestRate = loss, number(f.rates[j])
			}
			row.Losses = append(row.Losses, number(loss))
		}
		if err == nil {
			report.Widths = append(report.Widths, row)
		}
	}
	if c.stopBar(); report.Widths == nil {
		return markInput(err)
	}
	return errors.Join(err, report.output().deliver(c, &f.benchFlags))
}

// loss is NaN if the training diverges.
func (f *ratesFlags) loss(ctx context.Context, data *train.Data, width int, rate float64) (mean float64, err error) {
	f.settings.Rate = rate
	r, err := train.Fit(ctx, nets.Net{Hidden: slices.Repeat([]int{width}, f.depth), Activation: f.Net.Activation, Bias: true}, data, f.settings)
	if r.Stopped == train.Diverged {
		return math.NaN(), nil
	} else if err != nil {
		return math.NaN(), err
	}
	late := r.History[1+f.settings.Epochs/2:]
	for _, e := range late {
		mean += e.Training / float64(len(late))
	}
	return mean, nil
}

func (r ratesReport) output() benchOutput[ratesReport] {
	title := map[bool]string{true: "maximal-update parametrisation", false: "usual parametrisation"}[r.MaximalUpdate]
	o := benchOutput[ratesReport]{
		name: "rates", report: r, text: [][]string{{"width", "best rate"}}, csv: [][]string{{"width", "rate", "loss"}},
		plot: &chart.Chart{Title: title, X: "learning rate", Y: "training loss", LogX: true, LogY: true, Falling: true},
	}
	for _, rate := range r.Rates {
		o.text[0] = append(o.text[0], fmt.Sprintf("%.3g", rate))
	}
	for _, w := range r.Widths {
		curve, line := chart.Series{Name: fmt.Sprint("width ", w.Width), Marks: true}, []string{fmt.Sprint(w.Width), fmt.Sprintf("%.3g", float64(w.BestRate))}
		for i, loss := range w.Losses {
			curve.Add(r.Rates[i], float64(loss))
			line, o.csv = append(line, fmt.Sprintf("%.3g", float64(loss))), append(o.csv, table.Cells(float64(w.Width), r.Rates[i], float64(loss)))
		}
		o.text, o.plot.Series = append(o.text, line), append(o.plot.Series, curve)
	}
	return o
}
