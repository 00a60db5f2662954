package expr

import (
	"math"

	"github.com/violin/violin/internal/compiler/ir"
)

func (x Value) apply(op ir.Op) Value {
	return x.with(func(b *ir.Builder, n *ir.Node) *ir.Node { return b.Apply(op, n) })
}

// Abs returns the magnitude, whose derivative at 0 is 0.
func (x Value) Abs() Value { return x.apply(ir.Abs) }

// Sign returns -1, 0 or 1.
func (x Value) Sign() Value { return x.apply(ir.Sign) }

// Floor rounds down.
func (x Value) Floor() Value { return x.apply(ir.Floor) }

// Ceil rounds up.
func (x Value) Ceil() Value { return x.Neg().Floor().Neg() }

// Round rounds to the nearest whole number, and a tie to the even one.
func (x Value) Round() Value {
	if x.kind != ir.Real {
		return x
	}
	below := x.Floor()
	rest := x.StopGradient().Sub(below)
	return Select(rest.Greater(0.5).Or(rest.Equal(0.5).And(below.Mod(2).Equal(1))), below.Add(1), below)
}

// Reciprocal returns 1 / x.
func (x Value) Reciprocal() Value { return x.g.Full(1.0).Div(x) }

// Sqrt returns the square root.
func (x Value) Sqrt() Value { return x.Float().apply(ir.Sqrt) }

// Exp returns e to the power x.
func (x Value) Exp() Value { return x.Float().apply(ir.Exp) }

// Expm1 returns Exp minus 1, with full precision near 0.
func (x Value) Expm1() Value { return x.Float().apply(ir.Expm1) }

// Log returns the natural logarithm.
func (x Value) Log() Value { return x.Float().apply(ir.Log) }

// Log1p returns the logarithm of 1 + x, with full precision near 0.
func (x Value) Log1p() Value { return x.Float().apply(ir.Log1p) }

// Sin returns the sine.
func (x Value) Sin() Value { return x.Float().apply(ir.Sin) }

// Cos returns the cosine.
func (x Value) Cos() Value { return x.Float().apply(ir.Cos) }

// Tanh returns the hyperbolic tangent.
func (x Value) Tanh() Value { return x.Float().apply(ir.Tanh) }

// Sigmoid returns 1 / (1 + exp(-x)).
func (x Value) Sigmoid() Value { return x.Float().apply(ir.Sigmoid) }

// Softplus returns log(1 + exp(x)).
func (x Value) Softplus() Value { return x.Float().apply(ir.Softplus) }

// NormalCDF returns the standard normal distribution function.
func (x Value) NormalCDF() Value { return x.Float().apply(ir.NormalCDF) }

// ReLU returns x where that is positive, and 0 elsewhere. Its derivative at 0 is 0.
func (x Value) ReLU() Value { return x.LeakyReLU(0) }

// LeakyReLU returns x where that is positive, and slope times x elsewhere.
func (x Value) LeakyReLU(slope float64) Value {
	return x.real(func(b *ir.Builder, n *ir.Node) *ir.Node { return b.LeakyReLU(n, slope) })
}

// ELU returns x where that is positive, and exp(x) - 1 elsewhere.
func (x Value) ELU() Value {
	positive := x.Greater(0)
	return Select(positive, x, Select(positive, 0, x).Expm1())
}

// GELU returns x times its NormalCDF.
func (x Value) GELU() Value { return x.real((*ir.Builder).GELU) }

// GELUTanh returns the approximation of GELU that GPT-2 uses.
func (x Value) GELUTanh() Value {
	return x.Mul(x.Add(x.Pow(3).Mul(0.044715)).Mul(2 * math.Sqrt(2/math.Pi)).Sigmoid())
}

// SiLU returns x times its sigmoid.
func (x Value) SiLU() Value { return x.real((*ir.Builder).SiLU) }
