package main

import (
	"maps"
	"math"
	"slices"
	"unsafe"

	"github.com/mmcloughlin/avo/operand"

	"github.com/violin/violin/internal/ir"
	"github.com/violin/violin/internal/kernel"
)

// These are only asked for their sizes and the offsets of their fields.
var (
	chain kernel.Chain
	instr kernel.Instr
	slot  kernel.Slot
)

// interpreter is the state of the loop over a chain's instructions.
type interpreter struct {
	*assembler
	c, instr   integer
	elements   mem
	next, stop operand.LabelRef
}

// chain returns the number of the first instruction that it did not run.
func (a *assembler) chain() string {
	name, c := a.begin("chain", "*Chain", "int")
	a.flushSubnormals()
	elements := a.fetch(field(c, unsafe.Offsetof(chain.Rows)))
	a.IMULQ(field(c, unsafe.Offsetof(chain.Cols)), elements)
	p := interpreter{a, c, a.GP64(), a.local(elements), a.newLabel(), a.newLabel()}
	index, code := a.fetch(field(c, unsafe.Offsetof(chain.Next))), field(c, unsafe.Offsetof(chain.Code))
	a.DECQ(index)

	a.Label(string(p.next))
	a.INCQ(index)
	a.CMPQ(index, code.Offset(8))
	a.JGE(p.stop)
	a.IMUL3Q(imm(int(unsafe.Sizeof(instr))), index, p.instr)
	a.ADDQ(code, p.instr)
	opcode := a.GP64()
	a.MOVBQZX(field(p.instr, unsafe.Offsetof(instr.Op)), opcode)
	handlers := p.handlers()
	p.dispatch(opcode, slices.Sorted(maps.Keys(handlers)), handlers)

	a.Label(string(p.stop))
	a.Store(index, a.ReturnIndex(0))
	a.end()
	return name
}

// dispatch finds an op's handler by bisection.
func (p interpreter) dispatch(opcode integer, ops []ir.Op, handlers map[ir.Op]func()) {
	middle := len(ops) / 2
	p.CMPQ(opcode, imm(int(ops[middle])))
	if len(ops) == 1 {
		p.JNE(p.stop)
		handlers[ops[0]]()
		p.JMP(p.next)
		return
	}
	upper := p.newLabel()
	p.JGE(upper)
	p.dispatch(opcode, ops[:middle], handlers)
	p.Label(string(upper))
	p.dispatch(opcode, ops[middle:], handlers)
}

func (p interpreter) handlers() map[ir.Op]func() {
	one := func(unroll int, f func(x vector) vector) func() {
		return func() { p.pointwise(1, 0, unroll, func(x []vector) vector { return f(x[0]) }) }
	}
	two := func(f func(x, y vector) vector) func() {
		return func() { p.pointwise(2, 0, 4, func(x []vector) vector { return f(x[0], x[1]) }) }
	}
	many := func(tiles, scalars int, f func(x []vector) vector) func() {
		return func() { p.pointwise(tiles, scalars, 4, f) }
	}
	test := func(predicate uint8) func() {
		return two(func(x, y vector) vector { return p.indicator(p.compare(predicate, x, y)) })
	}
	fused := func(name string) func() {
		return many(3, 0, func(x []vector) vector { return p.fused(name, x[0], x[1], x[2]) })
	}
	sine := func(quarters int) func() {
		return func() { p.stopIfBeyond(p.sineLimit()); one(1, func(x vector) vector { return p.sine(x, quarters) })() }
	}
	divRoot := func(x, y, floor vector) vector { return p.div(x, p.add(p.unary("VSQRTP*", y), floor)) }
	greater := func(x, y vector) vector { return p.extreme("VMAXP*", x, y) }
	sum, maximum := reduction{0, p.add}, reduction{math.Inf(-1), greater}
	return map[ir.Op]func(){
		ir.Add: two(p.add), ir.Sub: two(p.sub), ir.Mul: two(p.mul), ir.Div: two(p.div),
		ir.Min: two(func(x, y vector) vector { return p.extreme("VMINP*", x, y) }), ir.Max: two(greater),
		ir.Less: test(less), ir.LessEqual: test(lessEqual), ir.Equal: test(equal),
		ir.Neg: one(4, func(x vector) vector { return p.xor(x, p.signBit()) }),
		ir.Abs: one(4, p.abs), ir.Floor: one(4, p.floor),
		ir.Sign: one(1, func(x vector) vector {
			return p.sub(p.indicator(p.compare(less, p.zero(), x)), p.indicator(p.compare(less, x, p.zero())))
		}),
		ir.Sqrt: one(4, func(x vector) vector { return p.unary("VSQRTP*", x) }),
		ir.Exp:  one(1, p.exp), ir.Expm1: one(1, p.expm1), ir.Log: one(1, p.log), ir.Log1p: one(1, p.log1p),
		ir.Sin: sine(0), ir.Cos: sine(1), ir.Tanh: one(1, p.tanh), ir.Sech2: one(1, p.sech2),
		ir.Sigmoid: one(1, p.sigmoid), ir.Softplus: one(1, p.softplus),
		ir.Select: many(3, 0, func(x []vector) vector { return p.choose(p.compare(notEqual, x[0], p.zero()), x[1], x[2]) }),

		kernel.Move:   one(4, func(x vector) vector { return x }),
		kernel.MulAdd: fused("VFMADD"), kernel.MulSub: fused("VFMSUB"), kernel.NegMulAdd: fused("VFNMADD"),
		kernel.Mix:        many(2, 2, func(x []vector) vector { return p.fused("VFMADD", x[0], x[2], p.mul(x[1], x[3])) }),
		kernel.MixSquare:  many(2, 2, func(x []vector) vector { return p.fused("VFMADD", x[0], x[2], p.mul(p.mul(x[1], x[1]), x[3])) }),
		kernel.DivRoot:    many(2, 1, func(x []vector) vector { return divRoot(x[0], x[1], x[2]) }),
		kernel.SubDivRoot: many(3, 2, func(x []vector) vector { return p.fused("VFNMADD", x[4], divRoot(x[0], x[1], x[3]), x[2]) }),
		kernel.Splat:      p.splat, kernel.SpreadRows: p.spreadRows, kernel.SpreadCols: p.spreadCols,
		kernel.SumRows: func() { p.reduceRows(sum, p.rows(), p.cols()) },
		kernel.MaxRows: func() { p.reduceRows(maximum, p.rows(), p.cols()) },
		kernel.SumAll:  func() { p.reduceRows(sum, imm(1), p.elements) },
		kernel.MaxAll:  func() { p.reduceRows(maximum, imm(1), p.elements) },
		kernel.SumCols: func() { p.reduceCols(sum) },
		kernel.MaxCols: func() { p.reduceCols(maximum) },
		kernel.Excess:  p.excess,
	}
}

func (p interpreter) rows() mem { return field(p.c, unsafe.Offsetof(chain.Rows)) }
func (p interpreter) cols() mem { return field(p.c, unsafe.Offsetof(chain.Cols)) }

// slotAt returns the slot that the instruction names at an offset.
func (p interpreter) slotAt(offset uintptr) integer {
	s := p.GP64()
	p.MOVWQZX(field(p.instr, offset), s)
	p.IMUL3Q(imm(int(unsafe.Sizeof(slot))), s, s)
	p.ADDQ(field(p.c, unsafe.Offsetof(chain.Slots)), s)
	return s
}

func (p interpreter) sourceSlot(i int) integer {
	return p.slotAt(unsafe.Offsetof(instr.From) + uintptr(i)*unsafe.Sizeof(instr.To))
}

func (p interpreter) address(s integer) integer { return p.fetch(field(s, unsafe.Offsetof(slot.At))) }
func (p interpreter) target() integer           { return p.address(p.slotAt(unsafe.Offsetof(instr.To))) }
func (p interpreter) source(i int) integer      { return p.address(p.sourceSlot(i)) }

// stream is an operand that is a tile or a splat.
type stream struct{ at, step integer }

func (p interpreter) stream(i int) stream {
	s := p.sourceSlot(i)
	step := p.fetch(field(s, unsafe.Offsetof(slot.Moves)))
	p.ANDQ(imm(p.bytes), step)
	return stream{p.address(s), step}
}

func (p interpreter) flow(s stream, vectors int) {
	p.LEAQ(at(s.at, 0).Idx(s.step, uint8(vectors)), s.at)
}

// pointwise applies f to some operands that may be tiles, and then some scalars.
func (p interpreter) pointwise(tiles, scalars, unroll int, f func(x []vector) vector) {
	to, streams, values := p.target(), make([]stream, tiles), make([]vector, tiles+scalars)
	for i := range values {
		if i < tiles {
			streams[i] = p.stream(i)
		} else {
			values[i] = p.broadcast(at(p.source(i), 0))
		}
	}
	p.sweep(p.fetch(p.elements), unroll, func(v int, m mask) {
		for i, s := range streams {
			values[i] = p.load(at(s.at, v*p.bytes), m)
		}
		p.store(f(values), at(to, v*p.bytes), m)
	}, func(vectors int) {
		p.stepping(to)(vectors)
		for _, s := range streams {
			p.flow(s, vectors)
		}
	})
}

// stopIfBeyond leaves the instruction to Go if a magnitude exceeds the limit.
func (p interpreter) stopIfBeyond(limit float64) {
	s := p.stream(0)
	p.sweep(p.fetch(p.elements), 1, func(_ int, m mask) {
		p.jumpIfAny(p.compare(less, p.constant(limit), p.abs(p.load(at(s.at, 0), m))), p.stop)
	}, func(vectors int) { p.flow(s, vectors) })
}
