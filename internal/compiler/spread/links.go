package spread

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// link is an axis along which an op can be done in parts. It gives its place in each operand,
// and then in the result. One that lacks it has none there, and a result that lacks it is a sum along it.
type link []int

const none = -1

func (l link) result() int { return l[len(l)-1] }

// operands returns the layouts of the operands when the link is split as s is.
func (l link) operands(s Layout) []Layout {
	layouts := make([]Layout, len(l)-1)
	for i := range layouts {
		layouts[i] = s.on(l[i])
	}
	return layouts
}

// links lists those of any op but a reshape or a loop.
func links(n *ir.Node) (all []link) {
	alike := func(axis int) link { return slices.Repeat(link{axis}, len(n.In)+1) }
	switch n.Op {
	case ir.MatMul:
		return productLinks(n)
	case ir.Conv, ir.ConvImage, ir.ConvFilter:
		for _, axes := range [][3]int{{0, 0, 0}, {1, none, 1}, {2, 2, none}, {none, 1, 2}} { // of the image, the filter and the result
			l := make(link, 3)
			for tensor, place := range ir.ConvOrder(n.Op, []int{0, 1}, 2) {
				l[place] = axes[tensor]
			}
			all = append(all, l)
		}
		return all
	case ir.Gather, ir.Scatter:
		stack, listed := alike(0), link{none, 1, 1}
		if n.In[1].Shape[0] == 1 {
			stack[1] = none
		}
		if n.Op == ir.Scatter {
			listed = link{1, 1, none}
		}
		return []link{stack, listed, {2, none, 2}}
	case ir.ArgMax, ir.Threshold, ir.Random:
		return []link{alike(0)}
	}
	for axis, length := range n.Shape {
		switch {
		case n.Op == ir.Transpose:
			all = append(all, link{n.Perm()[axis], axis})
		case n.Op == ir.Broadcast && n.In[0].Shape[axis] != length:
			all = append(all, link{none, axis})
		case n.Op.Reduces() && n.In[0].Shape[axis] != length:
			all = append(all, link{axis, none})
		case n.Op.Pointwise(), n.Op.Reduces(), n.Op == ir.Broadcast, n.Op == ir.Fill,
			(n.Op == ir.Slice || n.Op == ir.Pad || n.Op == ir.Concat) && axis != n.Range().Axis,
			(n.Op == ir.Factor || n.Op == ir.Solve || n.Op == ir.Invert) && axis < len(n.Shape)-2:
			all = append(all, alike(axis))
		}
	}
	return all
}

// productLinks returns those of the left factor's own axis, the right one's, the inner axis, and any stack.
func productLinks(n *ir.Node) []link {
	rows, cols := len(n.Shape)-2, len(n.Shape)-1
	m, left, right, k := rows, cols, cols, rows
	if n.Transposes().A {
		m, left = cols, rows
	}
	if n.Transposes().B {
		right, k = rows, cols
	}
	return []link{{m, none, rows}, {none, right, cols}, {left, k, none}, {0, 0, 0}}[:3+rows]
}

// linkAt returns the link that has an axis of an operand, or of the result if that is counted after them. It may be nil.
func linkAt(n *ir.Node, place, axis int) link {
	all := links(n)
	if at := slices.IndexFunc(all, func(l link) bool { return l[place] == axis }); at >= 0 {
		return all[at]
	}
	return nil
}

// feeding returns the layouts of the operands from which n gives a part of its result at once, or nil.
func feeding(n *ir.Node, result Layout) []Layout {
	if n.Op == ir.Reshape {
		if from := result.reshaped(n.Shape, n.In[0].Shape); from.Split() {
			return []Layout{from}
		}
	} else if l := linkAt(n, len(n.In), result.Axis); l != nil {
		return l.operands(result)
	}
	return nil
}
