package main

import (
	"unsafe"

	"github.com/mmcloughlin/avo/operand"

	"github.com/violin/violin/internal/kernel"
)

// block is only asked for the offsets of its fields.
var block kernel.Block

func (a *assembler) move() string {
	name, b := a.begin("move", "*Block", "")
	toRow, fromRow := a.fetch(field(b, unsafe.Offsetof(block.To))), a.fetch(field(b, unsafe.Offsetof(block.From)))
	a.while(a.fetch(field(b, unsafe.Offsetof(block.Rows))), 1, func() {
		to, from := a.fetch(toRow), a.fetch(fromRow)
		a.sweep(a.fetch(field(b, unsafe.Offsetof(block.Cols))), 2,
			func(i int, m mask) { a.store(a.load(at(from, i*a.bytes), m), at(to, i*a.bytes), m) },
			a.stepping(to, from))
		a.ADDQ(field(b, unsafe.Offsetof(block.ToRow)), toRow)
		a.ADDQ(field(b, unsafe.Offsetof(block.FromRow)), fromRow)
	})
	a.end()
	return name
}

// stepping returns the step of a sweep over dense arrays.
func (a *assembler) stepping(pointers ...integer) func(vectors int) {
	return func(vectors int) {
		for _, p := range pointers {
			a.ADDQ(imm(vectors*a.bytes), p)
		}
	}
}

// transpose reads 16 bytes from each of enough rows to fill 32 bytes of a column.
func (a *assembler) transpose() string {
	name, b := a.begin("transpose", "*Block", "")
	side := 16 / a.size
	toCol, fromRow := a.fetch(field(b, unsafe.Offsetof(block.To))), a.fetch(field(b, unsafe.Offsetof(block.From)))
	a.while(a.fetch(field(b, unsafe.Offsetof(block.Rows))), 2*side, func() {
		to, from := a.fetch(toCol), a.newRowCursor(fromRow, field(b, unsafe.Offsetof(block.FromRow)), 2*side)
		a.while(a.fetch(field(b, unsafe.Offsetof(block.Cols))), side, func() {
			var rows []vector
			for i := range side {
				pair := a.YMM()
				a.VMOVUPS(from.row(i), pair.AsX())
				a.VINSERTF128(operand.U8(1), from.row(i+side), pair, pair)
				rows = append(rows, pair)
			}
			for _, column := range a.transposeLanes(rows) {
				a.VMOVUPS(column, at(to, 0))
				a.ADDQ(field(b, unsafe.Offsetof(block.ToRow)), to)
			}
			a.step(from, imm(16))
		})
		a.ADDQ(imm(32), toCol)
		a.IMUL3Q(imm(2*side), from.stride, from.stride)
		a.ADDQ(from.stride, fromRow)
	})
	a.end()
	return name
}

// transposeLanes transposes the square in each 16-byte lane of 32-byte vectors.
func (a *assembler) transposeLanes(rows []vector) []vector {
	interleave := func(kind string, x, y vector) []vector {
		low, high := a.YMM(), a.YMM()
		a.emit("VUNPCKLP"+kind, y, x, low)
		a.emit("VUNPCKHP"+kind, y, x, high)
		return []vector{low, high}
	}
	upper := interleave("*", rows[0], rows[1])
	if a.size == 8 {
		return upper
	}
	lower := interleave("*", rows[2], rows[3])
	return append(interleave("D", upper[0], lower[0]), interleave("D", upper[1], lower[1])...)
}
