package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
)

// The functions below reduce the argument to a short interval and sum a Taylor
// series there, to within a few units in the last place.

func (a *assembler) mantissaBits() int { return byType(a, 23, 52) }
func (a *assembler) exponentBias() int { return byType(a, 127, 1023) }

// polynomial returns the sum of coefficient(i) x^i for i < terms.
func (a *assembler) polynomial(x vector, terms int, coefficient func(i int) float64) vector {
	sum := a.constant(coefficient(terms - 1))
	for i := terms - 2; i >= 0; i-- {
		a.emit("VFMADD213P*", a.constant(coefficient(i)), x, sum)
	}
	return sum
}

func inverseFactorial(n int) float64 { return 1 / math.Gamma(float64(n+1)) }

// integerBits moves the whole numbers x + offset into the low bits.
func (a *assembler) integerBits(x vector, offset int) vector {
	return a.add(x, a.constant(math.Ldexp(1.5, a.mantissaBits())+float64(offset)))
}

// powerOfTwo returns 2^n for whole n in the range of normal numbers.
func (a *assembler) powerOfTwo(n vector) vector {
	return a.shiftLeft(a.integerBits(n, a.exponentBias()), a.mantissaBits())
}

// scale returns x 2^n, overflowing and underflowing as it should.
func (a *assembler) scale(x, n vector) vector {
	if a.wide {
		return a.apply("VSCALEFP*", x, n)
	}
	half := a.floor(a.mul(n, a.constant(0.5)))
	return a.mul(a.mul(x, a.powerOfTwo(half)), a.powerOfTwo(a.sub(n, half)))
}

// subtractMultiple returns x - n*c, where c is the sum of the parts.
func (a *assembler) subtractMultiple(x, n vector, parts []float64) vector {
	for _, part := range parts {
		x = a.fused("VFNMADD", n, a.constant(part), x)
	}
	return x
}

// pieces splits the number head + tail into elements that sum to it.
func (a *assembler) pieces(count int, head, tail float64) []float64 {
	var parts []float64
	for range count {
		part := byType(a, float64(float32(head)), head)
		if head = (head - part) + tail; part != 0 {
			parts = append(parts, part)
		}
		tail = 0
	}
	return parts
}

// splitExp returns n and p such that exp(x) = 2^n (1 + p), for x held at or above
// low. A NaN passes, because the minimum and maximum return their second operand.
func (a *assembler) splitExp(x vector, low float64) (n, p vector) {
	const ln2Tail = 2.3190468138462996e-17
	x = a.apply("VMAXP*", a.constant(low), x)
	n = a.nearest(a.mul(x, a.constant(math.Log2E)))
	r := a.subtractMultiple(x, n, a.pieces(2, math.Ln2, ln2Tail))
	series := a.polynomial(r, byType(a, 6, 12), func(i int) float64 { return inverseFactorial(i + 2) })
	return n, a.fused("VFMADD", a.mul(r, r), series, r)
}

// decay is exp for x <= 0.
func (a *assembler) decay(x vector) vector {
	n, p := a.splitExp(x, byType(a, -104.0, -746))
	return a.scale(a.add(p, a.constant(1)), n)
}

func (a *assembler) exp(x vector) vector {
	return a.decay(a.apply("VMINP*", a.constant(byType(a, 89.0, 710)), x))
}

// smallExpm1 is exp(x) - 1 for x <= 40.
func (a *assembler) smallExpm1(x vector) vector {
	n, p := a.splitExp(x, -40)
	power := a.powerOfTwo(n)
	return a.fused("VFMADD", power, p, a.sub(power, a.constant(1)))
}

func (a *assembler) expm1(x vector) vector {
	return a.choose(a.compare(less, x, a.constant(40)), a.smallExpm1(x), a.exp(x))
}

func (a *assembler) negativeAbs(x vector) vector { return a.or(x, a.signBit()) }

func (a *assembler) tanh(x vector) vector {
	t := a.smallExpm1(a.negativeAbs(a.add(x, x)))
	return a.or(a.abs(a.div(t, a.add(t, a.constant(2)))), a.and(x, a.signBit()))
}

func (a *assembler) sech2(x vector) vector {
	e := a.decay(a.negativeAbs(a.add(x, x)))
	half := a.fused("VFMADD", e, a.constant(0.5), a.constant(0.5))
	return a.div(e, a.mul(half, half))
}

func (a *assembler) sigmoid(x vector) vector {
	e := a.decay(a.negativeAbs(x))
	return a.div(a.choose(a.compare(less, x, a.zero()), e, a.constant(1)), a.add(e, a.constant(1)))
}

func (a *assembler) softplus(x vector) vector {
	return a.add(a.apply("VMAXP*", x, a.zero()), a.log1p(a.decay(a.negativeAbs(x))))
}

// log writes x as 2^k m with m near 1, and sums 2 atanh((m-1)/(m+1)).
func (a *assembler) log(x vector) vector {
	mantissa, low := a.mantissaBits(), a.bitsOf(math.Sqrt(0.5))
	shifted := a.apply("VPADD#", x, a.bits(a.bitsOf(1)-low))
	m := a.apply("VPADD#", a.and(shifted, a.bits(1<<mantissa-1)), a.bits(low))
	magic := math.Ldexp(1, mantissa)
	k := a.or(a.unary("VPSRL#", operand.U8(mantissa), shifted), a.constant(magic))
	k = a.sub(k, a.constant(magic+float64(a.exponentBias())))
	s := a.div(a.sub(m, a.constant(1)), a.add(m, a.constant(1)))
	series := a.polynomial(a.mul(s, s), byType(a, 5, 11), func(i int) float64 { return 2 / float64(2*i+1) })
	y := a.fused("VFMADD", k, a.constant(math.Ln2), a.mul(s, series))
	y = a.choose(a.compare(less, x, a.constant(math.Inf(1))), y, x)
	y = a.choose(a.compare(equal, x, a.zero()), a.constant(math.Inf(-1)), y)
	return a.choose(a.compare(less, x, a.zero()), a.constant(math.NaN()), y)
}

// log1p adds back what rounding took from 1 + x.
func (a *assembler) log1p(x vector) vector {
	u := a.add(x, a.constant(1))
	lost := a.div(a.sub(x, a.sub(u, a.constant(1))), u)
	return a.add(a.log(u), a.choose(a.compare(unordered, lost, lost), a.zero(), lost))
}

// sineLimit bounds the arguments that sine reduces accurately.
func (a *assembler) sineLimit() float64 { return byType(a, 1e4, 1e8) }

// sine returns sin(x + quarters*pi/2).
func (a *assembler) sine(x vector, quarters int) vector {
	const halfPiTail = 6.123233995736766e-17
	q := a.nearest(a.mul(x, a.constant(2/math.Pi)))
	r := a.subtractMultiple(x, q, a.pieces(3, math.Pi/2, halfPiTail))
	square := a.mul(r, r)
	alternating := func(first int) vector {
		return a.polynomial(square, byType(a, 5, 9)+1-first, func(i int) float64 {
			return float64(1-2*(i%2)) * inverseFactorial(2*i+first)
		})
	}
	sin, cos := a.mul(r, alternating(1)), alternating(0)
	quadrant, bits := a.integerBits(q, quarters), 8*a.size
	odd := a.compare(less, a.or(a.shiftLeft(quadrant, bits-1), a.constant(1)), a.zero())
	return a.xor(a.choose(odd, cos, sin), a.and(a.shiftLeft(quadrant, bits-2), a.signBit()))
}
