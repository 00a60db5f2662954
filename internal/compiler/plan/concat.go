package plan

import (
	"cmp"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// joinPads rewrites a sum whose pads tile an axis, as the gradient of a split does, as a
// concatenation. It returns nil for any other sum.
func (l lowering) joinPads(terms []*ir.Node) *ir.Node {
	var pads, others []*ir.Node
	for _, term := range terms {
		if value := l.values[term.ID]; value.Op == ir.Pad {
			pads = append(pads, value)
		} else {
			others = append(others, value)
		}
	}
	if len(pads) < 2 {
		return nil
	}
	slices.SortStableFunc(pads, func(x, y *ir.Node) int { return cmp.Compare(x.Range().Start, y.Range().Start) })
	axis := pads[0].Range().Axis
	var parts []*ir.Node
	var start, end ir.Dim // of the latest part
	for _, pad := range pads {
		switch r, part := pad.Range(), pad.In[0]; {
		case r.Axis != axis || r.Step != 1:
			return nil
		case r.Start == end:
			parts, start, end = append(parts, part), end, end+part.Shape[axis]
		case r.Start == start && part.Shape[axis] == end-start:
			parts[len(parts)-1] = l.Add(parts[len(parts)-1], part)
		default:
			return nil
		}
	}
	if end != pads[0].Shape[axis] {
		return nil
	}
	return l.addAll(append(others, l.Concat(axis, parts...)))
}

// storeInPlace has a fused step store a value where it belongs in a concatenation, if nothing else reads it.
func (e *emitter) storeInPlace() {
	if !e.Placed {
		return
	}
	visits, makers := make([]int, len(e.buffers)), map[int]*Fused{}
	for _, out := range e.f.Outputs() {
		if at := e.buffer[out.Storage().ID]; at > 0 {
			visits[at-1]++
		}
	}
	fresh := map[Step]bool{} // the copies whose target has held nothing else, as a checkpoint's buffer may
	used := make([]bool, len(e.buffers))
	for _, step := range e.steps {
		c, copies := step.(*Copy)
		fresh[step] = copies && !used[c.Out]
		step.each(func(buffer *int, how use) {
			visits[*buffer], used[*buffer] = visits[*buffer]+1, true
			if f, fused := step.(*Fused); fused && how == writesEach {
				makers[*buffer] = f
			}
		})
	}
	e.steps = slices.DeleteFunc(e.steps, func(step Step) bool {
		c, copies := step.(*Copy)
		if !copies || !fresh[step] || c.Clear || len(c.Parts) < 2 {
			return false
		}
		c.Parts = slices.DeleteFunc(c.Parts, func(p Part) bool { return visits[p.In] == 2 && makers[p.In] != nil && makers[p.In].redirect(p, c.Out) })
		return len(c.Parts) == 0
	})
}

// redirect does the move p in the store that makes its source, if that costs f no speed.
func (f *Fused) redirect(p Part, out int) bool {
	v, ok := newView(p.OutOffset, p.Shape, p.OutStrides)
	if !ok || !v.walkable() || p.InOffset != 0 || !p.InStrides.Equal(p.Shape.Strides()) {
		return false
	}
	axes := slices.Concat(f.Outer, ir.Shape{f.Rows, f.Cols})
	if axes.Size() != p.Shape.Size() {
		return false
	}
	if v.strides(axes) == nil && len(f.Outer) == 0 && f.Rows == 1 {
		if cut := f.over(v.cuts().axes(axes.Size())); cut != nil {
			*f, axes = *cut, slices.Concat(cut.Outer, ir.Shape{cut.Rows, cut.Cols})
		}
	}
	// A kernel takes an axis with no stride, as one of length 1 has, for one that is reduced.
	strides := v.strides(axes)
	if strides == nil || slices.Contains(strides, 0) || strides[len(strides)-1] != 1 {
		return false
	}
	store := &f.Stores[slices.IndexFunc(f.Stores, func(s Store) bool { return s.Buffer == p.In })]
	store.Access, store.Buffer, store.Walk = Strided, out, &Walk{p.OutOffset, strides}
	return true
}
