package curvature

import (
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/internal/sys/tensors"
)

// Data is a data set that can be read again and again, a batch at a time. It need not fit in memory.
type Data interface {
	// Len returns the number of examples.
	Len() int
	// Rows returns the arrays of count examples from start on, the same at every call. Each holds floats or
	// integers, with a leading axis for the examples. They need last only until the next call.
	Rows(start, count int) ([]tensor.Tensor, error)
}

// Tensors returns the data set whose examples are the rows of the arrays. It may share their memory.
func Tensors(arrays ...tensor.Tensor) (Data, error) {
	var data held
	for i, t := range arrays {
		array, err := view(t)
		if err != nil {
			return nil, fmt.Errorf("array %d %w", i, err)
		}
		if data = append(data, array); len(array.shape) == 0 || array.shape[0] != data.Len() {
			return nil, fmt.Errorf("every array needs a leading axis of the same length, but array %d has shape %v", i, array.shape)
		}
	}
	if len(data) == 0 {
		return nil, errors.New("a data set needs at least one array")
	}
	return data, nil
}

// array is a tensor's elements in row-major order.
type array struct {
	dtype ir.DType
	shape tensor.Shape
	data  []byte
}

func view(t tensor.Tensor) (a array, err error) {
	defer gorgon.Guard(&err)
	if dense, ok := t.(*tensor.Dense); t == nil || ok && dense == nil {
		return a, errors.New("is nil")
	}
	if a.dtype = ir.Float64; t.Dtype() == tensor.Float32 {
		a.dtype = ir.Float32
	}
	if a.data, err = gorgon.InputBytes(a.dtype, t); err != nil {
		return a, fmt.Errorf("cannot be read: %w", err)
	}
	a.shape = t.Shape().Clone()
	return a, nil
}

type held []array

func (t held) Len() int { return t[0].shape[0] }

func (t held) Rows(start, count int) (rows []tensor.Tensor, err error) {
	if start < 0 || count < 1 || count > t.Len()-start {
		return nil, fmt.Errorf("%d rows have no %d from row %d on", t.Len(), count, start)
	}
	for _, a := range t {
		size := len(a.data) / t.Len()
		rows = append(rows, tensors.New(a.dtype, append([]int{count}, a.shape[1:]...), a.data[start*size:][:count*size]))
	}
	return rows, nil
}

// reader returns the function that reads some rows as the given inputs take them.
func reader(data Data, dtype ir.DType, inputs []*ir.Node) func(start, count int) ([][]byte, error) {
	converters := make([]converter, len(inputs))
	return func(start, count int) ([][]byte, error) {
		arrays, err := data.Rows(start, count)
		if err != nil {
			return nil, fmt.Errorf("reading %d rows from row %d on: %w", count, start, err)
		}
		if len(arrays) != len(inputs) {
			return nil, fmt.Errorf("the model and the loss take %d arrays of an example, but the data has %d", len(inputs), len(arrays))
		}
		batch := make([][]byte, len(inputs))
		for i, in := range inputs {
			if batch[i], err = converters[i].elements(arrays[i], dtype, in.Shape.At(count)); err != nil {
				return nil, fmt.Errorf("in a batch of %d, %s %w", count, in.Label, err)
			}
		}
		return batch, nil
	}
}

// converter changes the precision of one tensor after another, in the same memory.
type converter struct{ buffer []byte }

// elements returns those of t in a precision. t may be flat, and may have or lack axes of length 1.
func (c *converter) elements(t tensor.Tensor, dtype ir.DType, shape tensor.Shape) ([]byte, error) {
	a, err := view(t)
	if err != nil {
		return nil, err
	}
	got, want, size := squeezed(a.shape), squeezed(shape), int(ir.ShapeOf(shape...).Size())
	if !slices.Equal(got, want) && !slices.Equal(got, []int{size}) {
		return nil, fmt.Errorf("must have shape %v, not %v", shape, a.shape)
	}
	if a.dtype == dtype {
		return a.data, nil
	}
	if len(c.buffer) < size*dtype.Size() {
		c.buffer = raw.NewBytes(size * dtype.Size())
	}
	if dtype == ir.Float32 {
		gorgon.Convert(raw.Floats[float32](c.buffer), raw.Floats[float64](a.data))
	} else {
		gorgon.Convert(raw.Floats[float64](c.buffer), raw.Floats[float32](a.data))
	}
	return c.buffer[:size*dtype.Size()], nil
}

func squeezed(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(length int) bool { return length == 1 })
}
