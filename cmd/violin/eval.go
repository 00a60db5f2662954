package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/violin/violin/nets/train"
)

type evalFlags struct {
	commonFlags
	source modelFlags
	terms  []string
	batch  int
}

type evalReport struct {
	Rows    int           `json:"rows"`
	Scores  []scoreReport `json:"scores"`
	Device  string        `json:"device"`
	Seconds float64       `json:"seconds"`
	classReport
}

// classReport is empty unless the model is a classifier, and has no scores unless it was judged.
type classReport struct {
	Classes      []string `json:"classes,omitempty"`
	Accuracy     *number  `json:"accuracy,omitempty"`
	CrossEntropy *number  `json:"cross_entropy,omitempty"`
}

func newClassReport(classes []string, score *train.ClassScore) classReport {
	if score == nil {
		return classReport{Classes: classes}
	}
	return classReport{classes, new(number(score.Accuracy)), new(number(score.CrossEntropy))}
}

func (r classReport) rows(indent string) [][]string {
	if r.Accuracy == nil {
		return nil
	}
	return [][]string{
		{indent + "accuracy", fmt.Sprintf("%.2f%% among %d classes", 100**r.Accuracy, len(r.Classes))},
		{indent + "cross-entropy", fmt.Sprintf("%.4g", *r.CrossEntropy)},
	}
}

type scoreReport struct {
	Label  train.Label `json:"label"`
	Target string      `json:"target"`
	RMSE   number      `json:"rmse"`
	R2     number      `json:"r2"`
}

func scoreReports(scores []train.Score, targets []string) []scoreReport {
	reports := []scoreReport{}
	for _, s := range scores {
		target := fmt.Sprint(s.Target + 1)
		if s.Target < len(targets) {
			target = targets[s.Target]
		}
		reports = append(reports, scoreReport{s.Label, target, number(s.RMSE), number(s.R2)})
	}
	return reports
}

func scoreRows(indent string, scores []scoreReport) (rows [][]string) {
	several := false
	for _, s := range scores {
		several = several || s.Target != scores[0].Target
	}
	for _, s := range scores {
		name := indent + string(s.Label)
		if several {
			name += " of " + s.Target
		}
		rows = append(rows, []string{name, fmt.Sprintf("RMSE %.4g, R^2 %.6g", s.RMSE, s.R2)})
	}
	return rows
}

func evalCommand() *cobra.Command {
	var f evalFlags
	cmd := &cobra.Command{
		Use: "eval MODEL DATA --out FILE", Short: "Give a model's outputs, or a net's values and derivatives",
		Long: `For an ONNX file or a saved model, write each output that the arrays of a .npz file
suffice for. Arrays go by the names of the inputs and outputs.

For a net, write the value and gradient at each row of a CSV table or a .npz file,
and its slope and curvature where the data has the directions u and v. A classifier gives
the class and the probabilities. Columns are matched by name. Labels in the data are
compared with the model's.`,
		Example: `  violin eval diabetes.safetensors examples/diabetes/diabetes.csv --out predictions.csv
  violin eval resnet.onnx images.npz --out logits.npz
  violin eval from-pytorch.safetensors points.npz --activation tanh --out predictions.npz
  violin eval model.safetensors points.npz --terms value,laplacian --out predictions.npz`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.dispatch(cmd, args)
		},
	}
	f.add(cmd, "the `file` to write, .csv or .npz; without it only the scores are printed")
	_ = cmd.Flags().MarkHidden("seed") // nothing here is random; this fails only for an unknown flag
	f.source.add(cmd)
	cmd.Flags().StringSliceVar(&f.terms, "terms", nil, fmt.Sprint("compute only these, separated by commas: ", train.Terms()))
	cmd.Flags().IntVar(&f.batch, "batch", 32, "the rows that an ONNX or saved model takes at a time, where that cannot change the result")
	return cmd
}

func (f *evalFlags) dispatch(cmd *cobra.Command, args []string) error {
	usage := badInput(errors.New("eval takes a model file and a data file"))
	if len(args) == 0 || len(args) > 2 {
		return usage
	}
	collectEagerly()
	model, err := f.source.openModel(cmd, args[0])
	switch {
	case err != nil:
		return err
	case model != nil:
		defer model.Close()
		if err := onlyFor(cmd, netsKind, "terms", "target", "classify"); err != nil {
			return err
		}
		return f.runModel(cmd.Context(), newConsole(cmd), model, args[0], append(args, "")[1]) // a model may have no inputs
	case len(args) == 1:
		return usage
	}
	if err := onlyFor(cmd, modelsKind, "batch"); err != nil {
		return err
	}
	return f.run(cmd.Context(), newConsole(cmd), args[0], args[1])
}

func (f *evalFlags) run(ctx context.Context, c *console, modelPath, dataPath string) error {
	began := time.Now()
	var terms []train.Label
	for _, name := range f.terms {
		if terms = append(terms, train.Label(strings.ToLower(strings.TrimSpace(name)))); !slices.Contains(train.Terms(), terms[len(terms)-1]) {
			return badInput(fmt.Errorf("--terms has the unknown term %q; choose from %v", name, train.Terms()))
		}
	}
	model, data, err := f.source.load(modelPath, dataPath)
	if err == nil && f.out != "" {
		err = prepareOutput(f.out, modelPath, dataPath)
	} else if err == nil && data.Value == nil && data.Gradient == nil && data.Slope == nil && data.Curvature == nil {
		err = errors.New("the data has no labels to compare with, so give --out for the predictions")
	}
	if err != nil {
		return badInput(err)
	}
	backend, err := c.openDevice(f.device, stepWork(model.Net.Hidden, data, usualBatch))
	if err != nil {
		return err
	}
	predictions, err := train.EvaluateTerms(ctx, model, data, backend, terms...)
	if err == nil && f.out != "" {
		err = writePredictions(predictions, f.out, dataPath)
	}
	if err != nil {
		return markInput(err)
	}
	f.source.announce(c)
	report := evalReport{
		Rows: data.Inputs.Shape()[0], Scores: scoreReports(predictions.Scores, data.TargetNames), Device: backend.Name(),
		Seconds: time.Since(began).Seconds(), classReport: newClassReport(model.Classes, predictions.Classification),
	}
	if f.json {
		return printJSON(c, report)
	}
	return c.table(slices.Concat([][]string{{"rows", fmt.Sprint(report.Rows)}}, scoreRows("", report.Scores), report.rows(""))...)
}

// writePredictions takes the format from the file's name, or else from the data's.
func writePredictions(p *train.Predictions, path, dataPath string) error {
	extension := strings.ToLower(filepath.Ext(path))
	if extension == ".npz" || extension != ".csv" && strings.EqualFold(filepath.Ext(dataPath), ".npz") {
		return p.WriteNPZ(path)
	}
	return p.WriteCSV(path)
}
