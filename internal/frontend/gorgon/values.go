// Package gorgon is the engine's border with Gorgonia: it imports graphs, emits
// them, and runs them on the tape machine as the reference back end.
package gorgon

import (
	"fmt"
	"reflect"
	"slices"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/internal/sys/tensors"
)

// Guard turns a panic, which is how Gorgonia and its tensors refuse much bad
// input, into an error. Call it with defer.
func Guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("gorgonia: %v", cause)
	}
}

// FloatsOf returns a copy of the elements of v, which may be integers or booleans.
func FloatsOf(v gorgonia.Value) (values []float64, err error) {
	defer Guard(&err)
	// That is room for the copy, and for the narrower one that most callers then make.
	if err := hostmem.Reserve(int64(v.Shape().TotalSize()) * (8 + int64(v.Dtype().Size()))); err != nil {
		return nil, err
	}
	if IsInteger(v.Dtype()) {
		return integerReaders[v.Dtype().Kind()](v)
	}
	data, err := tensors.BytesOf(v)
	if err != nil {
		return nil, err
	}
	if v.Dtype() == tensor.Float32 {
		return backend.Decode(ir.Float32, data), nil
	}
	return slices.Clone(raw.Floats[float64](data)), nil
}

// newValue returns a copy of values in the form that the tape machine expects.
func newValue(dtype ir.DType, shape ir.Shape, values []float64) gorgonia.Value {
	switch {
	case len(shape) > 0:
		return tensors.New(dtype, shape.At(1), backend.Encode(dtype, slices.Clone(values)))
	case dtype == ir.Float32:
		return gorgonia.NewF32(float32(values[0]))
	}
	return gorgonia.NewF64(values[0])
}

// Clone returns a row-major copy of t, which holds floats, integers or booleans.
func Clone(t tensor.Tensor) (*tensor.Dense, error) {
	values, err := FloatsOf(t)
	if err != nil {
		return nil, err
	}
	if dtype, err := tensors.DTypeOf(t.Dtype()); err == nil {
		return tensors.New(dtype, t.Shape(), backend.Encode(dtype, values)), nil
	}
	backing := reflect.MakeSlice(reflect.SliceOf(t.Dtype().Type), len(values), len(values))
	for i, x := range values {
		if element := backing.Index(i); t.Dtype() == tensor.Bool {
			element.SetBool(x != 0)
		} else {
			element.Set(reflect.ValueOf(x).Convert(element.Type()))
		}
	}
	return tensor.New(tensor.WithShape(t.Shape()...), tensor.WithBacking(backing.Interface())), nil
}
