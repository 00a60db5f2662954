package engine_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
)

func TestSlicesRunInEitherPrecision(t *testing.T) {
	g := expr.New(tensor.Float32)
	x, w, unused := g.Input("x", g.Axis("rows"), 2), g.Input("w", 2), g.Input("unused")
	f, err := g.Function([]expr.Value{x, w, unused}, x.MatMul(w))
	if err != nil {
		t.Fatal(err)
	}
	if used := f.UsedInputs(); !slices.Equal(used, []bool{true, true, false}) {
		t.Errorf("the used inputs are %v", used)
	}
	program, err := engine.Compile(f, nil)
	if err != nil {
		t.Fatal(err)
	}
	if y, err := engine.RunSlices(program, []float32{1, 2, 3, 4}, []float32{10, 1}, []float32{0}); err != nil || !slices.Equal(y[0], []float32{12, 34}) {
		t.Errorf("two rows give %v and the error %v", y, err)
	}
	if y, err := engine.RunSlices(program, []float64{1, 2}, []float64{10, 1}, []float64{0}); err != nil || !slices.Equal(y[0], []float64{12}) {
		t.Errorf("one row gives %v and the error %v", y, err)
	}
	for _, x := range [][]float64{nil, {1, 2, 3}} {
		if _, err := engine.RunSlices(program, x, []float64{10, 1}, []float64{0}); err == nil || !strings.Contains(err.Error(), "input x has shape") {
			t.Errorf("%v gives the error %v", x, err)
		}
	}
	if one, err := f.Unbatch(); err != nil || fmt.Sprint(one.Inputs(), one.Outputs()) != "[(2) (2) ()] [()]" {
		t.Errorf("one row maps %v to %v, with the error %v", one.Inputs(), one.Outputs(), err)
	}
}

func TestAProgramCountsItsMemory(t *testing.T) {
	g := expr.New(tensor.Float32)
	x := g.Input("x", g.Axis("rows"), 5)
	f, err := g.Function([]expr.Value{x}, x.Neg())
	if err != nil {
		t.Fatal(err)
	}
	if program, err := engine.Compile(f, nil); err != nil || program.Bytes(100) != 2*100*5*4 {
		t.Errorf("got %d bytes and the error %v", program.Bytes(100), err)
	}
}
