package nn

import (
	"cmp"
	"math"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
)

var attendOptions = []string{"Causal", "Mask", "Lengths", "Rotary", "DropoutRate"}

// SelfAttention is MultiheadAttention of a sequence (rows, positions, features) with itself. Its
// parameters are in_proj_weight, in_proj_bias, out_proj.weight and out_proj.bias. It takes KeyHeads,
// Projections, NoBias, and the options of [Attend].
func SelfAttention(s Scope, x expr.Value, heads int, opts ...Option) expr.Value {
	return CrossAttention(s, x, x, heads, opts...)
}

// CrossAttention is SelfAttention with keys and values from another sequence. If that has another
// number of features, the weights are q_proj_weight, k_proj_weight and v_proj_weight, as in PyTorch.
func CrossAttention(s Scope, x, memory expr.Value, heads int, opts ...Option) expr.Value {
	defer s.enter()()
	o := configure(s.g, "attention", opts, append([]string{"KeyHeads", "Projections", "NoBias"}, attendOptions...)...)
	width, keyHeads := x.Len(-1), cmp.Or(o.keyHeads, heads)
	if heads < 1 || width%heads != 0 || x.Rank() < 2 {
		return failf(s.g, "attention cannot part the features of %v into %d heads", x, heads)
	}
	each := width / heads
	parts := project(s, o, [3]expr.Value{x, memory, memory}, [3]int{width, keyHeads * each, keyHeads * each})
	for i, part := range parts {
		parts[i] = part.Unflatten(-1, -1, each).Transpose(-3, -2)
	}
	joined := attend(s, parts[0], parts[1], parts[2], o).Transpose(-3, -2).Flatten(-2)
	if o.projections != nil {
		return linear(s.In(o.projections[3]), joined, width, o)
	}
	y := linear(s.In("out_proj"), joined, width, options{noBias: true})
	if o.noBias {
		return y
	}
	return y.Add(s.Param("out_proj.bias", nil, width))
}

// project returns the queries, the keys and the values.
func project(s Scope, o options, sources [3]expr.Value, widths [3]int) (parts [3]expr.Value) {
	if o.projections != nil {
		for i, x := range sources {
			parts[i] = linear(s.In(o.projections[i]), x, widths[i], o)
		}
		return parts
	}
	xavier := func(name string, outputs, inputs int) expr.Value {
		return s.Param(name, expr.Uniform(math.Sqrt(6/float64(outputs+inputs))), outputs, inputs)
	}
	starts := [4]int{0, widths[0], widths[0] + widths[1], widths[0] + widths[1] + widths[2]}
	var weights [3]expr.Value
	var packed expr.Value
	features := sources[0].Len(-1)
	if features == sources[1].Len(-1) {
		packed = xavier("in_proj_weight", starts[3], features)
	}
	for i, name := range []string{"q_proj_weight", "k_proj_weight", "v_proj_weight"} {
		if features == sources[1].Len(-1) {
			weights[i] = packed.Slice(0, starts[i], starts[i+1])
		} else {
			weights[i] = xavier(name, widths[i], sources[i].Len(-1))
		}
	}
	bias := s.g.Full(0.0, starts[3])
	if !o.noBias {
		bias = s.Param("in_proj_bias", nil, starts[3])
	}
	for i, x := range sources {
		if sources[0] == sources[1] { // one product, with the bias as its epilogue
			parts[i] = x.MatMul(packed.T()).Add(bias).Slice(-1, starts[i], starts[i+1])
		} else {
			parts[i] = x.MatMul(weights[i].T()).Add(bias.Slice(0, starts[i], starts[i+1]))
		}
	}
	return parts
}

// Attend is softmax(Q K' / sqrt(features)) V (Vaswani et al., 2017), for operands of shape (rows, heads,
// positions, features). The queries' heads may be a multiple of the others'. A query that may see no
// key gives zeros. It has no parameters, and takes Causal, Mask, Lengths, Rotary and DropoutRate.
func Attend(s Scope, query, key, value expr.Value, opts ...Option) expr.Value {
	defer s.enter()()
	return attend(s, query, key, value, configure(s.g, "Attend", opts, attendOptions...))
}

func attend(s Scope, query, key, value expr.Value, o options) expr.Value {
	g, heads, keyHeads := s.g, query.Len(-3), key.Len(-3)
	if heads%keyHeads != 0 {
		return failf(g, "the heads of the queries %v are no multiple of those of the keys %v", query, key)
	}
	queries, keys := g.Arange(query.Len(-2)), g.Arange(key.Len(-2))
	if o.rotary > 0 {
		query, key = Rotate(query, queries, o.rotary), Rotate(key, keys, o.rotary)
	}
	seen, bias := o.visible(g, queries, keys)
	if o.mask != nil || o.lengths != nil { // padding may hold NaN, which a weight of 0 would pass on
		anyone := seen
		if o.mask == nil || o.mask.Rank() < 2 || o.mask.Len(-2) == 1 { // the last query sees all that any does
			anyone, _ = o.visible(g, queries.Max(0, expr.Keep), keys)
		}
		anyone = anyone.And(g.Full(true, 1, 1, key.Len(-2))).Max(-3, -2, expr.Keep).T()
		key, value = expr.Select(anyone, key, 0), expr.Select(anyone, value, 0)
	}
	// byKeyHead multiplies the matrices of several heads by the one that they share.
	byKeyHead := func(x, shared expr.Value) expr.Value {
		y := x.Unflatten(-3, keyHeads, -1).MatMul(shared.Unsqueeze(-3))
		return y.Reshape(append(x.Shape()[:max(x.Rank()-1, 0)], shared.Len(-1))...)
	}
	scores := byKeyHead(query.Div(g.Full(query.Len(-1)).Sqrt()), key.T())
	weights, total := scores.Add(bias).Broadcast(scores.Shape()...).MaskedSoftmax(-1, seen)
	return byKeyHead(Dropout(s, weights, o.dropout), value).Div(total)
}

// visible returns where a query may see a key, and what to add to its score.
func (o options) visible(g *expr.Graph, queries, keys expr.Value) (seen, bias expr.Value) {
	var limits []expr.Value
	if bias = g.Full(0.0); o.causal {
		limits = append(limits, keys.LessEqual(queries.Unsqueeze(1)))
	}
	if o.lengths != nil {
		limits = append(limits, keys.Less(o.lengths.Reshape(-1, 1, 1, 1)))
	}
	switch {
	case o.mask == nil:
	case o.mask.Dtype() == tensor.Bool:
		limits = append(limits, *o.mask)
	case o.mask.Dtype() == tensor.Int:
		limits = append(limits, o.mask.Bool())
	default:
		limits, bias = append(limits, o.mask.NotEqual(math.Inf(-1))), *o.mask
	}
	if len(limits) == 0 {
		return g.Full(true), bias
	}
	for _, limit := range limits[1:] {
		limits[0] = limits[0].And(limit)
	}
	return limits[0], bias
}

// Rotate is the rotary position embedding (Su et al., 2021) of x (..., positions, features), as Llama's
// is. Features i and i + features/2 turn through the angle position * base^(-2i/features).
func Rotate(x, positions expr.Value, base float64) expr.Value {
	halves := x.Split(-1, 2)
	half := halves[0].Len(-1)
	angles := positions.Unsqueeze(-1).Mul(x.Graph().Full(base).Pow(x.Graph().Arange(half).Div(half).Neg()))
	cos, sin := angles.Cos(), angles.Sin()
	return expr.Concat(-1, halves[0].Mul(cos).Sub(halves[1].Mul(sin)), halves[1].Mul(cos).Add(halves[0].Mul(sin)))
}
