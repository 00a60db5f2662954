package ir

import (
	"fmt"
	"slices"
)

// A convolution relates three tensors:
//
//	image  (stack, batch, channels, height, width)
//	filter (stack, filters, channels, height, width)
//	result (stack, batch, filters, height, width)
//
// Summing their product over all taps gives a number that is linear in each. Each
// of three ops is that number's gradient in one tensor, and takes the other two in
// the order above. So their derivatives are each other.
var convOps = [3]Op{ConvImage, ConvFilter, Conv}

// ConvOrder lists the values for the operands and the result of a convolution op
// as those for its image, filter and result.
func ConvOrder[T any](op Op, operands []T, result T) [3]T {
	return [3]T(slices.Insert(slices.Clone(operands), slices.Index(convOps[:], op), result))
}

// Convolve applies Conv, ConvImage or ConvFilter. As in other frameworks, the filter is not flipped.
func (b *Builder) Convolve(op Op, x, y *Node, w Window) *Node {
	if !slices.Contains(convOps[:], op) || len(x.Shape) != 5 || len(y.Shape) != 5 {
		return b.Fail(fmt.Errorf("cannot convolve shapes %v and %v with op %v", x.Shape, y.Shape, op))
	}
	if w.Interleaved != (Interleaving{}) {
		return b.convolveInterleaved(op, x, y, w)
	}
	stack := x.Shape[0]
	var batch, channels, filters Dim
	switch op {
	case Conv:
		batch, channels, filters = x.Shape[1], x.Shape[2], y.Shape[1]
	case ConvImage:
		batch, channels, filters = y.Shape[1], x.Shape[2], x.Shape[1]
	case ConvFilter:
		batch, channels, filters = x.Shape[1], x.Shape[2], y.Shape[2]
	}
	want := [3]Shape{plane(w.Image, stack, batch, channels), plane(w.Size, stack, filters, channels), plane(w.Result, stack, batch, filters)}
	shape := want[slices.Index(convOps[:], op)]
	if got := ConvOrder(op, []Shape{x.Shape, y.Shape}, shape); !slices.EqualFunc(got[:], want[:], Shape.Equal) || !channels.Fixed() || !filters.Fixed() {
		return b.Fail(fmt.Errorf("cannot convolve shapes %v and %v with a window of size %v", x.Shape[1:], y.Shape[1:], w.Size))
	}
	return b.add(Node{Op: op, In: []*Node{x, y}, Attributes: w, Shape: shape})
}

func convShape(b *Builder, n *Node, in []*Node) *Node {
	return b.Convolve(n.Op, in[0], in[1], n.Window())
}

func convValue(n *Node, in [][]float64, out []float64) error {
	tensors, shapes := ConvOrder(n.Op, in, out), ConvOrder(n.Op, shapesOf(n.In), n.Shape)
	wanted := slices.Index(convOps[:], n.Op)
	first, second := (wanted+1)%3, (wanted+2)%3
	each(shapes[0][:3].Append(shapes[1][1]), func(_ int, index []int) {
		stack, sample, channel, filter := index[0], index[1], index[2], index[3]
		image := offset(shapes[0], []int{stack, sample, channel, 0, 0})
		window := offset(shapes[1], []int{stack, filter, channel, 0, 0})
		results := offset(shapes[2], []int{stack, sample, filter, 0, 0})
		n.Window().Taps(func(result, tap, pixel int) {
			at := [3]int{image + pixel, window + tap, results + result}
			out[at[wanted]] += tensors[first][at[first]] * tensors[second][at[second]]
		})
	})
	return nil
}

func convAdjoint(a applied, i int, bar *Node) *Node {
	tensors, wanted := ConvOrder(a.n.Op, a.in, bar), ConvOrder(a.n.Op, []int{0, 1}, -1)
	at := slices.Index(wanted[:], i)
	others := slices.Delete(tensors[:], at, at+1)
	return a.Convolve(convOps[at], others[0], others[1], a.n.Window())
}

// convSupport counts the terms in use that each element of an operand enters. A fast algorithm
// gives a count only nearly, so it gets a mask of ones, and its result is compared with a half.
func convSupport(a applied, i int, used *Node) *Node {
	a.in = []*Node{a.Fill(1, a.in[0].Shape), a.Fill(1, a.in[1].Shape)}
	return a.Apply(Less, a.Scalar(0.5), convAdjoint(a, i, a.Apply(Less, a.Scalar(0), used)))
}

// convBatch joins the batch to the images' own if they share a filter, and otherwise to the stack.
func convBatch(m mapper, n *Node, in []*Node, batched []bool) *Node {
	if ConvOrder(n.Op, batched, true)[1] || n.Shape[0] != 1 {
		return stackedBatch(m, n, in, batched)
	}
	in = slices.Clone(in)
	for i, x := range n.In {
		if batched[i] {
			in[i] = m.Reshape(in[i], x.Shape.With(1, m.length.Times(x.Shape[1])))
		}
	}
	return m.Reshape(m.Like(n, in...), m.batchOf(n.Shape))
}
