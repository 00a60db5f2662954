package export

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/violin/violin/engine/onnx/internal/pb"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
)

// graph is an ONNX graph in the making: the model's own, or the body of a loop. Values go by name.
type graph struct {
	*pb.Graph
	*shared
	made map[string]string // the nodes so far, by what they compute
}

// shared is what all of a model's graphs have in common.
type shared struct {
	root    *graph // holds the constants and the lengths, which bodies can see
	dtype   ir.DType
	real    pb.Tensor_Type
	taken   map[string]bool
	sources map[string]source // by the name of a varying axis
	weights []weights
	err     error
}

// source is the axis of an input that shows a varying length.
type source struct {
	input value
	axis  int
}

func newGraph(dtype ir.DType) *graph {
	s := &shared{dtype: dtype, real: pb.Tensor_FLOAT, taken: map[string]bool{}, sources: map[string]source{}}
	if dtype == ir.Float64 {
		s.real = pb.Tensor_DOUBLE
	}
	s.root = s.subgraph("violin")
	return s.root
}

func (s *shared) subgraph(name string) *graph {
	return &graph{&pb.Graph{Name: name}, s, map[string]string{}}
}

func (s *shared) fail(err error) string {
	if s.err == nil {
		s.err = err
	}
	return ""
}

func (s *shared) fresh() string {
	name := fmt.Sprint("_", len(s.taken))
	for s.taken[name] {
		name += "_"
	}
	s.taken[name] = true
	return name
}

// node adds a node, and returns its outputs.
func (g *graph) node(op string, in []string, outputs int, attributes ...*pb.Attribute) []string {
	n := &pb.Node{OpType: op, Input: in, Attribute: attributes}
	for range outputs {
		n.Output = append(n.Output, g.fresh())
	}
	g.Node = append(g.Node, n)
	return n.Output
}

// once returns what build gave the first time that this graph was asked for the key.
func (g *graph) once(key string, build func() string) string {
	if g.made[key] == "" {
		g.made[key] = build()
	}
	return g.made[key]
}

// op applies an op that has no attributes.
func (g *graph) op(op string, in ...string) string {
	return g.once(fmt.Sprintf("%s%q", op, in), func() string { return g.node(op, in, 1)[0] })
}

// with applies an op that has one attribute.
func (g *graph) with(op string, attribute *pb.Attribute, in ...string) string {
	return g.node(op, in, 1, attribute)[0]
}

func intAttribute(name string, value int) *pb.Attribute {
	return &pb.Attribute{Name: name, Type: pb.Attribute_INT, I: new(int64(value))}
}

func intsAttribute(name string, values ...int) *pb.Attribute {
	return &pb.Attribute{Name: name, Type: pb.Attribute_INTS, Ints: wide(values)}
}

func textAttribute(name, text string) *pb.Attribute {
	return &pb.Attribute{Name: name, Type: pb.Attribute_STRING, S: []byte(text)}
}

func wide(values []int) (all []int64) {
	for _, x := range values {
		all = append(all, int64(x))
	}
	return all
}

// constant is a node and no initialiser, so that no importer takes it for a parameter.
func (s *shared) constant(element pb.Tensor_Type, shape []int, data []byte) string {
	t := &pb.Tensor{DataType: element, Dims: wide(shape)}
	build := func() string {
		return s.root.with("Constant", &pb.Attribute{Name: "value", Type: pb.Attribute_TENSOR, T: t})
	}
	if len(data) >= smallTensor {
		s.weights = append(s.weights, weights{t, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data)))})
		return build()
	}
	t.RawData = data
	return s.root.once(fmt.Sprintf("%v %v %x", element, shape, data), build)
}

func (s *shared) reals(shape []int, values []float64) string {
	return s.constant(s.real, shape, backend.Encode(s.dtype, values))
}

func (s *shared) number(x float64) string { return s.reals(nil, []float64{x}) }

func (s *shared) table(shape []int, values ...int64) string {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // fails only for a type of no fixed size
	return s.constant(pb.Tensor_INT64, shape, data)
}

// ints returns a vector of integers.
func (s *shared) ints(values ...int) string { return s.table([]int{len(values)}, wide(values)...) }

// measure notes the varying lengths that an input shows, as [ir.Func.Lengths] finds them.
func (s *shared) measure(input value) {
	for axis, d := range input.shape {
		if names := d.Axes(); len(names) == 1 && s.sources[names[0]].input.name == "" {
			s.sources[names[0]] = source{input, axis}
		}
	}
}

// axis returns the length of a varying axis, as a vector of one integer.
func (s *shared) axis(name string) string {
	from, found := s.sources[name]
	if !found {
		return s.fail(fmt.Errorf("no input shows the length of the axis %q", name))
	}
	g, shown := s.root, from.input.shape[from.axis]
	length := g.op("Gather", g.op("Shape", from.input.name), g.ints(from.axis))
	offset := ir.Lengths{name: 0}.Of(shown)
	if offset != 0 {
		length = g.op("Sub", length, g.length(offset))
	}
	if factor := (ir.Lengths{name: 1}).Of(shown).Minus(offset); factor != 1 {
		length = g.op("Div", length, g.length(factor))
	}
	return length
}

// length returns a vector of one integer.
func (s *shared) length(d ir.Dim) (sum string) {
	if d.Fixed() {
		return s.ints(int(d))
	}
	join := func(op, x, y string) string {
		if x == "" {
			return y
		}
		return s.root.op(op, x, y)
	}
	for factor, axes := range d.Terms() {
		term := ""
		if factor != 1 || len(axes) == 0 {
			term = s.ints(factor)
		}
		for _, name := range axes {
			term = join("Mul", term, s.axis(name))
		}
		sum = join("Add", sum, term)
	}
	return sum
}

// lengths returns a vector of integers.
func (s *shared) lengths(shape ir.Shape) string {
	if !shape.Varies() {
		return s.ints(shape.At(1)...)
	}
	return s.root.once(fmt.Sprintf("lengths%d", []ir.Dim(shape)), func() string {
		parts := make([]string, len(shape))
		for i, d := range shape {
			parts[i] = s.length(d)
		}
		return s.root.with("Concat", intAttribute("axis", 0), parts...)
	})
}

// count returns the integers from 0 to length-1.
func (s *shared) count(length ir.Dim) string {
	return s.root.op("Range", s.table(nil, 0), s.root.reshape(s.length(length)), s.table(nil, 1))
}

func (g *graph) reshape(x string, shape ...ir.Dim) string {
	return g.op("Reshape", x, g.lengths(shape))
}

func (g *graph) expand(x string, shape ...ir.Dim) string { return g.op("Expand", x, g.lengths(shape)) }

func (g *graph) transpose(x string, axes ...int) string {
	return g.with("Transpose", intsAttribute("perm", axes...), x)
}

func (g *graph) cast(x string, to pb.Tensor_Type) string {
	return g.once(fmt.Sprintf("cast %q %v", x, to), func() string { return g.with("Cast", intAttribute("to", int(to)), x) })
}

// cut takes count elements in a range.
func (g *graph) cut(x string, r ir.Range, count ir.Dim) string {
	return g.op("Slice", x, g.length(r.Start), g.length(r.Start.Plus(span(count, r.Step))), g.ints(r.Axis), g.ints(r.Step))
}

// span returns the length from the first to the last of so many elements.
func span(count ir.Dim, step int) ir.Dim { return count.Minus(1).Times(ir.Dim(step)).Plus(1) }

// pad adds zeros along one axis of a value of the given rank.
func (g *graph) pad(x string, rank, axis int, before, after ir.Dim) string {
	none := slices.Repeat(ir.Shape{0}, 2*rank)
	return g.op("Pad", x, g.lengths(none.With(axis, before).With(rank+axis, after)))
}
