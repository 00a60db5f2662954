package kernel

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/backend/cpu/simd"
	"github.com/violin/violin/internal/backend/cpu/x86"
	"github.com/violin/violin/internal/compiler/ir"
)

// MaxSide is the most rows or columns of a Matrix.
const MaxSide = 12

// Matrix is small, and compiled into a kernel. Its zeros and ones cost nothing.
type Matrix struct {
	Rows, Cols int
	At         [MaxSide][MaxSide]float32
}

// Transposed returns the transpose.
func (m Matrix) Transposed() Matrix {
	t := Matrix{Rows: m.Cols, Cols: m.Rows}
	for i := range m.Rows {
		for j := range m.Cols {
			t.At[j][i] = m.At[i][j]
		}
	}
	return t
}

// Transform describes a kernel that takes a tile X of vectors to Down X Along'.
type Transform struct {
	Down, Along                    Matrix
	ToRow, ToCol, FromRow, FromCol int
}

var transforms cache[Transform]

// Transformer returns a kernel, which transforms a tile at each place.
func (s *Set) Transformer(t Transform) (GridKernel, error) {
	routine, err := transforms.get(s.target, t, func(w *simd.Writer) {
		eachPlace(w, func() { t.write(linear{w.NewBlock(1, w.Lanes())}) })
	})
	return GridKernel{routine}, err
}

func (t *Transform) write(b linear) {
	rows := make([][]simd.Value, t.Down.Rows)
	for j := range t.Along.Cols {
		var column []simd.Value
		for i := range t.Down.Cols {
			column = append(column, b.Held(b.Slot(from.At(i*t.FromRow+j*t.FromCol))))
		}
		b.multiply(t.Down, column, func(i int, v simd.Value) { rows[i] = append(rows[i], v) })
	}
	for i, row := range rows {
		b.multiply(t.Along, row, func(j int, v simd.Value) { b.Keep(to.At(i*t.ToRow+j*t.ToCol), v) })
	}
	b.Emit()
}

// linear writes linear combinations.
type linear struct{ *simd.Block }

// weights is the coefficients of one.
type weights = [MaxSide]float32

// multiply gives each element of m x to done. Rows or columns that differ only in signs, as those
// for the points p and -p of an interpolation do, share their sum and their difference.
func (b linear) multiply(m Matrix, x []simd.Value, done func(int, simd.Value)) {
	x, columns := slices.Clone(x), m.Transposed()
	for j := 0; j+1 < m.Cols; j++ {
		if even, odd, ok := mirrored(columns.At[j], columns.At[j+1]); ok {
			columns.At[j], columns.At[j+1] = even, odd
			x[j], x[j+1] = b.Apply(ir.Add, x[j], x[j+1]), b.Apply(ir.Sub, x[j], x[j+1])
			j++
		}
	}
	m = columns.Transposed()
	for i := 0; i < m.Rows; i++ {
		even, odd, ok := mirrored(m.At[i], m.At[min(i+1, m.Rows-1)])
		if !ok {
			done(i, b.combine(m.At[i], x))
			continue
		}
		var scale float32
		for j := len(odd) - 1; j >= 0; j-- {
			if scale == 0 {
				scale = odd[j]
			}
			if scale != 0 {
				odd[j] /= scale
			}
		}
		middle, offset := b.combine(even, x), b.combine(odd, x)
		done(i, b.add(middle, scale, offset))
		i++
		done(i, b.add(middle, -scale, offset))
	}
}

// mirrored reports whether p and q are the sum and the difference of two parts that do not overlap.
func mirrored(p, q weights) (even, odd weights, ok bool) {
	for i := range p {
		switch p[i] {
		case q[i]:
			even[i] = p[i]
		case -q[i]:
			odd[i] = p[i]
		default:
			return even, odd, false
		}
	}
	return even, odd, even != weights{} && odd != weights{}
}

func (b linear) combine(w weights, x []simd.Value) simd.Value {
	var sum simd.Value
	first := slices.Index(w[:], 1)
	if first >= 0 {
		sum = x[first]
	} else if first = slices.IndexFunc(w[:], func(c float32) bool { return c != 0 }); first >= 0 {
		sum = b.Apply(ir.Mul, b.Held(b.Number(float64(w[first]))), x[first])
	} else {
		return b.Number(0)
	}
	for j := range x {
		if j != first && w[j] != 0 {
			sum = b.add(sum, w[j], x[j])
		}
	}
	return sum
}

// add returns sum + c x.
func (b linear) add(sum simd.Value, c float32, x simd.Value) simd.Value {
	op, signs, size := ir.Add, x86.MulAdd, math.Abs(float64(c))
	if c < 0 {
		op, signs = ir.Sub, x86.NegMulAdd
	}
	if size == 1 {
		return b.Apply(op, sum, x)
	}
	return b.MulAdd(signs, b.Held(b.Number(size)), x, sum)
}
