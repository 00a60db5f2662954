// Package tensors views Gorgonia's tensors as bytes, and bytes as tensors.
package tensors

import (
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
)

// DTypeOf returns the engine's name for an element type.
func DTypeOf(t tensor.Dtype) (raw.DType, error) {
	switch t {
	case tensor.Float32:
		return raw.Float32, nil
	case tensor.Float64:
		return raw.Float64, nil
	}
	return 0, fmt.Errorf("type %v is not supported; use float32 or float64", t)
}

// Dtype undoes DTypeOf.
func Dtype(d raw.DType) tensor.Dtype {
	if d == raw.Float32 {
		return tensor.Float32
	}
	return tensor.Float64
}

// BytesOf returns the elements of v in row-major order. They may be v's own
// memory, and v is never changed.
func BytesOf(v gorgonia.Value) (data []byte, err error) {
	defer func() {
		if cause := recover(); cause != nil { // which is how a tensor refuses much
			err = fmt.Errorf("gorgonia: %v", cause)
		}
	}()
	dtype, err := DTypeOf(v.Dtype())
	if err != nil {
		return nil, err
	}
	if dtype == raw.Float32 {
		values, err := Elements[float32](v)
		return raw.Bytes(values), err
	}
	values, err := Elements[float64](v)
	return raw.Bytes(values), err
}

// Elements is BytesOf for a known type of element. It may panic, as the tensor's own methods do.
func Elements[T comparable](v gorgonia.Value) ([]T, error) {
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

// New returns a tensor that uses data as its memory, unless it has rank 0.
func New(dtype raw.DType, shape []int, data []byte) *tensor.Dense {
	if dtype == raw.Float32 {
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

// Values returns the elements of a float tensor, which may be its own memory.
func Values(v gorgonia.Value) ([]float64, error) {
	data, err := BytesOf(v)
	if err != nil {
		return nil, err
	}
	dtype, err := DTypeOf(v.Dtype())
	return raw.Decode[float64](dtype, data), err
}

// FromValues returns a tensor of the given type, whose memory may be that of values.
func FromValues(dtype tensor.Dtype, shape []int, values []float64) *tensor.Dense {
	if dtype == tensor.Float32 {
		return dense(shape, raw.Convert[float32](values))
	}
	return dense(shape, values)
}
