package spread

import (
	"cmp"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// analysis holds the layout in which each node of a function is computed, and those that it takes its operands in.
// It is the same on every rank.
type analysis struct {
	f      *ir.Func
	uses   ir.Table[int]
	have   ir.Table[Layout]
	takes  ir.Table[[]Layout]
	bodies map[*ir.Node]*analysis
}

// analyse takes the layouts of the inputs, and those that are wanted of the first so many outputs.
func analyse(f *ir.Func, inputs []Layout, outputs ...Layout) *analysis {
	wanted := wantedProducts(f, outputs)
	a := &analysis{f: f, uses: f.Uses(), have: ir.Bind(f, inputs), takes: ir.NewTable[[]Layout](f), bodies: map[*ir.Node]*analysis{}}
	for _, n := range f.Nodes() {
		switch {
		case n.Op == ir.Loop:
			a.takes[n.ID] = a.loop(n)
		case n.Op == ir.Result:
			a.have[n.ID] = a.bodies[n.In[0]].result(n.In[0].Scan(), n.Index())
		case n.Op == ir.MatMul && wanted[n.ID].Split():
			a.takes[n.ID], a.have[n.ID] = feeding(n, wanted[n.ID]), wanted[n.ID]
		default:
			a.takes[n.ID], a.have[n.ID] = a.choose(n)
		}
	}
	return a
}

// wantedProducts follows the split outputs back to the products that they come from element by element.
// So a weight's gradient is made where the weight lies, and is never gathered.
func wantedProducts(f *ir.Func, outputs []Layout) ir.Table[Layout] {
	wanted := ir.NewTable[Layout](f)
	for i, layout := range outputs {
		wanted[f.Outputs()[i].ID] = layout
	}
	for _, n := range slices.Backward(f.Nodes()) {
		if !wanted[n.ID].Split() || !n.Op.Pointwise() && n.Op != ir.Reshape && n.Op != ir.Transpose {
			continue
		}
		for i, layout := range feeding(n, wanted[n.ID]) {
			wanted[n.In[i].ID] = cmp.Or(wanted[n.In[i].ID], layout)
		}
	}
	return wanted
}

// choose follows the largest operand that is split, so that what must be gathered is small.
func (a *analysis) choose(n *ir.Node) (operands []Layout, result Layout) {
	if operands = a.deferred(n); operands != nil {
		return operands, term
	}
	const usualRows = 64
	operands = make([]Layout, len(n.In))
	for i, largest := 0, 0; i < len(n.In); i++ {
		have, size := a.have[n.In[i].ID], n.In[i].Shape.Size().At(usualRows)
		if !have.Split() || size <= largest {
			continue
		}
		if n.Op == ir.Reshape {
			if result = have.reshaped(n.In[0].Shape, n.Shape); result.Split() {
				operands[0] = have
			}
		} else if l := linkAt(n, i, have.Axis); l != nil {
			if operands, result, largest = l.operands(have), have.on(l.result()), size; l.result() == none && n.Op != ir.ReduceMax {
				result = term
			}
		}
	}
	return operands, result
}

// deferred returns the layouts in which a linear op takes terms, so that one sum over ranks can come after it, or nil.
// That holds only if nothing else would need the sums of those terms.
func (a *analysis) deferred(n *ir.Node) []Layout {
	operands, found := make([]Layout, len(n.In)), false
	for i, in := range n.In {
		have, linear := a.have[in.ID], false
		switch n.Op {
		case ir.Add, ir.Sub, ir.Neg, ir.Reshape, ir.Transpose, ir.Sum:
			linear = true
		case ir.Select:
			linear = i > 0
		case ir.Div:
			linear = i == 0
		case ir.Mul:
			linear = !found && have == term
		}
		switch {
		case linear && have == term && a.uses[in.ID] == 1:
			operands[i], found = term, true
		case linear && in.IsFill(0):
			operands[i] = term
		case linear || have.Split():
			return nil
		}
	}
	if !found {
		return nil
	}
	return operands
}

// loop analyses a loop's body, and returns the layouts of its operands. A carry is split if it
// starts so or becomes so. One that starts at zero and only collects terms is summed after the last step.
func (a *analysis) loop(n *ir.Node) []Layout {
	s := n.Scan()
	inputs := a.have.Of(n.In)
	for i, have := range inputs {
		if inputs[i] = whole; have.Split() && s.IsSequence(i) {
			inputs[i] = have.on(have.Axis - 1)
		} else if have.Split() {
			inputs[i] = have
		}
	}
	settle := func(change func(in, out Layout) Layout) {
		for changed := true; changed; {
			a.bodies[n], changed = analyse(s.Body, inputs), false
			for i, out := range a.bodies[n].have.Of(s.Body.Outputs()[:s.Carries]) {
				next := change(inputs[i], out)
				inputs[i], changed = next, changed || next != inputs[i]
			}
		}
	}
	settle(func(in, out Layout) Layout {
		if in == whole && out.Split() {
			return out
		}
		return in
	})
	for i := range s.Carries {
		if inputs[i] == whole && n.In[i].IsFill(0) {
			inputs[i] = term
		}
	}
	settle(func(in, out Layout) Layout {
		if in == term && out != term {
			return whole
		}
		return in
	})
	operands := slices.Clone(inputs)
	for i, in := range inputs {
		if s.IsSequence(i) && in.Split() {
			operands[i] = in.on(in.Axis + 1)
		}
	}
	return operands
}

// leaving returns the layout in which an output leaves the body of a loop.
func (a *analysis) leaving(s *ir.Scan, output int) Layout {
	if output < s.Carries {
		return a.have[a.f.Inputs()[output].ID]
	}
	return a.have[a.f.Outputs()[output].ID]
}

// result returns that of a result of the loop whose body a is.
func (a *analysis) result(s *ir.Scan, output int) Layout {
	l := a.leaving(s, output)
	if output >= s.Carries && l.Split() {
		l.Axis++
	}
	return l
}
