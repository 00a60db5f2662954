package importer

import (
	"slices"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

func constant(n *node) {
	if len(n.attributes) != 1 {
		n.fail("it must have one value")
	}
	for name, a := range n.attributes {
		t := a.T
		switch name {
		case "value_int":
			t = &pb.Tensor{DataType: pb.Tensor_INT64, Int64Data: []int64{n.attribute(name, pb.Attribute_INT).GetI()}}
		case "value_ints":
			t = &pb.Tensor{DataType: pb.Tensor_INT64, Int64Data: a.Ints, Dims: []int64{int64(len(a.Ints))}}
		case "value_float":
			t = &pb.Tensor{DataType: pb.Tensor_FLOAT, FloatData: []float32{n.attribute(name, pb.Attribute_FLOAT).GetF()}}
		case "value_floats":
			t = &pb.Tensor{DataType: pb.Tensor_FLOAT, FloatData: a.Floats, Dims: []int64{int64(len(a.Floats))}}
		}
		n.give(n.stored(t))
	}
}

func constantOfShape(n *node) {
	filler := host(pb.Tensor_FLOAT, nil, number{})
	if a := n.attribute("value", pb.Attribute_TENSOR); a != nil {
		filler = n.reshape(n.stored(a.T), nil)
	}
	n.give(n.broadcast(filler, n.checkShape(n.lengthsIn(0))))
}

func identity(n *node) {
	if !n.has(0) {
		n.fail("it has no input")
	}
	n.give(n.weights.duplicate(n))
}

func shapeOf(n *node) {
	shape := n.in(0).shape
	bound := func(name string, otherwise int) int {
		at := n.int(name, otherwise)
		if at < 0 {
			at += len(shape)
		}
		return min(max(at, 0), len(shape))
	}
	start := bound("start", 0)
	n.give(hostLengths(shape[start:max(start, bound("end", len(shape)))]...))
}

func sizeOf(n *node) { n.give(host(pb.Tensor_INT64, nil, lengthNumber(n.product(n.in(0).shape)))) }

func reshape(n *node) {
	v, shape := n.in(0), n.lengthsIn(1)
	for axis, length := range shape {
		if length == 0 && !n.flag("allowzero") {
			shape[axis] = v.shape[n.axis(axis, v.rank())]
		}
	}
	if at := slices.Index(shape, -1); at >= 0 {
		all, others := n.product(v.shape), n.product(n.checkShape(with(shape, at)))
		if others == 0 {
			n.fail("a shape cannot have both 0 and -1")
		}
		shape[at] = n.Over(all, others)
	}
	n.give(n.reshape(v, shape))
}

func flatten(n *node) {
	v, axis := n.in(0), n.int("axis", 1)
	if axis != v.rank() {
		axis = n.axis(axis, v.rank())
	}
	n.give(n.reshape(v, []int{n.product(v.shape[:axis]), n.product(v.shape[axis:])}))
}

func squeeze(n *node) {
	v, listed := n.in(0), n.listedAxes(1)
	axes, shape := n.axes(listed, v.rank()), []int{}
	for axis, length := range v.shape {
		switch {
		case !slices.Contains(axes, axis) || len(listed) == 0 && length != 1 && n.AtLeast(length, 2) || length == 0 && len(listed) == 0:
			shape = append(shape, length)
		case length != 1 && len(listed) == 0:
			n.fail("with no axes given, its result's rank depends on a varying length; name the axes to squeeze")
		case length != 1:
			n.fail("axis %d cannot be dropped, since its length need not be 1", axis)
		}
	}
	n.give(n.reshape(v, shape))
}

func unsqueeze(n *node) {
	v, listed := n.in(0), n.listedAxes(1)
	shape := slices.Clone(v.shape)
	if len(listed) > 0 {
		for _, axis := range slices.Sorted(slices.Values(n.axes(listed, len(n.checkShape(ones(v.rank()+len(listed))))))) {
			shape = slices.Insert(shape, axis, 1)
		}
	}
	n.give(n.reshape(v, shape))
}

func transpose(n *node) {
	order := n.ints("perm")
	if order == nil {
		order = span(0, n.in(0).rank())
		slices.Reverse(order)
	}
	n.give(n.permute(n.in(0), order))
}

func expand(n *node) {
	n.give(n.broadcast(n.in(0), n.union(n.in(0).shape, n.checkShape(n.lengthsIn(1)))))
}

func tile(n *node) {
	v, repeats := n.in(0), n.checkShape(n.lengthsIn(1))
	if len(repeats) != v.rank() {
		n.fail("it has %d repeats for %d axes", len(repeats), v.rank())
	}
	for axis, count := range repeats {
		if shape := v.shape; count != 1 {
			v = n.reshape(n.broadcast(n.unsqueeze(v, axis), with(shape, axis, count, shape[axis])), with(shape, axis, n.Times(count, shape[axis])))
		}
	}
	n.give(v)
}

func concat(n *node) {
	var parts []*value
	for i := range max(len(n.inputs), 1) {
		// PyTorch lets a vector of no elements join tensors of any rank.
		if !slices.Equal(n.in(i).shape, []int{0}) || i == len(n.inputs)-1 && parts == nil {
			parts = append(parts, n.in(i))
		}
	}
	n.give(n.concat(n.axis(n.requiredInt("axis"), parts[0].rank()), parts))
}

func split(n *node) {
	axis, count := n.axisAttribute(0), len(n.source.Output)
	length, lengths := n.in(0).shape[axis], n.ints("split")
	switch {
	case n.has(1):
		lengths = n.lengthsIn(1)
	case lengths != nil:
	case count == 0 || n.int("num_outputs", count) != count:
		n.fail("it has %d outputs, which num_outputs must match", count)
	case expr.Varies(length):
		lengths = slices.Repeat([]int{n.Over(length, count)}, count)
	default:
		each := (length + count - 1) / count
		lengths = append(slices.Repeat([]int{each}, count-1), length-each*(count-1))
	}
	n.give(n.cut(n.in(0), axis, lengths)...)
}

func (c *converter) cut(v *value, axis int, lengths []int) (parts []*value) {
	total := 0
	for _, length := range lengths {
		total = c.Plus(total, c.checkShape([]int{length})[0])
	}
	if total != v.shape[axis] {
		c.fail("the parts do not add up to the length of axis %d", axis)
	}
	start := 0
	for _, length := range lengths {
		c.step()
		parts, start = append(parts, c.stride(v, axis, start, 1, length)), c.Plus(start, length)
	}
	return parts
}

func slice(n *node) {
	v, starts, ends := n.in(0), n.static(1), n.static(2)
	axes, steps := span(0, len(starts)), ones(len(starts))
	if n.has(3) {
		axes = n.intsIn(3)
	}
	if n.has(4) {
		steps = nil
		for _, step := range n.realsIn(4) {
			steps = append(steps, int(min(max(step, -longest), longest)))
		}
	}
	if len(ends) != len(starts) || len(axes) != len(starts) || len(steps) != len(starts) || slices.Contains(steps, 0) {
		n.fail("its starts, ends, axes and steps differ in number, or a step is 0")
	}
	for i, axis := range n.axes(axes, v.rank())[:len(axes)] {
		length, step := v.shape[axis], steps[i]
		least, most := 0, length
		if step < 0 {
			least, most = -1, n.Plus(length, -1)
		}
		start, end := n.position(starts[i], length, 0, most), n.position(ends[i], length, least, most)
		count := n.count(start, end, step)
		if length == 0 {
			count = 0
		}
		v = n.stride(v, axis, start, step, count)
	}
	n.give(v)
}

// position resolves and clamps an end of a slice. Where a varying length leaves that open it is taken
// to lie within the axis, and a run in which it does not is an error.
func (c *converter) position(e number, length, least, most int) int {
	at := e.whole
	switch {
	case !e.varies && at >= longest:
		return most
	case !e.varies && at <= -longest:
		return least
	case c.AtLeast(-1, at):
		at = c.Plus(at, length)
	case !c.AtLeast(at, 0) && (least < 0 || c.AtLeast(0, at)):
		c.fail("an end of a slice may count from either end of its axis, as a varying length decides")
	}
	switch {
	case c.AtLeast(least, at):
		return least
	case c.AtLeast(at, most):
		return most
	}
	return at
}

// count returns how many steps lead from a start up to an end.
func (c *converter) count(start, end, step int) int {
	distance := c.minus(end, start)
	if step < 0 {
		distance, step = c.minus(start, end), -step
	}
	switch {
	case c.AtLeast(0, distance):
		return 0
	case !expr.Varies(distance):
		return (distance + step - 1) / step
	}
	for spare := range min(step, mostFolded) {
		if c.Divides(step, distance+spare) {
			return c.Over(distance+spare, step)
		}
	}
	c.fail("it takes steps of %d along an axis whose length varies; export the model with that axis fixed", step)
	return 0
}

func rangeOf(n *node) {
	typ := n.in(0).typ
	var count int
	if isReal(typ) {
		count = n.realCount()
	} else if step := single(n, n.intsIn(2)); step == 0 {
		n.fail("its step is 0")
	} else {
		count = n.count(single(n, n.lengthsIn(0)), single(n, n.lengthsIn(1)), step)
	}
	var positions *value
	if foldable([]int{count}) {
		positions = hostLengths(span(0, count)...)
	} else {
		positions = n.wrap(n.Arange(count), pb.Tensor_INT64)
	}
	start, step := host(typ, nil, single(n, n.static(0))), host(typ, nil, single(n, n.static(2)))
	n.give(n.apply(addition, start, n.apply(multiplication, n.cast(positions, typ), step)))
}

// realCount is the length of a Range of reals, whose limit may be a varying length that was cast.
func (n *node) realCount() int {
	start, step := single(n, n.realsIn(0)), single(n, n.realsIn(2))
	if limit := single(n, n.static(1)); limit.varies && start == 0 && step == 1 {
		return limit.whole
	}
	steps := realNumber(single(n, n.realsIn(1))-start, n.in(0).typ).real / step
	if !(steps < longest) {
		n.fail("it has %g elements", steps)
	}
	count := int(max(steps, 0))
	if float64(count) < steps {
		count++
	}
	return count
}

func eyeLike(n *node) {
	v := n.in(0)
	if v.rank() != 2 {
		n.fail("its input must be a matrix")
	}
	typ := elementType(n.int("dtype", int(v.typ)))
	n.checkType(typ)
	n.give(n.typed(n.diagonals(v.shape).Equal(n.int("k", 0)), typ))
}

// diagonals returns column minus row, over the last two axes of a shape.
func (c *converter) diagonals(shape []int) expr.Value {
	return c.Arange(shape[len(shape)-1]).Sub(c.Arange(shape[len(shape)-2]).Unsqueeze(1))
}

func trilu(n *node) {
	x, k := n.ranked(0, 2, anyRank), n.Full(0)
	if n.has(1) {
		k = n.x(1).Reshape()
	}
	kept := n.diagonals(x.Shape()).LessEqual(k)
	if n.int("upper", 1) != 0 {
		kept = n.diagonals(x.Shape()).GreaterEqual(k)
	}
	n.give(n.wrap(choice(n.in(0))(kept, x, false), n.in(0).typ))
}

func pad(n *node) {
	v, pads, filler := n.in(0), n.lengthsIn(1), host(n.in(0).typ, nil, number{})
	axes := n.axes(n.listedAxes(3), v.rank())
	if len(pads) != 2*len(axes) {
		n.fail("it has %d pads for %d axes", len(pads), len(axes))
	}
	if n.has(2) && !n.in(2).empty() {
		filler = n.reshape(n.in(2), nil)
	}
	border, extends := map[string]expr.Border{"edge": expr.Edge, "reflect": expr.Reflect, "wrap": expr.Wrap}[n.text("mode", "constant")]
	for i, axis := range axes {
		v = n.padded(v, axis, pads[i], pads[i+len(axes)], func(x expr.Value, before, after int) expr.Value {
			if extends {
				return x.Extend(axis, before, after, border)
			}
			return x.Pad(axis, before, after, n.build(filler))
		})
	}
	n.give(v)
}

// padded cuts off what is negative, and adds the rest.
func (c *converter) padded(v *value, axis, before, after int, add func(x expr.Value, before, after int) expr.Value) *value {
	start, count := 0, v.shape[axis]
	if c.AtLeast(0, before) {
		start, count, before = c.minus(0, before), c.Plus(count, before), 0
	}
	if c.AtLeast(0, after) {
		count, after = c.Plus(count, after), 0
	}
	if v = c.stride(v, axis, start, 1, c.checkShape([]int{count})[0]); before == 0 && after == 0 {
		return v
	}
	return c.wrap(add(c.build(v), before, after), v.typ)
}

func centerCropPad(n *node) {
	v, lengths := n.in(0), n.checkShape(n.intsIn(1))
	axes := n.axes(n.ints("axes"), v.rank())
	if len(lengths) != len(axes) {
		n.fail("it has %d lengths for %d axes", len(lengths), len(axes))
	}
	for i, axis := range axes {
		more := lengths[i] - n.fixed(v.shape[axis])
		v = n.padded(v, axis, more/2, more-more/2, func(x expr.Value, before, after int) expr.Value { return x.Pad(axis, before, after, false) })
	}
	n.give(v)
}

func depthToSpace(n *node) {
	x, block := n.ranked(0, 4, 4), n.positive("blocksize")
	if n.text("mode", "DCR") == "DCR" {
		x = x.Unflatten(1, block, block, -1).Permute(0, 3, 4, 1, 5, 2)
	} else {
		x = x.Unflatten(1, -1, block, block).Permute(0, 1, 4, 2, 5, 3)
	}
	n.result(x.Reshape(x.Len(0), x.Len(1), n.Times(x.Len(2), block), -1))
}

func spaceToDepth(n *node) {
	block := n.positive("blocksize")
	x := n.ranked(0, 4, 4).Unflatten(3, -1, block).Unflatten(2, -1, block).Permute(0, 3, 5, 1, 2, 4)
	n.result(x.Reshape(x.Len(0), -1, x.Len(4), x.Len(5)))
}
