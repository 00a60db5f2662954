package train

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/internal/sys/tensors"
)

// Data holds n points and what is known there about k targets, in float32 or
// float64. Any tensor but Inputs may be nil, and a label that is NaN is absent.
// With one target, the axis of length k may be left out.
type Data struct {
	// Inputs is n x dim, and so are the directions U and V.
	Inputs, U, V *tensor.Dense
	// Value, Slope (along U) and Curvature (U' Hessian V) are n x k.
	Value, Slope, Curvature *tensor.Dense
	// Gradient is n x k x dim.
	Gradient *tensor.Dense
	// InputNames and TargetNames may be nil.
	InputNames, TargetNames []string
	// Classes, unless it is nil, makes the data a classification, whose only label is
	// Value: the place in Classes of each row's class. SetClasses sets both.
	Classes []string
}

// Label names a kind of label, or a term to evaluate.
type Label string

// The labels.
const (
	Value     Label = "value"
	Gradient  Label = "gradient"
	Slope     Label = "slope"
	Curvature Label = "curvature"
)

// Laplacian, the trace of the Hessian in the inputs, is a term but no label.
const Laplacian Label = "laplacian"

// Terms returns all that EvaluateTerms can compute.
func Terms() []Label { return []Label{Value, Gradient, Slope, Curvature, Laplacian} }

// field numbers the tensors of Data, the labels last, and then the other terms.
type field int

const (
	inputs field = iota
	alongU
	alongV
	value
	gradient
	slope
	curvature
	laplacian
	fieldCount
)

var (
	fieldNames  = [fieldCount]string{"a", "u", "v", "value", "gradient", "slope", "curvature", "laplacian"}
	labelFields = []field{value, gradient, slope, curvature}
)

func (f field) String() string { return fieldNames[f] }

func (d *Data) tensors() [laplacian]**tensor.Dense {
	return [...]**tensor.Dense{&d.Inputs, &d.U, &d.V, &d.Value, &d.Gradient, &d.Slope, &d.Curvature}
}

// dataset is Data whose shapes agree. A field that is absent has no shape.
type dataset struct {
	rows, dim, targets int
	arrays             [fieldCount]npz.Array
	classes            []string
}

func (s *dataset) has(f field) bool { return s.arrays[f].Shape != nil }

// width returns the number of elements that a field has in each row.
func (s *dataset) width(f field) int {
	switch {
	case f < value:
		return s.dim
	case f == gradient:
		return s.targets * s.dim
	}
	return s.targets
}

// row copies one row of a field into a buffer, which it returns.
func (s *dataset) row(f field, index int, buffer []float64) []float64 {
	width, array := s.width(f), &s.arrays[f]
	buffer = slices.Grow(buffer[:0], width)[:width]
	if array.DType == raw.Float64 {
		copy(buffer, raw.Floats[float64](array.Data)[index*width:])
		return buffer
	}
	for i, x := range raw.Floats[float32](array.Data)[index*width:][:width] {
		buffer[i] = float64(x)
	}
	return buffer
}

// valueAt returns one of the value labels, counting through all the rows.
func (s *dataset) valueAt(index int) float64 {
	if array := &s.arrays[value]; array.DType == raw.Float32 {
		return float64(raw.Floats[float32](array.Data)[index])
	}
	return raw.Floats[float64](s.arrays[value].Data)[index]
}

// labelled marks the rows that have any of the labels.
func (s *dataset) labelled(labels ...field) []bool {
	has := make([]bool, s.rows)
	var row []float64
	for _, f := range labels {
		for i := 0; i < s.rows && s.has(f); i++ {
			row = s.row(f, i, row)
			has[i] = has[i] || slices.ContainsFunc(row, known)
		}
	}
	return has
}

func (d *Data) dataset() (*dataset, error) {
	if d == nil {
		return nil, errors.New("the data is nil")
	}
	s := &dataset{classes: d.Classes}
	for f, place := range d.tensors() {
		if t := *place; t != nil {
			dtype, err := tensors.DTypeOf(t.Dtype())
			s.arrays[f] = npz.Array{DType: dtype, Shape: append([]int{}, t.Shape()...)}
			if err == nil && t.Size() > 0 {
				s.arrays[f].Data, err = tensors.BytesOf(t)
			}
			if err != nil {
				return nil, fmt.Errorf("%v: %w", field(f), err)
			}
		}
	}
	if err := s.measure(); err != nil {
		return nil, err
	}
	if d.InputNames != nil && len(d.InputNames) != s.dim || d.TargetNames != nil && s.targets > 0 && len(d.TargetNames) != s.targets {
		return nil, fmt.Errorf("%d inputs and %d targets cannot have %d and %d names", s.dim, s.targets, len(d.InputNames), len(d.TargetNames))
	}
	return s, cmp.Or(s.checkElements(), s.checkClasses())
}

// perTarget returns the number of elements that a label has for each target.
func (s *dataset) perTarget(f field) int { return s.width(f) / s.targets }

func (s *dataset) data() *Data {
	d := new(Data)
	for f, place := range d.tensors() {
		*place = s.tensor(field(f))
	}
	return d
}

// tensor returns a field, or nil if it is absent.
func (s *dataset) tensor(f field) *tensor.Dense {
	if !s.has(f) {
		return nil
	}
	return tensors.New(s.arrays[f].DType, s.arrays[f].Shape, s.arrays[f].Data)
}

// allocate gives a field memory, in its usual shape.
func (s *dataset) allocate(f field, dtype raw.DType) error {
	size := hostmem.Bytes(float64(s.rows) * float64(s.width(f)*dtype.Size()))
	if err := hostmem.Reserve(size); err != nil {
		return err
	}
	s.arrays[f] = npz.Array{DType: dtype, Shape: s.shape(f), Data: raw.NewBytes(int(size))}
	return nil
}

func (s *dataset) shape(f field) []int {
	shape := []int{s.rows}
	if f >= value && s.targets > 1 {
		shape = append(shape, s.targets)
	}
	if f < value || f == gradient {
		shape = append(shape, s.dim)
	}
	return shape
}

// measure finds the sizes from the shapes alone. Axes of length 1 after the first do not count.
func (s *dataset) measure() error {
	shape := s.arrays[inputs].Shape
	switch {
	case shape == nil:
		return errors.New("the inputs, a, are missing")
	case len(shape) == 0 || len(shape) > 2 || slices.Contains(shape, 0):
		return fmt.Errorf("a has shape %v; it needs a row for each point, and a column for each input", shape)
	}
	s.rows, s.dim = shape[0], elements(shape[1:])
	squeezed := func(shape []int) []int {
		return slices.DeleteFunc(slices.Clone(shape[1:]), func(length int) bool { return length == 1 })
	}
	for f := alongU; f < fieldCount; f++ {
		got := s.arrays[f].Shape
		switch {
		case got == nil:
			continue
		case len(got) == 0 || got[0] != s.rows:
			return fmt.Errorf("%v has shape %v, but a has %d rows", f, got, s.rows)
		case f >= value && s.targets == 0:
			if s.targets = 1; len(got) > 2 || len(got) == 2 && f != gradient {
				s.targets = max(got[1], 1)
			}
		}
		if want := s.shape(f); !slices.Equal(squeezed(got), squeezed(want)) {
			return fmt.Errorf("%v has shape %v, but the other arrays call for %v", f, got, want)
		}
	}
	switch {
	case s.has(slope) && !s.has(alongU):
		return errors.New("slope needs its direction, u")
	case s.has(curvature) && (!s.has(alongU) || !s.has(alongV)):
		return errors.New("curvature needs its two directions, u and v")
	}
	return nil
}

// largest keeps sums of squares finite.
const largest = 1e100

// checkElement refuses a number that cannot be trained on.
func checkElement(x float64, required bool) error {
	switch {
	case math.IsInf(x, 0):
		return errors.New("the value is infinite")
	case math.Abs(x) > largest:
		return fmt.Errorf("%g is beyond the limit of %g", x, largest)
	case math.IsNaN(x) && required:
		return errors.New("the value is missing; only labels may be, and the directions of labels that are")
	}
	return nil
}

func known(x float64) bool { return !math.IsNaN(x) }

// required reports whether a row must have all of a field.
func required(f field, labelled func(field) bool) bool {
	return f == inputs || f == alongU && labelled(slope) || f < value && labelled(curvature)
}

func (s *dataset) checkElements() error {
	var row, labels []float64
	for i := range s.rows {
		labelled := func(f field) bool {
			if !s.has(f) {
				return false
			}
			labels = s.row(f, i, labels)
			return slices.ContainsFunc(labels, known)
		}
		for f := range fieldCount {
			if !s.has(f) {
				continue
			}
			row = s.row(f, i, row)
			for j, x := range row {
				if math.Abs(x) <= largest {
					continue
				}
				if err := checkElement(x, f < value && required(f, labelled)); err != nil {
					return fmt.Errorf("%v, row %d, column %d (counting from 0): %w", f, i, j, err)
				}
			}
		}
	}
	return nil
}
