package gorgon

import (
	"fmt"
	"math"
	"reflect"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/tensors"
)

// Integers and booleans travel through a function in its own element type, which
// holds them exactly up to ir.MaxInteger.

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64
}

var integerReaders = map[reflect.Kind]func(gorgonia.Value) ([]float64, error){
	reflect.Int: widened[int], reflect.Int8: widened[int8], reflect.Int16: widened[int16], reflect.Int32: widened[int32],
	reflect.Int64: widened[int64], reflect.Uint: widened[uint], reflect.Uint8: widened[uint8], reflect.Uint16: widened[uint16],
	reflect.Uint32: widened[uint32], reflect.Uint64: widened[uint64], reflect.Bool: indicators,
}

// IsInteger reports whether t is a type of integer, or bool.
func IsInteger(t tensor.Dtype) bool { return t.Type != nil && integerReaders[t.Kind()] != nil }

// KindOf says what elements of type t are.
func KindOf(t tensor.Dtype) ir.Kind {
	switch {
	case t == tensor.Bool:
		return ir.Boolean
	case IsInteger(t):
		return ir.Integer
	}
	return ir.Real
}

// DtypeOfKind returns the type of the tensors that Output makes.
func DtypeOfKind(dtype ir.DType, kind ir.Kind) tensor.Dtype {
	return [...]tensor.Dtype{ir.Real: tensors.Dtype(dtype), ir.Integer: tensor.Int, ir.Boolean: tensor.Bool}[kind]
}

// Output returns a tensor of the function's type, of ints or of bools, from elements of the function's type.
func Output(dtype ir.DType, kind ir.Kind, shape []int, data []byte) *tensor.Dense {
	switch kind {
	case ir.Integer:
		return converted(shape, backend.Decode(dtype, data), func(x float64) int { return int(x) })
	case ir.Boolean:
		return converted(shape, backend.Decode(dtype, data), func(x float64) bool { return x != 0 })
	}
	return tensors.New(dtype, shape, data)
}

func converted[T int | bool](shape []int, values []float64, convert func(float64) T) *tensor.Dense {
	backing := make([]T, len(values))
	for i, x := range values {
		backing[i] = convert(x)
	}
	if len(shape) == 0 {
		return tensor.New(tensor.FromScalar(backing[0]))
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(backing))
}

func widened[T integer](v gorgonia.Value) ([]float64, error) {
	numbers, err := tensors.Elements[T](v)
	values := make([]float64, len(numbers))
	for i, n := range numbers {
		if values[i] = float64(n); T(values[i]) != n {
			return nil, fmt.Errorf("the integer %d is too large to be held exactly", n)
		}
	}
	return values, err
}

func indicators(v gorgonia.Value) ([]float64, error) {
	flags, err := tensors.Elements[bool](v)
	values := make([]float64, len(flags))
	for i, flag := range flags {
		if flag {
			values[i] = 1
		}
	}
	return values, err
}

// exactly returns the elements of v, and refuses integers that dtype would round.
func exactly(dtype ir.DType, v gorgonia.Value) ([]float64, error) {
	values, err := FloatsOf(v)
	if err != nil || !IsInteger(v.Dtype()) {
		return values, err
	}
	for _, x := range values {
		if limit := ir.MaxInteger(dtype); math.Abs(x) > limit {
			return nil, fmt.Errorf("the integer %.0f is beyond %.0f, the limit of a %v function", x, limit, dtype)
		}
	}
	return values, nil
}

// Accepts reports whether values of type t fit a place in a function of type dtype,
// given whether that place is for integers.
func Accepts(dtype ir.DType, integers bool, t tensor.Dtype) bool {
	return t == tensors.Dtype(dtype) || integers && IsInteger(t)
}

// InputBytes returns the elements of v in the type dtype. They may be v's own memory.
func InputBytes(dtype ir.DType, v gorgonia.Value) ([]byte, error) {
	if v.Dtype() == tensors.Dtype(dtype) {
		return tensors.BytesOf(v)
	}
	values, err := exactly(dtype, v)
	return backend.Encode(dtype, values), err
}
