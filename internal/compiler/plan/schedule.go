package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// maxFused bounds a fused step, so that its live values fit in a core's first
// cache or a GPU block's shared memory.
const maxFused = 128

// group is the nodes of one step.
type group struct {
	nodes   []*ir.Node
	depth   int
	cuts    cuts
	own     map[*ir.Node]bool // the nodes that are not recomputed from an earlier step
	product *ir.Node          // computed inside this fused group, a tile at a time
	follows int               // the position that it moves up to, or 0
}

// timetable is the order of the steps.
type timetable struct {
	*graph
	groups   []*group
	position ir.Table[int] // the index of a node's group, plus 1
	updates  ir.Table[bool]
	stored   ir.Table[bool]
	open     map[groupKey]int // the latest group that others of its kind may join
}

// groupKey is equal for clusters that may share a step: fusable ones of one
// size, and products with one right factor.
type groupKey struct {
	size           ir.Dim
	factor         *ir.Node
	transA, transB bool
}

// schedule puts the clusters in order, each joining the latest step of its kind
// if that comes after all that it reads.
func schedule(target Target, f *ir.Func, state int) *timetable {
	t := &timetable{graph: clusterNodes(target, f), position: ir.NewTable[int](f), updates: ir.NewTable[bool](f), open: map[groupKey]int{}}
	for _, out := range f.Outputs()[:state] {
		t.updates[out.Storage().ID] = true
	}
	products, absorbed := map[*cluster]*ir.Node{}, map[*ir.Node]bool{}
	for _, c := range t.clusters {
		if product := t.absorbable(c); product != nil {
			products[c], absorbed[product] = product, true
		}
	}
	for _, c := range t.clusters {
		switch first := c.nodes[0]; {
		case absorbed[first]:
		case first.Op == ir.Result:
			t.position[first.ID] = t.position[first.In[0].ID]
		case products[c] != nil:
			t.start(c).product = products[c]
		case !t.hoist(c):
			t.add(c)
		}
	}
	t.moveHoisted()
	t.chop()
	t.recompute()
	return t
}

func (t *timetable) updatesState(c *cluster) bool {
	return slices.ContainsFunc(c.nodes, func(n *ir.Node) bool { return t.updates[n.ID] })
}

// absorbable returns a product that only the update c reads, if there is one.
// Fusing the two means that a gradient is never stored whole.
func (t *timetable) absorbable(c *cluster) *ir.Node {
	if len(c.nodes) > maxFused || !t.updatesState(c) ||
		slices.ContainsFunc(c.nodes, func(n *ir.Node) bool { return !n.Op.Pointwise() }) {
		return nil
	}
	for _, n := range c.nodes {
		for _, o := range t.operands[n.ID] {
			p := o.source
			if p.Op != ir.MatMul || o.access != Each || len(p.Shape) != 2 || t.output[p.ID] || !c.cuts.within(cuts{p.Shape[1]}) {
				continue
			}
			if !slices.ContainsFunc(t.readers[p.ID], func(r reader) bool { return t.home[r.node.ID] != c }) {
				return p
			}
		}
	}
	return nil
}

func keyOf(n *ir.Node) (groupKey, bool) {
	switch {
	case fusable(n):
		return groupKey{size: domain(n)}, true
	case n.Op == ir.MatMul && len(n.In) == 2 && len(n.Shape) == 2:
		return groupKey{n.Shape[1], n.In[1].Storage(), n.Transposes().A, n.Transposes().B}, true
	}
	return groupKey{}, false
}

func (t *timetable) add(c *cluster) {
	key, joinable := keyOf(c.nodes[0])
	if at := t.open[key]; joinable && at > 0 && t.fits(c, at) {
		t.enter(c, at)
		return
	}
	t.start(c)
	if joinable {
		t.open[key] = len(t.groups)
	}
}

func (t *timetable) fits(c *cluster, at int) bool {
	g := t.groups[at-1]
	// An update that ran early would overwrite what later steps still read.
	if _, agree := t.join(g.cuts, c.cuts); !agree || len(g.nodes)+len(c.nodes) > maxFused || g.depth > c.depth && t.updatesState(c) {
		return false
	}
	for _, n := range c.nodes {
		for _, o := range t.operands[n.ID] {
			if made := t.position[o.source.ID]; o.access != Immediate && (made > at || made == at && !o.inline()) {
				return false
			}
		}
	}
	return true
}

func (t *timetable) start(c *cluster) *group {
	g := &group{depth: c.depth}
	t.groups = append(t.groups, g)
	t.enter(c, len(t.groups))
	return g
}

func (t *timetable) enter(c *cluster, at int) {
	g := t.groups[at-1]
	g.nodes = append(g.nodes, c.nodes...)
	g.cuts, _ = g.cuts.union(c.cuts)
	for _, n := range c.nodes {
		t.position[n.ID] = at
	}
}

// chop orders each fused group depth first, which keeps few values alive at a
// time, and cuts the long ones.
func (t *timetable) chop() {
	var groups []*group
	visited := make([]bool, len(t.position))
	for _, g := range t.groups {
		if !fusable(g.nodes[0]) {
			groups = append(groups, g)
			continue
		}
		var order []*ir.Node
		var visit func(n *ir.Node)
		visit = func(n *ir.Node) {
			visited[n.ID] = true
			for _, o := range t.operands[n.ID] {
				if o.inline() && t.position[o.source.ID] == t.position[n.ID] && !visited[o.source.ID] {
					visit(o.source)
				}
			}
			order = append(order, n)
		}
		for _, n := range g.nodes {
			if !visited[n.ID] && t.escapes(n) {
				visit(n)
			}
		}
		for nodes := range slices.Chunk(order, maxFused) {
			groups = append(groups, &group{nodes: nodes, cuts: g.cuts, product: g.product})
		}
	}
	t.groups = groups
}

// escapes reports whether n is needed outside its own group.
func (t *timetable) escapes(n *ir.Node) bool {
	return t.output[n.ID] ||
		slices.ContainsFunc(t.readers[n.ID], func(r reader) bool { return t.position[r.node.ID] != t.position[n.ID] })
}
