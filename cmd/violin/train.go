package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/violin/violin/internal/file/chart"
	"github.com/violin/violin/internal/file/table"
	"github.com/violin/violin/internal/sys/tensors"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/train"
)

type trainFlags struct {
	commonFlags
	lossFlags
	start          string
	sharpness      sharpnessFlags
	columns        train.ReadSettings
	net            nets.Net
	settings       train.Settings
	depth          int
	noBias         bool
	validation     float64
	decay          float64
	patience       int
	weights, clips [len(trainLabels)]float64
}

var trainLabels = [...]train.Label{train.Value, train.Gradient, train.Slope, train.Curvature}

type trainReport struct {
	ValidationLoss number        `json:"validation_loss"`
	TrainingLoss   number        `json:"training_loss"`
	Scores         []scoreReport `json:"scores"`
	Epochs         int           `json:"epochs"`
	BestEpoch      int           `json:"best_epoch"`
	ResumedEpochs  int           `json:"resumed_epochs"`
	TrainingRows   int           `json:"training_rows"`
	ValidationRows int           `json:"validation_rows"`
	Stopped        train.Status  `json:"stopped"`
	Model          string        `json:"model,omitempty"`
	Device         string        `json:"device"`
	Seconds        float64       `json:"seconds"`
	classReport
}

func trainCommand() *cobra.Command {
	var f trainFlags
	cmd := &cobra.Command{
		Use: "train DATA --out MODEL", Short: "Fit a net to values, derivatives or classes",
		Long: `Fit a net to a CSV table, or to a .npz file with the array a and any of value,
gradient, u and slope, v and curvature. A target of text, or --classify, trains a
classifier. The model is a safetensors file that PyTorch can load. Beside it go a plot
of the loss, and a checkpoint from which the same command resumes.

With --start-model, train an ONNX file or a saved model on the arrays of a .npz file,
with Adam, by default for 10 epochs in batches of 32 at a rate of 0.001. The result is
ONNX if its name ends in .onnx, and otherwise a saved model.`,
		Example: `  violin train examples/diabetes/diabetes.csv --target progression --out diabetes.safetensors
  violin train examples/training/iris.csv --target species --out iris.safetensors
  violin train images.npz --start-model resnet.onnx --target label --classify --out tuned.onnx
  violin train simulation.npz --width 256 --depth 2 --activation gelu --out model.safetensors`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 {
				return badInput(errors.New("train takes one data file"))
			}
			if err := f.resolve(cmd.Flags().Changed); err != nil {
				return badInput(err)
			}
			if f.start != "" {
				return f.tune(cmd, args[0])
			}
			if err := onlyFor(cmd, "--start-model", "loss", "output", "sharpness", "sharpness-rows"); err != nil {
				return err
			}
			return f.run(cmd.Context(), newConsole(cmd), args[0])
		},
	}
	f.commonFlags.add(cmd, "the model `file` to write")
	flags, n, s := cmd.Flags(), &f.net, &f.settings
	flags.SortFlags = false
	addColumnFlags(cmd, &f.columns)
	flags.BoolVar(&f.columns.Classify, "classify", false, "take the target for classes even if it holds numbers")
	flags.StringVar(&f.start, "start-model", "", "an ONNX `file` or a saved model to train further, in place of a new net")
	f.lossFlags.add(cmd)
	f.sharpness.add(cmd)
	flags.IntSliceVar(&n.Hidden, "width", []int{128}, "the hidden units, or a comma-separated number for each layer")
	flags.IntVar(&f.depth, "depth", 1, "the number of hidden layers; 0 gives a linear model")
	flags.StringVar((*string)(&n.Activation), "activation", "", fmt.Sprint("one of ", nets.Activations(), " (default silu, or softplus with --concave)"))
	flags.Float64Var(&n.Radius, "radius", 0, "the L1 bound on each row of hidden weights, in the data's own units")
	flags.Float64Var(&n.OutputRadius, "output-radius", 0, "the L1 bound on each row of the last layer's weights")
	flags.BoolVar(&n.Concave, "concave", false, "keep the net concave in its input")
	flags.BoolVar(&f.noBias, "no-bias", false, "leave out the biases")
	flags.BoolVar(&n.Float64, "float64", false, "train and save in float64")
	flags.IntVar(&s.Epochs, "epochs", 0, "the most passes over the data (default 200, or as many as make 50,000 steps)")
	flags.IntVar(&s.Batch, "batch", 0, "the rows in a step (default 32 to 256, by the data's size)")
	flags.Float64Var(&s.Rate, "learning-rate", 0, "Adam's first `rate`, also spelt --lr (default 0.01, or less for a wide net)")
	flags.BoolVar(&s.MaximalUpdate, "mup", false, "use the maximal-update parametrisation, under which one rate suits every width")
	addSplitFlag(cmd, byRows)
	flags.Float64Var(&f.validation, "validation", 0, "the `share` of the rows to hold out (default 0.15, and at most 5,000 rows)")
	flags.IntVar(&f.patience, "patience", 0, "stop after this many `epochs` without progress; 0 never stops early or lowers the rate (default by the data's size)")
	flags.Float64Var(&f.decay, "decay", 0, "the `penalty` on squared weights (default by the held-out error)")
	for i, label := range trainLabels {
		flags.Float64Var(&f.weights[i], string(label)+"-weight", 1, fmt.Sprintf("the `weight` of the %s labels in the loss", label))
		flags.Float64Var(&f.clips[i], string(label)+"-clip", 0, fmt.Sprintf("cap the `size` of an error in a %s", label))
	}
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "lr" {
			return "learning-rate"
		}
		return pflag.NormalizedName(name)
	})
	_ = cmd.MarkFlagRequired("out") // fails only for an unknown flag
	return cmd
}

func addColumnFlags(cmd *cobra.Command, columns *train.ReadSettings) {
	cmd.Flags().StringArrayVar(&columns.Targets, "target", nil, "the `column` of values, or several separated by commas")
	cmd.Flags().StringArrayVar(&columns.Ignore, "ignore", nil, "a `column` to leave out, or several separated by commas")
}

// deepest is far beyond what trains without skip connections, and still quick to compile.
const deepest = 1000

func (f *trainFlags) resolve(given func(flag string) bool) error {
	n, s := &f.net, &f.settings
	switch {
	case f.depth < 0 || f.depth > deepest:
		return fmt.Errorf("--depth must be from 0 to %d", deepest)
	case len(n.Hidden) == 1:
		n.Hidden = slices.Repeat(n.Hidden, f.depth)
	case given("depth") && f.depth != len(n.Hidden):
		return fmt.Errorf("--width lists %d layers, but --depth is %d", len(n.Hidden), f.depth)
	}
	if given("epochs") && s.Epochs < 1 || given("batch") && s.Batch < 1 || given("learning-rate") && !(s.Rate > 0) {
		return errors.New("--epochs, --batch and --learning-rate must be above 0")
	}
	if n.Bias = !f.noBias; n.Concave && n.Activation == "" {
		n.Activation = nets.Softplus
	} else if n.Activation == "" {
		n.Activation = nets.SiLU
	}
	if len(n.Hidden) == 0 && n.OutputRadius == 0 {
		n.Radius, n.OutputRadius = 0, n.Radius
	}
	if given("validation") {
		s.Validation = &f.validation
	}
	if given("patience") {
		s.Patience = &f.patience
	}
	if given("decay") {
		s.Decay = &f.decay
	}
	s.Seed, s.Weights, s.Clips = f.seed, map[train.Label]float64{}, map[train.Label]float64{}
	for i, label := range trainLabels {
		s.Weights[label], s.Clips[label] = f.weights[i], f.clips[i]
	}
	probe := *n // finds a fault in the net before a large file is read
	probe.Dim = 1
	_, err := probe.Class()
	return err
}

// prepareOutput makes the folder of a file to write, and refuses to replace an input.
func prepareOutput(path string, inputs ...string) error {
	if path == "" || os.IsPathSeparator(path[len(path)-1]) {
		return errors.New("--out needs the name of a file")
	}
	if target, err := os.Stat(path); err == nil {
		for _, input := range inputs {
			if source, err := os.Stat(input); err == nil && os.SameFile(source, target) {
				return fmt.Errorf("--out would replace the input %s", input)
			}
		}
		if !target.Mode().IsRegular() {
			return fmt.Errorf("--out needs the name of a file, and %s is not one", path)
		}
	}
	return os.MkdirAll(filepath.Dir(path), 0o777)
}

// collectEagerly keeps garbage from growing to the size of the data, as Go would let it.
// The data holds no pointers, so collections are cheap.
func collectEagerly() {
	if os.Getenv("GOGC") == "" {
		const garbagePercent = 5
		debug.SetGCPercent(garbagePercent)
	}
}

// markInput gives a fault in the user's input its exit status.
func markInput(err error) error {
	if errors.As(err, new(*train.InputError)) {
		return badInput(err)
	}
	return err
}

// By default train takes about a 64th of the rows in a step, and at most usualBatch.
const stepsPerEpoch, usualBatch = 64, 256

// stepWork returns about the operations in a step over so many rows.
func stepWork(hidden []int, data *train.Data, rows int) float64 {
	const perWeight = 6 // a multiplication and an addition, forward and in each of two gradients
	shape, work := data.Inputs.Shape(), 0.0
	fanIn := shape.TotalSize() / shape[0]
	for _, width := range hidden {
		work, fanIn = work+perWeight*float64(fanIn)*float64(width), width
	}
	return work * float64(min(rows, shape[0]))
}

func (f *trainFlags) run(ctx context.Context, c *console, path string) error {
	began, s := time.Now(), f.settings
	f.columns.Notice = c.notice
	collectEagerly()
	data, err := train.Read(path, f.columns)
	if errors.Is(err, table.ErrNotNumber) {
		err = fmt.Errorf("%w; if the column is text, leave it out with --ignore, or predict it with --target", err)
	} else if err == nil {
		err = prepareOutput(f.out, path)
	}
	if err != nil {
		return badInput(err)
	}
	if s.Backend, err = c.openDevice(f.device, stepWork(f.net.Hidden, data, max(s.Batch, min(data.Inputs.Shape()[0]/stepsPerEpoch, usualBatch)))); err != nil {
		return err
	}
	stem, started := strings.TrimSuffix(f.out, ".safetensors"), false
	s.Checkpoint = stem + ".checkpoint"
	s.Observer = func(p train.Progress) {
		const parts = 1000
		if !started {
			c.startBar(parts)
		}
		started = true
		c.progress(int(parts*p.Done/float64(p.Epochs)), fmt.Sprintf("epoch %d, loss %.4g", int(p.Done), p.Last.Validation))
	}
	result, err := train.Fit(ctx, f.net, data, s)
	if c.stopBar(); result.Stopped == "" {
		return markInput(err)
	}
	best := result.History[result.Best]
	report := trainReport{
		ValidationLoss: number(best.Validation), TrainingLoss: number(best.Training), Scores: scoreReports(result.Scores, data.TargetNames),
		Epochs: len(result.History) - 1, BestEpoch: result.Best, ResumedEpochs: result.Resumed, Stopped: result.Stopped,
		TrainingRows: result.TrainingRows, ValidationRows: result.ValidationRows, Device: c.describe(s.Backend),
		classReport: newClassReport(data.Classes, result.Classification),
	}
	if f.explain(c, result, data, s.Checkpoint); err == nil || result.Best > 0 { // random weights must not replace a model
		if saveErr := result.Save(f.out); saveErr != nil {
			return errors.Join(err, saveErr)
		}
		report.Model = f.out
	}
	err = errors.Join(err, c.once(func() error { return lossChart(filepath.Base(path), result).Save(stem + ".loss.png") }))
	if report.Seconds = time.Since(began).Seconds(); f.json {
		return errors.Join(err, printJSON(c, report))
	}
	return errors.Join(err, report.print(c))
}

func (f *trainFlags) explain(c *console, r train.Result, data *train.Data, checkpoint string) {
	if count := wholeValues(data); count > 1 {
		c.notice(fmt.Sprintf("the target has only %d values, all whole, and was fitted as a number; if they are classes, give --classify", count))
	}
	if r.Resumed > 0 {
		c.notice(fmt.Sprintf("resumed after epoch %d from %s", r.Resumed, checkpoint))
	}
	if r.Model.Net.Float64 && !f.net.Float64 {
		c.notice("the model is in float64, since float32 cannot resolve the data's offsets or range")
	}
	if r.Best == 0 && (r.Stopped == train.Converged || r.Stopped == train.EpochLimit) {
		c.notice("no epoch did better than the untrained net")
	}
}

// wholeValues counts the values of a lone target that looks like classes, or returns 0.
func wholeValues(data *train.Data) int {
	const mostValues, leastRepeats = 20, 5
	if data.Value == nil || data.Classes != nil || data.Value.Size() != data.Inputs.Shape()[0] {
		return 0
	}
	values, _ := tensors.Values(data.Value) // fails only for a type that Fit has refused
	seen := map[float64]bool{}
	for _, x := range values {
		if !math.IsNaN(x) {
			if seen[x] = true; x != math.Trunc(x) || len(seen) > min(mostValues, len(values)/leastRepeats) {
				return 0
			}
		}
	}
	return len(seen)
}

func lossChart(title string, r train.Result) chart.Chart {
	training, validation := chart.Series{Name: "training"}, chart.Series{Name: "validation"}
	for i, e := range r.History {
		if training.Add(float64(i), e.Training); r.ValidationRows > 0 {
			validation.Add(float64(i), e.Validation)
		}
	}
	kept := chart.Series{Name: "kept", Marks: true, Loose: true}
	kept.Add(float64(r.Best), r.History[r.Best].Validation)
	const wideRange = 20 // beyond this ratio, a linear axis flattens the later epochs
	decades := slices.Max(training.Y) > wideRange*slices.Min(training.Y)
	return chart.Chart{Title: title, X: "epoch", Y: "loss", LogY: decades, Falling: true, Series: []chart.Series{training, validation, kept}}
}

func (r *trainReport) print(c *console) error {
	rows := [][]string{
		{"rows", fmt.Sprintf("%d, and %d held out", r.TrainingRows, r.ValidationRows)},
		{"epochs", fmt.Sprintf("%d, of which the best was %d", r.Epochs, r.BestEpoch)},
		{"training loss", fmt.Sprintf("%.4g", r.TrainingLoss)},
	}
	if r.ValidationRows > 0 {
		rows = append(rows, []string{"validation loss", fmt.Sprintf("%.4g", r.ValidationLoss)})
	}
	rows = append(slices.Concat(rows, scoreRows("  ", r.Scores), r.rows("  ")), []string{"stopped", string(r.Stopped)}, []string{"time", fmt.Sprintf("%.2f s on %s", r.Seconds, r.Device)})
	if r.Model != "" {
		rows = append(rows, []string{"model", r.Model})
	}
	return c.table(rows...)
}
