package export

import (
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/engine/onnx/internal/pb"
	"github.com/violin/violin/internal/compiler/ir"
)

// value is a node as the graph holds it. Its shape broadcasts to the node's, and is expanded only where an op needs that.
type value struct {
	name  string
	shape ir.Shape
}

// body translates the nodes of one function, each when it is first needed.
type body struct {
	*graph
	values ir.Table[value]
	loops  map[*ir.Node][]string
}

// call adds f to the graph, and returns its outputs.
func (g *graph) call(f *ir.Func, args []value) []string {
	return body{g, ir.Bind(f, args), map[*ir.Node][]string{}}.whole(f.Outputs())
}

func (b body) value(n *ir.Node) value {
	if b.values[n.ID].name == "" && b.err == nil {
		b.values[n.ID] = b.translate(n)
	}
	return b.values[n.ID]
}

// whole returns the nodes in their own shapes.
func (b body) whole(nodes []*ir.Node) (names []string) {
	for _, n := range nodes {
		v := b.value(n)
		if !v.shape.Equal(n.Shape) {
			v.name = b.expand(v.name, n.Shape...)
		}
		names = append(names, v.name)
	}
	return names
}

func (b body) translate(n *ir.Node) value {
	switch {
	case n.Op == ir.Fill:
		return value{name: b.number(n.Value())}
	case n.Op == ir.Broadcast, n.Op == ir.Stop, n.Op == ir.Custom, n.Op == ir.AllReduce && n.Exchange().Group == nil:
		return b.value(n.In[0])
	case n.Op == ir.Result:
		if b.loops[n.In[0]] == nil {
			b.loops[n.In[0]] = b.loop(n.In[0])
		}
		return value{b.loops[n.In[0]][n.Index()], n.Shape}
	case n.Op.Pointwise():
		var result value
		var operands [3]string
		for i, in := range n.In {
			operands[i] = b.value(in).name
			result.shape, _ = ir.Union(result.shape, b.value(in).shape) // they all broadcast to the node's shape
		}
		result.name = b.pointwise(n.Op, operands[0], operands[1], operands[2])
		return result
	}
	return value{b.apply(n, b.whole(n.In)), n.Shape}
}

// apply translates an op that takes its operands whole.
func (g *graph) apply(n *ir.Node, in []string) string {
	switch n.Op {
	case ir.Const:
		return g.reals(n.Shape.At(1), n.Data())
	case ir.Iota:
		return g.cast(g.count(n.Shape[0]), g.real)
	case ir.Reshape:
		return g.reshape(in[0], n.Shape...)
	case ir.Transpose:
		return g.transpose(in[0], n.Perm()...)
	case ir.Slice:
		return g.cut(in[0], n.Range(), n.Shape[n.Range().Axis])
	case ir.Pad:
		return g.place(n, in[0])
	case ir.Concat:
		return g.with("Concat", intAttribute("axis", n.Range().Axis), in...)
	case ir.Sum, ir.ReduceMax:
		return g.reduce(n, in[0])
	case ir.MatMul:
		return g.products(n, in)
	case ir.Threshold:
		return g.threshold(n, in[0])
	case ir.Gather, ir.Scatter:
		return g.indexed(n, in[0], in[1])
	case ir.Conv, ir.ConvImage, ir.ConvFilter:
		return g.convolve(n, in)
	case ir.ArgMax:
		return g.argMax(n, in[0])
	case ir.Factor, ir.Solve, ir.Invert, ir.Factored:
		return g.fail(fmt.Errorf("node %s: ONNX has no factorisations or solves, so %s cannot be exported", n.Label, n.Describe()))
	case ir.Random:
		return g.random(n, in[0])
	}
	return g.fail(fmt.Errorf("ONNX has nothing for the op %v", n.Op))
}

// place gives each element step-1 zeros to follow it, and then pads the whole.
func (g *graph) place(n *ir.Node, x string) string {
	r, shape := n.Range(), n.In[0].Shape
	length := span(shape[r.Axis], r.Step)
	if r.Step > 1 {
		x = g.pad(g.op("Unsqueeze", x, g.ints(r.Axis+1)), len(shape)+1, r.Axis+1, 0, ir.Dim(r.Step-1))
		x = g.cut(g.reshape(x, shape.With(r.Axis, shape[r.Axis].Times(ir.Dim(r.Step)))...), ir.Range{Axis: r.Axis, Step: 1}, length)
	}
	return g.pad(x, len(shape), r.Axis, r.Start, n.Shape[r.Axis].Minus(r.Start).Minus(length))
}

func (g *graph) reduce(n *ir.Node, x string) string {
	axes := slices.DeleteFunc(ir.Axes(len(n.Shape)), func(axis int) bool { return n.Shape[axis] != 1 })
	if n.Op == ir.Sum {
		return g.op("ReduceSum", x, g.ints(axes...))
	}
	return g.greatest(x, axes...)
}

// greatest is ReduceMax with the NaN that a runtime may skip.
func (g *graph) greatest(x string, axes ...int) string {
	return g.where(g.anyNaN(x, axes...), g.number(math.NaN()), g.op("ReduceMax", x, g.ints(axes...)))
}

func (g *graph) anyNaN(x string, axes ...int) string {
	return g.cast(g.op("ReduceMax", g.cast(g.op("IsNaN", x), pb.Tensor_FLOAT), g.ints(axes...)), pb.Tensor_BOOL)
}

func (g *graph) products(n *ir.Node, in []string) (sum string) {
	for pair := range slices.Chunk(in, 2) {
		product := g.product(pair[0], pair[1], len(n.Shape), n.Transposes())
		if sum != "" {
			product = g.op("Add", sum, product)
		}
		sum = product
	}
	return sum
}

// product avoids MatMul in float64, since ONNX Runtime fuses that with its neighbours into an op that it has only in float32.
func (g *graph) product(x, y string, rank int, t ir.Transposes) string {
	switch flag := map[bool]int{true: 1}; {
	case rank == 2:
		return g.node("Gemm", []string{x, y}, 1, intAttribute("transA", flag[t.A]), intAttribute("transB", flag[t.B]))[0]
	case g.dtype == ir.Float64:
		left, right := [...]string{"ij", "ji"}[flag[t.A]], [...]string{"jk", "kj"}[flag[t.B]]
		// ONNX infers the leading lengths from the first operand, and only x may be broadcast.
		return g.with("Einsum", textAttribute("equation", "..."+right+",..."+left+"->...ik"), y, x)
	}
	factor := func(x string, transposed bool) string {
		if transposed {
			return g.transpose(x, append(ir.Axes(rank-2), rank-1, rank-2)...)
		}
		return x
	}
	return g.op("MatMul", factor(x, t.A), factor(y, t.B))
}

// threshold is the greatest (sum of the j largest magnitudes - radius) / j, or 0.
func (g *graph) threshold(n *ir.Node, x string) string {
	width := n.In[0].Shape[1]
	sums := g.op("CumSum", g.node("TopK", []string{g.op("Abs", x), g.length(width)}, 2)[0], g.table(nil, 1))
	levels := g.op("Div", g.shift(-n.Value(), sums), g.shift(1, g.cast(g.count(width), g.real)))
	return g.op("Max", g.greatest(levels, 1), g.number(0))
}

func (g *graph) indexed(n *ir.Node, x, indices string) string {
	list, length := n.In[1].Shape, n.In[0].Shape[1]
	if n.Op == ir.Scatter {
		length = n.Shape[1]
	}
	// ONNX counts a negative index from the end. Ours is an error, so it is moved out of range.
	valid := g.op("Equal", indices, g.op("Abs", g.op("Floor", indices)))
	indices = g.where(valid, g.cast(indices, pb.Tensor_INT64), g.length(length))
	axis := intAttribute("axis", 1)
	if n.Op == ir.Gather && list[0] == 1 {
		return g.with("Gather", axis, x, g.reshape(indices, list[1]))
	}
	indices = g.expand(g.reshape(indices, list.Append(1)...), n.Shape.With(1, list[1])...)
	if n.Op == ir.Gather {
		return g.with("GatherElements", axis, x, indices)
	}
	return g.node("ScatterElements", []string{g.expand(g.number(0), n.Shape...), indices, x}, 1, axis, textAttribute("reduction", "add"))[0]
}

// loop is a Scan, whose body reads the fixed operands from the graph around it.
func (b body) loop(n *ir.Node) []string {
	s, inner := n.Scan(), b.subgraph("step")
	moving := s.Carries + s.Sequences
	operands, args := b.whole(n.In[:moving]), make([]value, len(n.In))
	for i, in := range s.Body.Inputs() {
		if i >= moving {
			args[i] = b.value(n.In[i])
			continue
		}
		args[i] = value{b.fresh(), in.Shape}
		inner.Input = append(inner.Input, describe(args[i].name, b.real, in.Shape))
	}
	if s.Sequences == 0 { // a Scan takes its length from a sequence
		operands, inner.Input = append(operands, b.count(s.Count)), append(inner.Input, describe(b.fresh(), pb.Tensor_INT64, nil))
	}
	for i, result := range inner.call(s.Body, args) {
		inner.Output = append(inner.Output, describe(inner.node("Identity", []string{result}, 1)[0], b.real, s.Body.Outputs()[i].Shape))
	}
	sequences, stacks := len(operands)-s.Carries, len(inner.Output)-s.Carries
	attributes := []*pb.Attribute{{Name: "body", Type: pb.Attribute_GRAPH, G: inner.Graph}, intAttribute("num_scan_inputs", sequences)}
	if s.Reverse {
		attributes = append(attributes, intsAttribute("scan_input_directions", slices.Repeat([]int{1}, sequences)...))
	}
	if s.Reverse && stacks > 0 {
		attributes = append(attributes, intsAttribute("scan_output_directions", slices.Repeat([]int{1}, stacks)...))
	}
	return b.node("Scan", operands, len(inner.Output), attributes...)
}

// random is [ir.Seed] and [ir.Uniform], in integers that wrap around.
func (g *graph) random(n *ir.Node, keys string) string {
	word := func(x uint64) string { return g.table(nil, int64(x)) }
	shifted := func(z string, bits uint64) string {
		unsigned := g.with("BitShift", textAttribute("direction", "RIGHT"), g.cast(z, pb.Tensor_UINT64), g.cast(word(bits), pb.Tensor_UINT64))
		return g.cast(unsigned, pb.Tensor_INT64)
	}
	mix := func(z string) string {
		z = g.op("Mul", g.op("BitwiseXor", z, shifted(z, ir.RandomShift1)), word(ir.RandomFactor1))
		z = g.op("Mul", g.op("BitwiseXor", z, shifted(z, ir.RandomShift2)), word(ir.RandomFactor2))
		return g.op("BitwiseXor", z, shifted(z, ir.RandomShift3))
	}
	words := n.In[0].Shape[1]
	if !words.Fixed() {
		return g.fail(fmt.Errorf("the key of %s has a varying length", n.Label))
	}
	seed := word(0)
	for i := range words {
		part := g.cut(g.cast(keys, pb.Tensor_INT64), ir.Range{Axis: 1, Start: i, Step: 1}, 1)
		seed = mix(g.op("Add", g.op("Add", seed, word(ir.RandomIncrement)), part))
	}
	steps := g.op("Mul", g.op("Add", g.count(n.Shape[1]), word(1)), word(ir.RandomIncrement))
	bits := g.cast(shifted(mix(g.op("Add", seed, steps)), 64-ir.RandomBits), g.real)
	return g.scale(1.0/(1<<ir.RandomBits), g.shift(0.5, bits))
}
