package backend

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
)

// piece is how many elements are converted at a time, which bounds the memory that takes.
const piece = 1 << 16

// Array is a dense tensor on a device, or a view of a part of one.
type Array struct {
	block  *block
	dtype  ir.DType
	shape  ir.Shape
	offset int // in bytes
	view   bool
}

// block is the memory that an array shares with its views.
type block struct {
	Memory
	device Device
	split  Split
	freed  atomic.Bool
}

// NewArray returns an array of zeros. With no lengths it has rank 0.
func NewArray(d Device, dtype ir.DType, lengths ...int) (*Array, error) {
	return Split{}.NewArray(d, dtype, lengths...)
}

// Check returns an error unless the array may be used.
func (a *Array) Check() error {
	switch {
	case a == nil || a.block == nil:
		return errNoArray
	case a.block.freed.Load():
		return errClosed
	}
	return nil
}

var errNoArray, errClosed = errors.New("the array is nil or empty"), errors.New("the array is closed")

// Device returns where the array lives.
func (a *Array) Device() Device { return a.block.device }

// DType returns the element type.
func (a *Array) DType() ir.DType { return a.dtype }

// Shape returns the lengths of the axes, which the caller must not change.
func (a *Array) Shape() ir.Shape { return a.shape }

// Len returns the number of elements.
func (a *Array) Len() int { return int(a.shape.Size()) }

// Size returns the number of bytes.
func (a *Array) Size() int { return a.Len() * a.dtype.Size() }

// From returns the argument of a run that starts at an element.
func (a *Array) From(start int) View { return View{a.block.Memory, a.offset + start*a.dtype.Size()} }

// Part returns the view of a shape that starts at an element. It must lie within a, and be all of it if that is split.
func (a *Array) Part(start int, shape ir.Shape) *Array {
	return &Array{block: a.block, dtype: a.dtype, shape: shape, offset: a.From(start).Offset, view: true}
}

func (a *Array) overlaps(b *Array) bool {
	return a.block == b.block && a.offset < b.offset+b.Size() && b.offset < a.offset+a.Size()
}

func (a *Array) holds(offset, bytes int) error {
	if err := a.Check(); err != nil {
		return err
	}
	if offset < 0 || bytes > a.Size()-offset {
		return fmt.Errorf("%d bytes from byte %d on do not lie within an array of %d", bytes, offset, a.Size())
	}
	return nil
}

// WriteBytes stores data from a byte on.
func (a *Array) WriteBytes(offset int, data []byte) error {
	if err := a.holds(offset, len(data)); err != nil {
		return err
	}
	if a.block.split.Split() {
		return a.pieces(offset, data, a.block.Write)
	}
	return a.block.Write(a.offset+offset, data)
}

// ReadBytes fills data from a byte on.
func (a *Array) ReadBytes(offset int, data []byte) error {
	if err := a.holds(offset, len(data)); err != nil {
		return err
	}
	if a.block.split.Split() {
		return a.gather(offset, data)
	}
	return a.block.Read(a.offset+offset, data)
}

// inHost returns the array's own bytes if they are all in this process's main memory, or nil.
func (a *Array) inHost() []byte {
	if host, ok := a.block.Memory.(interface{ Bytes() []byte }); ok && !a.block.split.Split() {
		return host.Bytes()[a.offset:][:a.Size()]
	}
	return nil
}

// Contents returns the array's bytes to be read at once. They are a copy only if
// the array is not in main memory.
func (a *Array) Contents() ([]byte, error) {
	if err := a.Check(); err != nil {
		return nil, err
	}
	if data := a.inHost(); data != nil {
		return data, nil
	}
	if err := hostmem.Reserve(int64(a.Size())); err != nil {
		return nil, err
	}
	data := raw.NewBytes(a.Size())
	return data, a.ReadBytes(0, data)
}

// Write stores values from an element on.
func (a *Array) Write(start int, values []float64) error {
	for at := 0; at < len(values); at += piece {
		if err := a.WriteBytes((start+at)*a.dtype.Size(), Encode(a.dtype, values[at:min(at+piece, len(values))])); err != nil {
			return err
		}
	}
	return nil
}

// Fill sets element i to value(i), in order.
func (a *Array) Fill(value func(i int) float64) error {
	length, size := a.Len(), a.dtype.Size()
	data := raw.NewBytes(min(length, piece) * size) // reused, as garbage the size of the array would raise the peak memory
	for at := 0; at < length; at += piece {
		data = data[:min(piece, length-at)*size]
		if a.dtype == ir.Float32 {
			fill(raw.Floats[float32](data), at, value)
		} else {
			fill(raw.Floats[float64](data), at, value)
		}
		if err := a.WriteBytes(at*size, data); err != nil {
			return err
		}
	}
	return nil
}

func fill[T raw.Float](values []T, first int, value func(int) float64) {
	for i := range values {
		values[i] = T(value(first + i))
	}
}

// Randomize fills the array with normal values of a standard deviation.
func (a *Array) Randomize(random *rand.Rand, deviation float64) error {
	return a.Fill(func(int) float64 { return deviation * random.NormFloat64() })
}

// Read returns a copy of count elements.
func (a *Array) Read(start, count int) ([]float64, error) {
	size := a.dtype.Size()
	if err := cmp.Or(a.holds(start*size, count*size), hostmem.Reserve(8*int64(count))); err != nil {
		return nil, err
	}
	// Float32 elements are read into the second half, and widened from the front, so they need no second copy.
	values := make([]float64, count)
	data := raw.Bytes(values)[(8-size)*count:]
	if err := a.ReadBytes(start*size, data); err != nil {
		return nil, err
	}
	if a.dtype == ir.Float32 {
		for i, x := range raw.Floats[float32](data) {
			values[i] = float64(x)
		}
	}
	return values, nil
}

// Values returns a copy of all elements.
func (a *Array) Values() ([]float64, error) { return a.Read(0, a.Len()) }

// Free releases the array, and with it its views. It does nothing to a view, a nil
// array or one that is already free.
func (a *Array) Free() {
	if a != nil && a.block != nil && !a.view && !a.block.freed.Swap(true) {
		a.block.Free()
	}
}
