package kernel

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/simd"
	"github.com/violin/violin/internal/backend/cpu/x86"
)

const (
	squareVectors = 3  // in a row of a compiled square
	squarePass    = 4  // values of k in a pass of its product's loop
	prebuiltWidth = 16 // a multiple of every prebuilt tile's columns
	prebuiltPanel = 4
)

// Squares is the kernels of blocked factorisations. They work on strips, whose rows are Width
// elements long and follow one another, and on squares, which are Width such rows.
type Squares struct {
	Width int

	set      *Set
	routines [squareKinds]*simd.Routine
	outer    *Product // unless the kernels are compiled
}

type squareKind uint8

const (
	squareAdd squareKind = iota
	squareSubtract
	squareForward
	squareBackward
	squareRotate
	squareReflect
	squareKinds
)

// Square is the arguments of those kernels.
type Square struct {
	A, B, C unsafe.Pointer
	K       int
	// Ahead is K rows to prefetch, which need not be valid.
	Ahead uintptr

	passes int
	tiles  Tiles
	sums   [prebuiltWidth * prebuiltWidth]float64
}

var (
	square  Square // only asked for the offsets of its fields
	squares cache[squareKind]
)

// Double returns the kernels of the same level for float64.
func (s *Set) Double() *Set {
	double := &Set{Size: 8, Lanes: s.Lanes * s.Size / 8}
	switch {
	case s.Compiled():
		double.target = simd.Target{Size: 8, Bytes: s.target.Bytes}
	case s.Vectorised():
		double.prebuilt = neonKernels(8)
	default:
		double.Lanes, double.prebuilt = portableLanes, portableKernels[float64]()
	}
	return double
}

// Squares returns those kernels.
func (s *Set) Squares() (q *Squares, err error) {
	if q = (&Squares{Width: squareVectors * s.Lanes, set: s}); !s.Compiled() {
		row := prebuiltWidth * s.Size
		q.Width = prebuiltWidth
		q.outer = s.prebuiltOuter(Outer{Rows: prebuiltPanel, Cols: s.prebuilt.tileCols, ARow: s.Size, AStep: row, BStep: row, CRow: row})
		return q, nil
	}
	for kind := range squareKinds {
		if q.routines[kind], err = squares.get(s.target, kind, func(w *simd.Writer) { squareWriter{w}.write(kind) }); err != nil {
			return nil, err
		}
	}
	return q, nil
}

// Multiply adds A'B to the square C, or subtracts it. A and B are K rows of strips, and K is a positive multiple of 4.
func (q *Squares) Multiply(s *Square, subtract bool) {
	if q.outer == nil {
		kind := squareAdd
		if s.passes = s.K / squarePass; subtract {
			kind = squareSubtract
		}
		q.routines[kind].Run(unsafe.Pointer(s), nil)
		return
	}
	size, cols, t := q.set.Size, q.set.prebuilt.tileCols, &s.tiles
	c, accumulate := s.C, 1
	if subtract {
		c, accumulate = unsafe.Pointer(&s.sums), 0
	}
	t.B, t.K, t.Count, t.BTile, t.Accumulate = s.B, s.K, q.Width/cols, cols*size, accumulate
	for row := 0; row < q.Width; row += prebuiltPanel {
		t.A, t.C = unsafe.Add(s.A, row*size), unsafe.Add(c, row*q.Width*size)
		q.outer.Run(t)
	}
	if subtract && size == 4 {
		subtractSquare((*plainSquare[float32])(s.C), (*plainSquare[float32])(c))
	} else if subtract {
		subtractSquare((*plainSquare[float64])(s.C), (*plainSquare[float64])(c))
	}
}

// Substitute replaces the square C by the X with A'X = C. It reads the upper triangle of the square A,
// or backward its lower one.
func (q *Squares) Substitute(s *Square, backward bool) {
	switch {
	case q.outer == nil && backward:
		q.routines[squareBackward].Run(unsafe.Pointer(s), nil)
	case q.outer == nil:
		q.routines[squareForward].Run(unsafe.Pointer(s), nil)
	case q.set.Size == 4:
		substituteSquare((*plainSquare[float32])(s.C), (*plainSquare[float32])(s.A), backward)
	default:
		substituteSquare((*plainSquare[float64])(s.C), (*plainSquare[float64])(s.A), backward)
	}
}

type plainSquare[T float] [prebuiltWidth][prebuiltWidth]T

func subtractSquare[T float](c, sums *plainSquare[T]) {
	for i := range c {
		for j := range c[i] {
			c[i][j] -= sums[i][j]
		}
	}
}

// inOrder returns the row that a substitution takes at a step.
func inOrder(step, width int, backward bool) int {
	if backward {
		return width - 1 - step
	}
	return step
}

func substituteSquare[T float](c, a *plainSquare[T], backward bool) {
	for step := range prebuiltWidth {
		i := inOrder(step, prebuiltWidth, backward)
		row := &c[i]
		for earlier := range step {
			k := inOrder(earlier, prebuiltWidth, backward)
			weight := a[k][i]
			for j, x := range &c[k] {
				row[j] -= weight * x
			}
		}
		for j := range row {
			row[j] /= a[i][i]
		}
	}
}

type squareWriter struct{ *simd.Writer }

var negMulAdd = x86.Fused(x86.NegMulAdd, x86.XTimesY)

func (w squareWriter) width() int { return squareVectors * w.Lanes() }
func (w squareWriter) row() int   { return squareVectors * w.Bytes }

// The registers that hold a kernel's arguments.
const squareA, squareB, squareC, squareAhead = x86.R8, x86.R9, x86.R11, x86.R10

func (w squareWriter) write(kind squareKind) {
	if kind == squareReflect {
		w.reflect()
		return
	}
	w.Move(squareA.Direct(), argument(unsafe.Offsetof(square.A)))
	w.Move(squareC.Direct(), argument(unsafe.Offsetof(square.C)))
	switch kind {
	case squareAdd:
		w.multiply(x86.Add)
	case squareSubtract:
		w.multiply(x86.Sub)
	case squareRotate:
		w.rotate()
	default:
		w.substitute(kind == squareBackward)
	}
}

// multiply takes the square a panel of rows at a time, whose sums fill three quarters of the registers.
func (w squareWriter) multiply(combine x86.Op) {
	const panelOfA, panelsLeft = x86.R12, x86.BX
	rows := w.Registers() / 4
	panels := w.width() / rows
	sum := func(i, j int) x86.Vec { return x86.Vec(i*squareVectors + j) }
	rowOfB, element, lines := sum(rows, 0), sum(rows+1, 0), squarePass*w.row()/panels/line
	w.Move(panelOfA.Direct(), squareA.Direct())
	w.Move(squareAhead.Direct(), argument(unsafe.Offsetof(square.Ahead)))
	w.Set(panelsLeft.Direct(), panels)
	w.RepeatOnceOrMore(panelsLeft.Direct(), func() {
		w.Move(squareA.Direct(), panelOfA.Direct())
		w.Move(squareB.Direct(), argument(unsafe.Offsetof(square.B)))
		for v := range rowOfB {
			w.Clear(v)
		}
		repeat(w.Writer, unsafe.Offsetof(square.passes), func() {
			for k := range squarePass {
				if k < lines {
					w.Prefetch(x86.ToReadLater, squareAhead.At(k*line))
				}
				for j := range squareVectors {
					w.Do(x86.Load, rowOfB+x86.Vec(j), 0, squareB.At(k*w.row()+j*w.Bytes))
				}
				for i := range rows {
					w.Do(x86.Broadcast, element, 0, squareA.At(k*w.row()+i*w.Size))
					for j := range squareVectors {
						w.Do(mulAdd, sum(i, j), element, (rowOfB + x86.Vec(j)).Direct())
					}
				}
			}
			w.Advance(squareA.Direct(), squarePass*w.row())
			w.Advance(squareB.Direct(), squarePass*w.row())
			w.Advance(squareAhead.Direct(), lines*line)
		})
		for v := range rowOfB {
			w.Do(x86.Load, element, 0, squareC.At(int(v)*w.Bytes))
			w.Do(combine, v, element, v.Direct())
			w.Do(x86.Store, v, 0, squareC.At(int(v)*w.Bytes))
		}
		w.Advance(panelOfA.Direct(), rows*w.Size)
		w.Advance(squareC.Direct(), rows*w.row())
	})
}

// substitute takes four rows at a time, so that each solved row is loaded once for all of them.
func (w squareWriter) substitute(backward bool) {
	const rows = 4
	held := func(i, j int) x86.Vec { return x86.Vec(i*squareVectors + j) }
	element := held(rows+1, 0)
	move := func(op x86.Op, i, step int) {
		for j := range squareVectors {
			w.Do(op, held(i, j), 0, squareC.At(inOrder(step, w.width(), backward)*w.row()+j*w.Bytes))
		}
	}
	weight := func(from, to int) {
		w.Do(x86.Broadcast, element, 0, squareA.At(inOrder(from, w.width(), backward)*w.row()+inOrder(to, w.width(), backward)*w.Size))
	}
	for first := 0; first < w.width(); first += rows {
		// eliminate takes a solved row, which is held at a place, from the rows that follow it.
		eliminate := func(step, place int) {
			for i := max(step+1-first, 0); i < rows; i++ {
				weight(step, first+i)
				for j := range squareVectors {
					w.Do(negMulAdd, held(i, j), element, held(place, j).Direct())
				}
			}
		}
		for i := range rows {
			move(x86.Load, i, first+i)
		}
		for step := range first {
			move(x86.Load, rows, step)
			eliminate(step, rows)
		}
		for i := range rows {
			weight(first+i, first+i)
			for j := range squareVectors {
				w.Do(x86.Div, held(i, j), held(i, j), element.Direct())
			}
			move(x86.Store, i, first+i)
			eliminate(first+i, i)
		}
	}
}
