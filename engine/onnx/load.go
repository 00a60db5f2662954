// Package onnx reads and writes models in the ONNX format.
//
// An imported model is like any other: it has named parameters, and derivatives of every order.
// docs/onnx.md lists the ops, and what is refused.
package onnx

import (
	"fmt"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/onnx/internal/importer"
)

// Settings changes how a file is read. The zero value follows the file.
type Settings struct {
	// Dtype is tensor.Float32 or tensor.Float64. By default a model is float32, unless it
	// has doubles, only integers, or an integer constant that float32 would round.
	Dtype tensor.Dtype
	// Lengths fixes varying axes, by their names in the file.
	Lengths map[string]int
}

// Load reads a model onto the CPU, with any weights that lie in files beside it.
func Load(path string) (*engine.Model, error) {
	model, _, err := LoadWith(path, Settings{})
	return model, err
}

// LoadWith is Load with settings. Each note is a sentence on how the exporter has changed the
// parameters, as by folding a norm into its neighbour. The model has the file's values all the same,
// but its gradient and Hessian are in other parameters than the original's.
func LoadWith(path string, s Settings) (model *engine.Model, notes []string, err error) {
	if model, notes, err = importer.Load(path, s.Dtype, s.Lengths); err != nil {
		return nil, nil, fmt.Errorf("%s: %w", path, err)
	}
	return model, notes, nil
}
