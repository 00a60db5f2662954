// Package dataset cuts a function's inputs, given by name, into batches of rows.
package dataset

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/raw"
)

// Reader takes the data for some inputs of a function.
type Reader struct {
	f       *ir.Func
	first   int
	known   []string
	buffers [][]byte
}

// NewReader returns the reader of the inputs of f from first on. Data may also hold the other
// inputs of the model, if that is not nil.
func NewReader(f *ir.Func, first int, m *engine.Model) *Reader {
	r := &Reader{f: f, first: first, buffers: make([][]byte, len(f.Inputs())-first)}
	for _, in := range r.inputs() {
		r.known = append(r.known, in.Label)
	}
	for _, port := range m.Inputs() {
		if !slices.Contains(r.known, port.Name) {
			r.known = append(r.known, port.Name)
		}
	}
	return r
}

func (r *Reader) inputs() []*ir.Node { return r.f.Inputs()[r.first:] }

// Cuttable returns an error unless each input has the rows as one axis, or not at all.
func (r *Reader) Cuttable() error {
	for _, in := range r.inputs() {
		rest := in.Shape
		if axis := slices.Index(rest, ir.Rows); axis >= 0 {
			rest = rest.With(axis, 1)
		}
		if slices.Contains(rest.Size().Axes(), ir.RowsName) {
			return fmt.Errorf("input %s has shape %v, which cannot be cut into rows", in.Label, in.Shape)
		}
	}
	return nil
}

// Set is data that fits the inputs. It shares the memory of its tensors.
type Set struct {
	*Reader
	// Rows is 1 if no input has rows.
	Rows    int
	lengths ir.Lengths
	copiers []gorgon.Copier
}

// Open checks the names and the shapes of data.
func (r *Reader) Open(data engine.Tensors) (_ *Set, err error) {
	defer gorgon.Guard(&err)
	for _, name := range slices.Sorted(maps.Keys(data)) {
		if !slices.Contains(r.known, name) {
			return nil, fmt.Errorf("there is no input %q, only %q", name, r.known)
		}
	}
	s, shapes := &Set{Reader: r}, make([]ir.Shape, r.first)
	for i, in := range r.inputs() {
		t := data[in.Label]
		if dense, ok := t.(*tensor.Dense); t == nil || ok && dense == nil {
			return nil, fmt.Errorf("the data lacks the input %q", in.Label)
		} else if slices.Index(r.known, in.Label) < i {
			return nil, fmt.Errorf("two inputs have the name %q", in.Label)
		} else if slices.Contains(t.Shape(), 0) {
			return nil, fmt.Errorf("input %s is empty", in.Label)
		}
		copier, err := gorgon.NewCopier(r.f.DType(), in.Source().Kind, t)
		if err != nil {
			return nil, fmt.Errorf("input %s: %w", in.Label, err)
		}
		s.copiers, shapes = append(s.copiers, copier), append(shapes, ir.ShapeOf(t.Shape()...))
	}
	if s.lengths, err = r.f.Lengths(shapes); err != nil {
		return nil, err
	}
	s.Rows = max(1, int(s.lengths[ir.RowsName]))
	for i, in := range r.inputs() {
		if got, want := shapes[r.first+i], s.lengths.Shape(in.Shape); !backend.Fits(got, want, &s.Rows) {
			if len(got) == len(want) && in.Shape.Varies() {
				return nil, fmt.Errorf("input %s has shape %v, here %v, but was given %v", in.Label, in.Shape, want, got)
			}
			return nil, fmt.Errorf("input %s has shape %v, but was given %v", in.Label, in.Shape, got)
		}
	}
	return s, nil
}

// Lengths returns those of the varying axes in a batch of so many rows.
func (s *Set) Lengths(rows int) ir.Lengths {
	lengths := maps.Clone(s.lengths)
	lengths[ir.RowsName] = ir.Dim(rows)
	return lengths
}

// Shapes returns those of the inputs in a batch of so many rows.
func (s *Set) Shapes(rows int) (shapes []ir.Shape) {
	lengths := s.Lengths(rows)
	for _, in := range s.inputs() {
		shapes = append(shapes, lengths.Shape(in.Shape))
	}
	return shapes
}

// Read returns each input's elements for the listed rows, or for all if the list is nil. An input
// with no rows is given whole. They last until the next Read of any of the reader's sets.
func (s *Set) Read(rows []int) ([][]byte, error) {
	for i, in := range s.inputs() {
		shape, picked, outer, stride := s.lengths.Shape(in.Shape), []int{0}, 1, 1
		inner := int(shape.Size())
		if axis := slices.Index(in.Shape, ir.Rows); axis >= 0 && rows != nil {
			picked, outer, stride, inner = rows, int(shape[:axis].Size()), s.Rows, int(shape[axis+1:].Size())
		}
		width := inner * s.f.DType().Size()
		size := outer * len(picked) * width
		if cap(s.buffers[i]) < size {
			s.buffers[i] = raw.NewBytes(size)
		}
		s.buffers[i] = s.buffers[i][:size]
		for at := range outer * len(picked) {
			if err := s.copiers[i](s.buffers[i][at*width:][:width], (at/len(picked)*stride+picked[at%len(picked)])*inner); err != nil {
				return nil, fmt.Errorf("input %s: %w", in.Label, err)
			}
		}
	}
	return s.buffers, nil
}

// Describe writes the names, shapes and elements, as the function would take them. It meets any
// error that a later Read would.
func (s *Set) Describe(w io.Writer) error {
	const piece = 1 << 14
	size := s.f.DType().Size()
	buffer := raw.NewBytes(piece * size)
	for i, shape := range s.Shapes(s.Rows) {
		_, err := fmt.Fprintf(w, "%q %d\n", s.inputs()[i].Label, shape.At(1))
		for at, length := 0, int(shape.Size()); at < length && err == nil; at += piece {
			data := buffer[:min(piece, length-at)*size]
			err = s.copiers[i](data, at)
			_, failure := w.Write(data)
			err = errors.Join(err, failure)
		}
		if err != nil {
			return fmt.Errorf("input %s: %w", s.inputs()[i].Label, err)
		}
	}
	return nil
}
