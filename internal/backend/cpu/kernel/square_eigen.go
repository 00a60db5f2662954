package kernel

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/x86"
)

// Reflection is the arguments of a step of tridiagonalisation, on K rows of a strip of float64.
type Reflection struct {
	C, Y             unsafe.Pointer
	V, W, U          unsafe.Pointer // an element for each row
	AcrossV, AcrossW unsafe.Pointer // and for each column
	K                int
}

var reflection Reflection // only asked for the offsets of its fields

// Reflect subtracts vw' + wv' from C, and then sets the row Y to u'C.
func (q *Squares) Reflect(r *Reflection) {
	if q.outer == nil {
		q.routines[squareReflect].Run(unsafe.Pointer(r), nil)
		return
	}
	type row = [prebuiltWidth]float64
	v, w, u := view[float64](r.V, 0, r.K), view[float64](r.W, 0, r.K), view[float64](r.U, 0, r.K)
	c, y, acrossV, acrossW := unsafe.Slice((*row)(r.C), r.K), (*row)(r.Y), (*row)(r.AcrossV), (*row)(r.AcrossW)
	*y = row{}
	for i := range c {
		for j := range y {
			c[i][j] -= v[i]*acrossW[j] + w[i]*acrossV[j]
			y[j] += u[i] * c[i][j]
		}
	}
}

func (w squareWriter) reflect() {
	const acrossV, acrossW, sums, v, weight, u, element x86.Vec = 0, squareVectors, 2 * squareVectors, 9, 10, 11, 12
	const atV, atW, atU = x86.R8, x86.R9, x86.R10
	move := func(op x86.Op, first x86.Vec, field uintptr) {
		w.Move(x86.AX.Direct(), argument(field))
		for j := range squareVectors {
			w.Do(op, first+x86.Vec(j), 0, x86.AX.At(j*w.Bytes))
		}
	}
	move(x86.Load, acrossV, unsafe.Offsetof(reflection.AcrossV))
	move(x86.Load, acrossW, unsafe.Offsetof(reflection.AcrossW))
	for j := range x86.Vec(squareVectors) {
		w.Clear(sums + j)
	}
	w.Move(atV.Direct(), argument(unsafe.Offsetof(reflection.V)))
	w.Move(atW.Direct(), argument(unsafe.Offsetof(reflection.W)))
	w.Move(atU.Direct(), argument(unsafe.Offsetof(reflection.U)))
	w.Move(squareC.Direct(), argument(unsafe.Offsetof(reflection.C)))
	repeat(w.Writer, unsafe.Offsetof(reflection.K), func() {
		for i, at := range []x86.Reg{atV, atW, atU} {
			w.Do(x86.Broadcast, v+x86.Vec(i), 0, at.At(0))
			w.Advance(at.Direct(), w.Size)
		}
		for j := range x86.Vec(squareVectors) {
			place := squareC.At(int(j) * w.Bytes)
			w.Do(x86.Load, element, 0, place)
			w.Do(negMulAdd, element, v, (acrossW + j).Direct())
			w.Do(negMulAdd, element, weight, (acrossV + j).Direct())
			w.Do(x86.Store, element, 0, place)
			w.Do(mulAdd, sums+j, u, element.Direct())
		}
		w.Advance(squareC.Direct(), w.row())
	})
	move(x86.Store, sums, unsafe.Offsetof(reflection.Y))
}

// Rotate applies the K pairs (c, s) at A to a strip of float64, from its row at C upward.
// Each turns a row y and the row x above it into s x + c y and c x - s y.
func (q *Squares) Rotate(s *Square) {
	if q.outer == nil {
		q.routines[squareRotate].Run(unsafe.Pointer(s), nil)
		return
	}
	const bytes = 8 * prebuiltWidth
	for k, turn := range unsafe.Slice((*[2]float64)(s.A), s.K) {
		x, y := (*[prebuiltWidth]float64)(unsafe.Add(s.C, -(k+1)*bytes)), (*[prebuiltWidth]float64)(unsafe.Add(s.C, -k*bytes))
		for j := range x {
			x[j], y[j] = turn[0]*x[j]-turn[1]*y[j], turn[1]*x[j]+turn[0]*y[j]
		}
	}
}

// rotate carries the upper row of one turn to the next in registers.
func (w squareWriter) rotate() {
	const cosine, sine, upper, lower x86.Vec = squareVectors, squareVectors + 1, squareVectors + 2, squareVectors + 3
	carried := func(op x86.Op) {
		for j := range squareVectors {
			w.Do(op, x86.Vec(j), 0, squareC.At(j*w.Bytes))
		}
	}
	carried(x86.Load)
	repeat(w.Writer, unsafe.Offsetof(square.K), func() {
		w.Do(x86.Broadcast, cosine, 0, squareA.At(0))
		w.Do(x86.Broadcast, sine, 0, squareA.At(w.Size))
		for j := range squareVectors {
			y := x86.Vec(j)
			w.Do(x86.Load, upper, 0, squareC.At(j*w.Bytes-w.row()))
			w.Do(x86.Mul, lower, sine, upper.Direct())
			w.Do(x86.Mul, upper, cosine, upper.Direct())
			w.Do(mulAdd, lower, cosine, y.Direct())
			w.Do(x86.Store, lower, 0, squareC.At(j*w.Bytes))
			w.Do(x86.Fused(x86.NegMulAdd, x86.XTimesTo), y, sine, upper.Direct())
		}
		w.Advance(squareA.Direct(), 2*w.Size)
		w.Advance(squareC.Direct(), -w.row())
	})
	carried(x86.Store)
}
