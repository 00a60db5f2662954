package spread

import (
	"cmp"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/comm"
)

// Job is a function and how the ranks share it.
type Job struct {
	Func  *ir.Func // which is not symbolic
	Group *comm.Group
	// Inputs and Outputs have a layout for each.
	Inputs, Outputs []Layout
	// Cut, unless it is nil, marks inputs that are given in their whole shape. A rank reads only its part of them.
	Cut []bool
}

// Part returns the function that this rank runs.
func (j Job) Part() (*ir.Func, error) {
	f, err := j.Func.Bare()
	if err != nil {
		return nil, err
	}
	return newPart(analyse(f, j.Inputs, j.Outputs...), &common{group: j.Group}).build(j.Cut, j.Outputs)
}

// common is what a function shares with the bodies of its loops.
type common struct {
	group *comm.Group
	turns int
}

// version is a node in a layout.
type version struct {
	n      *ir.Node
	layout Layout
}

// part builds one rank's function.
type part struct {
	*analysis
	*common
	b      *ir.Builder
	needed map[version]bool
	made   map[version]*ir.Node
	loops  map[*ir.Node][]*ir.Node
	wanted ir.Table[[]Layout] // of each node, in the order that they were asked for
}

func newPart(a *analysis, c *common) *part {
	return &part{
		analysis: a, common: c, b: ir.NewBuilder(a.f.DType()), wanted: ir.NewTable[[]Layout](a.f),
		needed: map[version]bool{}, made: map[version]*ir.Node{}, loops: map[*ir.Node][]*ir.Node{},
	}
}

// source returns what a version is made from: another version of its node, or else its operands in some layouts.
func (p *part) source(v version) (other *Layout, operands []Layout) {
	have := p.have[v.n.ID]
	switch {
	case v.layout == have, v.layout == term: // only zeros are asked to be a term without being one
		return nil, p.takes[v.n.ID]
	case v.layout == whole:
		return &have, nil
	case have == whole && p.drawsInPart(v):
		return nil, []Layout{whole}
	case have == whole && !slices.ContainsFunc(p.takes[v.n.ID], Layout.Split):
		if operands = feeding(v.n, v.layout); operands != nil {
			return nil, operands
		}
	}
	return &whole, nil
}

// drawsInPart reports whether a version is one run of each key's draws.
func (p *part) drawsInPart(v version) bool {
	return v.n.Op == ir.Random && !v.n.Draws() && v.layout.Axis == 1 && v.layout.Repeats == 1 && v.layout.Run.Fixed()
}

// need notes a version, with all that it is made from.
func (p *part) need(v version) {
	if p.needed[v] {
		return
	}
	p.needed[v] = true
	other, operands := p.source(v)
	if other != nil {
		p.need(version{v.n, *other})
	}
	for i, layout := range operands {
		p.need(version{v.n.In[i], layout})
	}
	if v.n.Op == ir.Result {
		p.need(version{v.n.In[0], whole})
	}
	p.wanted[v.n.ID] = append(p.wanted[v.n.ID], v.layout)
}

// build makes each node's versions together, so that the sums come in the order of the function's own nodes.
func (p *part) build(cut []bool, outputs []Layout) (*ir.Func, error) {
	for i, out := range p.f.Outputs() {
		p.need(version{out, outputs[i]})
	}
	var inputs []*ir.Node
	for i, in := range p.f.Inputs() {
		own := version{in, p.have[in.ID]}
		if cut != nil && cut[i] && own.layout.Split() {
			inputs = append(inputs, p.b.InputLike(in, in.Shape))
			p.made[own] = p.slice(inputs[i], own.layout)
		} else {
			inputs = append(inputs, p.b.InputLike(in, own.layout.Local(in.Shape, p.group)))
			p.made[own] = inputs[i]
		}
	}
	p.b.Walk(slices.Concat(p.f.Inputs(), p.f.Nodes()), func(n *ir.Node) {
		for _, layout := range p.wanted[n.ID] {
			if v := (version{n, layout}); p.made[v] == nil && p.b.Err() == nil {
				p.made[v] = p.make(v)
			}
		}
	})
	return p.b.Func(inputs, p.versions(p.f.Outputs(), outputs))
}

func (p *part) versions(nodes []*ir.Node, layouts []Layout) (made []*ir.Node) {
	for i, layout := range layouts {
		made = append(made, p.made[version{nodes[i], layout}])
	}
	return made
}

func (p *part) make(v version) *ir.Node {
	n := v.n
	other, layouts := p.source(v)
	if other != nil {
		return p.convert(p.made[version{n, *other}], n.Shape, *other, v.layout)
	}
	local, in := *n, p.versions(n.In, layouts)
	local.Shape = v.layout.Local(n.Shape, p.group)
	switch {
	case n.Op == ir.Loop:
		p.loops[n] = p.loop(n, in)
		return nil
	case n.Op == ir.Result:
		return p.loops[n.In[0]][n.Index()]
	case p.drawsInPart(v):
		from, _ := p.group.Span(v.layout.Units)
		return p.b.LaterDraws(in[0], n.Skipped()+from*int(v.layout.Run), local.Shape[1])
	case n.Op == ir.ReduceMax && v.layout == whole && layouts[0].Split():
		each := n.Shape.Prepend(ir.Dim(p.group.Size()))
		maxima := p.convert(p.b.Like(&local, in...), each, Along(each, 0, p.group), whole)
		return p.b.Reshape(p.b.ReduceAxes(ir.ReduceMax, maxima, 0), n.Shape)
	}
	return p.b.Like(&local, in...)
}

// convert changes a layout from or to the whole shape. Parts are gathered as a sum of each among zeros.
func (p *part) convert(x *ir.Node, shape ir.Shape, from, to Layout) *ir.Node {
	if to.Split() {
		return p.slice(x, to)
	}
	if from.Split() {
		first, end := p.group.Span(from.Units)
		around := from.Around(shape)
		x = p.b.Pad(p.b.Reshape(x, around.With(1, ir.Dim(end-first))), 1, first, 1, around[1])
	}
	p.turns++
	return p.b.Reshape(p.b.AllReduce(x, ir.Exchange{Group: p.group, Turn: p.turns}), shape)
}

// slice returns this rank's part of a whole value. It cuts an axis of its own: a part that happened to be
// one operand of a concatenation would drop the others, and their sums, on some ranks only.
func (p *part) slice(x *ir.Node, to Layout) *ir.Node {
	first, end := p.group.Span(to.Units)
	apart := slices.Replace(slices.Clone(x.Shape), to.Axis, to.Axis+1, to.Repeats, ir.Dim(to.Units), to.Run)
	return p.b.Reshape(p.b.Slice(p.b.Reshape(x, apart), to.Axis+1, first, 1, end-first), to.Local(x.Shape, p.group))
}

func (p *part) loop(n *ir.Node, operands []*ir.Node) []*ir.Node {
	s, body := n.Scan(), p.bodies[n]
	outputs := make([]Layout, len(s.Body.Outputs()))
	for i := range outputs {
		outputs[i] = body.leaving(s, i)
	}
	local, err := newPart(body, p.common).build(nil, outputs)
	if err = cmp.Or(p.b.Err(), err); err != nil {
		return slices.Repeat([]*ir.Node{p.b.Fail(err)}, len(outputs))
	}
	s.Body = local
	return p.b.Loop(s, operands...)
}
