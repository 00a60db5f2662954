package optim

import (
	"cmp"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// A step is skipped by arithmetic, so that it stays one program that waits for nothing.
// Its gradient becomes 0 and its scalar factors neutral, which costs an update one
// comparison an element.

// Guard makes the step change nothing where the scalar fit is 0, and not 1. It must come
// before any rule. It returns the next value of a count of the steps that were skipped.
func (u *Update) Guard(fit, skipped *ir.Node) (count *ir.Node) {
	// The verdict is read back from the count, so that counting needs no step of its own.
	skipped = u.Apply(ir.Min, skipped, u.Scalar(ExactSteps-1))
	count = u.Add(skipped, u.Sub(u.Scalar(1), fit))
	u.taken = u.Apply(ir.Equal, count, skipped)
	for i, next := range u.Next {
		if next != u.Old[i] {
			u.Next[i] = u.Keep(next, u.Old[i])
		}
	}
	return count
}

// Keep returns next, or old in a step that is skipped.
func (u *Update) Keep(next, old *ir.Node) *ir.Node { return u.Apply(ir.Select, u.taken, next, old) }

// factor returns c, or 1 in a step that is skipped.
func (u *Update) factor(c float64) *ir.Node { return u.Keep(u.Scalar(c), u.Scalar(1)) }

// Usable returns the gradient, with 0 for all of it in a step that is skipped, and for an
// element that is NaN or as large as limit in any step.
func (u *Update) Usable(gradient *ir.Node, limit float64) *ir.Node {
	within := u.Apply(ir.Less, u.Apply(ir.Abs, gradient), u.Keep(u.Scalar(limit), u.Scalar(0)))
	return u.Apply(ir.Select, within, gradient, u.Scalar(0))
}

// SquareLimit returns the least size whose square overflows.
func SquareLimit(dtype ir.DType) float64 {
	if dtype == ir.Float32 {
		return 0x1p64
	}
	return 0x1p512
}

// Below returns 1 if each of the single numbers is smaller in size than limit, and else 0.
func Below(b *ir.Builder, limit float64, numbers ...*ir.Node) *ir.Node {
	all := b.Scalar(1)
	for _, x := range numbers {
		all = b.Mul(all, b.Apply(ir.Less, b.Apply(ir.Abs, b.Reshape(x, nil)), b.Scalar(limit)))
	}
	return all
}

// Witnesses returns scalars that are not finite if the reverse pass from the outputs to
// the gradients met such a value. A gradient that a product makes is never whole in memory,
// so they sum the cotangents that go into it. Such a value travels on down a reverse pass,
// so only the last cotangents count, and their sums join steps that run anyway.
func Witnesses(b *ir.Builder, outputs, gradients []*ir.Node) (sums []*ir.Node) {
	w := witnesses{}
	for _, out := range outputs {
		w.forward = max(w.forward, out.ID)
	}
	var found []*ir.Node
	reduced := map[*ir.Node]*ir.Node{} // a gradient that is one sum has the total of its operand, and is smaller
	for _, g := range gradients {
		if sum := g.Storage(); sum.Op == ir.Sum {
			reduced[sum.In[0].Storage()] = sum
		}
		if cotangents := w.summedInto(g, map[*ir.Node]bool{}); cotangents != nil {
			found = append(found, cotangents...)
		} else {
			found = append(found, g)
		}
	}
	passedOn := map[*ir.Node]bool{}
	for _, n := range found {
		w.markOperands(n.Storage(), passedOn)
	}
	for _, n := range found {
		if n = n.Storage(); !passedOn[n] {
			passedOn[n], sums = true, append(sums, b.Total(cmp.Or(reduced[n], n)))
		}
	}
	return sums
}

// witnesses searches a reverse pass, which is the nodes that were made after the forward one.
type witnesses struct{ forward int }

var contractions = []ir.Op{ir.MatMul, ir.Conv, ir.ConvImage, ir.ConvFilter, ir.Scatter, ir.Sum}

// summedInto returns the cotangents that the nearest products and sums behind n take.
func (w witnesses) summedInto(n *ir.Node, seen map[*ir.Node]bool) (cotangents []*ir.Node) {
	if n.ID <= w.forward || seen[n] || n.Op == ir.Result {
		return nil
	}
	seen[n] = true
	for _, in := range n.In {
		if !slices.Contains(contractions, n.Op) {
			cotangents = append(cotangents, w.summedInto(in, seen)...)
		} else if in = source(in); in.ID > w.forward {
			cotangents = append(cotangents, in)
		}
	}
	if cotangents != nil && (n.Op == ir.Select || n.Op == ir.Slice || n.Op == ir.Gather) { // it may drop what is not finite
		return []*ir.Node{n}
	}
	return cotangents
}

// source returns the node whose elements n only rearranges.
func source(n *ir.Node) *ir.Node {
	for n.Op == ir.Reshape || n.Op == ir.Transpose || n.Op == ir.Broadcast || n.Op == ir.Neg {
		n = n.In[0]
	}
	return n
}

// markOperands marks all that n follows from in the reverse pass.
func (w witnesses) markOperands(n *ir.Node, marked map[*ir.Node]bool) {
	for _, in := range n.In {
		if in.ID > w.forward && !marked[in] {
			marked[in] = true
			w.markOperands(in, marked)
		}
	}
}
