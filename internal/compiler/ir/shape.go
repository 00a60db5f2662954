package ir

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/violin/violin/internal/sys/raw"
)

// DType is the element type of a whole function.
type DType = raw.DType

// The element types.
const (
	Float32 = raw.Float32
	Float64 = raw.Float64
)

// maxElements keeps every byte count well inside an int64.
const maxElements = 1 << 50

// maxRank is that of NumPy.
const maxRank = 64

// Shape lists the lengths of a tensor's axes.
type Shape []Dim

// ShapeOf returns the shape with the given fixed lengths.
func ShapeOf(lengths ...int) Shape {
	s := make(Shape, len(lengths))
	for i, n := range lengths {
		s[i] = Dim(n)
	}
	return s
}

// Ones returns the shape of the given rank that holds one element.
func Ones(rank int) Shape { return slices.Repeat(Shape{1}, rank) }

// Size returns the number of elements.
func (s Shape) Size() Dim {
	size := Dim(1)
	for _, d := range s {
		size = size.Times(d)
	}
	return size
}

// At returns the lengths in a run with the given number of rows.
func (s Shape) At(rows int) []int {
	lengths := make([]int, len(s))
	for i, d := range s {
		lengths[i] = d.At(rows)
	}
	return lengths
}

// Strides returns the row-major strides, with 0 for an axis of length 1 so
// that they also read a tensor that is being broadcast.
func (s Shape) Strides() Shape {
	strides := make(Shape, len(s))
	for i, d := range s {
		if d != 1 {
			strides[i] = s[i+1:].Size()
		}
	}
	return strides
}

// With returns a copy of s in which one axis has the given length.
func (s Shape) With(axis int, length Dim) Shape {
	s = slices.Clone(s)
	s[axis] = length
	return s
}

// Prepend returns s with a new leading axis.
func (s Shape) Prepend(length Dim) Shape { return append(Shape{length}, s...) }

// Append returns s with a new last axis.
func (s Shape) Append(length Dim) Shape { return append(slices.Clip(s), length) }

// Equal reports whether two shapes have the same axes.
func (s Shape) Equal(t Shape) bool { return slices.Equal(s, t) }

// Varies reports whether an axis has no fixed length.
func (s Shape) Varies() bool { return slices.ContainsFunc(s, func(d Dim) bool { return !d.Fixed() }) }

func (s Shape) String() string {
	parts := make([]string, len(s))
	for i, d := range s {
		parts[i] = d.String()
	}
	return "(" + strings.Join(parts, ", ") + ")"
}

func (s Shape) validate() error {
	size := 1.0
	for _, d := range s {
		switch {
		case d == 0 || d.Negative():
			return fmt.Errorf("shape %v is empty", s)
		case !d.symbolic():
			size *= math.Abs(float64(d))
		}
	}
	switch {
	case size > maxElements:
		return fmt.Errorf("shape %v would need %.3g elements, more than any memory holds", s, size)
	case len(s) > maxRank:
		return fmt.Errorf("a shape has at most %d axes, not %d", maxRank, len(s))
	}
	return nil
}

// Union returns the shape that s and t both broadcast to, as in NumPy.
func Union(s, t Shape) (Shape, bool) {
	if len(s) < len(t) {
		s, t = t, s
	}
	out := slices.Clone(s)
	for i, d := range t {
		at := &out[len(s)-len(t)+i]
		if *at == 1 {
			*at = d
		} else if d != 1 && d != *at {
			return nil, false
		}
	}
	return out, true
}
