package main

import (
	"errors"
	"fmt"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
)

// openModel makes the operator of an ONNX file or a saved model, which it closes.
func (s *spectrumStudy) openModel(model *engine.Model, dataPath string) error {
	dtype := map[string]tensor.Dtype{"": model.Dtype(), "float32": tensor.Float32, "float64": tensor.Float64}[s.precision]
	s.targets, s.classify = s.source.columns.Targets, s.source.model.Classify
	if s.report.Operator == "ggn" && s.loss != "" && s.output == "" {
		return badInput(errors.New("with --loss, the Gauss-Newton matrix needs --output to name the logits or predictions"))
	}
	o, err := s.objective(model, dtype, dataPath)
	if model.Close(); err != nil {
		return err
	}
	defer o.Model.Close() // the operator has its own copy of the parameters
	s.data = o.data
	data, err := newChunks(o.data, s.batch)
	if err != nil {
		return err
	}
	s.report.Loss, s.report.Rows = o.title, max(data.rows, 1)
	if err := s.adopt(o.Model); err != nil {
		return err
	}
	loss, settings := curvature.Loss{Model: o.Model, Output: lossOutput, Data: data}, s.settings
	open := map[string]func(curvature.Settings) (*curvature.Operator, error){
		"hessian": loss.Hessian,
		"ggn":     func(s curvature.Settings) (*curvature.Operator, error) { return loss.GaussNewton(predictionOutput, s) },
		"fisher":  curvature.Loss{Model: o.Model, Output: lossesOutput, Data: data}.Fisher,
	}[s.report.Operator]
	if s.operator, err = open(settings); errors.Is(err, curvature.ErrRowsMix) && s.batch == 0 {
		data.size, settings.Batch = s.report.Rows, s.report.Rows
		s.operator, err = open(settings)
	} else if errors.Is(err, curvature.ErrRowsMix) {
		err = fmt.Errorf("%w; leave out --batch, to take all the rows at once", curvature.ErrRowsMix)
	}
	if err != nil {
		return badInput(err)
	}
	o.data.announce(s.console)
	s.source.announceFolding(s.console)
	return nil
}

// adopt reports a model's trainable parameters, and moves it to the device.
func (s *spectrumStudy) adopt(model *engine.Model) error {
	s.report.Precision = model.Dtype().String()
	for _, p := range model.Params() {
		if size := elements(p); p.Trainable() {
			s.report.Layers, s.report.Parameters = append(s.report.Layers, layerReport{Name: p.Name, Parameters: size}), s.report.Parameters+size
		}
	}
	if s.report.Parameters == 0 {
		return badInput(errors.New("the model has no trainable parameters"))
	}
	if err := s.prepare(); err != nil {
		return err
	}
	return model.To(s.settings.Backend)
}

// chunks reads a file some megabytes at a time. It implements [curvature.Batches].
type chunks struct {
	file       *arrayFile
	rows, size int // 0 rows if every array is taken whole
}

// newChunks makes each a multiple of the batch, or of a usual one if that is 0.
func newChunks(file *arrayFile, batch int) (*chunks, error) {
	const chunkElements = 1 << 22
	rows, err := file.rows()
	if errors.Is(err, errNoRows) {
		return &chunks{file, 0, 1}, nil
	}
	perRow := 0
	for i, port := range file.ports {
		if hasRows(port) {
			perRow += tensor.Shape(file.streams[i].Shape()).TotalSize() / max(rows, 1)
		}
	}
	size := max(chunkElements/max(perRow, 1), batch, 1)
	if batch == 0 {
		batch = min(size, usualBatch)
	}
	return &chunks{file, rows, size - size%batch}, err
}

func (c *chunks) Len() int { return (max(c.rows, 1)-1)/c.size + 1 }

func (c *chunks) Batch(i int) (engine.Tensors, error) {
	return c.file.read(i*c.size, min(c.size, c.rows-i*c.size))
}
