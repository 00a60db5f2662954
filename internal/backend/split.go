package backend

import (
	"cmp"
	"errors"
	"io"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/spread"
	"github.com/violin/violin/internal/sys/comm"
	"github.com/violin/violin/internal/sys/raw"
)

// Team is the ranks that share a back end's work, and how they do.
type Team struct {
	Group   *comm.Group // nil for one process
	ByWidth bool        // and otherwise by rows
}

// Split says how ranks hold an array. With the zero value each has all of it.
//
// A split array keeps its whole shape. A write stores what falls in this rank's part, and a read is a call of all the ranks.
type Split struct {
	spread.Layout
	Group *comm.Group
}

// Splits returns how the team holds the parameters of f, which are its first inputs.
func (t Team) Splits(f *ir.Func, params int) ([]Split, error) {
	if !t.ByWidth || t.Group.Size() == 1 {
		return make([]Split, params), nil
	}
	layouts, err := spread.ByWidth(f, params, t.Group)
	return SplitsOf(layouts, t.Group), err
}

// SplitsOf pairs layouts with their group.
func SplitsOf(layouts []spread.Layout, g *comm.Group) []Split {
	splits := make([]Split, len(layouts))
	for i, layout := range layouts {
		if layout.Split() {
			splits[i] = Split{layout, g}
		}
	}
	return splits
}

// Layouts undoes SplitsOf. The group is nil if nothing is split.
func Layouts(splits []Split) (layouts []spread.Layout, g *comm.Group) {
	for _, s := range splits {
		layouts, g = append(layouts, s.Layout), cmp.Or(g, s.Group)
	}
	return layouts, g
}

// Held returns the elements of a shape that this rank holds.
func (s Split) Held(shape ir.Shape) ir.Dim { return s.Local(shape, s.Group).Size() }

// NewArray returns zeros, of which this rank holds its part.
func (s Split) NewArray(d Device, dtype ir.DType, lengths ...int) (*Array, error) {
	shape := ir.ShapeOf(lengths...)
	memory, err := d.Alloc(int(s.Held(shape)) * dtype.Size())
	if err != nil {
		return nil, err
	}
	return &Array{block: &block{Memory: memory, device: d, split: s}, dtype: dtype, shape: shape}, nil
}

// Split returns how the ranks hold the array.
func (a *Array) Split() Split { return a.block.split }

// ErrSplit refuses what needs all of an array in one place.
var ErrSplit = errors.New("the array is split among ranks")

// pieces calls visit for each run of data, which stands for the bytes from an offset on, that this rank holds.
func (a *Array) pieces(offset int, data []byte, visit func(local int, piece []byte) error) error {
	s := a.block.split
	around := s.Around(a.shape)
	first, end := s.Group.Span(s.Units)
	unit := int(around[2]) * a.dtype.Size()
	for period, row := s.Units*unit, offset/(s.Units*unit); row*period < offset+len(data); row++ {
		start := row*period + first*unit
		if from, to := max(start, offset), min(row*period+end*unit, offset+len(data)); from < to {
			if err := visit(row*(end-first)*unit+from-start, data[from-offset:to-offset]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Array) gather(offset int, data []byte) error {
	clear(data)
	g := a.block.split.Group
	if err := a.pieces(offset, data, a.block.Read); err != nil {
		return g.Fail(err)
	}
	return g.Merge(data)
}

// WriteTo implements [io.WriterTo], with no copy of the whole.
func (a *Array) WriteTo(w io.Writer) (written int64, err error) {
	if err := a.Check(); err != nil {
		return 0, err
	}
	if data := a.inHost(); data != nil {
		n, err := w.Write(data)
		return int64(n), err
	}
	err = a.stream(a.Size(), a.ReadBytes, func(_ int, data []byte) error {
		n, err := w.Write(data)
		written += int64(n)
		return err
	})
	return written, err
}

// stream passes so many bytes through a small buffer.
func (*Array) stream(size int, read, write func(offset int, data []byte) error) error {
	const most = 4 << 20
	buffer := raw.NewBytes(min(size, most))
	for at := 0; at < size; at += most {
		data := buffer[:min(most, size-at)]
		if err := read(at, data); err != nil {
			return err
		}
		if err := write(at, data); err != nil {
			return err
		}
	}
	return nil
}

// CopyFrom takes the elements of an array of the same size and type. If both are split alike, the ranks send nothing.
func (a *Array) CopyFrom(source *Array) error {
	if s := a.Split(); s.Split() && s == source.Split() && a.shape.Equal(source.shape) {
		return a.stream(int(s.Held(a.shape))*a.dtype.Size(), source.block.Read, a.block.Write)
	}
	if data := source.inHost(); data != nil {
		return a.WriteBytes(0, data)
	}
	if data := a.inHost(); data != nil {
		return source.ReadBytes(0, data)
	}
	return a.stream(a.Size(), source.ReadBytes, a.WriteBytes)
}
