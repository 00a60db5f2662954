package kernel

import (
	"math"
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/compiler/ir"
)

func portablePointwise[T float](c *chain, instr *instruction) {
	n := c.rows * c.cols
	to := view[T](c.slots[instr.to].at, 0, n)
	// Masking an index with the second result reads a splat's one element.
	operand := func(i int) ([]T, int) {
		s := c.slots[instr.from[i]]
		if s.tile {
			return view[T](s.at, 0, n), -1
		}
		return view[T](s.at, 0, 1), 0
	}
	x, mx := operand(0)
	y, my := operand(1)
	z, mz := operand(2)
	switch instr.op {
	case opMove:
		for i := range to {
			to[i] = x[i&mx]
		}
	case ir.Add:
		for i := range to {
			to[i] = x[i&mx] + y[i&my]
		}
	case ir.Sub:
		for i := range to {
			to[i] = x[i&mx] - y[i&my]
		}
	case ir.Mul:
		for i := range to {
			to[i] = x[i&mx] * y[i&my]
		}
	case opMulAdd:
		for i := range to {
			to[i] = x[i&mx]*y[i&my] + z[i&mz]
		}
	case opMulSub:
		for i := range to {
			to[i] = x[i&mx]*y[i&my] - z[i&mz]
		}
	case opNegMulAdd:
		for i := range to {
			to[i] = z[i&mz] - x[i&mx]*y[i&my]
		}
	case opMix:
		w, _ := operand(3)
		for i := range to {
			to[i] = flush(x[i&mx]*z[0] + y[i&my]*w[0])
		}
	case opMixSquare:
		w, _ := operand(3)
		for i := range to {
			to[i] = flush(x[i&mx]*z[0] + y[i&my]*y[i&my]*w[0])
		}
	case opSubDivRoot:
		floor, _ := operand(3)
		scale, _ := operand(4)
		for i := range to {
			to[i] = z[i&mz] - scale[0]*(x[i&mx]/(T(math.Sqrt(float64(y[i&my])))+floor[0]))
		}
	case opDivRoot:
		for i := range to {
			to[i] = x[i&mx] / (T(math.Sqrt(float64(y[i&my]))) + z[0])
		}
	default:
		portableOther(instr.op, to, x, y, z, mx, my, mz)
	}
}

// portableOther has loops of their own for the ops that guard a training step, and evaluates the rest.
func portableOther[T float](op ir.Op, to, x, y, z []T, mx, my, mz int) {
	switch op {
	case ir.Abs:
		for i := range to {
			to[i] = T(math.Abs(float64(x[i&mx])))
		}
	case ir.Less:
		for i := range to {
			var holds T
			if x[i&mx] < y[i&my] {
				holds = 1
			}
			to[i] = holds
		}
	case ir.Select:
		for i := range to {
			chosen := z[i&mz]
			if x[i&mx] != 0 {
				chosen = y[i&my]
			}
			to[i] = chosen
		}
	default:
		for i := range to {
			to[i] = flush(T(op.Eval(float64(x[i&mx]), float64(y[i&my]), float64(z[i&mz]))))
		}
	}
}

// flush returns a zero for a subnormal x. It is applied where those are born: in
// moving averages that decay, and in exponentials.
func flush[T float](x T) T {
	least := 0x1p-1022
	if T(least) == 0 {
		least = 0x1p-126
	}
	if x != 0 && math.Abs(float64(x)) < least {
		return T(math.Copysign(0, float64(x)))
	}
	return x
}

func portableSpreadRows[T float](to, from unsafe.Pointer, rows, cols int) {
	matrix := view[T](to, 0, rows*cols)
	for i, x := range view[T](from, 0, rows) {
		fill(matrix[i*cols:][:cols], x)
	}
}

func portableSumRows[T float](to, from unsafe.Pointer, rows, cols int) {
	sums, matrix := view[T](to, 0, rows), view[T](from, 0, rows*cols)
	for i := range sums {
		sum := float64(sums[i])
		for _, x := range matrix[i*cols:][:cols] {
			sum += float64(x)
		}
		sums[i] = T(sum)
	}
}

func portableMaxRows[T float](to, from unsafe.Pointer, rows, cols int) {
	greatest, matrix := view[T](to, 0, rows), view[T](from, 0, rows*cols)
	for i := range greatest {
		greatest[i] = max(greatest[i], slices.Max(matrix[i*cols:][:cols]))
	}
}

// portableSumCols takes two rows at a time, which halves the loads and stores of the sums.
func portableSumCols[T float](to, from unsafe.Pointer, rows, cols int) {
	sums, matrix := view[T](to, 0, cols), view[T](from, 0, rows*cols)
	for ; len(matrix) >= 2*cols; matrix = matrix[2*cols:] {
		first, second := matrix[:cols], matrix[cols:][:cols]
		for j := range sums {
			sums[j] = sums[j] + first[j] + second[j]
		}
	}
	for j, x := range matrix {
		sums[j] += x
	}
}

func portableMaxCols[T float](to, from unsafe.Pointer, rows, cols int) {
	greatest, matrix := view[T](to, 0, cols), view[T](from, 0, rows*cols)
	for i := range rows {
		for j, x := range matrix[i*cols:][:cols] {
			greatest[j] = max(greatest[j], x)
		}
	}
}
