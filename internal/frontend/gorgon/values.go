// Package gorgon is the engine's border with Gorgonia: it imports graphs, emits
// them, and runs them on the tape machine as the reference back end.
package gorgon

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
)

// DTypeOf returns the engine's name for an element type.
func DTypeOf(t tensor.Dtype) (ir.DType, error) {
	switch t {
	case tensor.Float32:
		return ir.Float32, nil
	case tensor.Float64:
		return ir.Float64, nil
	}
	return 0, fmt.Errorf("type %v is not supported; use float32 or float64", t)
}

// Dtype undoes DTypeOf.
func Dtype(d ir.DType) tensor.Dtype {
	if d == ir.Float32 {
		return tensor.Float32
	}
	return tensor.Float64
}

// Guard turns a panic, which is how Gorgonia and its tensors refuse much bad
// input, into an error. Call it with defer.
func Guard(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("gorgonia: %v", cause)
	}
}

// BytesOf returns the elements of v in row-major order. They may be v's own
// memory, and v is never changed.
func BytesOf(v gorgonia.Value) (data []byte, err error) {
	defer Guard(&err)
	dtype, err := DTypeOf(v.Dtype())
	if err != nil {
		return nil, err
	}
	if dtype == ir.Float32 {
		values, err := elements[float32](v)
		return raw.Bytes(values), err
	}
	values, err := elements[float64](v)
	return raw.Bytes(values), err
}

func elements[T raw.Float | integer | bool](v gorgonia.Value) ([]T, error) {
	if scalar, ok := v.Data().(T); ok {
		return []T{scalar}, nil
	}
	t, ok := v.(*tensor.Dense)
	if !ok {
		return nil, fmt.Errorf("a %T is not supported; use a dense tensor", v)
	}
	backing, ok := t.Data().([]T)
	if !ok || t.IsMasked() {
		return nil, errors.New("the tensor is masked, or holds no plain numbers")
	}
	shape, strides := t.Shape(), t.Strides()
	size := shape.TotalSize()
	// Vectors may have fewer strides than axes.
	if len(backing) == size && (len(strides) < len(shape) || slices.Equal(strides, shape.CalcStrides())) {
		return backing, nil
	}
	if err := hostmem.Reserve(int64(size) * int64(unsafe.Sizeof(backing[0]))); err != nil {
		return nil, err
	}
	values := make([]T, size)
	for i := range values {
		at, rest := 0, i
		for axis, length := range slices.Backward(shape) {
			at, rest = at+rest%length*strides[min(axis, len(strides)-1)], rest/length
		}
		values[i] = backing[at]
	}
	return values, nil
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
	data, err := BytesOf(v)
	if err != nil {
		return nil, err
	}
	if v.Dtype() == tensor.Float32 {
		return backend.Decode(ir.Float32, data), nil
	}
	return slices.Clone(raw.Floats[float64](data)), nil
}

// NewTensor returns a tensor that uses data as its memory, unless it has rank 0.
func NewTensor(dtype ir.DType, shape []int, data []byte) *tensor.Dense {
	if dtype == ir.Float32 {
		return dense(shape, raw.Floats[float32](data))
	}
	return dense(shape, raw.Floats[float64](data))
}

func dense[T raw.Float](shape []int, values []T) *tensor.Dense {
	if len(shape) == 0 {
		return tensor.New(tensor.FromScalar(values[0]))
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values))
}

// newValue returns a copy of values in the form that the tape machine expects.
func newValue(dtype ir.DType, shape ir.Shape, values []float64) gorgonia.Value {
	switch {
	case len(shape) > 0:
		return NewTensor(dtype, shape.At(1), backend.Encode(dtype, slices.Clone(values)))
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
	if dtype, err := DTypeOf(t.Dtype()); err == nil {
		return NewTensor(dtype, t.Shape(), backend.Encode(dtype, values)), nil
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
