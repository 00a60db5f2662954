package importer

import (
	"math"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

var minusInfinity = math.Inf(-1)

// heads returns an input as (rows, heads, positions, width).
func (n *node) heads(i int, attribute string) expr.Value {
	x := n.ranked(i, 3, 4)
	if x.Rank() == 3 {
		return x.Unflatten(2, n.positive(attribute), -1).Transpose(1, 2)
	}
	return x
}

// joinHeads gives a result the form of the first input.
func (n *node) joinHeads(y expr.Value) expr.Value {
	if n.in(0).rank() == 3 {
		return y.Transpose(1, 2).Flatten(2)
	}
	return y
}

func attention(n *node) {
	const pastKeys, pastValues = 4, 5
	q, k, v := n.heads(0, "q_num_heads"), n.heads(1, "kv_num_heads"), n.heads(2, "kv_num_heads")
	past := 0
	if n.has(pastKeys) && !n.in(pastKeys).empty() {
		k, v, past = expr.Concat(2, n.x(pastKeys), k), expr.Concat(2, n.x(pastValues), v), n.x(pastKeys).Len(2)
	}
	shared := func(x expr.Value) expr.Value { // each head of keys serves some neighbouring heads of queries
		return x.Unsqueeze(2).Broadcast(with(x.Shape(), 1, x.Len(1), n.Over(q.Len(1), x.Len(1)))...).Reshape(with(x.Shape(), 1, q.Len(1))...)
	}
	scale := 1 / math.Sqrt(float64(n.fixed(q.Len(3))))
	if n.attributes["scale"] != nil {
		scale = n.float("scale", 0)
	}
	products := q.Mul(scale).MatMul(shared(k).T())
	masked := n.mask(products, past)
	capped := masked
	if limit := n.float("softcap", 0); limit > 0 {
		if n.flag("is_causal") || n.has(6) || n.has(3) && n.in(3).typ == pb.Tensor_BOOL {
			n.fail("runtimes disagree on whether softcap comes before a mask or undoes it")
		}
		capped = masked.Div(limit).Tanh().Mul(limit)
	}
	weights := capped.Softmax(-1)
	n.result(n.joinHeads(weights.MatMul(shared(v))), k, v, []expr.Value{products, masked, capped, weights}[n.int("qk_matmul_output_mode", 0)])
}

func (n *node) mask(scores expr.Value, past int) expr.Value {
	const given, unpadded = 3, 6
	shape, keys := scores.Shape(), scores.Len(3)
	if n.has(given) {
		mask := n.ranked(given, 1, 4)
		if n.in(given).typ == pb.Tensor_BOOL {
			mask = expr.Select(mask, 0.0, minusInfinity)
		}
		if mask.Len(-1) == 1 && keys != 1 {
			n.fail("runtimes disagree on whether a mask for one key is broadcast or padded")
		}
		scores = scores.Add(mask.Pad(-1, 0, n.minus(keys, mask.Len(-1)), minusInfinity).Broadcast(shape...))
	}
	if n.flag("is_causal") {
		scores = scores.Add(expr.Select(n.diagonals(shape).LessEqual(past), 0.0, minusInfinity))
	}
	if n.has(unpadded) {
		scores = scores.Add(expr.Select(n.Arange(keys).Less(along(n.indices(unpadded), 0, 4)), 0.0, minusInfinity))
	}
	return scores
}

func rotaryEmbedding(n *node) {
	x := n.heads(0, "num_heads")
	width := n.fixed(x.Len(3))
	turned := n.int("rotary_embedding_dim", 0)
	if turned == 0 {
		turned = width
	}
	angles := func(i int) expr.Value {
		table := n.x(i)
		if n.has(3) {
			table = table.Take(0, n.indices(3))
		}
		return table.Unsqueeze(1).Broadcast(x.Len(0), 1, x.Len(2), turned/2)
	}
	cos, sin := angles(1), angles(2)
	pairs, axis := x.Slice(3, 0, turned).Unflatten(3, 2, -1), 3
	if n.flag("interleaved") {
		pairs, axis = x.Slice(3, 0, turned).Unflatten(3, -1, 2), 4
	}
	first, second := pairs.At(axis, 0), pairs.At(axis, 1)
	y := expr.Stack(axis, first.Mul(cos).Sub(second.Mul(sin)), first.Mul(sin).Add(second.Mul(cos))).Flatten(3)
	if turned < width {
		y = expr.Concat(3, y, x.Slice(3, turned, width))
	}
	n.result(n.joinHeads(y))
}
