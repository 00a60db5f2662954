package ops

import (
	"fmt"
	"math"

	"gorgonia.org/gorgonia"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
)

// Attention is softmax(Q K' / sqrt(d)) V (Vaswani et al., 2017). The last two axes
// of each operand are positions and features; any before them, such as the batch and
// the heads, must match.
//
// The mask, which may be nil, broadcasts against (..., queries, keys). One of booleans or
// integers is false or 0 where a query may not see a key. So is one of floats that has a
// positive element and no negative one. Any other, even of zeros alone, is added to the
// scores, and hides a key where it is -10,000 or less.
//
// A query that may see no key gives zeros. A key or a value may be NaN or infinite: that
// reaches only the queries that see it, and no derivative if there is none.
func Attention(query, key, value, mask *gorgonia.Node) (*gorgonia.Node, error) {
	args := gorgonia.Nodes{query, key, value}
	if mask != nil {
		args = append(args, mask)
	}
	return gorgon.Define("attention", attention, args...)
}

func attention(b *ir.Builder, in []*ir.Node) *ir.Node {
	query, key, value, last := in[0], in[1], in[2], len(in[0].Shape)-1
	if last < 1 {
		return b.Fail(fmt.Errorf("the queries need axes for positions and features, and have shape %v", query.Shape))
	}
	query = b.Scale(1/math.Sqrt(float64(query.Shape[last])), query)
	scores, seen := b.StackedMatMul(query, key, false, true), b.Scalar(1)
	if b.StackedMatMul(scores, value, false, false); len(in) > 3 && b.Err() == nil { // the shapes fit
		scores, seen, value = maskedScores(b, query, key, value, in[3], scores.Shape)
	}
	weights, total := b.MaskedSoftmax(scores, seen, last)
	return b.Div(b.StackedMatMul(weights, value, false, false), total)
}

// maskedScores returns the scores, where they are seen, and the values to weigh. A product
// would spread a NaN through a weight of 0, so what is not finite becomes 0, and makes its key's scores infinite.
func maskedScores(b *ir.Builder, query, key, value, mask *ir.Node, shape ir.Shape) (scores, seen, values *ir.Node) {
	zero, infinity, last := b.Scalar(0), b.Scalar(math.Inf(1)), len(shape)-1
	if b.Broadcast(mask, shape); b.Err() != nil {
		return mask, mask, value
	}
	seen, bias := readMask(b, b.Reshape(mask, append(ir.Ones(len(shape)-len(mask.Shape)), mask.Shape...)), mask.Integer())
	faults := zero
	clean := func(x *ir.Node) *ir.Node {
		finite := b.Apply(ir.Less, b.Apply(ir.Abs, x), infinity)
		faults = b.Add(faults, b.ReduceAxes(ir.Sum, b.Apply(ir.Select, finite, zero, infinity), last))
		return b.Apply(ir.Select, finite, x, zero)
	}
	key, value = clean(key), clean(value)
	query = b.Apply(ir.Select, b.ReduceAxes(ir.Sum, b.Apply(ir.Abs, seen), last), query, zero)
	scores = b.Add(b.Add(b.StackedMatMul(query, key, false, true), bias), b.Reshape(faults, shape.With(last-1, 1)))
	return scores, seen, value
}

// readMask returns what is not 0 where a key is seen, and what to add to its score.
func readMask(b *ir.Builder, mask *ir.Node, integer bool) (seen, bias *ir.Node) {
	const hiding = -10_000 // the mildest stand-in for -Inf that is in common use
	zero := b.Scalar(0)
	if integer {
		return mask, zero
	}
	positive, negative := b.Total(b.Apply(ir.Less, zero, mask)), b.Total(b.Apply(ir.Less, mask, zero))
	keeps := b.Mul(positive, b.Apply(ir.Equal, negative, zero))
	shown := b.Sub(b.Scalar(1), b.Apply(ir.LessEqual, mask, b.Scalar(hiding)))
	return b.Apply(ir.Select, keeps, mask, shown), b.Apply(ir.Select, keeps, zero, mask)
}
