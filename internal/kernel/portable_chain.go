package kernel

import (
	"math"

	"github.com/violin/violin/internal/ir"
)

// execute runs one instruction of a chain in plain Go.
func execute[T float](c *Chain, instr *Instr) {
	if instr.Op >= Splat {
		executeShaped[T](c, instr)
		return
	}
	n := c.Rows * c.Cols
	to := view[T](c.Slots[instr.To].At, 0, n)
	// Masking an index with Moves reads a splat's first element.
	operand := func(i int) ([]T, int) {
		slot := c.Slots[instr.From[i]]
		return view[T](slot.At, 0, (n-1)&slot.Moves+1), slot.Moves
	}
	x, mx := operand(0)
	y, my := operand(1)
	z, mz := operand(2)
	switch instr.Op {
	case Move:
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
	case MulAdd:
		for i := range to {
			to[i] = x[i&mx]*y[i&my] + z[i&mz]
		}
	case MulSub:
		for i := range to {
			to[i] = x[i&mx]*y[i&my] - z[i&mz]
		}
	case NegMulAdd:
		for i := range to {
			to[i] = z[i&mz] - x[i&mx]*y[i&my]
		}
	case Mix:
		w, _ := operand(3)
		for i := range to {
			to[i] = flush(x[i&mx]*z[0] + y[i&my]*w[0])
		}
	case MixSquare:
		w, _ := operand(3)
		for i := range to {
			to[i] = flush(x[i&mx]*z[0] + y[i&my]*y[i&my]*w[0])
		}
	case SubDivRoot:
		floor, _ := operand(3)
		scale, _ := operand(4)
		for i := range to {
			to[i] = z[i&mz] - scale[0]*(x[i&mx]/(T(math.Sqrt(float64(y[i&my])))+floor[0]))
		}
	case DivRoot:
		for i := range to {
			to[i] = x[i&mx] / (T(math.Sqrt(float64(y[i&my]))) + z[0])
		}
	default:
		for i := range to {
			to[i] = flush(T(instr.Op.Eval(float64(x[i&mx]), float64(y[i&my]), float64(z[i&mz]))))
		}
	}
}

// flush returns 0 for a subnormal x. It is applied where those are born: in
// moving averages that decay, and in exponentials.
func flush[T float](x T) T {
	least := 0x1p-1022
	if T(least) == 0 {
		least = 0x1p-126
	}
	if x != 0 && math.Abs(float64(x)) < least {
		return 0
	}
	return x
}

func executeShaped[T float](c *Chain, instr *Instr) {
	rows, cols := c.Rows, c.Cols
	to, from := c.Slots[instr.To].At, c.Slots[instr.From[0]].At
	switch instr.Op {
	case Splat:
		*(*T)(to) = *(*T)(from)
	case SpreadRows:
		for i, x := range view[T](from, 0, rows) {
			fill(view[T](to, 0, rows*cols)[i*cols:][:cols], x)
		}
	case SpreadCols:
		for i := range rows {
			copy(view[T](to, 0, rows*cols)[i*cols:], view[T](from, 0, cols))
		}
	case SumRows, MaxRows:
		reduceRows(view[T](to, 0, rows), view[T](from, 0, rows*cols), instr.Op == MaxRows)
	case SumAll, MaxAll:
		reduceRows(view[T](to, 0, 1), view[T](from, 0, rows*cols), instr.Op == MaxAll)
	case SumCols, MaxCols:
		reduceCols(view[T](to, 0, cols), view[T](from, 0, rows*cols), instr.Op == MaxCols)
	case Excess:
		level, sums := *(*T)(c.Slots[instr.From[1]].At), view[T](to, 0, 2)
		var excess, count float64
		for _, x := range view[T](from, 0, rows*cols) {
			if over := max(x, -x) - level; over > 0 {
				excess, count = excess+float64(over), count+1
			}
		}
		sums[0], sums[1] = sums[0]+T(excess), sums[1]+T(count)
	}
}

func reduceRows[T float](to, from []T, greatest bool) {
	cols := len(from) / len(to)
	for i := range to {
		result := float64(to[i])
		for _, x := range from[i*cols:][:cols] {
			if greatest {
				result = max(result, float64(x))
			} else {
				result += float64(x)
			}
		}
		to[i] = T(result)
	}
}

func reduceCols[T float](to, from []T, greatest bool) {
	for ; len(from) > 0; from = from[len(to):] {
		for j, x := range from[:len(to)] {
			if greatest {
				to[j] = max(to[j], x)
			} else {
				to[j] += x
			}
		}
	}
}
