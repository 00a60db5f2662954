package ir

import (
	"fmt"
	"iter"
	"maps"
	"slices"
)

// Lengths gives lengths, fixed or varying, to some named axes.
type Lengths map[string]Dim

// Of returns d with those lengths in place.
func (l Lengths) Of(d Dim) (sum Dim) {
	if d.Fixed() {
		return d
	}
	for _, t := range d.terms() {
		value := Whole(t.factor)
		for _, name := range t.axes {
			length, given := l[name]
			if !given {
				length = Axis(name)
			}
			value = value.Times(length)
		}
		sum = sum.Plus(value)
	}
	return sum
}

// Shape returns s with those lengths in place.
func (l Lengths) Shape(s Shape) Shape {
	s = slices.Clone(s)
	for i, d := range s {
		s[i] = l.Of(d)
	}
	return s
}

// Axes returns the names of the varying axes of the inputs, in the order that they first appear.
func (f *Func) Axes() (names []string) {
	for _, in := range f.inputs {
		for _, d := range in.Shape {
			for _, name := range d.Axes() {
				if !slices.Contains(names, name) {
					names = append(names, name)
				}
			}
		}
	}
	return names
}

// Axes returns the names of the axes that d depends on, some perhaps twice.
func (d Dim) Axes() (names []string) {
	if d.Fixed() {
		return nil
	}
	for _, t := range d.terms() {
		names = append(names, t.axes...)
	}
	return names
}

// Terms yields each term of d: a factor, and the axes whose lengths multiply it.
func (d Dim) Terms() iter.Seq2[int, []string] {
	return func(yield func(int, []string) bool) {
		for _, t := range d.terms() {
			if !yield(t.factor, t.axes) {
				return
			}
		}
	}
}

// Lengths returns what the varying axes stand for when the inputs of f have the given
// shapes, or 1 for an axis that no shape shows. It checks no other length.
func (f *Func) Lengths(shapes []Shape) (Lengths, error) {
	if len(shapes) != len(f.inputs) {
		return nil, fmt.Errorf("the function takes %d inputs, not %d", len(f.inputs), len(shapes))
	}
	lengths := Lengths{}
	for _, name := range f.Axes() {
		lengths[name] = 1
	}
	for i, in := range slices.Backward(f.inputs) { // the first input to show an axis decides
		for axis := len(in.Shape) - 1; len(in.Shape) == len(shapes[i]) && axis >= 0; axis-- {
			if names := in.Shape[axis].Axes(); len(names) == 1 { // the length is factor * axis + offset
				offset := Lengths{names[0]: 0}.Of(in.Shape[axis])
				factor := Lengths{names[0]: 1}.Of(in.Shape[axis]).Minus(offset)
				if length, ok := shapes[i][axis].Minus(offset).Over(factor); ok && length != 0 && !length.Negative() {
					lengths[names[0]] = length
				}
			}
		}
	}
	return lengths, nil
}

// Resize returns f with other lengths for its varying axes, and in the given element type.
func (f *Func) Resize(lengths Lengths, dtype DType) (*Func, error) {
	return f.rewrite(dtype, func(n Node) Node {
		n.Shape = lengths.Shape(n.Shape)
		switch a := n.Attributes.(type) {
		case Range:
			a.Start = lengths.Of(a.Start)
			n.Attributes = a
		case Scan:
			a.Count = lengths.Of(a.Count)
			n.Attributes = a
		}
		return n
	})
}

// Specialize returns f with every varying axis fixed to a number of rows, and in
// the given element type.
func (f *Func) Specialize(rows int, dtype DType) (*Func, error) {
	lengths := Lengths{RowsName: Dim(rows)}
	for _, name := range f.Axes() {
		lengths[name] = Dim(rows)
	}
	return f.Resize(lengths, dtype)
}

// WithRows returns f with the first axis to lead an input as its rows, unless it has rows already.
func (f *Func) WithRows() (*Func, error) {
	if slices.Contains(f.Axes(), RowsName) {
		return f, nil
	}
	for _, in := range f.inputs {
		if len(in.Shape) == 0 {
			continue
		}
		if names := in.Shape[0].Axes(); len(names) == 1 {
			return f.Resize(Lengths{names[0]: Rows}, f.dtype)
		}
	}
	return f, nil
}

// Varies reports whether an input of f has a varying axis.
func (f *Func) Varies() bool {
	return slices.ContainsFunc(f.inputs, func(in *Node) bool { return in.Shape.Varies() })
}

// Symbolic reports whether some lengths must be fixed before f can be planned.
func (f *Func) Symbolic() bool { return slices.ContainsFunc(f.inputs, symbolic) || f.has(symbolic) }

// symbolic is false for a node whose only varying axis is the rows, which it treats alike.
func symbolic(n *Node) bool {
	varying := 0
	for _, d := range n.Shape {
		if d.symbolic() {
			return true
		}
		varying += int(indicator(d < 0))
	}
	switch n.Op {
	case Slice, Pad, Concat:
		r := n.Range()
		return varying > 1 || !r.Start.Fixed() || !n.Shape[r.Axis].Fixed() || !n.In[0].Shape[r.Axis].Fixed()
	case Gather:
		return varying > 1 || !n.In[0].Shape[1].Fixed()
	case Scatter:
		return varying > 1 || !n.Shape[1].Fixed()
	case Iota:
		return varying > 0
	case Loop:
		return !n.Scan().Count.Fixed()
	}
	return varying > 1
}

// Deciding returns those of the lengths that a plan of the symbolic f depends on. That
// is all but the rows, and the rows too if f cuts, joins, counts or pairs them.
func (f *Func) Deciding(lengths Lengths) (Lengths, error) {
	others := maps.Clone(lengths)
	delete(others, RowsName)
	resized, err := f.Resize(others, f.dtype)
	if err != nil || resized.Symbolic() {
		return lengths, err
	}
	return others, nil
}
