package importer

import (
	"slices"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

// fromStart counts negative indices from the end of an axis. The run refuses those that are still out of range.
func fromStart(indices expr.Value, length int) expr.Value {
	return expr.Select(indices.Less(0), indices.Float().Add(length), indices).Int()
}

func (n *node) indices(i int) expr.Value {
	if !isInteger(n.in(i).typ) {
		n.fail("its indices are %v, not integers", n.in(i).typ)
	}
	return n.x(i)
}

// positions returns constant indices, counted from the start of an axis, or false.
func (c *converter) positions(indices *value, length int) (positions []int, known bool) {
	if !isInteger(indices.typ) || !foldable(indices.shape, indices) {
		return nil, false
	}
	for _, e := range c.elements(indices) {
		at := c.length(e)
		if c.AtLeast(-1, at) {
			at = c.Plus(at, length)
		} else if !c.AtLeast(at, 0) {
			return nil, false
		}
		if c.AtLeast(-1, at) || c.AtLeast(at, length) {
			c.fail("an index is out of range")
		}
		positions = append(positions, at)
	}
	return positions, true
}

func gather(n *node) {
	v, indices, axis := n.in(0), n.in(1), n.axisAttribute(0)
	shape := with(v.shape, axis, indices.shape...)
	positions, known := n.positions(indices, v.shape[axis])
	switch {
	case known && len(positions) == 1:
		n.give(n.reshape(n.stride(v, axis, positions[0], 1, 1), shape))
	case known && foldable(shape, v) && !slices.ContainsFunc(positions, expr.Varies):
		n.give(n.reshape(n.remap(v, with(v.shape, axis, len(positions)), func(at []int) []int { return with(at, axis, positions[at[axis]]) }), shape))
	default:
		n.give(n.wrap(n.x(0).Take(axis, fromStart(n.indices(1), v.shape[axis])), v.typ))
	}
}

func gatherElements(n *node) {
	x, axis := n.x(0), n.axisAttribute(0)
	n.ranked(1, x.Rank(), x.Rank())
	for other, length := range n.in(1).shape {
		if other != axis {
			x = x.Slice(other, 0, length)
		}
	}
	n.give(n.wrap(x.TakeAlong(axis, fromStart(n.indices(1), x.Len(axis))), n.in(0).typ))
}

// offsets turns coordinates, along the last axis of the indices, into places in a row-major block. Those
// of a coordinate that is out of range are -1, for the run to refuse.
func (n *node) offsets(indices expr.Value, shape []int) (offsets expr.Value, depth int) {
	if depth = n.fixed(indices.Len(-1)); depth > len(shape) {
		n.fail("its indices have %d coordinates, for %d axes", depth, len(shape))
	}
	offsets, within := n.Full(0), n.Full(true)
	for axis, length := range shape[:depth] {
		at := fromStart(indices.At(-1, axis), length)
		offsets, within = offsets.Mul(length).Add(at), within.And(at.GreaterEqual(0)).And(at.Less(length))
	}
	return expr.Select(within, offsets, -1), depth
}

func gatherND(n *node) {
	x, indices, shared := n.x(0), n.indices(1), n.int("batch_dims", 0)
	if shared < 0 || shared >= min(x.Rank(), indices.Rank()) || !slices.Equal(x.Shape()[:shared], indices.Shape()[:shared]) {
		n.fail("%v and %v do not share %d leading axes", x, indices, shared)
	}
	offsets, depth := n.offsets(indices, x.Shape()[shared:])
	batch, rest := n.product(x.Shape()[:shared]), x.Shape()[shared+depth:]
	if x = x.Reshape(batch, -1, n.product(rest)); shared == 0 {
		x = x.Take(1, offsets)
	} else {
		x = x.TakeAlong(1, offsets.Reshape(batch, -1, 1))
	}
	n.give(n.wrap(x.Reshape(slices.Concat(offsets.Shape(), rest)...), n.in(0).typ))
}

func scatterND(n *node) {
	x := n.x(0)
	offsets, depth := n.offsets(n.indices(1), x.Shape())
	rest := x.Shape()[depth:]
	if !slices.Equal(n.in(2).shape, slices.Concat(offsets.Shape(), rest)) {
		n.fail("its updates, %v, do not fit its indices", n.x(2))
	}
	width := n.product(rest)
	n.result(n.scatter(x.Reshape(-1, width), offsets.Reshape(-1), n.x(2).Reshape(-1, width)).Reshape(x.Shape()...))
}

func scatterElements(n *node) {
	x, indices, axis := n.x(0), n.indices(1), n.axisAttribute(0)
	if indices.Rank() != x.Rank() || !slices.Equal(n.in(1).shape, n.in(2).shape) {
		n.fail("its indices, %v, do not fit its data and updates", indices)
	}
	var coordinates []expr.Value
	for other, length := range indices.Shape() {
		coordinates = append(coordinates, along(n.Arange(length), other, x.Rank()).Broadcast(indices.Shape()...))
	}
	coordinates[axis] = indices
	offsets, _ := n.offsets(expr.Stack(-1, coordinates[0], coordinates[1:]...), x.Shape())
	n.result(n.scatter(x.Reshape(-1, 1), offsets.Reshape(-1), n.x(2).Reshape(-1, 1)).Reshape(x.Shape()...))
}

// scatter combines rows of updates with the rows of x at some offsets.
func (n *node) scatter(x, offsets, updates expr.Value) expr.Value {
	rows, count := x.Len(0), offsets.Len(0)
	switch reduction := n.text("reduction", "none"); reduction {
	case "add":
		return x.ScatterAdd(0, offsets, updates)
	case "none":
		// The format leaves repeated offsets undefined, so the run refuses them, as out of range, unless their updates agree.
		hits := n.Full(0, rows).ScatterAdd(0, offsets, 1)
		sums := n.Zeros(rows, updates.Len(1)).ScatterAdd(0, offsets, updates.Float())
		means := sums.Div(hits.Maximum(1).Unsqueeze(1))
		alone := hits.Take(0, offsets).Equal(1).Unsqueeze(1)
		agree := alone.Or(means.Take(0, offsets).Equal(updates)).Min(1)
		checked := n.Full(0, rows).ScatterAdd(0, expr.Select(agree, offsets, -1), 1)
		return expr.Select(checked.Greater(0).Unsqueeze(1), means, x)
	default:
		combine := map[string]func(expr.Value, expr.Operand) expr.Value{"mul": expr.Value.Mul, "max": expr.Value.Maximum, "min": expr.Value.Minimum}[reduction]
		checked := n.Arange(rows).Take(0, offsets).Reshape(count)
		last, _ := expr.Scan(func(all, each []expr.Value) (_, _ []expr.Value) {
			return []expr.Value{expr.Select(n.Arange(rows).Equal(each[0]).Unsqueeze(1), combine(all[0], each[1]), all[0])}, nil
		}, []expr.Value{x}, checked, updates)
		return last[0]
	}
}

func oneHot(n *node) {
	indices, depth, values := n.x(0).Int(), single(n, n.realsIn(1)), n.x(2).Reshape(2)
	if !(depth >= 1 && depth < longest) {
		n.fail("its depth is %g", depth)
	}
	axis := n.axis(n.int("axis", -1), indices.Rank()+1)
	hot := fromStart(indices, int(depth)).Unsqueeze(axis).Equal(along(n.Arange(int(depth)), axis, indices.Rank()+1))
	n.give(n.wrap(expr.Select(hot, values.At(0, 1), values.At(0, 0)), n.in(2).typ))
}

func reverseSequence(n *node) {
	x := n.ranked(0, 2, anyRank)
	time, batch := n.axis(n.int("time_axis", 0), 2), n.axis(n.int("batch_axis", 1), 2)
	steps, lengths := along(n.Arange(x.Len(time)), time, x.Rank()), along(n.indices(1), batch, x.Rank())
	n.give(n.wrap(x.TakeAlong(time, expr.Select(steps.Less(lengths), lengths.Sub(1).Sub(steps), steps)), n.in(0).typ))
}

func topK(n *node) {
	x, k, axis := n.x(0), single(n, n.lengthsIn(1)), n.axisAttribute(-1)
	ranked := x
	if n.int("largest", 1) == 0 {
		ranked = x.Neg()
	}
	_, positions := ranked.TopK(k, axis)
	n.give(n.wrap(x.TakeAlong(axis, positions), n.in(0).typ), n.wrap(positions, pb.Tensor_INT64))
}

// argument makes ArgMax or ArgMin.
func argument(find func(x expr.Value, axis int) expr.Value) func(*node) {
	return func(n *node) {
		x, axis := n.x(0), n.axisAttribute(0)
		found := find(x, axis)
		if n.flag("select_last_index") {
			found = find(x.Flip(axis), axis).Neg().Add(x.Len(axis) - 1)
		}
		if n.int("keepdims", 1) != 0 {
			found = found.Unsqueeze(axis)
		}
		n.give(n.wrap(found, pb.Tensor_INT64))
	}
}

func hardmax(n *node) {
	x, axis := n.x(0), n.axisAttribute(-1)
	n.result(x.ArgMax(axis).Unsqueeze(axis).Equal(along(n.Arange(x.Len(axis)), axis, x.Rank())))
}
