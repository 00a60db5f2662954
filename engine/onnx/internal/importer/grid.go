package importer

import (
	"slices"

	"github.com/violin/violin/engine/expr"
)

// neighbour is an element that a point of a grid draws on.
type neighbour struct{ place, weight expr.Value }

func gridSample(n *node) {
	x := n.ranked(0, 3, 5)
	grid := n.ranked(1, x.Rank(), x.Rank())
	if !isReal(n.in(0).typ) || grid.Len(-1) != x.Rank()-2 || grid.Len(0) != x.Len(0) {
		n.fail("it needs real images, and a grid with a coordinate for each of their axes, not %v and %v", x, grid)
	}
	points := grid.Reshape(x.Len(0), 1, -1, grid.Len(-1))
	corners := []neighbour{{n.Full(0), n.Full(1.0)}}
	for i, length := range x.Shape()[2:] {
		var more []neighbour
		for _, next := range n.neighbours(points.At(-1, -1-i), length) { // the coordinates are listed last axis first
			for _, corner := range corners {
				more = append(more, neighbour{corner.place.Mul(length).Add(next.place), corner.weight.Mul(next.weight)})
			}
		}
		corners = more
	}
	y := n.Zeros()
	for _, corner := range corners {
		y = y.Add(x.Flatten(2).TakeAlong(2, corner.place).Mul(corner.weight))
	}
	n.result(y.Reshape(slices.Concat(x.Shape()[:2], grid.Shape()[1:x.Rank()-1])...))
}

// neighbours takes coordinates along one axis, which runs from -1 to 1.
func (n *node) neighbours(coordinates expr.Value, length int) (all []neighbour) {
	aligned, padding := n.flag("align_corners"), n.text("padding_mode", "zeros")
	at := coordinates.Add(1).Mul(length).Sub(1).Div(2)
	if aligned {
		at = coordinates.Add(1).Div(2).Mul(length - 1)
	}
	first, t := at.Floor(), at.Sub(at.Floor())
	weights := []expr.Value{t.Neg().Add(1), t}
	switch n.text("mode", "linear") {
	case "nearest":
		first, weights = at.Round(), []expr.Value{n.Full(1.0)}
	case "cubic", "bicubic": // Keys's cubic, with a = -0.75
		if padding == "border" {
			n.fail("runtimes disagree on a cubic beyond the border")
		}
		inner := func(d expr.Value) expr.Value { return d.Mul(1.25).Sub(2.25).Mul(d.Square()).Add(1) }
		outer := func(d expr.Value) expr.Value { return d.Mul(d.Sub(1).Square()).Mul(-0.75) }
		first, weights = first.Sub(1), []expr.Value{outer(t), inner(t), inner(weights[0]), outer(weights[0])}
	}
	for i, weight := range weights {
		place := first.Add(i)
		switch {
		case padding == "zeros":
			weight = weight.Mul(place.GreaterEqual(0).And(place.Less(length)))
		case padding == "reflection" && aligned:
			period := n.Full(length - 1).Mul(2).Maximum(1)
			place = place.Mod(period).Minimum(place.Neg().Mod(period))
		case padding == "reflection":
			period := n.Full(length).Mul(2)
			place = place.Mod(period).Minimum(place.Neg().Sub(1).Mod(period))
		}
		all = append(all, neighbour{place.Clamp(0, length-1).Int(), weight})
	}
	return all
}

func affineGrid(n *node) {
	theta, shape := n.ranked(0, 3, 3), n.checkShape(n.lengthsIn(1))
	if len(shape) != 4 && len(shape) != 5 || !slices.Equal(theta.Shape(), []int{shape[0], len(shape) - 2, len(shape) - 1}) {
		n.fail("its matrices, %v, do not fit its size", theta)
	}
	image := shape[2:]
	var coordinates []expr.Value
	for axis, length := range slices.Backward(image) {
		centres := n.Arange(length).Mul(2).Add(1).Div(length).Sub(1)
		if n.flag("align_corners") {
			if length == 1 {
				n.fail("runtimes disagree on where the aligned corners of an axis of length 1 lie")
			}
			centres = n.Arange(n.fixed(length)).Mul(2).Div(length - 1).Sub(1)
		}
		coordinates = append(coordinates, along(centres, axis, len(image)).Broadcast(image...))
	}
	coordinates = append(coordinates, n.Full(1.0, image...))
	n.result(expr.Einsum("nij,...j->n...i", theta, expr.Stack(-1, coordinates[0], coordinates[1:]...)))
}

// col2Im adds each block into a padded image, and then cuts the padding off.
func col2Im(n *node) {
	x, image, block := n.ranked(0, 3, 3), n.checkShape(n.intsIn(1)), n.checkShape(n.intsIn(2))
	rank := len(image)
	if len(block) != rank {
		n.fail("its image and its block differ in rank")
	}
	strides, dilations, pads := n.perAxis("strides", rank, 1), n.perAxis("dilations", rank, 1), n.perAxis("pads", 2*rank, 0)
	places, padded, blocks := n.Full(0), slices.Clone(image), 1
	for i := range image {
		padded[i] += pads[i] + pads[rank+i]
		count := n.count(0, padded[i]-(block[i]-1)*dilations[i], strides[i])
		within, start := along(n.Arange(block[i]).Mul(dilations[i]), i, 2*rank), along(n.Arange(count).Mul(strides[i]), rank+i, 2*rank)
		places, blocks = places.Mul(padded[i]).Add(within).Add(start), n.Times(blocks, count)
	}
	columns := x.Reshape(x.Len(0), n.Over(x.Len(1), n.product(block)), n.Times(n.product(block), blocks))
	y := n.Zeros(x.Len(0), columns.Len(1), n.product(padded)).ScatterAdd(2, places.Reshape(-1), columns).Unflatten(2, padded...)
	for i, length := range image {
		y = y.Slice(i+2, pads[i], pads[i]+length)
	}
	n.result(y)
}
