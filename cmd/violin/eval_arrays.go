package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/file/npz"
)

type arraysReport struct {
	Outputs []outputReport `json:"outputs"`
	Batches int            `json:"batches"`
	Device  string         `json:"device"`
	Seconds float64        `json:"seconds"`
}

type outputReport struct {
	Name  string `json:"name"`
	Dtype string `json:"dtype"`
	Shape []int  `json:"shape"`
}

// runModel is eval for an ONNX file or a saved model, on arrays.
func (f *evalFlags) runModel(ctx context.Context, c *console, model *engine.Model, modelPath, dataPath string) error {
	began := time.Now()
	switch {
	case f.batch < 1:
		return badInput(fmt.Errorf("--batch must be at least 1, not %d", f.batch))
	case f.out == "" || strings.EqualFold(filepath.Ext(f.out), ".csv"):
		return badInput(errors.New("this model's outputs are arrays, so give --out a .npz file"))
	}
	data, err := openArrays(dataPath, model.Inputs())
	if err != nil {
		return err
	}
	defer data.Close()
	e := evaluation{model: model, data: data, folder: filepath.Dir(f.out), arrays: map[string]npz.Array{}, spools: map[string]*os.File{}}
	defer e.close()
	if err := e.plan(); err != nil {
		return err
	}
	if err := prepareOutput(f.out, modelPath, dataPath); err != nil {
		return badInput(err)
	}
	if err := c.place(model, f.device, 2*max(min(f.batch, e.rows), 1)); err != nil {
		return err
	}
	report := arraysReport{Device: model.Backend().Name()}
	c.startBar(max(e.rows, 1))
	for start := 0; err == nil && start < max(e.rows, 1); start += f.batch {
		if err = ctx.Err(); err == nil {
			c.progress(start, "rows")
			err = e.run(start, min(f.batch, e.rows-start))
		}
		report.Batches++
	}
	if c.stopBar(); err == nil {
		err = npz.Write(f.out, e.arrays)
	}
	if err != nil {
		return err
	}
	if data.announce(c); len(e.skipped) > 0 {
		c.notice(fmt.Sprintf("left out the outputs %q, for want of their inputs", e.skipped))
	}
	var table [][]string
	for _, port := range e.outputs {
		out := outputReport{port.Name, numpyType(port), append([]int{}, e.arrays[port.Name].Shape...)}
		report.Outputs, table = append(report.Outputs, out), append(table, []string{out.Name, out.Dtype, formatShape(out.Shape)})
	}
	if report.Seconds = time.Since(began).Seconds(); f.json {
		return printJSON(c, report)
	}
	return c.table(table...)
}

// evaluation gathers a model's outputs over the batches of some data.
type evaluation struct {
	model   *engine.Model
	data    *arrayFile
	outputs []engine.Port
	skipped []string
	rows    int // 0 if the data must be taken whole

	// The first batch of an output stays in its array, and the others wait in a file in the folder.
	arrays map[string]npz.Array
	folder string
	spools map[string]*os.File
}

// plan chooses the outputs that the data suffices for, and whether to take batches.
func (e *evaluation) plan() error {
	var lack error
	for _, port := range e.model.Outputs() {
		f, err := e.model.Function(port.Name)
		if err != nil {
			return err
		}
		if err := e.data.lacking(f.InputNames()[len(e.model.Params()):]); err != nil {
			lack, e.skipped = err, append(e.skipped, port.Name)
		} else {
			e.outputs = append(e.outputs, port)
		}
	}
	if len(e.outputs) == 0 {
		return lack
	}
	f, err := e.model.Function(portNames(e.outputs)...)
	if err != nil {
		return err
	}
	if e.data.keep(f.InputNames()); f.RowWise() {
		if e.rows, err = e.data.rows(); errors.Is(err, errNoRows) {
			return nil
		}
	}
	return err
}

func (e *evaluation) run(start, count int) error {
	inputs, err := e.data.read(start, count)
	if err != nil {
		return err
	}
	results, err := e.model.Run(inputs, portNames(e.outputs)...)
	if err != nil {
		return badInput(err) // such as an index out of range, or lengths that disagree
	}
	for _, port := range e.outputs {
		switch array := npz.FromTensor(results[port.Name]); {
		case start == 0:
			e.arrays[port.Name] = array
		case hasRows(port):
			if err := e.extend(port.Name, array); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *evaluation) extend(name string, batch npz.Array) (err error) {
	if e.spools[name] == nil {
		spool, err := os.CreateTemp(e.folder, ".violin-*")
		if err != nil {
			return err
		}
		e.spools[name] = spool
		_ = os.Remove(spool.Name()) // so that no kill can leave it behind; where that fails, close tries again
	}
	if _, err := e.spools[name].Write(batch.Data); err != nil {
		return err
	}
	size, err := e.spools[name].Seek(0, io.SeekCurrent)
	array := e.arrays[name]
	array.Shape, array.More = slices.Concat([]int{array.Shape[0] + batch.Shape[0]}, array.Shape[1:]), io.NewSectionReader(e.spools[name], 0, size)
	e.arrays[name] = array
	return err
}

func (e *evaluation) close() {
	for _, spool := range e.spools {
		_ = spool.Close()
		_ = os.Remove(spool.Name())
	}
}
