package ir

import "slices"

// Where is Select for branches that may be NaN or infinite where they are not
// chosen. Reverse mode sends a zero down such a branch, and zero times NaN is NaN.
// So below a Where it also sends a mask of the elements that are in use, and keeps
// the others at zero. It does so with more Wheres, which guard the next derivative.
func (b *Builder) Where(condition, x, y *Node) *Node {
	return b.pointwise(Node{Op: Select, Attributes: guarded{}}, []*Node{condition, x, y})
}

// cotangent is a node's share of a reverse pass.
type cotangent struct {
	bar  *Node
	used *Node // positive where the outputs use the node, and 0 elsewhere; nil for everywhere
}

// parts returns the bar and the mask of each share. One with no bar has no mask.
func parts(shares []cotangent) (bars, masks []*Node) {
	bars, masks = make([]*Node, len(shares)), make([]*Node, len(shares))
	for i, c := range shares {
		if bars[i] = c.bar; c.bar != nil {
			masks[i] = c.used
		}
	}
	return bars, masks
}

// mask returns 1 where the share is in use, and else 0.
func (c cotangent) mask(b *Builder, shape Shape) *Node {
	if c.bar == nil || c.used == nil {
		return b.Fill(indicator(c.bar != nil), shape)
	}
	return b.Apply(Less, b.Scalar(0), c.used)
}

// guards reports whether f has a Where, be it inside a loop.
func (f *Func) guards() bool {
	return slices.ContainsFunc(f.nodes, func(n *Node) bool { return n.Guards() || n.Op == Loop && n.Scan().Body.guards() })
}

func (c cotangent) plus(b *Builder, other cotangent) cotangent {
	switch {
	case c.bar == nil:
		return other
	case other.bar == nil:
		return c
	case c.used == nil || other.used == nil:
		c.used = nil
	case c.used != other.used:
		c.used = b.Add(c.used, other.used)
	}
	c.bar = b.Add(c.bar, other.bar)
	return c
}

// pull returns the share of operand i.
func (c cotangent) pull(a applied, i int) cotangent {
	r := &table[a.n.Op]
	if c.used == nil && !a.n.Guards() {
		return cotangent{bar: r.reverse(a, i, c.bar)}
	}
	if c.used == nil {
		c.used = a.Fill(1, a.n.Shape)
	}
	if r.family == bilinear { // the other factor's unused elements would reach this one's used ones
		other := a.Where(r.support(a, 1-i, c.used), a.in[1-i], a.Scalar(0))
		a.in = []*Node{a.in[0], a.in[1]}
		a.in[1-i] = other
	}
	share := cotangent{r.reverse(a, i, c.bar), r.support(a, i, c.used)}
	if share.bar != nil && share.bar != c.bar && r.family != linear && !a.n.Guards() {
		share.bar = a.Where(share.used, share.bar, a.Scalar(0))
	}
	return share
}
