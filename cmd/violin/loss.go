package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
)

// lossFlags say what the loss of an ONNX file or a saved model is, together with --target and --classify.
type lossFlags struct {
	loss, output string

	targets  []string
	classify bool
}

func (f *lossFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.loss, "loss", "", "the `output` of an ONNX or saved model that is its loss, in place of --target")
	cmd.Flags().StringVar(&f.output, "output", "", "the `output` of such a model that holds its predictions, if it has several")
}

// The outputs of an objective's model.
const lossOutput, lossesOutput, predictionOutput = "loss", "losses", "prediction"

// objective is a copy of a model that gives a loss, and the data for it.
type objective struct {
	*engine.Model
	title string
	data  *arrayFile
}

func (o *objective) Close() {
	o.Model.Close()
	o.data.Close()
}

// objective builds the loss of a model, in the given type, for the arrays of a file.
func (f *lossFlags) objective(model *engine.Model, dtype tensor.Dtype, path string) (*objective, error) {
	outputs, err := f.outputs(model)
	if err != nil {
		return nil, badInput(err)
	}
	function, err := model.Function(outputs...)
	if err != nil {
		return nil, badInput(err)
	}
	inputs := function.InputNames()[len(model.Params()):]
	data, err := openArrays(path, slices.DeleteFunc(model.Inputs(), func(p engine.Port) bool { return !slices.Contains(inputs, p.Name) }))
	if err != nil {
		return nil, err
	}
	o := &objective{data: data}
	if err = data.lacking(slices.Concat(inputs, f.targets)); err == nil {
		err = f.build(o, model, expr.New(dtype), outputs)
	}
	if err != nil {
		data.Close()
		return nil, badInput(err)
	}
	return o, nil
}

// outputs returns those of the model that the flags name: the loss, the predictions, or both in that order.
func (f *lossFlags) outputs(model *engine.Model) ([]string, error) {
	reals := portNames(slices.DeleteFunc(model.Outputs(), func(p engine.Port) bool { return p.Dtype != model.Dtype() }))
	switch {
	case f.loss != "" && (f.targets != nil || f.classify):
		return nil, errors.New("give --loss, or --target with or without --classify, but not both")
	case f.loss == "" && len(f.targets) != 1:
		return nil, fmt.Errorf("name one array of labels with --target, or with --loss one of the outputs %q", reals)
	case f.loss == "" && f.output == "" && len(reals) == 1:
		return reals, nil
	case f.loss == "" && f.output == "":
		return nil, fmt.Errorf("say with --output which of the outputs %q to compare with the target", reals)
	}
	outputs := slices.DeleteFunc([]string{f.loss, f.output}, func(name string) bool { return name == "" })
	for _, name := range outputs {
		if !slices.Contains(reals, name) {
			return nil, fmt.Errorf("the model has no output %q of real numbers, only %q", name, reals)
		}
	}
	return outputs, nil
}

// build makes the objective's model. Its inputs have the lengths of the data, but for the rows.
func (f *lossFlags) build(o *objective, model *engine.Model, g *expr.Graph, outputs []string) (err error) {
	inputs, rows := map[string]expr.Value{}, 0
	for i := range o.data.ports {
		port, shape := &o.data.ports[i], o.data.streams[i].Shape()
		if port.Shape = slices.Clone(port.Shape); hasRows(*port) && (rows == 0 || rows == shape[0]) {
			rows, shape[0] = shape[0], g.Axis("rows")
		} else {
			port.Shape = slices.Clone(shape)
		}
		if port.Dtype == model.Dtype() {
			port.Dtype = g.Dtype()
		}
		inputs[port.Name] = inputFor(g, *port, shape)
	}
	results := g.Include("", model, inputs, outputs...)
	if g.Err() != nil {
		return g.Err()
	}
	named := expr.Outputs{lossOutput: results[0].Mean(), lossesOutput: results[0], predictionOutput: results[len(results)-1]}
	if o.title = "output " + f.loss; f.loss == "" {
		labels, isInput := inputs[f.targets[0]]
		if !isInput {
			if labels, err = f.labels(o.data, results[0], rows); err != nil {
				return err
			}
		}
		if o.title, err = f.compare(named, results[0], labels); err != nil {
			return o.data.fault(err)
		}
	}
	o.Model, err = g.Model(named)
	return err
}

func inputFor(g *expr.Graph, port engine.Port, shape []int) expr.Value {
	switch port.Dtype {
	case tensor.Int:
		return g.Integers(port.Name, shape...)
	case tensor.Bool:
		return g.Booleans(port.Name, shape...)
	}
	return g.Input(port.Name, shape...)
}

// labels adds the target to the data and to the graph. It holds classes if it has fewer elements than the logits.
func (f *lossFlags) labels(data *arrayFile, predictions expr.Value, rows int) (expr.Value, error) {
	g := predictions.Graph()
	stream, err := data.archive.Stream(f.targets[0])
	if err != nil {
		return expr.Value{}, data.fault(err)
	}
	shape := stream.Shape()
	port := engine.Port{Name: f.targets[0], Dtype: g.Dtype(), Shape: stream.Shape()}
	if len(shape) > 0 && shape[0] == rows && predictions.Rank() > 0 && expr.Varies(predictions.Len(0)) {
		shape[0], port.Shape[0] = g.Axis("rows"), engine.Rows
	}
	if f.classify && !slices.Equal(withoutOnes(shape), withoutOnes(predictions.Shape())) {
		port.Dtype = tensor.Int
	}
	data.ports, data.streams = append(data.ports, port), append(data.streams, stream)
	return inputFor(g, port, shape), nil
}

func withoutOnes(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(length int) bool { return length == 1 })
}

// compare sets the losses, and returns their name.
func (f *lossFlags) compare(named expr.Outputs, y, labels expr.Value) (string, error) {
	fits := func(shape []int) bool { return slices.Equal(withoutOnes(shape), withoutOnes(labels.Shape())) }
	shape, title := y.Shape(), "cross-entropy"
	var losses expr.Value
	switch rank := len(shape); {
	case fits(shape) && !f.classify:
		losses, title = nn.SquaredError(y, labels.Reshape(shape...)), "mean squared error"
	case !f.classify:
		return "", fmt.Errorf("the target is %v, but the model gives %v; if it holds classes, give --classify", labels, y)
	case fits(shape) && (rank < 2 || shape[rank-1] == 1):
		losses = nn.BinaryCrossEntropy(y, labels.Reshape(shape...))
	case fits(shape) && rank == 2:
		losses = nn.CrossEntropy(y, labels.Float().Reshape(shape...)).Value
	default:
		axes := slices.DeleteFunc(slices.Compact([]int{1, rank - 1}), func(axis int) bool {
			return axis < 0 || axis >= rank || !fits(slices.Delete(y.Shape(), axis, axis+1))
		})
		if axes = slices.Compact(axes); len(axes) != 1 {
			return "", fmt.Errorf("the classes %v must have the shape of the logits %v less the second axis or the last, and fit only one of those ways", labels, y)
		}
		entropies := nn.CrossEntropy(y.MoveAxis(axes[0], -1), labels.Int().Reshape(slices.Delete(shape, axes[0], axes[0]+1)...))
		named[lossOutput], named[lossesOutput] = entropies.Mean(), entropies.Value
		return title, nil
	}
	named[lossOutput], named[lossesOutput] = losses.Mean(), losses
	return title, nil
}

// announceFolding says if the parameters are not those of the model that was exported.
func (f *modelFlags) announceFolding(c *console) {
	for _, note := range f.folded {
		c.notice(strings.TrimSuffix(note, "."))
	}
}
