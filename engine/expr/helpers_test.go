package expr_test

import (
	"math"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/numeric/numtest"
)

type (
	value  = expr.Value
	floats = []float64
)

var inf = math.Inf(1)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func dense[T float64 | float32 | int | bool](elements []T, shape ...int) *tensor.Dense {
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(elements))
}

// counting returns 1, 2, 3, ... in a shape.
func counting(shape ...int) *tensor.Dense {
	elements := make(floats, tensor.Shape(shape).TotalSize())
	for i := range elements {
		elements[i] = float64(i + 1)
	}
	return dense(elements, shape...)
}

func elements(t tensor.Tensor) floats { return must(gorgon.FloatsOf(t)) }

// evaluate runs y, after a trip through a file, so that every op that is tested is also stored.
func evaluate(t *testing.T, y value, inputs engine.Tensors) (*tensor.Dense, error) {
	t.Helper()
	model, err := y.Graph().Model(expr.Outputs{"y": y})
	if err != nil {
		return nil, err
	}
	path := t.TempDir() + "/model.violin"
	if err := model.Save(path); err != nil {
		t.Fatal(err)
	}
	if model, err = engine.LoadModel(path); err != nil {
		t.Fatal(err)
	}
	outputs, err := model.Run(inputs)
	return outputs["y"], err
}

func expect(t *testing.T, name string, got, want floats) {
	t.Helper()
	same := func(x, y float64) bool {
		return x == y || math.IsNaN(x) && math.IsNaN(y) || !numtest.Far(x, y, 1e-11*max(1, math.Abs(y)))
	}
	if !slices.EqualFunc(got, want, same) {
		t.Errorf("%s is %v, want %v", name, got, want)
	}
}

func mentions(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error with %q", err, part)
		}
	}
}
