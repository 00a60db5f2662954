package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Most work runs as late as it can. A reduction of a large array, such as a bias's gradient, runs as
// early as it can instead: its operand is then in cache, and need not be kept until the update.

// leastHoisted is the fewest elements that are worth a step of their own.
const leastHoisted = 4096

// hoist places c if only reductions of a large array come of it, and reports whether it did.
func (t *timetable) hoist(c *cluster) bool {
	if !t.Strided || !fusable(c.nodes[0]) || t.updatesState(c) {
		return false
	}
	if size := domain(c.nodes[0]); size > -leastRun && size < leastHoisted {
		return false
	}
	var arrays []*ir.Node
	ready := 0
	for _, n := range c.nodes {
		keeps := func(r reader) bool { return t.home[r.node.ID] != c && !r.node.Op.Reduces() } // another reduction will follow c
		if !n.Op.Reduces() && (t.output[n.ID] || slices.ContainsFunc(t.readers[n.ID], keeps)) {
			return false
		}
		for _, o := range t.operands[n.ID] {
			if o.access == Immediate || t.home[o.source.ID] == c {
				continue
			}
			if ready = max(ready, t.actual(t.position[o.source.ID])); o.access == Each && !slices.Contains(arrays, o.source) {
				arrays = append(arrays, o.source)
			}
		}
	}
	if ready == 0 {
		return false
	}
	switch host := t.host(c, arrays, ready); {
	case host > 0:
		t.enter(c, host)
	case !slices.ContainsFunc(t.groups[ready:], func(g *group) bool { return !fusable(g.nodes[0]) && g.nodes[0].Op != ir.AllReduce }):
		return false // it would hardly move, and may share a step where it is
	default:
		t.start(c).follows = ready
	}
	return true
}

// host returns the fused step that c can join and that makes or reads most of its arrays, or 0.
func (t *timetable) host(c *cluster, arrays []*ir.Node, ready int) (best int) {
	shared := make([]int, len(t.groups)+1)
	for _, array := range arrays {
		touching := map[int]bool{t.position[array.ID]: true}
		for _, r := range t.readers[array.ID] {
			touching[t.position[r.node.ID]] = true
		}
		for at := range touching {
			shared[at]++
		}
	}
	shared[0] = 0
	for at := ready; at < len(shared); at++ {
		g := t.groups[at-1]
		if shared[at] <= shared[best] || !fusable(g.nodes[0]) || g.product != nil || t.actual(at) < ready {
			continue
		}
		// A step keeps its speed if it gains no axis, or only rows that are long enough.
		fast := c.cuts.within(g.cuts) || g.cuts.within(c.cuts) && (c.cuts[0] < 0 || c.cuts[0] >= leastRun)
		if fast && domain(g.nodes[0]) == domain(c.nodes[0]) && t.fits(c, at) {
			best = at
		}
	}
	return best
}

// actual returns the position at which a step will run, or just after which if it moves.
func (t *timetable) actual(position int) int {
	if position > 0 && t.groups[position-1].follows > 0 {
		return t.groups[position-1].follows
	}
	return position
}

// moveHoisted puts each step that found no host just after the last one that it reads.
func (t *timetable) moveHoisted() {
	after := make([][]*group, len(t.groups)+1)
	for i, g := range t.groups {
		at := t.actual(i + 1)
		after[at] = append(after[at], g)
	}
	t.groups = slices.Concat(after...)
}
