package importer

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/violin/violin/engine/onnx/internal/pb"
)

const (
	mostSteps = 1 << 19 // nodes, with each call of a function and each turn of a loop written out
	mostDepth = 100     // of calls and subgraphs
)

// scope holds the values of a graph, or of one call of a function.
type scope struct {
	values     map[string]*value
	outer      *scope
	opset      int64
	attributes map[string]*pb.Attribute // of the call
	depth      int
}

func (c *converter) lookup(s *scope, name string) *value {
	for ; s != nil; s = s.outer {
		if v, found := s.values[name]; found {
			return v
		}
	}
	c.fail("no earlier node gives the value %q", name)
	return nil
}

func (c *converter) initialise(s *scope, graph *pb.Graph) {
	for _, t := range graph.Initializer {
		c.at(fmt.Sprintf("initialiser %q", t.Name))
		if s.values[t.Name] != nil {
			c.fail("it stands twice")
		}
		s.values[t.Name] = c.weights.initialiser(t)
	}
}

func (c *converter) run(s *scope, nodes []*pb.Node) {
	if s.depth > mostDepth {
		c.fail("functions and subgraphs nest more than %d deep", mostDepth)
	}
	for _, source := range nodes {
		c.at(fmt.Sprintf("%s %q", source.OpType, cmp.Or(append([]string{source.Name}, source.Output...)...)))
		c.step()
		n := c.node(s, source)
		if f := c.functions[callee(source)]; f != nil {
			n.call(f)
		} else {
			n.convert()
		}
		c.check(c.Err())
		for i, name := range source.Output {
			switch {
			case name == "":
			case i >= len(n.outputs):
				c.fail("its output %d, %q, is not supported", i, name)
			case s.values[name] != nil:
				c.fail("the value %q is given twice", name)
			default:
				s.values[name] = n.outputs[i]
			}
		}
	}
}

func (c *converter) step() {
	if c.steps++; c.steps > mostSteps {
		c.fail("the model has more than %d nodes, with its functions and loops written out", mostSteps)
	}
}

func (c *converter) node(s *scope, source *pb.Node) *node {
	n := &node{converter: c, source: source, scope: s, attributes: map[string]*pb.Attribute{}}
	for i, name := range source.Input {
		var v *value
		if name != "" {
			v = c.weights.restore(use{source, i}, c.lookup(s, name))
		}
		n.inputs = append(n.inputs, v)
	}
	for _, a := range source.Attribute {
		if a.RefAttrName == "" {
			n.attributes[a.Name] = a
		} else if given := s.attributes[a.RefAttrName]; given != nil {
			n.attributes[a.Name] = &pb.Attribute{
				Name: a.Name, Type: given.Type, F: given.F, I: given.I, S: given.S, T: given.T, G: given.G,
				Floats: given.Floats, Ints: given.Ints, Strings: given.Strings,
			}
		}
	}
	return n
}

func (n *node) convert() {
	op := ops[n.source.OpType]
	for _, a := range n.attributes {
		if err := op.accepts(a); err != nil {
			n.fail("its %v is not supported", err)
		}
	}
	op.convert(n)
	singular := slices.Contains(singularOps, n.source.OpType) ||
		!slices.Contains(mixingOps, n.source.OpType) && slices.ContainsFunc(n.inputs, func(v *value) bool { return v != nil && v.singular })
	for _, v := range n.outputs {
		if v.origin == nil && !v.constant() && !slices.Contains(n.inputs, v) {
			v.origin, v.singular = n, singular && isReal(v.typ)
		}
	}
}

// call writes out a function of the file.
func (n *node) call(f *pb.Function) {
	if len(n.inputs) > len(f.Input) {
		n.fail("the function takes %d inputs, not %d", len(f.Input), len(n.inputs))
	}
	s := &scope{values: map[string]*value{}, opset: opsetOf(f.OpsetImport), attributes: n.attributes, depth: n.scope.depth + 1}
	for _, a := range f.AttributeProto {
		s.attributes[a.Name] = cmp.Or(s.attributes[a.Name], a)
	}
	for i, name := range f.Input {
		s.values[name] = n.optional(i)
	}
	place := n.place
	n.run(s, f.Node)
	n.at(place)
	for _, name := range f.Output {
		n.outputs = append(n.outputs, n.lookup(s, name))
	}
}

// subgraph converts the graph in an attribute, for some arguments.
func (n *node) subgraph(name string, args ...*value) (results []*value) {
	graph := n.required(name, pb.Attribute_GRAPH).G
	if graph == nil || len(graph.Input) != len(args) {
		n.fail("its %s must be a graph of %d inputs", name, len(args))
	}
	s := &scope{values: map[string]*value{}, outer: n.scope, opset: n.scope.opset, attributes: n.scope.attributes, depth: n.scope.depth + 1}
	place := n.place
	n.initialise(s, graph)
	for i, port := range graph.Input {
		s.values[port.Name] = args[i]
	}
	n.run(s, graph.Node)
	n.at(place)
	for _, port := range graph.Output {
		results = append(results, n.lookup(s, port.Name))
	}
	return results
}
