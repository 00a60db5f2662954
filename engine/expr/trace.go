package expr

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// traced is a part of the graph as a function. That takes the stand-ins and then the captured
// values. It gives the results, and then the next value of each statistic that it updates.
type traced struct {
	*ir.Func
	g        *Graph
	captured []*ir.Node
	results  []Value
	updated  []*parameter
}

// standIn returns an argument for a function that is to be traced.
func (g *Graph) standIn(shape ir.Shape, kind ir.Kind) Value {
	return Value{g, g.b.Input("an argument of the function at "+g.b.Label, shape), kind}
}

// trace runs body, and extracts what follows from the stand-ins. Whatever else body makes is
// computed once, outside, unless it passes the test.
func (g *Graph) trace(standIns []Value, inside func(*ir.Node) bool, body func(args []Value) []Value) traced {
	mark, before := g.b.Mark(), map[*parameter]*ir.Node{}
	for _, p := range g.params {
		before[p] = p.next
	}
	t := traced{g: g, results: body(slices.Clone(standIns))}
	outputs := g.nodes(t.results)
	for _, p := range g.params {
		if p.next != before[p] && p.next != p.n {
			t.updated, outputs = append(t.updated, p), append(outputs, p.next)
		}
	}
	t.Func, t.captured = g.b.Extract(g.nodes(standIns), outputs, func(n *ir.Node) bool { return n.ID > mark && inside(n) })
	if t.Func == nil {
		g.fail("the function cannot be traced")
	}
	return t
}

func nothing(*ir.Node) bool    { return false }
func everything(*ir.Node) bool { return true }

// traceOne is trace for a function of one real value.
func (x Value) traceOne(shape ir.Shape, f func(Value) Value) traced {
	if f == nil || x.kind != ir.Real {
		x.g.fail("a derivative needs a function and real numbers to take it in, not %v", x)
	}
	return x.g.trace([]Value{x.g.standIn(shape, ir.Real)}, nothing, func(args []Value) []Value { return []Value{f(args[0])} })
}

// arguments returns those of the traced function.
func (t traced) arguments(given ...*ir.Node) []*ir.Node { return slices.Concat(given, t.captured) }

// values takes the outputs of one call of the function.
func (t traced) values(outputs []*ir.Node) (values []Value) {
	for i, p := range t.updated {
		p.next = outputs[len(t.results)+i]
	}
	for i, result := range t.results {
		values = append(values, Value{t.g, outputs[i], result.kind})
	}
	return values
}

// repeated prepares the function to run so many times, each with random values of its own. Their
// keys, if it needs any, are a further argument at the given place.
func (t *traced) repeated(count ir.Dim, place int) (keys []*ir.Node) {
	if len(t.updated) > 0 {
		t.g.fail("the statistic %s cannot be updated inside Scan or Map; there a BatchNorm needs Scope.Evaluating", t.updated[0].n.Label)
	}
	if !t.Draws() {
		return nil
	}
	var err error
	if t.Func, err = t.SubkeyedAt(place); err != nil {
		t.g.fail("%w", err)
	}
	return []*ir.Node{t.g.b.Subkeys(count)}
}

// slices returns stand-ins for the values' slices along their first or last axis, and its length.
func (g *Graph) slices(values []Value, last bool) (standIns []Value, count ir.Dim) {
	for i, x := range values {
		shape, axis, which := g.own(x).n.Shape, 0, "first"
		if last {
			axis, which = len(shape)-1, "last"
		}
		if len(shape) == 0 || i > 0 && shape[axis] != count {
			g.fail("shapes %v and %v must share a %s axis to run along", values[0].n.Shape, shape, which)
		}
		standIns, count = append(standIns, g.standIn(slices.Concat(shape[:axis], shape[axis+1:]), x.kind)), shape[axis]
	}
	return standIns, count
}

// Scan runs step along the first axis of the sequences, as one compiled loop. A step takes the
// carries and a slice of each sequence, and gives the next carries and any outputs. Scan returns
// the last carries, and each output stacked along a new first axis. The step may use any other
// value of the graph.
func Scan(step func(carries, slices []Value) (next, outputs []Value), carries []Value, sequence Value, more ...Value) (last, stacked []Value) {
	sequences, outputs := append([]Value{sequence}, more...), 0
	g := graphOf(slices.Concat(sequences, carries)...)
	all := g.buildAll(0, func() []Value {
		if step == nil {
			g.fail("the step is nil")
		}
		var standIns []Value
		for _, carry := range carries {
			standIns = append(standIns, g.standIn(g.own(carry).n.Shape, carry.kind))
		}
		parts, count := g.slices(sequences, false)
		n := len(carries)
		t := g.trace(append(standIns, parts...), (*ir.Node).Draws, func(args []Value) []Value {
			next, others := step(args[:n:n], args[n:])
			if outputs = len(others); len(next) != n {
				g.fail("the step takes %d carries, but gives %d", n, len(next))
			}
			for i, carry := range carries {
				if !g.own(next[i]).n.Shape.Equal(carry.n.Shape) || widest(carry.kind, next[i].kind) != carry.kind {
					g.fail("carry %d enters a step as %v, but leaves as %v", i, carry, next[i])
				}
			}
			return slices.Concat(next, others)
		})
		keys := t.repeated(count, n)
		scan := &ir.Scan{Body: t.Func, Count: count, Carries: n, Sequences: len(keys) + len(sequences)}
		return t.values(g.b.Loop(scan, t.arguments(slices.Concat(g.nodes(carries), keys, g.nodes(sequences))...)...))
	})
	if g.Err() != nil {
		all = g.placeholders(len(carries) + outputs)
	}
	return all[:len(carries):len(carries)], all[len(carries):]
}

// placeholders returns at least so many values, for results whose number an error may have left unknown.
// A caller can then index them, and come to the error.
func (g *Graph) placeholders(count int) []Value {
	const spare = 64
	return slices.Repeat([]Value{{g: g}}, count+spare)
}

// Map applies f to each slice of the values along their first axis, all at once, and stacks the results.
func Map(f func(slices ...Value) Value, first Value, more ...Value) Value {
	return mapAlong(f, append([]Value{first}, more...), false)
}

// MapLast is Map along the last axis, of the values and of the result. That is faster for
// slices of a few numbers, since the axis then fills the processor's vectors.
func MapLast(f func(slices ...Value) Value, first Value, more ...Value) Value {
	return mapAlong(f, append([]Value{first}, more...), true)
}

func mapAlong(f func(slices ...Value) Value, values []Value, last bool) Value {
	g := graphOf(values...)
	return g.build(func() Value {
		if f == nil {
			g.fail("the function is nil")
		}
		standIns, count := g.slices(values, last)
		t := g.trace(standIns, (*ir.Node).Draws, func(args []Value) []Value { return []Value{f(args...)} })
		mapped := append(t.repeated(count, 0), g.nodes(values)...)
		args, over := t.arguments(mapped...), g.b.Map
		if last {
			over = g.b.MapColumns
		}
		return t.values(over(t.Func, args, ir.Marks(len(args), ir.Axes(len(mapped))...), count))[0]
	})
}

// Checkpoint returns f(x), and has a gradient compute f again in place of keeping its values.
// That saves their memory, for one more forward pass. Random values are the same both times.
func Checkpoint(f func(Value) Value, x Value) Value {
	g := x.g
	return g.build(func() Value {
		if f == nil {
			g.fail("the function is nil")
		}
		t := g.trace(nil, everything, func([]Value) []Value { return []Value{f(g.own(x))} })
		// The reverse pass of a loop keeps only what enters each step, and this one has one step.
		outputs := g.b.Loop(&ir.Scan{Body: t.Func, Count: 1}, t.captured...)
		for i, out := range t.Outputs() {
			outputs[i] = g.b.Reshape(outputs[i], out.Shape)
		}
		return t.values(outputs)[0]
	})
}
