package expr_test

import (
	"fmt"
	"reflect"
	"runtime"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
)

func TestTheFirstErrorSticksWithItsLineAndBothShapes(t *testing.T) {
	g := expr.New(tensor.Float32)
	x, y := g.Input("x", g.Axis("batch"), 3), g.Input("y", 4)
	_, _, line, _ := runtime.Caller(0)
	sum := x.Add(y)
	_, err := g.Model(expr.Outputs{"z": sum.MatMul(x).Reshape(7).Softmax(5)})
	if want := fmt.Sprintf("errors_test.go:%d: add of shapes (batch, 3) and (4), which do not broadcast", line+1); err == nil || err.Error() != want {
		t.Errorf("got %v, want %s", err, want)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for want, mistake := range map[string]func(g *expr.Graph, x value){
		"cannot multiply shapes (rows, 3) and (rows, 3)": func(_ *expr.Graph, x value) { x.MatMul(x) },
		"(rows, 3) and (3, rows) do not fit":             func(_ *expr.Graph, x value) { expr.Einsum("ij,ik", x, x.T()) },
		"one that no operand has":                        func(_ *expr.Graph, x value) { expr.Einsum("ij->k", x) },
		"has no axis -3":                                 func(_ *expr.Graph, x value) { x.Sum(-3) },
		"name one twice":                                 func(_ *expr.Graph, x value) { x.Sum(1, -1) },
		"cannot reshape (rows, 3) to (-1, 2)":            func(_ *expr.Graph, x value) { x.Reshape(-1, 2) },
		"ends before 4":                                  func(_ *expr.Graph, x value) { x.Slice(1, 0, 4) },
		"no 1 elements from -1":                          func(_ *expr.Graph, x value) { x.At(1, -4) },
		"not string":                                     func(_ *expr.Graph, x value) { x.Add("1") },
		"must be boolean":                                func(_ *expr.Graph, x value) { expr.Where(x, 1, 0) },
		"another graph":                                  func(_ *expr.Graph, x value) { x.Add(expr.New(tensor.Float32).Zeros()) },
		"never set":                                      func(_ *expr.Graph, x value) { x.Add(value{}) },
		"already has an input":                           func(g *expr.Graph, _ value) { g.Param("x", nil) },
		"multiplied or divided":                          func(_ *expr.Graph, x value) { x.Reshape(x.Len(0) * x.Len(1)) },
		"multiplied or divided as":                       func(_ *expr.Graph, x value) { x.Mul(3 * x.Len(0)) },
		"was multiplied":                                 func(g *expr.Graph, x value) { x.Div(x.Len(0) * g.Axis("time")) },
		"converted to a float":                           func(_ *expr.Graph, x value) { x.Div(float64(x.Len(0))) },
		"for any other value use Grad":                   func(_ *expr.Graph, x value) { x.Sin().Gradient(x.Cos()) },
		"enters a step as float32 (), but leaves": func(g *expr.Graph, x value) {
			_, stacked := expr.Scan(func(_, row []value) (_, _ []value) { return row, row }, []value{g.Zeros()}, x)
			stacked[0].Sum()
		},
	} {
		g := expr.New(tensor.Float32)
		mistake(g, g.Input("x", g.Axis("rows"), 3))
		mentions(t, g.Err(), "errors_test.go:", want)
	}
	mentions(t, expr.New(tensor.Int).Err(), "float32 or float64")
}

// Every method is called with zero arguments, on a good receiver, a failed one and an empty one.
func TestNothingPanics(t *testing.T) {
	good := func() value { return expr.New(tensor.Float32).Input("x", 1, 2, 3) }
	for _, receiver := range []func() reflect.Value{
		func() reflect.Value { return reflect.ValueOf(good()) },
		func() reflect.Value { return reflect.ValueOf(good().Sum(9)) },
		func() reflect.Value { return reflect.ValueOf(value{}) },
		func() reflect.Value { return reflect.ValueOf(good().Graph()) },
		func() reflect.Value { return reflect.ValueOf(new(expr.Graph)) },
		func() reflect.Value { return reflect.ValueOf((*expr.Graph)(nil)) },
		func() reflect.Value { return reflect.ValueOf(new(engine.Model)) },
		func() reflect.Value { return reflect.ValueOf((*engine.Model)(nil)) },
	} {
		for method := range receiver().Type().Methods() {
			args := []reflect.Value{receiver()}
			for i := 1; i < method.Type.NumIn() && (!method.Type.IsVariadic() || i < method.Type.NumIn()-1); i++ {
				args = append(args, reflect.Zero(method.Type.In(i)))
			}
			func() {
				defer func() {
					if cause := recover(); cause != nil {
						t.Errorf("%s of %v panics: %v", method.Name, args[0], cause)
					}
				}()
				method.Func.Call(args)
			}()
		}
	}
}
