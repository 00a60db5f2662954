package expr

import (
	"errors"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
)

// Outputs names the results of a model.
type Outputs map[string]Value

// Function returns the function from the listed inputs and parameters to the outputs, or the
// graph's error. Its Apply adds it to a Gorgonia graph. The graph may go on growing.
func (g *Graph) Function(inputs []Value, outputs ...Value) (*engine.Function, error) {
	var in, out []*ir.Node
	g.build(func() Value {
		in, out = g.nodes(inputs), g.typed(outputs)
		for i, n := range in {
			if n.Op != ir.Input || slices.Index(in, n) < i {
				g.fail("value %d is no input or parameter, or is listed twice", i)
			}
		}
		return Value{}
	})
	return g.finish(in, out)
}

// typed returns the nodes of outputs, with their kinds.
func (g *Graph) typed(outputs []Value) []*ir.Node {
	nodes := g.nodes(outputs)
	for i, out := range outputs {
		switch {
		case out.kind != ir.Real:
			nodes[i] = g.b.Typed(out.n, out.kind)
		case out.n.Kind() != ir.Real: // the result of a call, made real
			nodes[i] = g.b.Stop(out.n)
		}
	}
	return nodes
}

func (g *Graph) finish(inputs, outputs []*ir.Node) (*engine.Function, error) {
	if err := g.Err(); err != nil {
		return nil, err
	}
	if len(outputs) == 0 {
		return nil, errors.New("a function needs at least one output")
	}
	f, err := g.b.Func(inputs, outputs)
	if err != nil {
		return nil, err
	}
	if f, err = f.WithRows(); err != nil {
		return nil, err
	}
	return (*engine.Function)(f), nil
}

// Model returns the model of all the graph's inputs and parameters, which it gives their first
// values on the CPU, or the graph's error.
func (g *Graph) Model(outputs Outputs) (*engine.Model, error) { return g.ModelOn(nil, outputs) }

// ModelOn is Model on any back end. On one that is split by width, no rank ever holds more than its part.
func (g *Graph) ModelOn(on *engine.Backend, outputs Outputs) (*engine.Model, error) {
	names := slices.Sorted(maps.Keys(outputs))
	var in, out []*ir.Node
	var params []engine.Param
	g.build(func() Value {
		for _, name := range names {
			out = append(out, g.typed([]Value{outputs[name]})...)
		}
		for _, p := range g.params {
			param := engine.Param{Name: p.n.Label, Aliases: p.aliases, Frozen: p.frozen}
			if p.next != nil {
				param.Update = "next " + param.Name
				names, out = append(names, param.Update), append(out, p.next)
			}
			in, params = append(in, p.n), append(params, param)
		}
		in = append(in, g.inputs...)
		return Value{}
	})
	f, err := g.finish(in, out)
	if err != nil {
		return nil, err
	}
	splits, err := (*backend.Handle)(on).Team().Splits((*ir.Func)(f), len(params))
	if err != nil {
		return nil, err
	}
	for i, p := range g.params {
		if params[i].Value, err = g.start(p, cpu.OrDefault((*backend.Handle)(on)), splits[i]); err != nil {
			return nil, fmt.Errorf("parameter %s: %w", p.n.Label, err)
		}
	}
	m, err := engine.NewModel(f, names, params...)
	if err == nil && on != nil {
		err = m.To(on)
	}
	return m, err
}

func (g *Graph) start(p *parameter, device backend.Device, split backend.Split) (*engine.Array, error) {
	if err := device.Reserve(int64(split.Held(p.n.Shape)) * int64(g.b.DType().Size())); err != nil {
		return nil, err
	}
	made, err := split.NewArray(device, g.b.DType(), p.n.Shape.At(1)...)
	array := (*engine.Array)(made)
	if err != nil || p.init == nil {
		return array, err
	}
	name := fnv.New64a()
	name.Write([]byte(p.n.Label))
	random := rand.New(rand.NewPCG(g.seed, name.Sum64()))
	return array, array.Fill(func(i int) float64 { return p.init(random, i) })
}

// Arguments returns a new value like each input of f, for a [Graph.Function] that wraps f. They
// take up no names, and are no inputs of a model.
func (g *Graph) Arguments(f *engine.Function) []Value {
	return g.buildAll(len(f.Inputs()), func() (values []Value) {
		if f == nil {
			g.fail("the function is nil")
		}
		for _, n := range g.b.InputsLike((*ir.Func)(f).Inputs(), "") {
			values = append(values, Value{g, n, n.Source().Kind})
		}
		return values
	})
}

// Call applies a function, such as an imported Gorgonia graph, and returns its outputs. The
// arguments decide its varying axes, and the graph its precision.
func (g *Graph) Call(f *engine.Function, args ...Value) []Value {
	return g.buildAll(len(f.Outputs()), func() (values []Value) {
		if len(f.Outputs()) == 0 {
			g.fail("the function is nil or empty")
		}
		inner, nodes := (*ir.Func)(f), g.nodes(args)
		shapes := make([]ir.Shape, len(nodes))
		for i, n := range nodes {
			shapes[i] = n.Shape
		}
		lengths, err := inner.Lengths(shapes)
		if err == nil {
			inner, err = inner.Resize(lengths, g.b.DType())
		}
		if err == nil && inner.Draws() {
			inner, err = inner.WithSubkey(g.stream())
		}
		if err != nil {
			g.fail("%w", err)
		}
		for i, in := range inner.Inputs() {
			if kind := in.Source().Kind; widest(kind, args[i].kind) != kind {
				g.fail("input %s is %v, but was given %v", in.Label, kind, args[i])
			}
		}
		for i, n := range g.b.Call(inner, nodes...) {
			values = append(values, Value{g, n, inner.Outputs()[i].Kind()})
		}
		return values
	})
}

// Include makes a model a part of the graph, and returns the listed outputs for the given inputs.
// Its parameters become the graph's, with a prefix to their names, and start from their present values.
func (g *Graph) Include(prefix string, m *engine.Model, inputs map[string]Value, outputs ...string) []Value {
	return g.buildAll(len(outputs), func() []Value {
		known, params, wanted := maps.Clone(inputs), m.Params(), slices.Clone(outputs)
		if known == nil {
			known = map[string]Value{}
		}
		for _, p := range params {
			known[p.Name] = g.adopt(prefix, p)
			if p.Update != "" {
				wanted = append(wanted, p.Update)
			}
		}
		call := func(m *engine.Model, outputs []string) []Value {
			f, err := m.Function(outputs...)
			if err != nil {
				g.fail("%w", err)
			}
			var args []Value
			for _, name := range f.InputNames() {
				if args = append(args, known[name]); known[name].g == nil {
					g.fail("the model needs the input %q", name)
				}
			}
			return g.Call(f, args...)
		}
		results, training := call(m.Evaluation(), outputs), call(m.Training(), wanted)
		for i := range results {
			if results[i].n != training[i].n {
				results[i] = Select(g.Training(), training[i], results[i])
			}
		}
		for _, p := range params {
			if p.Update != "" {
				g.Track(known[p.Name], func(Value) Value { return training[slices.Index(wanted, p.Update)] })
			}
		}
		return results
	})
}

// adopt adds a copy of another model's parameter.
func (g *Graph) adopt(prefix string, p engine.Param) Value {
	values, err := p.Value.Values()
	if err != nil {
		g.fail("parameter %s: %w", p.Name, err)
	}
	param := g.Param(prefix+p.Name, func(_ *rand.Rand, i int) float64 { return values[i] }, p.Value.Shape()...)
	for _, alias := range p.Aliases {
		g.Alias(param, prefix+alias)
	}
	if p.Frozen {
		g.Freeze(param)
	}
	return param
}
