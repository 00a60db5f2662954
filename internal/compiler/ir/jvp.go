package ir

import (
	"slices"
)

// JVP inlines f on args and returns its outputs and their derivatives along
// the tangents.
func (b *Builder) JVP(f *Func, args, tangents []*Node) (outputs, slopes []*Node) {
	if !b.accepts(f, args) {
		return b.placeholders(len(f.outputs)), b.placeholders(len(f.outputs))
	}
	f = b.withoutTwins(f)
	values, dots := Bind(f, args), Bind(f, tangents)
	type loopResults struct{ values, dots []*Node }
	loops := map[*Node]loopResults{}
	b.Walk(f.nodes, func(n *Node) {
		in, dIn := values.Of(n.In), dots.Of(n.In)
		switch r := &table[n.Op]; {
		case r.family == looping:
			results, dResults := r.loop.forward(b, n.Scan(), in, dIn)
			loops[n] = loopResults{results, dResults}
		case n.Op == Result:
			values[n.ID], dots[n.ID] = loops[n.In[0]].values[n.Index()], loops[n.In[0]].dots[n.Index()]
		default:
			values[n.ID] = b.Like(n, in...)
			if slices.Contains(present(dIn), true) && b.err == nil {
				dots[n.ID] = r.forward(applied{b, n, in, values[n.ID]}, dIn)
			}
		}
	})
	return b.checked(values.Of(f.outputs)), b.checked(dots.Of(f.outputs))
}
