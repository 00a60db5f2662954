package engine

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/internal/sys/tensors"
)

// Array is a dense tensor that lives on a back end. [Program.RunInto] computes on
// arrays where they are; only the methods that read one wait for a device.
//
// Many goroutines may read an array, but none may while another writes or closes it.
//
// A parameter on a back end that is split by width lies in parts on several ranks. It keeps its whole
// shape: all ranks write the same values to it and read it together, and programs take it as any other.
type Array backend.Array

// NewArray returns an array of zeros. With no lengths it has rank 0.
func NewArray(on *Backend, dtype tensor.Dtype, shape ...int) (*Array, error) {
	return newArray(on, backend.Split{}, dtype, shape)
}

// Like returns zeros of the shape of a, on any back end and of any type. If a is split among ranks, so are they.
func (a *Array) Like(on *Backend, dtype tensor.Dtype) (*Array, error) {
	if err := a.inner().Check(); err != nil {
		return nil, err
	}
	return newArray(on, a.inner().Split(), dtype, a.Shape())
}

func newArray(on *Backend, split backend.Split, dtype tensor.Dtype, shape []int) (*Array, error) {
	element, err := tensors.DTypeOf(dtype)
	if err != nil {
		return nil, err
	}
	bytes, err := sizeOf(shape)
	if err != nil {
		return nil, err
	}
	if split.Split() {
		bytes = float64(split.Held(ir.ShapeOf(shape...)))
	}
	device := on.device()
	if err := device.Reserve(hostmem.Bytes(bytes * float64(element.Size()))); err != nil {
		return nil, err
	}
	a, err := split.NewArray(device, element, shape...)
	return (*Array)(a), err
}

// sizeOf counts in floating point, which cannot overflow.
func sizeOf(shape []int) (float64, error) {
	size := 1.0
	for _, length := range shape {
		if size *= float64(length); length < 1 {
			return 0, fmt.Errorf("an array's lengths must be at least 1, not %v", shape)
		}
	}
	return size, nil
}

// Upload returns a copy of a float32 or float64 tensor on a back end. For integers,
// make an array of the function's own type with [NewArray], and Write them to it.
func Upload(on *Backend, t tensor.Tensor) (*Array, error) {
	if isNil(t) {
		return nil, errNilTensor
	}
	if _, err := tensors.DTypeOf(t.Dtype()); err != nil {
		return nil, fmt.Errorf("%w; for integers, Write to an array of the function's type from NewArray", err)
	}
	a, err := NewArray(on, t.Dtype(), t.Shape()...)
	if err != nil {
		return nil, err
	}
	if err := a.Write(t); err != nil {
		a.Close()
		return nil, err
	}
	return a, nil
}

var errNilTensor = errors.New("the tensor is nil")

func isNil(t tensor.Tensor) bool {
	dense, ok := t.(*tensor.Dense)
	return t == nil || ok && dense == nil
}

// inner returns a as the internal packages see it, and an empty array for nil.
func (a *Array) inner() *backend.Array {
	if a == nil {
		return new(backend.Array)
	}
	return (*backend.Array)(a)
}

// Dtype returns the element type.
func (a *Array) Dtype() tensor.Dtype { return tensors.Dtype(a.inner().DType()) }

// Shape returns the lengths of the axes.
func (a *Array) Shape() tensor.Shape { return a.inner().Shape().At(1) }

// Write replaces the elements by those of a tensor of the same shape and type. It also
// takes integers and booleans, which it converts exactly.
func (a *Array) Write(t tensor.Tensor) error {
	if err := a.inner().Check(); err != nil {
		return err
	}
	if isNil(t) {
		return errNilTensor
	}
	rows := 1
	data, err := elements(t, a.inner().DType(), gorgon.IsInteger(t.Dtype()), a.inner().Shape(), &rows)
	if err != nil {
		return fmt.Errorf("the array %w", err)
	}
	return a.inner().WriteBytes(0, data)
}

// CopyFrom replaces the elements by those of another array of the same shape and type, on any back end.
func (a *Array) CopyFrom(source *Array) error {
	if err := cmp.Or(a.inner().Check(), source.inner().Check()); err != nil {
		return err
	}
	if a.Dtype() != source.Dtype() || !slices.Equal(a.Shape(), source.Shape()) {
		return fmt.Errorf("the array is %v with shape %v, but was given %v with shape %v", a.Dtype(), a.Shape(), source.Dtype(), source.Shape())
	}
	return a.inner().CopyFrom(source.inner())
}

// Fill sets element i, in row-major order, to value(i). It calls value in that
// order, and needs no second copy of the array.
func (a *Array) Fill(value func(i int) float64) error {
	if err := a.inner().Check(); err != nil {
		return err
	}
	if value == nil {
		return errors.New("the function that gives the values is nil")
	}
	return a.inner().Fill(value)
}

// Read returns a copy of the array.
func (a *Array) Read() (*tensor.Dense, error) {
	inner := a.inner()
	if err := errors.Join(inner.Check(), hostmem.Reserve(int64(inner.Size()))); err != nil {
		return nil, err
	}
	data := raw.NewBytes(inner.Size())
	if err := inner.ReadBytes(0, data); err != nil {
		return nil, err
	}
	return tensors.New(inner.DType(), a.Shape(), data), nil
}

// Values returns a copy of the elements in row-major order.
func (a *Array) Values() ([]float64, error) { return a.inner().Values() }

// Bytes returns the elements' little-endian bytes, for reading only. On the CPU they are the
// array's own memory, and so change when it does.
func (a *Array) Bytes() ([]byte, error) { return a.inner().Contents() }

// WriteTo implements [io.WriterTo] on the elements' little-endian bytes. It needs no second copy of the array.
func (a *Array) WriteTo(w io.Writer) (int64, error) { return a.inner().WriteTo(w) }

// WriteAt implements [io.WriterAt] on the elements' little-endian bytes.
func (a *Array) WriteAt(data []byte, offset int64) (int, error) {
	if err := a.inner().WriteBytes(int(offset), data); err != nil {
		return 0, err
	}
	return len(data), nil
}

// ReadAt implements [io.ReaderAt] on the elements' little-endian bytes.
func (a *Array) ReadAt(data []byte, offset int64) (int, error) {
	size := int64(a.inner().Size())
	offset = min(offset, size)
	count := int(min(int64(len(data)), size-max(offset, 0)))
	if err := a.inner().ReadBytes(int(offset), data[:count]); err != nil {
		return 0, err
	}
	if count < len(data) {
		return count, io.EOF
	}
	return count, nil
}

func (a *Array) checkWhole() error {
	err := a.inner().Check()
	if err == nil && a.inner().Split().Split() {
		return backend.ErrSplit
	}
	return err
}

// Slice returns the view of rows from to to-1 of the first axis. It shares a's memory.
func (a *Array) Slice(from, to int) (*Array, error) {
	if err := a.checkWhole(); err != nil {
		return nil, err
	}
	shape := a.inner().Shape()
	if len(shape) == 0 || from < 0 || to <= from || to > int(shape[0]) {
		return nil, fmt.Errorf("an array of shape %v has no rows %d:%d", shape, from, to)
	}
	return (*Array)(a.inner().Part(from*int(shape[1:].Size()), shape.With(0, ir.Dim(to-from)))), nil
}

// Reshape returns the view of the same elements in another shape.
func (a *Array) Reshape(shape ...int) (*Array, error) {
	size, err := sizeOf(shape)
	if err = errors.Join(a.checkWhole(), err); err != nil {
		return nil, err
	}
	if size != float64(a.inner().Len()) {
		return nil, fmt.Errorf("cannot reshape %v to %v", a.inner().Shape(), shape)
	}
	return (*Array)(a.inner().Part(0, ir.ShapeOf(shape...))), nil
}

// Close releases the array's memory, after which it and its views give errors. It is
// needed on a GPU. Closing a view does nothing.
func (a *Array) Close() { a.inner().Free() }
