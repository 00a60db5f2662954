package gorgon

import (
	"fmt"
	"math"
	"reflect"

	"gorgonia.org/gorgonia"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/internal/sys/tensors"
)

// Copier fills data with a tensor's elements, in row-major order from start on.
type Copier func(data []byte, start int) error

// NewCopier returns the Copier of v for an input of a type and a kind. It converts only what it is
// asked for, so a tensor in row-major order is never copied whole.
func NewCopier(dtype ir.DType, kind ir.Kind, v gorgonia.Value) (_ Copier, err error) {
	defer Guard(&err)
	if build := copiers[v.Dtype().Kind()]; build != nil {
		return build(dtype, kind, v)
	}
	values, err := FloatsOf(v)
	return copierOf(dtype, kind, values), err
}

// copiers has the types that large data sets come in.
var copiers = map[reflect.Kind]func(ir.DType, ir.Kind, gorgonia.Value) (Copier, error){
	reflect.Float32: copier[float32], reflect.Float64: copier[float64], reflect.Int: copier[int], reflect.Int64: copier[int64],
	reflect.Int32: copier[int32], reflect.Int16: copier[int16], reflect.Uint16: copier[uint16], reflect.Uint8: copier[uint8],
}

func copier[T raw.Float | integer](dtype ir.DType, kind ir.Kind, v gorgonia.Value) (Copier, error) {
	values, err := tensors.Elements[T](v)
	return copierOf(dtype, kind, values), err
}

func copierOf[T raw.Float | integer](dtype ir.DType, kind ir.Kind, values []T) Copier {
	whole, limit := kind != ir.Real || T(1)/2 == 0, ir.MaxInteger(dtype)
	return func(data []byte, start int) error {
		part := values[start:][:len(data)/dtype.Size()]
		for i := 0; whole && i < len(part); i++ {
			switch x := float64(part[i]); {
			case x != math.Floor(x) || kind == ir.Boolean && x != 0 && x != 1:
				return fmt.Errorf("it is %v, but was given %v", kind, part[i])
			case math.Abs(x) > limit:
				return fmt.Errorf("the integer %v is too large to be held exactly in %v", part[i], dtype)
			}
		}
		if dtype == ir.Float32 {
			Convert(raw.Floats[float32](data), part)
		} else {
			Convert(raw.Floats[float64](data), part)
		}
		return nil
	}
}

// Convert copies numbers to another type.
func Convert[To raw.Float, From raw.Float | integer](to []To, from []From) {
	if same, ok := any(from).([]To); ok {
		copy(to, same)
		return
	}
	for i, x := range from {
		to[i] = To(x)
	}
}
