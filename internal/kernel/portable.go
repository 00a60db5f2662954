package kernel

import (
	"slices"
	"unsafe"
)

type float interface{ float32 | float64 }

const (
	portableLanes = 4
	portableRows  = 4
)

func portableSet[T float]() *Set {
	s := &Set{Size: int(unsafe.Sizeof(T(0))), Lanes: portableLanes, Move: move[T], Burn: burn[T], portable: execute[T]}
	for rows := 1; rows <= portableRows; rows++ {
		s.Outer = append(s.Outer, func(t *Tile) { outer[T](t, rows) })
		s.Dot = append(s.Dot, func(t *Tile) { dot[T](t, rows) })
	}
	return s
}

func view[T float](p unsafe.Pointer, offset, n int) []T {
	return unsafe.Slice((*T)(unsafe.Add(p, offset)), n)
}

func fill[T float](values []T, value T) {
	for i := range values {
		values[i] = value
	}
}

func (t *Tile) rowOfC(i, size int) unsafe.Pointer {
	row := unsafe.Add(t.C, i*t.CRow)
	if !t.Accumulate {
		clear(unsafe.Slice((*byte)(row), t.N*size))
	}
	return row
}

func outer[T float](t *Tile, rows int) {
	const width = 2 * portableLanes
	for i := range rows {
		c := view[T](t.rowOfC(i, int(unsafe.Sizeof(T(0)))), 0, t.N)
		a := unsafe.Add(t.A, i*t.ARow)
		for j := 0; j < t.N; j += width {
			b := unsafe.Add(t.B, j/width*t.BTile)
			if j+width <= t.N {
				outerTile(t, a, b, (*[width]T)(c[j:]))
				continue
			}
			for k := range t.K {
				x := *(*T)(unsafe.Add(a, k*t.AStep))
				for n, y := range view[T](b, k*t.BStep, t.N-j) {
					c[j+n] += x * y
				}
			}
		}
	}
}

// outerTile keeps its eight sums in registers.
func outerTile[T float](t *Tile, a, b unsafe.Pointer, c *[8]T) {
	c0, c1, c2, c3, c4, c5, c6, c7 := c[0], c[1], c[2], c[3], c[4], c[5], c[6], c[7]
	aStep, bStep := t.AStep, t.BStep
	for k := range t.K {
		x, y := *(*T)(unsafe.Add(a, k*aStep)), (*[8]T)(unsafe.Add(b, k*bStep))
		c0, c1, c2, c3 = c0+x*y[0], c1+x*y[1], c2+x*y[2], c3+x*y[3]
		c4, c5, c6, c7 = c4+x*y[4], c5+x*y[5], c6+x*y[6], c7+x*y[7]
	}
	*c = [8]T{c0, c1, c2, c3, c4, c5, c6, c7}
}

func dot[T float](t *Tile, rows int) {
	for i := range rows {
		c := view[T](t.rowOfC(i, int(unsafe.Sizeof(T(0)))), 0, t.N)
		a := view[T](t.A, i*t.ARow, t.K)
		for j := range c {
			b := view[T](t.B, j*t.BStep, len(a))
			var s0, s1, s2, s3 T
			k := 0
			for ; k+4 <= len(a); k += 4 {
				x, y := (*[4]T)(a[k:]), (*[4]T)(b[k:])
				s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
			}
			for ; k < len(a); k++ {
				s0 += a[k] * b[k]
			}
			c[j] += (s0 + s1) + (s2 + s3)
		}
	}
}

func move[T float](b *Block) {
	for i := range b.Rows {
		copy(view[T](b.To, i*b.ToRow, b.Cols), view[T](b.From, i*b.FromRow, b.Cols))
	}
}

// burn runs the product kernel's inner loop on one cached tile.
func burn[T float](rounds int) {
	const passes = BurnVectors * portableLanes / 8
	ones := slices.Repeat([]T{1}, 8)
	at := unsafe.Pointer(&ones[0])
	outerTile(&Tile{K: passes * rounds}, at, at, new([8]T))
}
