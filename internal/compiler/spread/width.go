package spread

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/comm"
)

// ByWidth returns layouts for the first so many inputs of f, its parameters, that share out the units of its dense layers.
//
// Layers alternate, as in Megatron-LM (Shoeybi et al., 2019). One whose inputs are whole, and whose results go on
// unit by unit to other layers, is split by its outputs and sends nothing. Any other is split by its inputs, and sums its results,
// unless it is small.
func ByWidth(f *ir.Func, params int, g *comm.Group) ([]Layout, error) {
	f, err := planned(f)
	if err != nil {
		return nil, err
	}
	w := widths{readers: ir.NewTable[[]*ir.Node](f), output: ir.NewTable[bool](f), params: f.Inputs()[:params], group: g}
	for _, n := range f.Nodes() {
		for _, in := range n.In {
			w.readers[in.ID] = append(w.readers[in.ID], n)
		}
	}
	for _, out := range f.Outputs() {
		w.output[out.ID] = true
	}
	layouts := make([]Layout, len(f.Inputs()))
	a := analyse(f, layouts)
	for _, n := range f.Nodes() {
		for side := 0; n.Op == ir.MatMul && side < 2; side++ {
			if at := w.viewed(n.In[side]); at >= 0 && !layouts[at].Split() {
				if layouts[at] = w.choose(n, side, a.have[n.In[1-side].ID], !slices.ContainsFunc(layouts, Layout.Split)); layouts[at].Split() {
					a = analyse(f, layouts)
				}
			}
		}
	}
	for _, n := range f.Nodes() { // a bias, or any other parameter that meets split units
		for i, taken := range a.takes[n.ID] {
			if at := w.viewed(n.In[i]); at >= 0 && !layouts[at].Split() {
				layouts[at] = behind(n.In[i], taken)
			}
		}
	}
	return layouts[:params], nil
}

// Following returns layouts for the state of a step, whose first outputs replace its first inputs. Those of the
// parameters are given. Any other variable is split as the step reads it, as Adam's moments are like their weights.
func Following(step *ir.Func, params []Layout, state int, g *comm.Group) ([]Layout, error) {
	step, err := planned(step)
	if err != nil {
		return nil, err
	}
	given := func(count int) []Layout { return append(slices.Clone(params), make([]Layout, count-len(params))...) }
	a, outputs := analyse(step, given(len(step.Inputs())), params...), given(len(step.Outputs()))
	copy(outputs[len(params):state], a.have.Of(step.Outputs()[len(params):state]))
	p, layouts := newPart(a, &common{group: g}), given(state)
	for i, out := range step.Outputs() {
		p.need(version{out, outputs[i]})
	}
	for i := len(params); i < state; i++ {
		wanted := p.wanted[step.Inputs()[i].ID]
		if at := slices.IndexFunc(wanted, Layout.Split); at >= 0 {
			layouts[i] = wanted[at]
		}
	}
	return layouts, nil
}

// planned returns f as a plan would see it, with some length for each axis that needs one.
func planned(f *ir.Func) (_ *ir.Func, err error) {
	if !f.Symbolic() {
		return f.Bare()
	}
	for _, length := range []int{16, 1024, 2} { // a formula may need a long axis, or a short one
		var fixed *ir.Func
		if fixed, err = f.Specialize(length, f.DType()); err == nil {
			return fixed.Bare()
		}
	}
	return nil, err
}

// widths chooses how to split weights.
type widths struct {
	readers ir.Table[[]*ir.Node]
	output  ir.Table[bool]
	params  []*ir.Node
	group   *comm.Group
}

func rearranges(n *ir.Node) bool {
	return n.Op == ir.Reshape || n.Op == ir.Transpose || n.Op == ir.Broadcast
}

// viewed returns the place of the parameter whose elements n has, or -1.
func (w widths) viewed(n *ir.Node) int {
	for rearranges(n) {
		n = n.In[0]
	}
	return slices.Index(w.params, n)
}

// choose returns the layout of the parameter that is one side of a product, given that of the other side.
func (w widths) choose(n *ir.Node, side int, other Layout, first bool) Layout {
	const small = 1 << 16 // elements, which every rank can hold and multiply sooner than send their results
	factor, all := n.In[side], productLinks(n)
	inner, byOutputs := all[2], Along(factor.Shape, all[side][side], w.group)
	switch {
	case other.Split() && other.Axis == inner[1-side]:
		return behind(factor, other.on(inner[side]))
	case byOutputs.Split() && w.hidden(n, map[*ir.Node]bool{}):
		return behind(factor, byOutputs)
	case !first && factor.Shape.Size().At(1) <= small:
		return whole
	}
	return behind(factor, Along(factor.Shape, inner[side], w.group))
}

// behind returns the layout of a parameter in which a view of it has the given one.
func behind(view *ir.Node, layout Layout) Layout {
	for ; layout.Split() && view.Op != ir.Input; view = view.In[0] {
		from := feeding(view, layout)
		if from == nil {
			return whole
		}
		layout = from[0]
	}
	return layout
}

// hidden reports whether the elements of n go, each on its own, only to products with weights.
func (w widths) hidden(n *ir.Node, seen map[*ir.Node]bool) bool {
	if seen[n] {
		return true
	}
	seen[n] = true
	weighs := func(n *ir.Node) bool {
		return slices.ContainsFunc(n.In, func(in *ir.Node) bool { return w.viewed(in) >= 0 })
	}
	return !w.output[n.ID] && !slices.ContainsFunc(w.readers[n.ID], func(r *ir.Node) bool {
		if r.Op.Pointwise() || rearranges(r) {
			return !w.hidden(r, seen)
		}
		return r.Op != ir.MatMul && (r.Op != ir.Sum || n.Op != ir.Mul || !weighs(n))
	})
}
