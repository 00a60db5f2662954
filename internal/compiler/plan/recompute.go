package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// maxRecomputed bounds the depth of what a step computes again.
const maxRecomputed = 4

// recompute has each fused step compute again the cheap values of earlier steps
// that follow from arrays which it reads anyway, and from small ones. That saves storing and
// loading them. It then knows which values must be stored, and drops the rest.
func (t *timetable) recompute() {
	t.stored = slices.Clone(t.output)
	for _, g := range slices.Backward(t.groups) {
		if fusable(g.nodes[0]) {
			t.rebuild(g)
		}
		if g.product != nil {
			t.need(g.product, nil)
		}
		members := map[*ir.Node]bool{}
		for _, n := range g.nodes {
			t.need(n, members)
			members[n] = true
		}
	}
	t.groups = slices.DeleteFunc(t.groups, func(g *group) bool { return len(g.nodes) == 0 })
}

// need marks as stored what n reads from outside its step.
func (t *timetable) need(n *ir.Node, members map[*ir.Node]bool) {
	for _, o := range t.operands[n.ID] {
		if !o.inline() || !members[o.source] {
			t.stored[o.source.ID] = true
		}
	}
}

// cheapOps take about one instruction, which is less than a store and a load.
var cheapOps = []ir.Op{ir.Add, ir.Sub, ir.Mul, ir.Neg, ir.Abs, ir.Less, ir.LessEqual, ir.Select}

func cheap(o operand) bool { return o.inline() && slices.Contains(cheapOps, o.source.Op) }

// readRoots adds to read each array from which two or more of the wanted values would
// follow, as the masks of a piecewise function do from its argument.
func (t *timetable) readRoots(wanted []operand, read map[operand]bool, follows func(operand, int) bool) {
	missing := func() (count int) {
		for _, o := range wanted {
			if !follows(o, 0) {
				count++
			}
		}
		return count
	}
	var try func(root operand, depth int)
	try = func(root operand, depth int) {
		if !root.inline() || follows(root, 0) {
			return
		}
		before := missing()
		if read[root] = true; missing() <= before-2 {
			return
		}
		if read[root] = false; cheap(root) && depth < maxRecomputed {
			for _, o := range t.operands[root.source.ID] {
				try(o, depth+1)
			}
		}
	}
	for _, o := range wanted {
		try(o, 0)
	}
}

// rebuild lists the nodes that the results of g need, operands first.
func (t *timetable) rebuild(g *group) {
	own, read := map[*ir.Node]bool{}, map[operand]bool{}
	for _, n := range g.nodes {
		own[n] = true
		for _, o := range t.operands[n.ID] {
			read[o] = !cheap(o)
		}
	}
	var follows func(o operand, depth int) bool
	follows = func(o operand, depth int) bool {
		if o.access == Immediate || read[o] || t.Strided && o.view.repeats() {
			return true
		}
		if !cheap(o) || depth == maxRecomputed {
			return false
		}
		_, needs := t.operandsOf(o.source)
		return needs.within(g.cuts) &&
			!slices.ContainsFunc(t.operands[o.source.ID], func(o operand) bool { return !follows(o, depth+1) })
	}
	var wanted []operand
	for _, n := range g.nodes {
		for _, o := range t.operands[n.ID] {
			if cheap(o) && !own[o.source] && !t.output[o.source.ID] && !slices.Contains(wanted, o) {
				wanted = append(wanted, o)
			}
		}
	}
	t.readRoots(wanted, read, follows)
	var order []*ir.Node
	listed := map[*ir.Node]bool{}
	var visit func(n *ir.Node)
	visit = func(n *ir.Node) {
		listed[n] = true
		for _, o := range t.operands[n.ID] {
			roomy := len(order)+len(g.nodes) < 2*maxFused
			if o.inline() && !listed[o.source] && (own[o.source] || roomy && cheap(o) && !read[o] && !t.output[o.source.ID] && follows(o, 0)) {
				visit(o.source)
			}
		}
		order = append(order, n)
	}
	for _, n := range g.nodes {
		if t.stored[n.ID] && !listed[n] {
			visit(n)
		}
	}
	g.nodes, g.own = order, own
}
