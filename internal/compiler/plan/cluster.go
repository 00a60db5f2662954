package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// operand is a node's view of a value. Reshapes, constants and most broadcasts
// are only ways of reading, and never reach memory.
type operand struct {
	source *ir.Node
	access Access
	view   view // unless access is Each or Immediate
}

// fusable reports whether n can be part of a fused step.
func fusable(n *ir.Node) bool { return n.Op.Pointwise() || n.Op.Reduces() }

// inline reports whether a fusable reader can take o from the same step.
func (o operand) inline() bool { return o.access == Each && o.source.Op.Pointwise() }

// domain returns the number of elements that a fusable node visits.
func domain(n *ir.Node) ir.Dim { return n.In[0].Shape.Size() }

// resultOf returns how the elements of a reduction's domain find their place in its result.
func resultOf(n *ir.Node) view {
	v, _ := repeated(n.Shape, n.In[0].Shape) // lowering has seen to it that there is one
	return v
}

// operandsOf returns how n reads its inputs, and the axes that it needs its domain to have.
func (t Target) operandsOf(n *ir.Node) (operands []operand, needs cuts) {
	if n.Op.Reduces() {
		needs = resultOf(n).cuts()
	}
	for _, in := range n.In {
		o := operand{source: in.Storage()}
		switch {
		case n.Op == ir.Pad:
			array, _, _ := insidePads(n)
			o.source = array.Storage()
		case !fusable(n):
		case o.source.Op == ir.Fill:
			o.access = Immediate
		default:
			for _, way := range t.reads(o.source) {
				if both, ok := t.join(needs, way.view.cuts()); ok {
					o, needs = way, both
					break
				}
			}
		}
		operands = append(operands, o)
	}
	return operands, needs
}

// cluster is a set of nodes that run in one step: one node that cannot be fused,
// or a connected part of a pointwise chain.
type cluster struct {
	merged *cluster // the cluster that took this one in
	nodes  []*ir.Node
	depth  int // the number of steps that must follow
	cuts   cuts
}

func (c *cluster) root() *cluster {
	for c.merged != nil {
		if c.merged.merged != nil {
			c.merged = c.merged.merged
		}
		c = c.merged
	}
	return c
}

// reader is one use of a value.
type reader struct {
	node   *ir.Node
	inline bool
}

// graph is a function with its reads resolved and its nodes in clusters.
type graph struct {
	Target
	operands ir.Table[[]operand]
	readers  ir.Table[[]reader]
	output   ir.Table[bool]
	home     ir.Table[*cluster]
	clusters []*cluster // producers first
}

// clusterNodes runs each node as late as it can, so that a value is made in the
// step that needs it and not stored in between.
func clusterNodes(target Target, f *ir.Func) *graph {
	g := &graph{
		Target:   target,
		operands: ir.NewTable[[]operand](f), readers: ir.NewTable[[]reader](f),
		output: ir.NewTable[bool](f), home: ir.NewTable[*cluster](f),
	}
	for _, out := range f.Outputs() {
		g.output[out.Storage().ID] = true
	}
	sumDepth := 0
	for _, n := range slices.Backward(f.Nodes()) {
		if n.Op == ir.Const || !g.output[n.ID] && len(g.readers[n.ID]) == 0 {
			continue
		}
		operands, needs := g.operandsOf(n)
		g.operands[n.ID], g.home[n.ID] = operands, g.place(n, needs)
		if c := g.home[n.ID]; n.Turn() > 0 {
			// Ranks whose parts differ in size may fuse differently, and must still start their sums in one order.
			c.depth = max(c.depth, sumDepth)
			sumDepth = c.depth
		}
		for _, o := range operands {
			if o.access != Immediate {
				g.readers[o.source.ID] = append(g.readers[o.source.ID], reader{n, fusable(n) && o.inline()})
			}
		}
	}
	for _, n := range f.Nodes() {
		if g.home[n.ID] == nil {
			continue
		}
		c := g.home[n.ID].root()
		if len(c.nodes) == 0 {
			g.clusters = append(g.clusters, c)
		}
		g.home[n.ID], c.nodes = c, append(c.nodes, n)
	}
	slices.SortStableFunc(g.clusters, func(x, y *cluster) int { return y.depth - x.depth })
	return g
}

// place starts the cluster of n, and takes in those of its earliest readers if
// they can all share one step.
func (g *graph) place(n *ir.Node, needs cuts) *cluster {
	c := &cluster{cuts: needs}
	for _, r := range g.readers[n.ID] {
		depth := g.home[r.node.ID].root().depth
		if !r.inline {
			depth++
		}
		c.depth = max(c.depth, depth)
	}
	var joined []*cluster
	for _, r := range g.readers[n.ID] {
		if other := g.home[r.node.ID].root(); other.depth == c.depth {
			both, ok := g.join(needs, other.cuts)
			if !ok {
				c.depth++
				return c
			}
			needs, joined = both, append(joined, other)
		}
	}
	c.cuts = needs
	for _, other := range joined {
		other.merged = c
	}
	return c
}
