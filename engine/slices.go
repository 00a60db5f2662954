package engine

import (
	"errors"
	"fmt"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
)

// RunSlices is [Program.Run] on plain slices, which hold each tensor's elements in row-major
// order. Their lengths tell the number of rows, and no other axis may vary. It costs much less
// than making tensors, and copies nothing on the CPU if T is the function's own type.
func RunSlices[T float32 | float64](p *Program, inputs ...[]T) ([][]T, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	if p.variants != nil {
		return nil, errors.New("slices cannot tell the lengths of this function's varying axes; use Program.Run")
	}
	if len(inputs) != p.inputs() {
		return nil, fmt.Errorf("the function takes %d inputs, not %d", p.inputs(), len(inputs))
	}
	f, rows := p.inner.Func, 0
	data := make([][]byte, len(inputs), len(f.Inputs()))
	for i, values := range inputs {
		in := f.Inputs()[i]
		size := in.Shape.Size()
		if rows == 0 && in.Shape.Varies() {
			rows = max(1, len(values)/size.At(1))
		}
		if len(values) != size.At(rows) {
			return nil, fmt.Errorf("input %s has shape %v, but was given %d values", in.Label, ir.ShapeOf(in.Shape.At(rows)...), len(values))
		}
		if err := reserveConverted[T](f.DType(), len(values)); err != nil {
			return nil, err
		}
		data[i] = raw.Encode(f.DType(), values)
	}
	if p.keys != nil {
		data = append(data, p.nextKeyBytes())
	}
	data, err := p.run(max(rows, 1), data)
	if err != nil {
		return nil, err
	}
	outputs := make([][]T, len(data))
	for i := range data {
		if err := reserveConverted[T](f.DType(), len(data[i])/f.DType().Size()); err != nil {
			return nil, err
		}
		outputs[i] = raw.Decode[T](f.DType(), data[i])
	}
	return outputs, nil
}

// reserveConverted asks for the memory of a copy, which is needed unless T is the given type.
func reserveConverted[T raw.Float](dtype ir.DType, count int) error {
	if _, narrow := any(T(0)).(float32); narrow == (dtype == ir.Float32) {
		return nil
	}
	return hostmem.Reserve(8 * int64(count))
}
