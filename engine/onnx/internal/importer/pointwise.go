package importer

import (
	"math"
	"slices"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

// binaryOp is an op on two tensors of one type, on the host and in the graph.
type binaryOp struct {
	fold    folder
	build   func(x expr.Value, y expr.Operand) expr.Value
	boolean bool // whether the result is
}

var (
	addition       = binaryOp{fold: adding.fold, build: expr.Value.Add}
	multiplication = binaryOp{fold: multiplying.fold, build: expr.Value.Mul}
	maximum        = binaryOp{fold: extreme(1), build: expr.Value.Maximum}
	minimum        = binaryOp{fold: extreme(0), build: expr.Value.Minimum}
)

func (c *converter) apply(op binaryOp, x, y *value) *value {
	typ := x.typ
	if y.typ != typ {
		c.fail("its inputs are %v and %v, but must have one type", x.typ, y.typ)
	}
	if op.boolean {
		typ = pb.Tensor_BOOL
	}
	if folded := c.fold(op.fold, typ, x, y); folded != nil {
		return folded
	}
	return c.typed(op.build(c.build(x), c.build(y)), typ)
}

func (op binaryOp) convert(n *node) { n.give(n.apply(op, n.in(0), n.in(1))) }

// chain applies the op to any number of inputs.
func (op binaryOp) chain(n *node) {
	total := n.in(0)
	for i := 1; i < len(n.inputs); i++ {
		total = n.apply(op, total, n.in(i))
	}
	n.give(total)
}

func (n *node) is(ops ...string) bool { return n != nil && slices.Contains(ops, n.source.OpType) }

// add knows 1 + erf(x), of which exporters make GELU. As 2 Φ(√2 x) it is faster, and keeps its digits in the lower tail.
func add(n *node) {
	for i := range 2 {
		if o := n.in(i).origin; o.is("Erf") && n.holds(n.in(1-i), 1) && isReal(o.in(0).typ) {
			n.result(o.x(0).Mul(math.Sqrt2).NormalCDF().Mul(n.x(1 - i).Mul(2)))
			return
		}
	}
	addition.convert(n)
}

func mean(n *node) {
	addition.chain(n)
	n.outputs[0] = n.typed(n.build(n.outputs[0]).Div(len(n.inputs)), n.in(0).typ)
}

func mod(n *node) {
	truncated := n.flag("fmod")
	binaryOp{fold: remainder(truncated).fold, build: func(x expr.Value, y expr.Operand) expr.Value {
		switch {
		case isReal(n.in(0).typ):
			return realRemainder(x, n.x(1), truncated)
		case truncated:
			return x.Sub(x.Div(y).Int().Mul(y))
		}
		return x.Mod(y)
	}}.convert(n)
}

// realRemainder is exact while the quotient is: the product of that and the divisor is taken in
// Dekker's halves. A quotient too large to be exact is an error when it is computed.
func realRemainder(x, y expr.Value, truncated bool) expr.Value {
	splitter := float64(1<<27 + 1)
	if x.Dtype().Size() == 4 {
		splitter = 1<<12 + 1
	}
	halves := func(v expr.Value) (high, low expr.Value) {
		scaled := v.StopGradient().Mul(splitter)
		high = expr.Select(scaled.Less(math.Inf(1)), scaled.Sub(scaled.Sub(v.StopGradient())), 0.0)
		return high, v.Sub(high)
	}
	a, b := x.Abs(), y.Abs()
	ratio := a.Div(b)
	quotient := expr.Select(a.Less(math.Inf(1)).And(b.Greater(0)), ratio, 0.0).Int().Float()
	qHigh, qLow := halves(quotient)
	bHigh, bLow := halves(b)
	rest := a.Sub(qHigh.Mul(bHigh)).Sub(qHigh.Mul(bLow)).Sub(qLow.Mul(bHigh)).Sub(qLow.Mul(bLow))
	rest = expr.Select(rest.Less(0), rest.Add(b), rest)
	rest = expr.Select(a.Less(b), x, expr.Select(ratio.Less(math.Inf(1)), rest.Mul(x.Sign()), math.NaN()))
	if truncated {
		return rest
	}
	return expr.Select(rest.Sign().Mul(y.Sign()).Less(0), rest.Add(y), rest)
}

func pow(n *node) {
	base, typ := n.in(0), n.in(0).typ
	if !isReal(typ) {
		n.needFloat64()
		power := n.x(0).Pow(n.x(1))
		whole := power.Round() // the kernels' power may lie a rounding below the whole number that it should be
		n.result(expr.Select(power.Sub(whole).Abs().LessEqual(whole.Abs().Mul(1e-14)), whole, power))
		return
	}
	n.give(n.apply(binaryOp{fold: arithmetic{reals: math.Pow}.fold, build: expr.Value.Pow}, base, n.cast(n.in(1), typ)))
}

// unary makes an op whose result has its input's type.
func unary(fold folder, f func(x expr.Value) expr.Value) func(*node) {
	return func(n *node) {
		if folded := n.fold(fold, n.in(0).typ, n.in(0)); folded != nil {
			n.give(folded)
		} else {
			n.result(f(n.x(0)))
		}
	}
}

// scaled makes an op with an attribute alpha.
func scaled(otherwise float32, f func(x expr.Value, alpha float64) expr.Value) func(*node) {
	return func(n *node) { n.result(f(n.x(0), n.float("alpha", otherwise))) }
}

func cast(n *node)     { n.give(n.cast(n.in(0), elementType(n.requiredInt("to")))) }
func castLike(n *node) { n.give(n.cast(n.in(0), n.in(1).typ)) }

func isNaN(n *node) { n.give(n.wrap(n.x(0).NotEqual(n.x(0)), pb.Tensor_BOOL)) }

func isInf(n *node) {
	above := n.x(0).Equal(math.Inf(1)).And(n.int("detect_positive", 1) != 0)
	below := n.x(0).Equal(math.Inf(-1)).And(n.int("detect_negative", 1) != 0)
	n.give(n.wrap(above.Or(below), pb.Tensor_BOOL))
}

func clip(n *node) {
	v := n.in(0)
	for i, op := range []binaryOp{
		{fold: extreme(1), build: func(x expr.Value, low expr.Operand) expr.Value { return expr.Select(x.Less(low), low, x) }},
		{fold: extreme(0), build: func(x expr.Value, high expr.Operand) expr.Value { return expr.Select(x.Greater(high), high, x) }},
	} {
		if n.has(i + 1) {
			v = n.apply(op, v, n.in(i+1))
		}
	}
	n.give(v)
}

// singularOps may have a derivative that is not finite. mixingOps spread such a one over many
// elements, where a later Where cannot keep it apart.
var (
	singularOps = []string{"Acos", "Acosh", "Asin", "Atanh", "Cosh", "Div", "Exp", "Log", "Pow", "Reciprocal", "ReduceL2", "ReduceLogSum", "Sinh", "Sqrt", "Tan"}
	mixingOps   = []string{"Attention", "Conv", "ConvTranspose", "Einsum", "Gemm", "LayerNormalization", "MatMul", "Softmax"}
)

// choice returns Where if a branch needs its guard, and else the cheaper Select.
func choice(branches ...*value) func(condition expr.Value, x, y expr.Operand) expr.Value {
	if slices.ContainsFunc(branches, func(v *value) bool { return v.singular }) {
		return expr.Where
	}
	return expr.Select
}

func where(n *node) {
	if test, softmax := n.in(0).origin, n.in(2).origin; test.is("IsNaN") && softmax.is("Softmax") && test.in(0) == n.in(2) && n.holds(n.in(1), 0) && n.in(1).rank() <= n.in(2).rank() {
		n.give(n.wrap(safeSoftmax(softmax.x(0), softmax.axisAttribute(-1)), n.in(2).typ))
		return
	}
	n.give(n.choose(n.in(0), n.in(1), n.in(2), choice(n.in(1), n.in(2))))
}

// safeSoftmax gives zeros, with zero derivatives, for a line whose softmax is NaN, as that of a wholly masked row is.
func safeSoftmax(x expr.Value, axis int) expr.Value {
	finite := x.StopGradient().Max(axis, expr.Keep).Abs().Less(math.Inf(1))
	// Such a line becomes one that sees only its first element, so that a causal mask still hides the rest.
	places := along(x.Graph().Arange(x.Len(axis)), (axis+x.Rank())%x.Rank(), x.Rank())
	return expr.Select(finite, x, expr.Select(places.Equal(0), 0.0, minusInfinity)).Softmax(axis).Mul(finite)
}

func (c *converter) choose(condition, x, y *value, choice func(expr.Value, expr.Operand, expr.Operand) expr.Value) *value {
	if condition.typ != pb.Tensor_BOOL || x.typ != y.typ {
		c.fail("its condition must be boolean, and its branches of one type")
	}
	if folded := c.fold(choosing, x.typ, condition, x, y); folded != nil {
		return folded
	}
	return c.wrap(choice(c.build(condition), c.build(x), c.build(y)), x.typ)
}

func dropout(n *node) {
	if n.has(2) && single(n, n.realsIn(2)) != 0 && (!n.has(1) || single(n, n.realsIn(1)) != 0) {
		n.fail("it drops at random, in training mode; export the model after calling eval()")
	}
	if n.give(n.in(0)); n.wants(1) && n.scope.opset >= 10 {
		n.give(n.broadcast(host(pb.Tensor_BOOL, nil, truth(true)), n.in(0).shape))
	}
}
