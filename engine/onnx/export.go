package onnx

import (
	"fmt"
	"io"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/onnx/internal/export"
	"github.com/violin/violin/internal/compiler/ir"
)

// Save writes a model, in its present mode, as an ONNX file of opset 18. Inputs and outputs keep their
// names, and parameters become initialisers under theirs. Weights that would take the file past
// 2 GB go beside it, to the same name with ".data" added.
func Save(m *engine.Model, path string) error {
	f, err := m.Function()
	if err != nil {
		return err
	}
	var outputs []string
	for _, port := range m.Outputs() {
		outputs = append(outputs, port.Name)
	}
	var params []io.ReaderAt
	for _, p := range m.Params() {
		params = append(params, p.Value)
	}
	return export.Write(path, (*ir.Func)(f), params, outputs)
}

// SaveFunction is Save for a function, such as a derivative. Every input stays an input, and one whose
// name is taken gets a suffix such as "_2". With no names given, the outputs are "output_0" and so on.
func SaveFunction(f *engine.Function, path string, outputs ...string) error {
	count := len(f.Outputs())
	if len(outputs) == 0 {
		for i := range count {
			outputs = append(outputs, fmt.Sprint("output_", i))
		}
	}
	if count == 0 || len(outputs) != count {
		return fmt.Errorf("the function has %d outputs, but %d names were given", count, len(outputs))
	}
	return export.Write(path, (*ir.Func)(f), nil, outputs)
}
