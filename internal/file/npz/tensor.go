package npz

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/sys/raw"
)

// maxWhole is the bound below which an Array holds every integer.
const maxWhole = 1 << 53

// Tensor returns the elements as float32, float64, int or bool, perhaps in the same memory. A float is
// rounded, but a number that is no integer or no boolean is an error.
func (a Array) Tensor(dtype tensor.Dtype) (*tensor.Dense, error) {
	if slices.Contains(a.Shape, 0) {
		return nil, fmt.Errorf("it has shape %v, and empty arrays are not supported", a.Shape)
	}
	if a.DType == raw.Float32 {
		return typed(a.Shape, raw.Floats[float32](a.Data), dtype)
	}
	return typed(a.Shape, raw.Floats[float64](a.Data), dtype)
}

func typed[T raw.Float](shape []int, values []T, dtype tensor.Dtype) (*tensor.Dense, error) {
	switch dtype {
	case tensor.Float32:
		return converted(shape, values, func(x T) float32 { return float32(x) }), nil
	case tensor.Float64:
		return converted(shape, values, func(x T) float64 { return float64(x) }), nil
	case tensor.Bool:
		if at := slices.IndexFunc(values, func(x T) bool { return x != 0 && x != 1 }); at >= 0 {
			return nil, fmt.Errorf("it must hold booleans, not %v", values[at])
		}
		return converted(shape, values, func(x T) bool { return x != 0 }), nil
	}
	if at := slices.IndexFunc(values, func(x T) bool { return float64(x) != math.Floor(float64(x)) || max(x, -x) >= maxWhole }); at >= 0 {
		return nil, fmt.Errorf("it must hold integers below 2^53, not %v", values[at])
	}
	return converted(shape, values, func(x T) int { return int(x) }), nil
}

func converted[From raw.Float, To raw.Float | int | bool](shape []int, values []From, convert func(From) To) *tensor.Dense {
	backing, same := any(values).([]To)
	if !same {
		backing = make([]To, len(values))
		for i, x := range values {
			backing[i] = convert(x)
		}
	}
	if len(shape) == 0 {
		return tensor.New(tensor.FromScalar(backing[0]))
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(backing))
}

// FromTensor returns a row-major tensor of float32, float64, int or bool, for Write. It may share the memory.
func FromTensor(t *tensor.Dense) Array {
	a := Array{Shape: slices.Clone(t.Shape())}
	switch t.Dtype() {
	case tensor.Float32:
		a.DType, a.Data = raw.Float32, raw.Bytes(t.Float32s())
	case tensor.Float64:
		a.DType, a.Data = raw.Float64, raw.Bytes(t.Float64s())
	case tensor.Bool:
		a.code = "b1"
		a.Data, _ = binary.Append(nil, binary.LittleEndian, t.Bools()) // fails only for a type of no fixed size
	default:
		a.code = "i8"
		for _, x := range t.Ints() {
			a.Data = binary.LittleEndian.AppendUint64(a.Data, uint64(x))
		}
	}
	return a
}
