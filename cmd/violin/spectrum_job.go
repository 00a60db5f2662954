package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/floats/scalar"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/tensors"
)

// spectrumJob is what Python's violin.spectrum gives in place of a data file. The model takes a batch and the
// module's parameters as inputs. The package holds its own copy of the command, so the format has no version.
type spectrumJob struct {
	// Parameters is a .npz file of those inputs, and Trainable lists the ones to measure.
	Parameters string   `json:"parameters"`
	Trainable  []string `json:"trainable"`

	Rows    int        `json:"rows"`
	Batches []jobBatch `json:"batches"`
	// Weights are those of the batches' losses, if the rows cannot be taken apart. Cuttable says that they perhaps can.
	Weights  []float64 `json:"weights"`
	Cuttable bool      `json:"cuttable"`

	// GradientNorms holds PyTorch's on the probe, for each trainable parameter.
	Probe         jobBatch  `json:"probe"`
	GradientNorms []float64 `json:"gradient_norms"`

	ports []engine.Port // of a batch
}

// jobBatch is a .npz file, and PyTorch's loss on it.
type jobBatch struct {
	File string  `json:"file"`
	Loss float64 `json:"loss"`
}

// A job's standard output has a line for each of these, and then the report.
type (
	progressEvent struct {
		Stage string `json:"stage"`
		Done  int    `json:"done"`
		Total int    `json:"total"`
	}
	// unusableEvent says that the export is at fault, so that another may be tried.
	unusableEvent struct {
		Cause string `json:"unusable"`
	}
)

// whileAttached ends with the standard input, and so with the process that started this one.
func whileAttached(cmd *cobra.Command) context.Context {
	ctx, cancel := context.WithCancel(cmd.Context())
	go func() {
		_, _ = io.Copy(io.Discard, cmd.InOrStdin())
		cancel()
	}()
	return ctx
}

// openJob makes the operator of a job.
func (s *spectrumStudy) openJob(cmd *cobra.Command, modelPath, jobPath string) error {
	var job spectrumJob
	text, err := os.ReadFile(jobPath)
	if err == nil {
		err = json.Unmarshal(text, &job)
	}
	if err != nil {
		return badInput(err)
	}
	unusable := func(err error) error {
		if errors.As(err, new(*hostmem.ShortageError)) {
			return err
		}
		return badInput(errors.Join(err, printJSON(s.console, unusableEvent{err.Error()})))
	}
	exported, err := s.source.anyModel(cmd, modelPath)
	if err != nil {
		return unusable(err)
	}
	model, err := job.bind(exported, s.loss)
	if err != nil {
		return unusable(err)
	}
	defer model.Close() // the operator has its own copy of the parameters
	s.report.Loss, s.report.Rows = "loss", job.Rows
	if err := s.adopt(model); err != nil {
		return err
	}
	if err := job.check(model); err != nil {
		return unusable(err)
	}
	loss := curvature.Loss{Model: model, Output: lossOutput, Data: &job}
	if err = curvature.ErrRowsMix; job.Cuttable {
		s.operator, err = loss.Hessian(s.settings)
	}
	if errors.Is(err, curvature.ErrRowsMix) {
		if s.operator, err = loss.WeightedHessian(job.Weights, s.settings); len(job.Batches) > 1 {
			s.console.notice("the loss could not be taken apart into rows, so this is the Hessian of the batches' own losses, averaged by their rows or added if each is a sum")
		}
	}
	return badInput(err)
}

const gradientOutput = "gradient norms"

// bind returns the model whose trainable parameters are the job's, in order. It takes over those of the exported one, as constants.
func (j *spectrumJob) bind(exported *engine.Model, loss string) (*engine.Model, error) {
	f, err := exported.Function(loss)
	if err != nil {
		return nil, err
	}
	file, err := openArrays(j.Parameters, nil)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	g, names := expr.New(f.Dtype()), f.InputNames()
	inputs := g.Arguments(f)
	y := g.Call(f, inputs...)[0]
	frozen := slices.DeleteFunc(slices.Clone(file.names), func(name string) bool { return slices.Contains(j.Trainable, name) || !slices.Contains(names, name) })
	var params []engine.Param
	var leaves, norms []expr.Value
	for i, name := range slices.Concat(j.Trainable, frozen) {
		array, err := uploadArray(file, name, f.Dtype())
		if err != nil {
			return nil, err
		}
		if !slices.Contains(names, name) { // the loss does not use it
			names, inputs = append(names, name), append(inputs, g.Input(name, array.Shape()...))
		}
		if params = append(params, engine.Param{Name: name, Value: array, Frozen: i >= len(j.Trainable)}); i < len(j.Trainable) {
			leaves = append(leaves, inputs[slices.Index(names, name)])
		}
	}
	for _, p := range exported.Params() {
		params = append(params, engine.Param{Name: p.Name, Value: p.Value, Frozen: true})
	}
	for _, part := range y.Gradient(leaves...) {
		norms = append(norms, part.Square().Sum().Sqrt())
	}
	if len(norms) == 0 {
		return nil, errors.Join(g.Err(), errors.New("there is no trainable parameter"))
	}
	if f, err = g.Function(inputs, y.Mean(), expr.Stack(0, norms[0], norms[1:]...)); err != nil {
		return nil, err
	}
	model, err := engine.NewModel(f, []string{lossOutput, gradientOutput}, params...)
	j.ports = model.Inputs()
	return model, err
}

func uploadArray(file *arrayFile, name string, dtype tensor.Dtype) (*engine.Array, error) {
	array, err := file.archive.Read(name)
	if err != nil {
		return nil, err
	}
	t, err := array.Tensor(dtype)
	if err != nil {
		return nil, fmt.Errorf("parameter %s: %w", name, err)
	}
	return engine.Upload(nil, t)
}

// Len implements [curvature.Batches].
func (j *spectrumJob) Len() int { return len(j.Batches) }

// Batch implements [curvature.Batches].
func (j *spectrumJob) Batch(i int) (engine.Tensors, error) { return j.read(j.Batches[i]) }

func (j *spectrumJob) read(batch jobBatch) (engine.Tensors, error) {
	file, err := openArrays(batch.File, j.ports)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return file.read(0, 0)
}

// check holds the model to PyTorch. An export can silently fix a length or a branch, or lose a detach.
func (j *spectrumJob) check(model *engine.Model) error {
	// The bounds allow for PyTorch's rounding, which on a GPU is that of TF32.
	const lossTolerance, gradientTolerance, floor = 2e-3, 1e-2, 1e-6
	for i, batch := range slices.Concat([]jobBatch{j.Probe}, j.Batches) {
		inputs, err := j.read(batch)
		if err != nil {
			return err
		}
		outputs := []string{lossOutput, gradientOutput}
		results, err := model.Run(inputs, outputs[:2-min(i, 1)]...)
		if err != nil {
			return err
		}
		if loss := valuesOf(results[lossOutput])[0]; !scalar.EqualWithinAbsOrRel(loss, batch.Loss, floor, lossTolerance) {
			return fmt.Errorf("the exported loss is %.6g on a batch where PyTorch's is %.6g; the module may draw random values, or branch on its data or its rows", loss, batch.Loss)
		}
		if i > 0 {
			continue
		}
		least := floor + gradientTolerance*gradientTolerance*floats.Norm(j.GradientNorms, 2)
		for at, norm := range valuesOf(results[gradientOutput]) {
			if want := j.GradientNorms[at]; !scalar.EqualWithinAbsOrRel(norm, want, least, gradientTolerance) {
				return fmt.Errorf("the exported gradient in %s has the norm %.4g where PyTorch's has %.4g; ONNX cannot hold a detach, a no_grad or a custom backward", j.Trainable[at], norm, want)
			}
		}
	}
	return model.To(model.Backend()) // which releases the programs' memory
}

func valuesOf(t *tensor.Dense) []float64 {
	values, _ := tensors.Values(t) // fails only for a type that no model gives
	return values
}
