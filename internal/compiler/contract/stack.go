package contract

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// A stack here is a MatMul, ConvFilter or Scatter that gives one large result for each example, by summing
// over a few tokens, pixels or indices. Its square may not be multiplied out, and so takes no fewer
// operations in any order. But neither its norms nor a weighted sum of it need it to be stored whole.

const (
	// A stack is so many times larger than its operands, and has at least so many elements.
	stackExpansion, leastStack = 1.5, 1 << 18
	// A block aims for this share of the operands' memory. It has enough rows for a product to run
	// well, and there are few enough blocks for the plan to stay short.
	blockShare, leastBlock, mostBlocks = 0.25, 16, 32
	// mostPairs bounds the pairs of a Scatter's indices that are compared, for each row that it would have to zero.
	mostPairs = 32
)

func isStack(n *ir.Node) bool {
	if n.Op != ir.ConvFilter && n.Op != ir.Scatter && (n.Op != ir.MatMul || !contracts(n) || len(n.Shape) != 3 || inner(n) == 1) {
		return false
	}
	fixed := n.Shape[1:].Size() > 0 && n.In[0].Shape[1:].Size() > 0
	return fixed && n.Shape[0] != 1 && elements(n) >= max(leastStack, stackExpansion*(elements(n.In[0])+elements(n.In[1])))
}

// unstack returns a term for n that does without a stack, if n is the norms or a weighted sum of one.
func (r *reader) unstack(n *ir.Node) *term {
	f, ok := r.expand(n, products)
	if !ok || len(f.terms) > 1 {
		return nil
	}
	t := f.terms[0].clone()
	at := slices.IndexFunc(t.factors, func(f factor) bool { return isStack(f.node) && r.transient[f.node.ID] && !f.divides })
	if at < 0 {
		return nil
	}
	stack := t.factors[at].node
	axes, ok := t.axesOf(&t.factors[at].labels, ir.Shape{stack.Shape[0], stack.Shape[1:].Size()})
	if !ok || len(t.lengths) > maxLabels {
		return nil
	}
	x := t.factors[at]
	others := slices.Delete(t.factors, at, at+1)
	twin := slices.IndexFunc(others, func(f factor) bool { return f.node == stack && !f.divides && slices.Equal(f.labels, x.labels) })
	if twin >= 0 {
		others = slices.Delete(others, twin, twin+1)
	}
	var used labelSet
	for _, f := range others {
		used |= setOf(f.labels)
	}
	result, gone := setOf(t.result), axes[1]
	if twin >= 0 {
		if (used|result)&setOf(gone) != 0 || !hasLeanNorms(stack) {
			return nil
		}
		x.labels, x.made = axes[0], func(e emitter) *ir.Node { return squaredNorms(e.Builder, e.values, stack) }
		t.factors = append(others, x)
	} else {
		if gone = only(axes[0], ^result); len(gone) == 0 || used&^setOf(gone) != 0 || !slices.Equal(gone, axes[0][:len(gone)]) {
			return nil
		}
		x.labels, x.made = x.labels[len(gone):], func(e emitter) *ir.Node {
			weights := e.Fill(1, e.shape(gone))
			for _, f := range others {
				weights = e.Mul(weights, e.spread(e.value(f), gone))
			}
			return weightedSum(e.Builder, e.values, stack, weights)
		}
		t.factors = []factor{x}
	}
	t.summed = only(t.summed, ^setOf(gone))
	return t
}

// operands returns those of a stack in the new graph, with the examples on their first axis and what
// is summed on their second. The stack is linear in the first, whose third axis runs along its rows.
func operands(b *ir.Builder, values ir.Table[*ir.Node], stack *ir.Node) (x, y *ir.Node) {
	x, y = values[stack.In[0].ID], values[stack.In[1].ID]
	switch stack.Op {
	case ir.ConvFilter:
		return y, x
	case ir.Scatter:
		return x, b.Broadcast(y, x.Shape[:2])
	}
	if !stack.Transposes().A {
		x = b.Transpose(x, 0, 2, 1)
	}
	if stack.Transposes().B {
		y = b.Transpose(y, 0, 2, 1)
	}
	return x, y
}

// restack applies the op of a stack to such operands.
func restack(b *ir.Builder, stack, x, y *ir.Node) *ir.Node {
	switch stack.Op {
	case ir.ConvFilter:
		return b.Like(stack, y, x)
	case ir.Scatter:
		return b.Like(stack, x, y)
	}
	return b.MatMul(x, y, true, false)
}

// weightedSum sums a stack along the leading part of its first axis, which has a weight for each place.
// Those places join the axis that the op sums over anyway.
func weightedSum(b *ir.Builder, values ir.Table[*ir.Node], stack, weights *ir.Node) *ir.Node {
	count := weights.Shape.Size()
	groups := stack.Shape[0] / count
	byExample := func(x *ir.Node) *ir.Node { return b.Reshape(x, ir.Shape{count, groups, x.Shape[1:].Size()}) }
	joined := func(x *ir.Node, shape ir.Shape) *ir.Node {
		return b.Reshape(b.Transpose(x, 1, 0, 2), shape.With(0, groups).With(1, count*shape[1]))
	}
	x, y := operands(b, values, stack)
	return restack(b, stack, joined(b.Mul(byExample(x), b.Reshape(weights, ir.Shape{count, 1, 1})), x.Shape), joined(byExample(y), y.Shape))
}

// squaredNorms returns that of each example's result, from a block of its rows at a time.
// Each block is a loop of one step, whose buffers a plan hands on to the next.
func squaredNorms(b *ir.Builder, values ir.Table[*ir.Node], stack *ir.Node) *ir.Node {
	x, y := operands(b, values, stack)
	if stack.Op == ir.Scatter {
		return scatterNorms(b, x, y, stack.Shape[1])
	}
	if stack.Op == ir.MatMul && y.Shape[2] > x.Shape[2] { // the transpose has the same norm
		x, y = y, x
	}
	rows, count, total := int(x.Shape[2]), blocks(stack), b.Scalar(0)
	size := (rows + count - 1) / count
	for start := 0; start < rows; start += size {
		body := ir.NewBuilder(b.DType())
		body.Label = b.Label
		in := body.InputsLike([]*ir.Node{x, y}, "")
		block := restack(body, stack, body.Slice(in[0], 2, start, 1, min(size, rows-start)), in[1])
		f, err := body.Func(in, []*ir.Node{body.ReduceAxes(ir.Sum, body.Square(block), ir.Axes(len(block.Shape))[1:]...)})
		if err != nil {
			return b.Fail(err)
		}
		total = b.Add(total, b.Loop(&ir.Scan{Body: f, Count: 1}, x, y)[0])
	}
	return total
}

// blocks returns into how many squaredNorms cuts a stack.
func blocks(stack *ir.Node) int {
	rows := stack.Shape[1]
	if stack.Op == ir.MatMul {
		rows = max(rows, stack.Shape[2])
	}
	return min(int(rows/leastBlock), mostBlocks, int(elements(stack)/(elements(stack.In[0])+elements(stack.In[1]))/blockShare))
}

// hasLeanNorms reports whether squaredNorms would save memory. A block is not cut again.
func hasLeanNorms(stack *ir.Node) bool {
	if stack.Op != ir.Scatter {
		return blocks(stack) > 1 && !slices.ContainsFunc(stack.In, func(x *ir.Node) bool { return x.Op == ir.Slice && x.In[0].Op == ir.Input })
	}
	pairs := math.Pow(float64(stack.In[0].Shape[1]), 2)
	return pairs <= float64(stack.Shape[1])*min(mostPairs, float64(stack.Shape[2])*blockShare)
}

// scatterNorms first adds up the listed rows that share an index. Each such sum then stands once for each of them.
func scatterNorms(b *ir.Builder, x, indices *ir.Node, length ir.Dim) *ir.Node {
	stack, count := x.Shape[0], x.Shape[1]
	same := b.Apply(ir.Equal, b.Reshape(indices, ir.Shape{stack, count, 1}), b.Reshape(indices, ir.Shape{stack, 1, count}))
	squares := b.ReduceAxes(ir.Sum, b.Square(b.MatMul(same, x, false, false)), 2)
	// These ones report an index that is out of range, as the Scatter would have.
	ones := b.Reshape(b.Take(b.Fill(1, ir.Shape{length}), 0, indices), squares.Shape)
	return b.ReduceAxes(ir.Sum, b.Mul(squares, b.Div(ones, b.ReduceAxes(ir.Sum, same, 2))), 1)
}
