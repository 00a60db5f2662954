package importer

import (
	"math"

	"github.com/violin/violin/engine/expr"
)

// Each formula here keeps its digits near 0, and has the right derivatives there.

func tan(x expr.Value) expr.Value  { return x.Sin().Div(x.Cos()) }
func atan(x expr.Value) expr.Value { return x.Atan2(1) }
func asin(x expr.Value) expr.Value { return x.Atan2(cathetus(x)) }
func acos(x expr.Value) expr.Value { return cathetus(x).Atan2(x) }

// cathetus is sqrt(1 - x²).
func cathetus(x expr.Value) expr.Value { return x.Neg().Add(1).Mul(x.Add(1)).Sqrt() }

// sinh and cosh go by half the argument, so that they overflow only when the result does.
func sinh(x expr.Value) expr.Value {
	half := x.Mul(0.5)
	return half.Expm1().Sub(half.Neg().Expm1()).Mul(0.5).Mul(half.Exp().Add(half.Neg().Exp()))
}

func cosh(x expr.Value) expr.Value {
	up, down := x.Mul(0.5).Exp(), x.Mul(-0.5).Exp()
	return up.Mul(0.5).Mul(up).Add(down.Mul(0.5).Mul(down))
}

// vast is where x² + 1 rounds to x² in either precision.
const vast = 1 << 28

func asinh(x expr.Value) expr.Value {
	sign := expr.Select(x.Less(0), -1.0, 1.0)
	a := x.Mul(sign)
	near := a.Add(a.Square().Div(a.Square().Add(1).Sqrt().Add(1))).Log1p()
	return expr.Where(a.Greater(vast), a.Log().Add(math.Ln2), near).Mul(sign)
}

func acosh(x expr.Value) expr.Value {
	near := x.Sub(1).Add(x.Sub(1).Sqrt().Mul(x.Add(1).Sqrt())).Log1p()
	return expr.Where(x.Greater(vast), x.Log().Add(math.Ln2), near)
}

func atanh(x expr.Value) expr.Value { return x.Log1p().Sub(x.Neg().Log1p()).Mul(0.5) }

// erf takes its Maclaurin series near 0, where 2 Φ(√2 x) - 1 would cancel.
func erf(x expr.Value) expr.Value {
	const reach, terms = 0.25, 12
	near := x.Abs().Less(reach)
	small := expr.Select(near, x, 0.0)
	series := x.Graph().Full(0.0)
	for k := float64(terms - 1); k >= 0; k-- {
		series = series.Mul(small.Square().Neg()).Add(2 / math.SqrtPi / math.Gamma(k+1) / (2*k + 1))
	}
	return expr.Select(near, series.Mul(small), x.Mul(math.Sqrt2).NormalCDF().Mul(2).Sub(1))
}

func softsign(x expr.Value) expr.Value { return x.Div(x.Abs().Add(1)) }
func mish(x expr.Value) expr.Value     { return x.Mul(x.Softplus().Tanh()) }

// ramp limits x to the unit interval. At its ends the derivative is 0, as that of PyTorch's hard sigmoid is.
func ramp(x expr.Value) expr.Value {
	return expr.Select(x.LessEqual(0), 0.0, expr.Select(x.GreaterEqual(1), 1.0, x))
}

func hardSwish(x expr.Value) expr.Value { return x.Mul(ramp(x.Mul(1.0 / 6).Add(0.5))) }

func hardSigmoid(n *node) {
	n.result(ramp(n.x(0).Mul(n.float("alpha", 0.2)).Add(n.float("beta", 0.5))))
}

func elu(x expr.Value, alpha float64) expr.Value {
	positive := x.Greater(0)
	return expr.Select(positive, x, expr.Select(positive, 0.0, x).Expm1().Mul(alpha))
}

func celu(x expr.Value, alpha float64) expr.Value {
	positive := x.Greater(0)
	return expr.Select(positive, x, expr.Select(positive, 0.0, x).Div(alpha).Expm1().Mul(alpha))
}

func selu(n *node) {
	n.result(elu(n.x(0), n.float("alpha", 1.67326319217681884765625)).Mul(n.float("gamma", 1.05070102214813232421875)))
}

func swish(x expr.Value, alpha float64) expr.Value { return x.Mul(x.Mul(alpha).Sigmoid()) }

func thresholdedRelu(x expr.Value, alpha float64) expr.Value {
	return expr.Select(x.Greater(alpha), x, 0.0)
}

func pRelu(n *node) { n.result(expr.Select(n.x(0).Greater(0), n.x(0), n.x(0).Mul(n.x(1)))) }

func gelu(n *node) {
	if n.text("approximate", "none") == "tanh" {
		n.result(n.x(0).GELUTanh())
	} else {
		n.result(n.x(0).GELU())
	}
}

func shrink(n *node) {
	x, bound, bias := n.x(0), n.float("lambd", 0.5), n.float("bias", 0)
	n.result(expr.Select(x.Less(-bound), x.Add(bias), expr.Select(x.Greater(bound), x.Sub(bias), 0.0)))
}
