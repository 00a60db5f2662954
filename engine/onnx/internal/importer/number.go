package importer

import (
	"math"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx/internal/pb"
)

// number is an element on the host. Its tensor's type says which field holds it.
type number struct {
	real   float64
	whole  int
	varies bool // whether whole is a token, which it may be in a tensor of reals too
}

func lengthNumber(length int) number { return number{whole: length, varies: expr.Varies(length)} }

func truth(holds bool) number {
	if holds {
		return number{whole: 1}
	}
	return number{}
}

// wholeNumber wraps an integer around to a type.
func wholeNumber(whole int, typ elementType) number {
	t := integerTypes[typ]
	switch {
	case typ == pb.Tensor_BOOL:
		return truth(whole != 0)
	case t.bits < 64:
		whole = (whole-t.least)&(1<<t.bits-1) + t.least
	}
	return number{whole: whole}
}

func realNumber(x float64, typ elementType) number {
	if typ == pb.Tensor_FLOAT {
		x = float64(float32(x))
	}
	return number{real: x}
}

func (e number) float(typ elementType) float64 {
	if isReal(typ) {
		return e.real
	}
	return float64(e.whole)
}

// A folder works out an element of a result on the host, or declines. The type is that of the last operand.
type folder func(c *converter, typ elementType, operands []number) (result number, ok bool)

// castTo folds a conversion.
func castTo(to elementType) folder {
	return func(c *converter, from elementType, in []number) (number, bool) {
		switch e := in[0]; {
		case e.varies && to == pb.Tensor_BOOL:
			return truth(true), c.AtLeast(e.whole, 1)
		case e.varies:
			return e, integerTypes[to].bits >= 32 || isReal(to)
		case isReal(to):
			return realNumber(e.float(from), to), true
		case !isReal(from):
			return wholeNumber(e.whole, to), true
		case to == pb.Tensor_BOOL:
			return truth(e.real != 0), true
		default:
			return wholeNumber(int(e.real), to), math.Abs(e.real) < 1<<63
		}
	}
}

// arithmetic folds an op on two reals, two integers or two lengths. A nil function declines.
type arithmetic struct {
	reals   func(x, y float64) float64
	wholes  func(x, y int) (int, bool)
	lengths func(c *converter, m, n int) (int, bool)
}

func (a arithmetic) fold(c *converter, typ elementType, in []number) (number, bool) {
	switch x, y := in[0], in[len(in)-1]; {
	case isReal(typ) && a.reals != nil && !x.varies && !y.varies:
		return realNumber(a.reals(x.real, y.real), typ), true
	case isReal(typ):
	case !x.varies && !y.varies && a.wholes != nil:
		whole, ok := a.wholes(x.whole, y.whole)
		return wholeNumber(whole, typ), ok
	case a.lengths != nil && x.short() && y.short():
		length, ok := a.lengths(c, x.whole, y.whole)
		return lengthNumber(length), ok
	}
	return number{}, false
}

// short reports whether an integer can serve as a length.
func (e number) short() bool { return e.varies || e.whole >= -longest && e.whole <= longest }

var (
	adding = arithmetic{
		func(x, y float64) float64 { return x + y },
		func(x, y int) (int, bool) { return x + y, true },
		func(c *converter, m, n int) (int, bool) { return c.Plus(m, n), true },
	}
	subtracting = arithmetic{
		func(x, y float64) float64 { return x - y },
		func(x, y int) (int, bool) { return x - y, true },
		func(c *converter, m, n int) (int, bool) { return c.minus(m, n), true },
	}
	multiplying = arithmetic{
		func(x, y float64) float64 { return x * y },
		func(x, y int) (int, bool) { return x * y, true },
		func(c *converter, m, n int) (int, bool) { return c.Times(m, n), true },
	}
	dividing = arithmetic{
		func(x, y float64) float64 { return x / y },
		func(x, y int) (int, bool) {
			if y == 0 {
				return 0, false
			}
			return x / y, true
		},
		func(c *converter, m, n int) (int, bool) {
			if !c.Divides(n, m) {
				return 0, false
			}
			return c.Over(m, n), true
		},
	}
	negating = arithmetic{
		func(x, _ float64) float64 { return -x },
		func(x, _ int) (int, bool) { return -x, true },
		func(c *converter, m, _ int) (int, bool) { return c.minus(0, m), true },
	}
	magnitude = arithmetic{
		func(x, _ float64) float64 { return math.Abs(x) },
		func(x, _ int) (int, bool) { return max(x, -x), true },
		func(c *converter, m, _ int) (int, bool) { return m, c.AtLeast(m, 0) },
	}
)

// remainder has the sign of the dividend if truncated, and else that of the divisor.
func remainder(truncated bool) arithmetic {
	return arithmetic{
		wholes: func(x, y int) (int, bool) {
			if y == 0 {
				return 0, false
			}
			if rest := x % y; !truncated && rest != 0 && (rest < 0) != (y < 0) {
				return rest + y, true
			}
			return x % y, true
		},
		lengths: func(c *converter, m, n int) (int, bool) { return 0, c.Divides(n, m) },
	}
}

// ofReal folds a function of one real number.
func ofReal(f func(float64) float64) folder {
	return arithmetic{reals: func(x, _ float64) float64 { return f(x) }}.fold
}

// below reports whether x < y, or x <= y, and whether that is so whatever the varying lengths.
func (c *converter) below(typ elementType, x, y number, orEqual bool) (holds, known bool) {
	switch gap := 1 - truth(orEqual).whole; {
	case isReal(typ):
		known = !x.varies && !y.varies
		return known && (x.real < y.real || orEqual && x.real == y.real), known
	case !x.varies && !y.varies:
		return x.whole < y.whole || orEqual && x.whole == y.whole, true
	case !y.short():
		return y.whole > 0, true
	case !x.short():
		return x.whole < 0, true
	default:
		holds = c.AtLeast(y.whole, c.Plus(x.whole, gap))
		return holds, holds || c.AtLeast(c.Plus(x.whole, gap-1), y.whole)
	}
}

// ordering folds a comparison of the operands at two places.
func ordering(lesser, greater int, orEqual bool) folder {
	return func(c *converter, typ elementType, in []number) (number, bool) {
		holds, known := c.below(typ, in[lesser], in[greater], orEqual)
		return truth(holds), known
	}
}

func equality(c *converter, typ elementType, in []number) (number, bool) {
	under, knownUnder := c.below(typ, in[0], in[1], true)
	over, knownOver := c.below(typ, in[1], in[0], true)
	return truth(under && over), under && over || knownUnder && !under || knownOver && !over
}

// extreme folds the lesser operand for 0, and the greater for 1.
func extreme(which int) folder {
	return func(c *converter, typ elementType, in []number) (number, bool) {
		if holds, _ := c.below(typ, in[0], in[1], true); holds {
			return in[which], true
		}
		holds, _ := c.below(typ, in[1], in[0], true)
		return in[1-which], holds
	}
}

func logic(f func(x, y int) int) folder {
	return arithmetic{wholes: func(x, y int) (int, bool) { return f(x, y), true }}.fold
}

func choosing(_ *converter, _ elementType, in []number) (number, bool) {
	return in[2-in[0].whole], true
}

// fold applies a pointwise op on the host, or returns nil.
func (c *converter) fold(f folder, to elementType, operands ...*value) *value {
	var shape []int
	for _, v := range operands {
		shape = c.union(shape, v.shape)
	}
	if size(shape) > 0 && (f == nil || !foldable(shape, operands...)) {
		return nil
	}
	result, in := host(to, shape), make([]number, len(operands))
	lists := make([][]number, len(operands))
	for i, v := range operands {
		lists[i] = c.broadcast(v, shape).elements
	}
	for i := range lists[0] {
		for j, list := range lists {
			in[j] = list[i]
		}
		e, ok := f(c, operands[len(in)-1].typ, in)
		if !ok {
			return nil
		}
		result.elements = append(result.elements, e)
	}
	return result
}

func (c *converter) cast(v *value, to elementType) *value {
	if c.checkType(to); v.typ == to {
		return v
	}
	if folded := c.fold(castTo(to), to, v); folded != nil {
		return folded
	}
	return c.typed(c.build(v), to)
}
