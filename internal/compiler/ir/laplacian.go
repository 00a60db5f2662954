package ir

import (
	"fmt"
	"slices"
)

// maxDirections is the most that float32 can count exactly.
const maxDirections = 1 << 24

// Laplacian inlines f on args and returns its outputs and, for each of their
// elements, the trace of its Hessian in one input.
//
// This is the forward Laplacian (Li et al. 2023), or Taylor mode with its second
// order collapsed (Dangel et al. 2025): each value carries its slopes along all the
// coordinates, and the sum of its curvatures along them. Every op's rule is derived
// from its JVP and its batching rule.
func (b *Builder) Laplacian(f *Func, args []*Node, input int) (outputs, laplacians []*Node) {
	shape := f.inputs[input].Shape
	size := shape.Size()
	if !size.Fixed() || size > maxDirections {
		b.Fail(fmt.Errorf("a Laplacian over shape %v is too large or has no fixed size; take it before Batch", shape))
	}
	if !b.accepts(f, args) {
		return b.placeholders(len(f.outputs)), b.placeholders(len(f.outputs))
	}
	c := collapser{b, size, b.Identity(size)}
	jets := constantJets(args)
	jets[input].slopes = b.Reshape(c.identity, shape.Prepend(size))
	for _, out := range c.call(f, jets) {
		outputs, laplacians = append(outputs, out.value), append(laplacians, out.laplacian)
	}
	return b.checked(outputs), b.checked(laplacians)
}

// Identity returns the identity matrix.
func (b *Builder) Identity(size Dim) *Node {
	return b.Apply(Equal, b.Reshape(b.Iota(size), Shape{size, 1}), b.Reshape(b.Iota(size), Shape{1, size}))
}

// jet is a value with its derivatives. A constant has no slopes.
type jet struct {
	value *Node
	// The Jacobian is scale times slopes, whose leading axis runs over the directions.
	// A chain of pointwise ops then changes only scale, which has no such axis.
	// A nil scale is 1.
	slopes, scale *Node
	laplacian     *Node
}

func constantJets(values []*Node) []jet {
	jets := make([]jet, len(values))
	for i, value := range values {
		jets[i].value = value
	}
	return jets
}

// collapser applies ops to jets.
type collapser struct {
	*Builder
	directions Dim
	identity   *Node
}

func (c collapser) call(f *Func, args []jet) []jet {
	jets, loops := Bind(f, args), map[*Node][]jet{}
	c.Walk(f.nodes, func(n *Node) {
		switch n.Op {
		case Loop:
			loops[n] = c.scan(n.Scan(), jets.Of(n.In))
		case Result:
			jets[n.ID] = loops[n.In[0]][n.Index()]
		default:
			jets[n.ID] = c.apply(n, jets.Of(n.In))
		}
	})
	return jets.Of(f.outputs)
}

func (c collapser) apply(n *Node, in []jet) jet {
	values, laplacians, active := make([]*Node, len(in)), make([]*Node, len(in)), make([]bool, len(in))
	for i, j := range in {
		values[i], laplacians[i], active[i] = j.value, j.laplacian, j.slopes != nil
	}
	out := jet{value: c.Like(n, values...)}
	if !slices.Contains(active, true) {
		return out
	}
	op := c.alone(n)
	slope := c.along(op, active, nil)
	if slope == nil {
		return out
	}
	out.laplacian = c.slope(op, values, laplacians)
	if n.Op.Pointwise() {
		sources, scales := c.bySource(in)
		out.laplacian = c.accumulate(out.laplacian, c.pointwiseCurvature(op, values, sources, scales))
		// An op that selects a tangent drops an infinite one, which a scale of 0 would not.
		if len(sources) == 1 && !slices.ContainsFunc(slope.nodes, func(n *Node) bool { return n.Op == Select }) {
			out.slopes, out.scale = sources[0], c.slope(op, values, scales[0])
			return out
		}
	}
	args := slices.Clone(values)
	for _, j := range Pick(in, active) {
		args = append(args, c.jacobian(j))
	}
	mapped := Marks(len(args), Axes(len(args))[len(in):]...)
	out.slopes = c.withoutIdentity(c.Map(slope, args, mapped, c.directions)[0])
	if curvature := c.along(slope, active, Axes(len(args))[len(in):]); curvature != nil && !n.Op.Pointwise() {
		out.laplacian = c.accumulate(out.laplacian, c.collapse(c.Map(curvature, args, mapped, c.directions)[0]))
	}
	return out
}

// bySource groups the operands of a pointwise op by the slopes that they share. For each
// group it gives every operand's scale, or nil for the operands of other groups.
func (c collapser) bySource(in []jet) (sources []*Node, scales [][]*Node) {
	for i, j := range in {
		if j.slopes == nil {
			continue
		}
		if !slices.Contains(sources, j.slopes) {
			sources, scales = append(sources, j.slopes), append(scales, make([]*Node, len(in)))
		}
		if j.scale == nil {
			j.scale = c.Fill(1, j.value.Shape)
		}
		scales[slices.Index(sources, j.slopes)][i] = j.scale
	}
	return sources, scales
}

// pointwiseCurvature sums over the directions before it multiplies by the op's second
// derivatives. Slopes that a whole batch shares, as a first layer's, are so summed once.
func (c collapser) pointwiseCurvature(op *Func, values, sources []*Node, scales [][]*Node) (sum *Node) {
	for i, u := range scales {
		slope := c.along(op, present(u), nil)
		for j := 0; j <= i && slope != nil; j++ {
			args := slices.Concat(values, Pick(u, present(u)))
			second := c.slope(slope, args, slices.Concat(scales[j], make([]*Node, len(args)-len(values))))
			if second == nil {
				continue
			}
			if j < i { // the pair occurs in both orders
				second = c.Scale(2, second)
			}
			sum = c.accumulate(sum, c.Mul(second, c.collapse(c.Mul(sources[i], sources[j]))))
		}
	}
	return sum
}

// alone returns the op of n as a function of its operands.
func (c collapser) alone(n *Node) *Func {
	inner := NewBuilder(c.dtype)
	in := inner.InputsLike(n.In, "")
	return c.finish(inner, in, inner.Like(n, in...))
}

// along returns the slope of f as its marked inputs move, or nil if that is zero. Their
// tangents are the listed inputs of f, or else new inputs that follow the others.
func (c collapser) along(f *Func, marked []bool, tangents []int) *Func {
	if f == nil {
		return nil
	}
	inner := NewBuilder(c.dtype)
	in := inner.InputsLike(f.inputs, "")
	marked = slices.Concat(marked, make([]bool, len(in)-len(marked)))
	all, dots := in, Pick(in, Marks(len(in), tangents...))
	if tangents == nil {
		dots = inner.InputsLike(Pick(in, marked), "d")
		all = slices.Concat(in, dots)
	}
	_, slopes := inner.JVP(f, in, Spread(dots, marked))
	return c.finish(inner, all, slopes[0])
}

// finish returns the function that inner holds, or nil if its output is zero or it failed.
func (c collapser) finish(inner *Builder, inputs []*Node, output *Node) *Func {
	if output == nil {
		return nil
	}
	f, err := inner.Func(inputs, []*Node{output})
	if err != nil {
		c.Fail(err)
	}
	return f
}

func (c collapser) slope(f *Func, args, tangents []*Node) *Node {
	_, slopes := c.JVP(f, args, tangents)
	return slopes[0]
}

// jacobian multiplies out the slopes of j, which are zeros for a constant.
func (c collapser) jacobian(j jet) *Node {
	if j.scale != nil {
		return c.Mul(j.scale, j.slopes)
	}
	return c.OrZero(j.slopes, j.value.Shape.Prepend(c.directions))
}

// collapse sums over the directions.
func (c collapser) collapse(x *Node) *Node {
	if c.err != nil {
		return x
	}
	return c.Reshape(c.ReduceAxes(Sum, x, 0), x.Shape[1:])
}

// withoutIdentity drops a product with the input's own Jacobian, which would cost
// the square of the dimension for each unit of the first layer.
func (c collapser) withoutIdentity(slopes *Node) *Node {
	product := slopes.Storage()
	if product.Op != MatMul || product.In[0] != c.identity {
		return slopes
	}
	factor := product.In[1]
	if product.Transposes().B {
		factor = c.Transpose(factor, 1, 0)
	}
	return c.Reshape(factor, slopes.Shape)
}

// scan runs one loop, in which each value that moves is followed by its Jacobian and its Laplacian.
func (c collapser) scan(s *Scan, operands []jet) []jet {
	active := make([]bool, len(operands))
	for i, j := range operands {
		active[i] = j.slopes != nil
	}
	active, activeOut := s.closure(active)
	inner := collapser{Builder: NewBuilder(c.dtype), directions: c.directions}
	in := constantJets(inner.InputsLike(s.Body.inputs, ""))
	var inputs, args, outputs []*Node
	for i, j := range operands {
		if shape := in[i].value.Shape; active[i] {
			in[i].slopes, in[i].laplacian = inner.Input("slopes", shape.Prepend(c.directions)), inner.Input("laplacian", shape)
		}
		inputs = append(inputs, inner.unpack(in[i], active[i], false)...)
		args = append(args, c.unpack(j, active[i], s.IsSequence(i))...)
	}
	out := inner.call(s.Body, in)
	if inner.err != nil {
		c.Fail(inner.err)
		return nil
	}
	for i, j := range out {
		outputs = append(outputs, inner.unpack(j, activeOut[i], false)...)
	}
	activeCarries, activeSequences, _ := sections(s, active)
	woven := *s
	woven.Carries, woven.Sequences = s.Carries+2*countTrue(activeCarries), s.Sequences+2*countTrue(activeSequences)
	results := c.runBody(woven, inner.Builder, inputs, outputs, args)
	for i := 0; i < len(out) && c.err == nil; i++ {
		if out[i], results = (jet{value: results[0]}), results[1:]; activeOut[i] {
			out[i].slopes, out[i].laplacian, results = c.stepsFirst(results[0], i >= s.Carries), results[1], results[2:]
		}
	}
	return out
}

// unpack lists the arrays that stand for j in a loop.
func (c collapser) unpack(j jet, active, stacked bool) []*Node {
	if !active {
		return []*Node{j.value}
	}
	return []*Node{j.value, c.stepsFirst(c.jacobian(j), stacked), c.OrZero(j.laplacian, j.value.Shape)}
}

// stepsFirst exchanges the axes of the directions and the steps, if the slopes have both.
func (c collapser) stepsFirst(slopes *Node, stacked bool) *Node {
	if !stacked || c.err != nil {
		return slopes
	}
	return c.Transpose(slopes, swapped(len(slopes.Shape), 0)...)
}
