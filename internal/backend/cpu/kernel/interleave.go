package kernel

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/simd"
	"github.com/violin/violin/internal/backend/cpu/x86"
)

// Grid is the arguments of a kernel that does the same at each place of three nested loops.
type Grid struct {
	To, From unsafe.Pointer
	Axes     [3]Axis // the outermost first

	zeros [8]float32 // the sums of zero times each element that was checked
}

// Finite reports whether all elements that kernels have checked since the last call were finite.
func (g *Grid) Finite() bool {
	finite := g.zeros == [8]float32{}
	g.zeros = [8]float32{}
	return finite
}

// GridKernel is a kernel that takes a Grid. Only the compiled levels have them.
type GridKernel struct{ *simd.Routine }

// Run visits the places, of which there may be none. The scratch memory has Scratch bytes, aligned to 64.
func (k GridKernel) Run(g *Grid, scratch unsafe.Pointer) { k.Routine.Run(unsafe.Pointer(g), scratch) }

// eachPlace runs body with the registers to and from at each place of a Grid. Body may change those and AX.
func eachPlace(w *simd.Writer, body func()) {
	var g Grid
	var loop func(axis int, first, source x86.Operand)
	loop = func(axis int, first, source x86.Operand) {
		if axis == len(g.Axes) {
			w.Move(to.Direct(), first)
			w.Move(from.Direct(), source)
			body()
			return
		}
		registers := [...][3]x86.Reg{{x86.R14, x86.R15, x86.CX}, {x86.R12, x86.R13, x86.DX}, {x86.R10, x86.R11, x86.BX}}[axis]
		target, origin, left := registers[0].Direct(), registers[1].Direct(), registers[2].Direct()
		fields := unsafe.Offsetof(g.Axes) + uintptr(axis)*unsafe.Sizeof(Axis{})
		w.Move(target, first)
		w.Move(origin, source)
		w.Move(left, argument(fields+unsafe.Offsetof(g.Axes[0].Count)))
		w.Repeat(left, func() {
			loop(axis+1, target, origin)
			w.Add(target, argument(fields+unsafe.Offsetof(g.Axes[0].To)))
			w.Add(origin, argument(fields+unsafe.Offsetof(g.Axes[0].From)))
		})
	}
	loop(0, argument(unsafe.Offsetof(g.To)), argument(unsafe.Offsetof(g.From)))
}

// Interleave describes a kernel that turns a row of each of some float32 planes into a row of
// vectors, with a lane for each plane. Lanes beyond the planes may get any value.
type Interleave struct {
	Planes, Plane int // their number, at most Lanes, and their stride, at most MaxStride
	Cols          int
	Before, After int // vectors of zeros around the row
	// Back turns the vectors into planes, and checks those for Grid.Finite.
	Back bool
}

type interleaveSpec struct {
	Interleave
	vector int // bytes
}

var interleaves cache[interleaveSpec]

// Interleaver returns a kernel. It uses AVX2 at both levels, as eight planes fill a set of the first cache.
func (s *Set) Interleaver(i Interleave) (GridKernel, error) {
	spec := interleaveSpec{i, s.target.Bytes}
	routine, err := interleaves.get(simd.Target{Size: 4, Bytes: 32}, spec, func(w *simd.Writer) { interleaveWriter{w, spec}.write() })
	return GridKernel{routine}, err
}

type interleaveWriter struct {
	*simd.Writer
	interleaveSpec
}

// The registers of an interleaver. The first eight are for the elements.
const (
	checks  x86.Vec = 8 // and the next three
	nothing x86.Vec = 12
)

func (w interleaveWriter) write() {
	for v := checks; v <= nothing; v++ {
		w.Clear(v)
	}
	if !w.Back {
		eachPlace(w.Writer, w.toVectors)
		return
	}
	eachPlace(w.Writer, w.toPlanes)
	zeros := argument(unsafe.Offsetof(Grid{}.zeros))
	w.Do(x86.Add, checks, checks, zeros)
	for v := checks + 1; v < nothing; v++ {
		w.Do(x86.Add, checks, checks, v.Direct())
	}
	w.Do(x86.Store, checks, 0, zeros)
}

// pieces covers the row with pieces of a width, the last of which may overlap the one before.
func (w interleaveWriter) pieces(width, toStep, fromStep int, piece func(col int)) {
	const unrolled = 4
	round, done := unrolled*width, 0
	if rounds := w.Cols / round; rounds > 2 {
		w.Set(x86.AX.Direct(), rounds)
		w.RepeatOnceOrMore(x86.AX.Direct(), func() {
			for i := range unrolled {
				piece(i * width)
			}
			w.Advance(to.Direct(), round*toStep)
			w.Advance(from.Direct(), round*fromStep)
		})
		done = rounds * round
	}
	for col := done; col < w.Cols; col += width {
		piece(min(col, w.Cols-width) - done)
	}
	if done > 0 {
		w.Advance(to.Direct(), -done*toStep)
		w.Advance(from.Direct(), -done*fromStep)
	}
}

func (w interleaveWriter) toVectors() {
	for col := range w.Before + w.After {
		if col >= w.Before {
			col += w.Cols
		}
		for at := 0; at < w.vector; at += w.Bytes {
			w.Do(x86.Store, nothing, 0, to.At(col*w.vector+at))
		}
	}
	width := min(w.Cols, 4)
	for first := 0; first < w.Planes; first += 8 {
		w.pieces(width, w.vector, w.Size, func(col int) {
			w.transpose(min(8, w.Planes-first), width, func(i int) x86.Operand { return from.At((first+i)*w.Plane + col*w.Size) })
			for i := range width {
				w.Do(x86.Store, x86.Vec(i), 0, to.At((w.Before+col+i)*w.vector+first*w.Size))
			}
		})
	}
}

func (w interleaveWriter) toPlanes() {
	width := 8
	if w.Cols < width {
		width = min(w.Cols, 4)
	}
	for first := 0; first < w.Planes; first += 4 {
		w.pieces(width, w.Size, w.vector, func(col int) {
			w.transpose(width, 4, func(i int) x86.Operand { return from.At((col+i)*w.vector + first*w.Size) })
			for i := range min(4, w.Planes-first) {
				w.Store(to.At((first+i)*w.Plane+col*w.Size), x86.Vec(i), width)
				w.Do(mulAdd, checks+x86.Vec(i), nothing, x86.Vec(i).Direct())
			}
		})
	}
}

// transpose reads up to eight rows of up to four elements, and leaves each column in one of the
// first four registers. The lanes of missing rows are zero or repeat another.
func (w interleaveWriter) transpose(rows, cols int, row func(int) x86.Operand) {
	for i := range 4 {
		v := x86.Vec(i)
		if w.Load(v, row(min(i, rows-1)), cols); i+4 >= rows {
			continue
		}
		upper := row(i + 4)
		if cols < 4 {
			w.Load(v+4, upper, cols)
			upper = (v + 4).Direct()
		}
		w.DoWith(x86.InsertHalf, v, v, upper, 1)
	}
	mix := func(size int, first, x, y x86.Vec) {
		w.Vector(x86.Instr{Op: x86.MixLow, Size: size, Bytes: w.Bytes, To: first, X: x, Y: y.Direct()})
		w.Vector(x86.Instr{Op: x86.MixHigh, Size: size, Bytes: w.Bytes, To: first + 1, X: x, Y: y.Direct()})
	}
	mix(4, 4, 0, 1)
	mix(4, 6, 2, 3)
	mix(8, 0, 4, 6)
	mix(8, 2, 5, 7)
}
