package export

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/violin/violin/engine/onnx/internal/pb"
	"github.com/violin/violin/internal/compiler/ir"
)

// The ops that ONNX has as they are. Its Sigmoid, Softplus and Erf lose every digit in a tail, or lack float64.
var (
	arithmetic = map[ir.Op]string{
		ir.Add: "Add", ir.Sub: "Sub", ir.Mul: "Mul", ir.Div: "Div", ir.Min: "Min", ir.Max: "Max", ir.Pow: "Pow", ir.Neg: "Neg",
		ir.Abs: "Abs", ir.Floor: "Floor", ir.Sqrt: "Sqrt", ir.Exp: "Exp", ir.Log: "Log", ir.Sin: "Sin", ir.Tanh: "Tanh",
	}
	comparisons = map[ir.Op]string{ir.Less: "Less", ir.LessEqual: "LessOrEqual", ir.Equal: "Equal"}
)

func (g *graph) pointwise(op ir.Op, x, y, z string) string {
	if name, found := arithmetic[op]; found {
		return g.op(name, []string{x, y}[:op.Arity()]...)
	}
	if name, found := comparisons[op]; found {
		return g.cast(g.op(name, x, y), g.real)
	}
	switch op {
	case ir.Select:
		return g.where(g.op("Equal", x, g.number(0)), z, y)
	case ir.Sign:
		return g.where(g.op("IsNaN", x), x, g.op("Sign", x))
	case ir.Cos:
		return g.cos(x)
	case ir.Atan2:
		return g.atan2(x, y)
	case ir.Expm1:
		t := g.op("Tanh", g.scale(0.5, x))
		return g.where(g.small(x), g.op("Div", g.scale(2, t), g.op("Sub", g.number(1), t)), g.shift(-1, g.op("Exp", x)))
	case ir.Log1p:
		return g.log1p(x)
	case ir.Sech2:
		e := g.decay(2, x)
		return g.op("Div", g.scale(4, e), g.square(g.shift(1, e)))
	case ir.Sigmoid:
		e := g.decay(1, x)
		return g.op("Div", g.where(g.negative(x), e, g.number(1)), g.shift(1, e))
	case ir.Softplus:
		return g.op("Add", g.op("Max", x, g.number(0)), g.log1p(g.decay(1, x)))
	case ir.NormalCDF:
		return g.normalCDF(x)
	}
	return g.fail(fmt.Errorf("ONNX has nothing for the op %v", op))
}

func (g *graph) where(condition, x, y string) string { return g.op("Where", condition, x, y) }
func (g *graph) scale(c float64, x string) string    { return g.op("Mul", x, g.number(c)) }
func (g *graph) shift(c float64, x string) string    { return g.op("Add", x, g.number(c)) }
func (g *graph) square(x string) string              { return g.op("Mul", x, x) }
func (g *graph) negative(x string) string            { return g.op("Less", x, g.number(0)) }
func (g *graph) small(x string) string               { return g.op("Less", g.op("Abs", x), g.number(0.5)) }

// decay is exp(-rate |x|).
func (g *graph) decay(rate float64, x string) string {
	return g.op("Exp", g.scale(-rate, g.op("Abs", x)))
}

// log1p takes back what the rounding of 1+x has added to the logarithm.
func (g *graph) log1p(x string) string {
	u := g.shift(1, x)
	excess := g.op("Div", g.op("Sub", g.shift(-1, u), x), u)
	return g.op("Sub", g.op("Log", u), g.where(g.small(x), excess, g.number(0)))
}

// cos is 1 - 2 sin^2(x/2) in float64, for which most releases of ONNX Runtime have only the sine.
func (g *graph) cos(x string) string {
	if g.dtype == ir.Float32 {
		return g.op("Cos", x)
	}
	return g.shift(1, g.scale(-2, g.square(g.op("Sin", g.scale(0.5, x)))))
}

// atan2 finds an angle in the first octant, and reflects it.
func (g *graph) atan2(y, x string) string {
	height, width := g.op("Abs", y), g.op("Abs", x)
	steep := g.op("Less", width, height)
	ratio := g.where(steep, g.op("Div", width, height), g.op("Div", height, width))
	ratio = g.where(g.op("Equal", height, width), g.op("Sign", height), ratio) // 0/0 and Inf/Inf
	angle := g.cast(g.op("Atan", g.cast(ratio, pb.Tensor_FLOAT)), g.real)
	if g.dtype == ir.Float64 { // adding the tangent of the error cubes that error
		sin, cos := g.op("Sin", angle), g.cos(angle)
		angle = g.op("Add", angle, g.op("Div", g.op("Sub", g.op("Mul", ratio, cos), sin), g.op("Add", cos, g.op("Mul", ratio, sin))))
	}
	signBit := func(x string) string { return g.negative(g.op("Add", x, g.op("Div", g.number(1), x))) }
	angle = g.where(steep, g.op("Sub", g.number(math.Pi/2), angle), angle)
	angle = g.where(signBit(x), g.op("Sub", g.number(math.Pi), angle), angle)
	return g.op("Mul", angle, g.where(signBit(y), g.number(-1), g.number(1)))
}

// The tail of the normal distribution beyond x >= 0 is exp(-x^2/2) t p(2t - 1), where t is
// tailScale / (tailScale + x), and p is so smooth that a short polynomial matches it.
const tailScale = 4

var tailTerms = map[ir.DType]int{ir.Float32: 11, ir.Float64: 24}

func (g *graph) normalCDF(x string) string {
	t := g.op("Div", g.number(tailScale), g.shift(tailScale, g.op("Abs", x)))
	centred, p := g.shift(-1, g.scale(2, t)), ""
	for _, c := range slices.Backward(tailPolynomial(tailTerms[g.dtype])) {
		if p == "" {
			p = g.number(c)
		} else {
			p = g.shift(c, g.op("Mul", p, centred))
		}
	}
	tail := g.op("Mul", g.op("Exp", g.scale(-0.5, g.square(x))), g.op("Mul", t, p))
	return g.where(g.negative(x), tail, g.op("Sub", g.number(1), tail))
}

// tailPolynomial interpolates p at Chebyshev's points, and returns its coefficients from the constant on.
func tailPolynomial(terms int) []float64 {
	const farthest = 37 // beyond which the tail is no longer a normal float64
	powers, values := mat.NewDense(terms, terms, nil), mat.NewVecDense(terms, nil)
	for i := range terms {
		least := tailScale / (tailScale + float64(farthest))
		t := least + (1-least)*(1+math.Cos(math.Pi*(float64(i)+0.5)/float64(terms)))/2
		x := float64(float32(tailScale/t - tailScale)) // so that its square is exact
		t = tailScale / (tailScale + x)
		values.SetVec(i, ir.NormalCDF.Eval(-x, 0, 0)*math.Exp(x*x/2)/t)
		for j := range terms {
			powers.Set(i, j, math.Pow(2*t-1, float64(j)))
		}
	}
	var coefficients mat.VecDense
	_ = coefficients.SolveVec(powers, values) // the points differ, and a poor condition leaves the residuals small
	return coefficients.RawVector().Data
}
