package main

import (
	"math"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// mask selects lanes: an opmask on AVX-512, a vector on AVX2. Nil means all.
type mask = reg.Register

// Comparison predicates.
const (
	equal     = 0x00
	unordered = 0x03
	notEqual  = 0x04
	less      = 0x11
	lessEqual = 0x12
)

func (a *assembler) newVector() vector {
	if a.wide {
		return a.ZMM()
	}
	return a.YMM()
}

// apply returns a new vector that holds name(x, y).
func (a *assembler) apply(name string, x vector, y op) vector {
	r := a.newVector()
	a.emit(name, y, x, r)
	return r
}

// unary returns a new vector that holds the result of an instruction.
func (a *assembler) unary(name string, operands ...op) vector {
	r := a.newVector()
	a.emit(name, append(operands, r)...)
	return r
}

func (a *assembler) add(x, y vector) vector { return a.apply("VADDP*", x, y) }
func (a *assembler) sub(x, y vector) vector { return a.apply("VSUBP*", x, y) }
func (a *assembler) mul(x, y vector) vector { return a.apply("VMULP*", x, y) }
func (a *assembler) div(x, y vector) vector { return a.apply("VDIVP*", x, y) }
func (a *assembler) and(x, y vector) vector { return a.apply("VANDP*", x, y) }
func (a *assembler) or(x, y vector) vector  { return a.apply("VORP*", x, y) }
func (a *assembler) xor(x, y vector) vector { return a.apply("VXORP*", x, y) }

func (a *assembler) signBit() vector     { return a.constant(math.Copysign(0, -1)) }
func (a *assembler) abs(x vector) vector { return a.apply("VANDNP*", a.signBit(), x) }

func (a *assembler) broadcast(m mem) vector { return a.unary("VBROADCASTS*", m) }

func (a *assembler) zero() vector { return a.constant(0) }

// fused returns x*y + z, or the variant that name gives.
func (a *assembler) fused(name string, x, y, z vector) vector {
	r := a.unary("VMOVAPS", z)
	a.emit(name+"231P*", x, y, r)
	return r
}

func (a *assembler) shiftLeft(x vector, bits int) vector {
	return a.unary("VPSLL#", operand.U8(bits), x)
}

func (a *assembler) round(x vector, mode uint8) vector {
	if a.wide {
		return a.unary("VRNDSCALEP*", operand.U8(8|mode), x)
	}
	return a.unary("VROUNDP*", operand.U8(8|mode), x)
}

func (a *assembler) nearest(x vector) vector { return a.round(x, 0) }
func (a *assembler) floor(x vector) vector   { return a.round(x, 1) }

func (a *assembler) compare(predicate uint8, x, y vector) mask {
	var m mask = a.YMM()
	if a.wide {
		m = a.K()
	}
	a.emit("VCMPP*", operand.U8(predicate), y, x, m)
	return m
}

// choose returns yes in the lanes of m, and no in the others.
func (a *assembler) choose(m mask, yes, no vector) vector {
	if a.wide {
		r := a.unary("VMOVAPS", no)
		a.emit("VMOVAP*", yes, m, r)
		return r
	}
	return a.unary("VBLENDVP*", m, yes, no)
}

func (a *assembler) indicator(m mask) vector { return a.choose(m, a.constant(1), a.zero()) }

// extreme applies VMAXP* or VMINP*, which alone would pass on only a NaN in y.
func (a *assembler) extreme(name string, x, y vector) vector {
	return a.choose(a.compare(unordered, x, x), x, a.apply(name, x, y))
}

// jumpIfAny branches if m has a lane.
func (a *assembler) jumpIfAny(m mask, target operand.LabelRef) {
	if a.wide {
		a.KORTESTW(m, m)
	} else {
		a.VTESTPS(m, m)
	}
	a.JNE(target)
}

// firstLanes returns the mask of the first count lanes, for count <= lanes.
func (a *assembler) firstLanes(count op) mask {
	n := a.fetch(count)
	if a.wide {
		ones, m := a.fetch(imm(-1)), a.K()
		a.BZHIQ(n, ones, ones)
		a.KMOVW(ones.As32(), m)
		return m
	}
	table := a.GP64()
	a.LEAQ(a.data("masks"), table)
	a.NEGQ(n)
	return a.unary("VMOVUPS", at(table, 32).Idx(n, uint8(a.size)))
}

// load reads the lanes of m, and leaves zeros in the others.
func (a *assembler) load(from mem, m mask) vector {
	switch {
	case m == nil:
		return a.unary("VMOVUPS", from)
	case a.wide:
		return a.unary("VMOVUP*_Z", from, m)
	}
	return a.unary("VMASKMOVP*", from, m)
}

func (a *assembler) store(x vector, to mem, m mask) {
	switch {
	case m == nil:
		a.VMOVUPS(x, to)
	case a.wide:
		a.emit("VMOVUP*", x, m, to)
	default:
		a.emit("VMASKMOVP*", x, m, to)
	}
}

// sweep covers count elements. It calls body for each vector of a pass, with
// that vector's number and lanes, and then next with the vectors in the pass.
func (a *assembler) sweep(count integer, unroll int, body func(i int, m mask), next func(vectors int)) {
	pass := func(vectors int) {
		a.while(count, vectors*a.lanes, func() {
			for i := range vectors {
				body(i, nil)
			}
			next(vectors)
		})
	}
	if unroll > 1 {
		pass(unroll)
	}
	pass(1)
	a.ifPositive(count, func() { body(0, a.firstLanes(count)) })
}

// foldLanes combines the 16-byte lanes of x into the first.
func (a *assembler) foldLanes(x vector, combine func(x, y vector) vector) vector {
	if a.wide {
		x = combine(x, a.unary("VSHUFF64X2", operand.U8(0x4e), x, x))
		return combine(x, a.unary("VSHUFF64X2", operand.U8(0xb1), x, x))
	}
	return combine(x, a.unary("VPERM2F128", operand.U8(1), x, x))
}

// fold combines all elements of x into the first.
func (a *assembler) fold(x vector, combine func(x, y vector) vector) vector {
	x = a.foldLanes(x, combine)
	x = combine(x, a.unary("VPERMILPS", operand.U8(0x4e), x))
	if a.size == 4 {
		x = combine(x, a.unary("VPERMILPS", operand.U8(0xb1), x))
	}
	return x
}

// foldInto combines all elements of x with the one at place.
func (a *assembler) foldInto(place mem, x vector, combine func(x, y vector) vector) {
	a.emit("VMOVS*", combine(a.fold(x, combine), a.broadcast(place)).AsX(), place)
}
