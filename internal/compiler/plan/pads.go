package plan

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// placed is a term of a sum: a multiple of an array, set among zeros.
type placed struct {
	array  *ir.Node
	factor float64
	starts []int // along each axis
}

// placements lists the terms of n, which itself lies at starts, through pads and the sums inside them.
func (l lowering) placements(n *ir.Node, starts []int) []placed {
	switch {
	case n.Op == ir.Pad && n.Range().Step == 1 && n.Shape[n.Range().Axis] > 0:
		starts = slices.Clone(starts)
		starts[n.Range().Axis] += int(n.Range().Start)
		return l.placements(n.In[0], starts)
	case n.Op == ir.Add && l.uses[n.ID] == 1:
		return append(l.placements(n.In[0], starts), l.placements(n.In[1], starts)...)
	}
	factor := 1.0
	for {
		if n.Op == ir.Neg {
			n, factor = n.In[0], -factor
		} else if i := slices.IndexFunc(n.In, isFiniteFill); n.Op == ir.Mul && i >= 0 {
			n, factor = n.In[1-i], factor*n.In[i].Value()
		} else {
			return []placed{{n, factor, starts}}
		}
	}
}

// isFiniteFill reports whether n is a constant that leaves the zeros around an array as they are.
func isFiniteFill(n *ir.Node) bool { return n.Op == ir.Fill && math.Abs(n.Value()) <= math.MaxFloat64 }

// sharePads rewrites a sum that pads one array in several ways, as the gradient of a stencil
// does. The array is padded once, widely, and each term is a slice of that, which needs no copy.
// It returns nil if that would save nothing.
func (l lowering) sharePads(terms []*ir.Node) *ir.Node {
	shape := terms[0].Shape
	var arrays []*ir.Node
	groups, pads, padded := map[*ir.Node][]placed{}, 0, 0
	for _, term := range terms {
		if term.Op == ir.Pad {
			pads++
		}
	}
	if pads < 2 || !l.target.Strided {
		return nil
	}
	for _, term := range terms {
		for _, p := range l.placements(term, make([]int, len(shape))) {
			if groups[p.array] == nil {
				if arrays = append(arrays, p.array); !p.array.Shape.Equal(shape) {
					padded++
				}
			}
			groups[p.array] = append(groups[p.array], p)
		}
	}
	if padded >= pads {
		return nil
	}
	var slicedTerms []*ir.Node
	for _, array := range arrays {
		wide, group := l.values[array.ID], groups[array]
		margins := make([]int, len(shape))
		for axis, length := range shape {
			least := group[0].starts[axis]
			for _, p := range group {
				least, margins[axis] = min(least, p.starts[axis]), max(margins[axis], p.starts[axis])
			}
			if length != array.Shape[axis] {
				wide = l.Pad(wide, axis, margins[axis], 1, length+ir.Dim(margins[axis]-least))
			}
		}
		for _, p := range group {
			term := wide
			for axis, length := range shape {
				if length != wide.Shape[axis] {
					term = l.Slice(term, axis, margins[axis]-p.starts[axis], 1, int(length))
				}
			}
			slicedTerms = append(slicedTerms, l.Scale(p.factor, term))
		}
	}
	return l.addAll(slicedTerms)
}

// insidePads returns the array that a pad, or a nest of them, sets among zeros, with its
// offset and strides in the result. One copy then does for all.
func insidePads(n *ir.Node) (array *ir.Node, offset ir.Dim, strides ir.Shape) {
	for array, strides = n, n.Shape.Strides(); array.Op == ir.Pad; array = array.In[0] {
		if mixes(offset, array.Range().Start*strides[array.Range().Axis]) {
			break
		}
		offset += array.Range().Start * strides[array.Range().Axis]
		strides[array.Range().Axis] *= ir.Dim(array.Range().Step)
	}
	return array, offset, strides
}
