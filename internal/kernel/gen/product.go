package main

import (
	"fmt"
	"unsafe"

	"github.com/violin/violin/internal/kernel"
)

// tile is only asked for the offsets of its fields.
var tile kernel.Tile

// rowCursor addresses strided rows with one register for every three.
type rowCursor struct {
	bases  []integer
	stride integer
}

func (a *assembler) newRowCursor(first, stride op, rows int) rowCursor {
	c := rowCursor{bases: []integer{a.fetch(first)}, stride: a.fetch(stride)}
	for i := 3; i < rows; i += 3 {
		base := a.GP64()
		a.LEAQ(c.row(i-1), base)
		a.ADDQ(c.stride, base)
		c.bases = append(c.bases, base)
	}
	return c
}

func (c rowCursor) row(i int) mem {
	if i%3 == 0 {
		return at(c.bases[i/3], 0)
	}
	return at(c.bases[i/3], 0).Idx(c.stride, uint8(i%3))
}

func (a *assembler) step(c rowCursor, by op) {
	for _, base := range c.bases {
		a.ADDQ(by, base)
	}
}

// prefetcher follows Tile.Ahead, with the later addresses kept as distances.
type prefetcher struct {
	first     integer
	distances []integer
}

func (a *assembler) newPrefetcher(t integer, start mem, streams int) prefetcher {
	p, ahead := prefetcher{first: a.fetch(start)}, field(t, unsafe.Offsetof(tile.Ahead))
	for i := 1; i < streams; i++ {
		distance := a.fetch(ahead.Offset(8 * i))
		a.SUBQ(ahead, distance)
		p.distances = append(p.distances, distance)
	}
	return p
}

func (a *assembler) prefetch(t integer, p prefetcher, passes int) {
	a.PREFETCHT0(at(p.first, 0))
	for _, distance := range p.distances {
		a.PREFETCHT0(at(p.first, 0).Idx(distance, 1))
	}
	for range passes {
		a.ADDQ(field(t, unsafe.Offsetof(tile.AheadStep)), p.first)
	}
}

// unrolled runs body over count in steps of unit. AVX2 takes two steps at a time
// where it can, as its passes are so short that the loop's own instructions show.
func (a *assembler) unrolled(count integer, unit int, body func(passes int)) {
	if !a.wide {
		a.while(count, 2*unit, func() { body(2) })
	}
	a.while(count, unit, func() { body(1) })
}

// sweepState is what a product kernel keeps between tiles of columns.
type sweepState struct {
	t                 integer
	rows              int
	b, c, left, ahead mem
}

func (a *assembler) beginProduct(name string, rows int) (string, sweepState) {
	name, t := a.begin(fmt.Sprint(name, rows), "*Tile", "")
	a.flushSubnormals()
	return name, sweepState{
		t: t, rows: rows,
		b: a.local(field(t, unsafe.Offsetof(tile.B))), c: a.local(field(t, unsafe.Offsetof(tile.C))),
		left: a.local(field(t, unsafe.Offsetof(tile.N))), ahead: a.local(field(t, unsafe.Offsetof(tile.Ahead))),
	}
}

func (a *assembler) accumulators(rows, cols int) [][]vector {
	sums, zero := make([][]vector, rows), a.zero()
	for i := range sums {
		for range cols {
			sums[i] = append(sums[i], a.unary("VMOVAPS", zero))
		}
	}
	return sums
}

func (a *assembler) rowsOfA(s sweepState) rowCursor {
	return a.newRowCursor(field(s.t, unsafe.Offsetof(tile.A)), field(s.t, unsafe.Offsetof(tile.ARow)), s.rows)
}

// eachRowOfC calls visit with the start of each row of the current tile.
func (a *assembler) eachRowOfC(s sweepState, visit func(i int, row mem)) {
	row, stride := a.fetch(s.c), a.fetch(field(s.t, unsafe.Offsetof(tile.CRow)))
	for i := range s.rows {
		visit(i, at(row, 0))
		a.ADDQ(stride, row)
	}
}

func (a *assembler) outer(rows int) string {
	name, s := a.beginProduct("outer", rows)
	a.while(s.left, 2*a.lanes, func() {
		a.outerTile(s, 2, nil)
		a.advance(s.b, field(s.t, unsafe.Offsetof(tile.BTile)))
		a.advance(s.ahead, field(s.t, unsafe.Offsetof(tile.AheadTile)))
	})
	a.while(s.left, a.lanes, func() {
		a.outerTile(s, 1, nil)
		a.ADDQ(imm(a.bytes), s.b)
	})
	a.ifPositive(s.left, func() { a.outerTile(s, 1, a.firstLanes(s.left)) })
	a.end()
	return name
}

func (a *assembler) outerTile(s sweepState, vectors int, m mask) {
	sums, rows := a.accumulators(s.rows, vectors), a.rowsOfA(s)
	b, aStep := a.fetch(s.b), a.fetch(field(s.t, unsafe.Offsetof(tile.AStep)))
	ahead := a.newPrefetcher(s.t, s.ahead, len(tile.Ahead))
	a.unrolled(a.fetch(field(s.t, unsafe.Offsetof(tile.K))), 1, func(passes int) {
		for pass := range passes {
			var ys []vector
			for j := range vectors {
				ys = append(ys, a.load(at(b, j*a.bytes), m))
			}
			for i := range s.rows {
				x := a.broadcast(rows.row(i))
				for j, y := range ys {
					a.emit("VFMADD231P*", x, y, sums[i][j])
				}
			}
			if vectors == 2 && pass == 0 {
				a.prefetch(s.t, ahead, passes)
			}
			a.step(rows, aStep)
			a.ADDQ(field(s.t, unsafe.Offsetof(tile.BStep)), b)
		}
	})
	a.ifSet(field(s.t, unsafe.Offsetof(tile.Accumulate)), func() {
		a.eachRowOfC(s, func(i int, row mem) {
			for j, sum := range sums[i] {
				a.emit("VADDP*", a.load(row.Offset(j*a.bytes), m), sum, sum)
			}
		})
	})
	a.eachRowOfC(s, func(i int, row mem) {
		for j, sum := range sums[i] {
			a.store(sum, row.Offset(j*a.bytes), m)
		}
	})
	a.ADDQ(imm(vectors*a.bytes), s.c)
}

func (a *assembler) dot(rows int) string {
	name, s := a.beginProduct("dot", rows)
	for _, cols := range []int{4, 1} {
		a.while(s.left, cols, func() {
			a.dotTile(s, cols)
			next := a.fetch(field(s.t, unsafe.Offsetof(tile.BStep)))
			a.IMUL3Q(imm(cols), next, next)
			a.ADDQ(next, s.b)
			a.ADDQ(imm(cols*a.size), s.c)
			a.advance(s.ahead, field(s.t, unsafe.Offsetof(tile.AheadTile)))
		})
	}
	a.end()
	return name
}

func (a *assembler) dotTile(s sweepState, cols int) {
	sums, xs := a.accumulators(s.rows, cols), a.rowsOfA(s)
	ys := a.newRowCursor(s.b, field(s.t, unsafe.Offsetof(tile.BStep)), cols)
	ahead, left := a.newPrefetcher(s.t, s.ahead, 2), a.fetch(field(s.t, unsafe.Offsetof(tile.K)))
	a.unrolled(left, a.lanes, func(passes int) {
		for pass := range passes {
			var held []vector
			for i := range s.rows {
				held = append(held, a.load(xs.row(i).Offset(pass*a.bytes), nil))
			}
			for j := range cols {
				y := a.load(ys.row(j).Offset(pass*a.bytes), nil)
				for i, x := range held {
					a.emit("VFMADD231P*", x, y, sums[i][j])
				}
			}
		}
		a.prefetch(s.t, ahead, passes)
		a.step(xs, imm(passes*a.bytes))
		a.step(ys, imm(passes*a.bytes))
	})
	a.ifPositive(left, func() { // the mask takes a register, so rows are not held here
		m := a.firstLanes(left)
		for j := range cols {
			y := a.load(ys.row(j), m)
			for i := range s.rows {
				a.emit("VFMADD231P*", a.load(xs.row(i), m), y, sums[i][j])
			}
		}
	})
	move, add := "VMOVUPS", "VADDP*"
	if cols == 1 {
		move, add = "VMOVS*", "VADDS*"
	}
	for i := range sums {
		sums[i] = a.sumAcross(sums[i])
	}
	a.ifSet(field(s.t, unsafe.Offsetof(tile.Accumulate)), func() {
		a.eachRowOfC(s, func(i int, row mem) {
			for j, sum := range sums[i] {
				a.emit(add, row.Offset(16*j), sum.AsX(), sum.AsX())
			}
		})
	})
	a.eachRowOfC(s, func(i int, row mem) {
		for j, sum := range sums[i] {
			a.emit(move, sum.AsX(), row.Offset(16*j))
		}
	})
}

// sumAcross returns the totals of one or four vectors, 16 bytes to a register.
func (a *assembler) sumAcross(sums []vector) []vector {
	if len(sums) == 1 {
		return []vector{a.fold(sums[0], a.add)}
	}
	interleave := func(kind string, x, y vector) vector {
		return a.add(a.apply("VUNPCKLP"+kind, x, y), a.apply("VUNPCKHP"+kind, x, y))
	}
	sums = []vector{interleave("*", sums[0], sums[1]), interleave("*", sums[2], sums[3])}
	if a.size == 4 {
		sums = []vector{interleave("D", sums[0], sums[1])}
	}
	for i, sum := range sums {
		sums[i] = a.foldLanes(sum, a.add)
	}
	return sums
}

func (a *assembler) burn() string {
	name, rounds := a.begin("burn", "int", "")
	sums, x := a.accumulators(1, kernel.BurnVectors)[0], a.constant(1.0/3)
	a.while(rounds, 1, func() {
		for _, sum := range sums {
			a.emit("VFMADD231P*", x, x, sum)
		}
	})
	a.end()
	return name
}
