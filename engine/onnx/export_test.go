package onnx_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx"
)

func TestSaveRefusesWhatONNXCannotHold(t *testing.T) {
	g, path := expr.New(tensor.Float32), filepath.Join(t.TempDir(), "model.onnx")
	x := g.Input("x", 3)
	noisy, err := g.Function([]expr.Value{x}, x.Add(g.RandomUniform(3)))
	if err != nil {
		t.Fatal(err)
	}
	keyed, err := noisy.WithKey()
	if err != nil {
		t.Fatal(err)
	}
	for text, err := range map[string]error{
		"draws random values":        onnx.SaveFunction(noisy, path),
		`or parameter has, not "x"`:  onnx.SaveFunction(keyed, path, "x"),
		"1 outputs, but 2 names":     onnx.SaveFunction(keyed, path, "y", "z"),
		"the function has 0 outputs": onnx.SaveFunction(nil, path),
		"the model is nil":           onnx.Save(nil, path),
	} {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got %v, want %q", err, text)
		}
	}
	if _, err := os.Stat(path); err == nil {
		t.Error("a refusal left a file")
	}
}
