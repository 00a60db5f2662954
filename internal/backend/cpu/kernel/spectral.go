package kernel

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/simd"
	"github.com/violin/violin/internal/backend/cpu/x86"
)

// Spectra is the strides of transformed tiles. Each item has a vector for each point and each group of Lanes planes.
type Spectra struct{ Point, Item, Group int }

// Spectral describes a kernel that computes C = A B at each point of a transform. The columns of
// B and C are planes, and their rows are items. So it is with A, unless it is Transposed.
type Spectral struct {
	Points              int
	Rows, Depth, Groups int // Groups is at most SpectralGroups
	A, B, C             Spectra
	Transposed          bool
	Lines               [3]int // about how many to take from each of SpectralArgs.Ahead
}

// SpectralGroups is the most vectors in a row of C.
const SpectralGroups = 2

// SpectralArgs is the arguments of a SpectralKernel.
type SpectralArgs struct {
	A, B, C    unsafe.Pointer
	Accumulate int // 1 adds to C instead of replacing it
	Ahead      [3]Fetches
}

// Fetches is lines to prefetch, which need not be valid. A kernel drops those that it has taken.
type Fetches struct {
	Base    uintptr
	Offsets []int // from ForFetches; afterwards good only for another kernel
}

// mostFetches is the most lines that a panel takes from one list.
const mostFetches = 8

// ForFetches returns the offsets with room behind them, which a kernel may read and point to.
func ForFetches(offsets []int) []int {
	return append(offsets, make([]int, mostFetches+1)...)[:len(offsets)]
}

// SpectralKernel is the kernel for a Spectral. Only the compiled levels have them.
type SpectralKernel struct{ routine *simd.Routine }

// Run computes the products.
func (k SpectralKernel) Run(a *SpectralArgs) { k.routine.Run(unsafe.Pointer(a), nil) }

var spectrals cache[Spectral]

// Spectral returns a kernel.
func (s *Set) Spectral(p Spectral) (SpectralKernel, error) {
	routine, err := spectrals.get(s.target, p, func(w *simd.Writer) { spectralWriter{w, p}.write() })
	return SpectralKernel{routine}, err
}

type spectralWriter struct {
	*simd.Writer
	Spectral
}

// The registers of a Spectral kernel, besides those of any product: where the current panel starts.
const panelA, panelB, panelC = x86.R11, x86.R12, x86.R13

// element returns where an element of A lies.
func (w spectralWriter) element(row, k int) int {
	if w.Transposed {
		row, k = k, row
	}
	return row*w.A.Item + k/w.Lanes()*w.A.Group + k%w.Lanes()*w.Size
}

// times runs body a number of times.
func (w spectralWriter) times(count int, left x86.Reg, body func()) {
	if count == 1 {
		body()
	} else if count > 1 {
		w.Set(left.Direct(), count)
		w.RepeatOnceOrMore(left.Direct(), body)
	}
}

func (w spectralWriter) write() {
	var args SpectralArgs
	w.Move(panelA.Direct(), argument(unsafe.Offsetof(args.A)))
	w.Move(panelB.Direct(), argument(unsafe.Offsetof(args.B)))
	w.Move(panelC.Direct(), argument(unsafe.Offsetof(args.C)))
	most := min(16, w.Registers()*3/4/w.Groups)
	panels := (w.Rows + most - 1) / most
	height, taller := w.Rows/panels, w.Rows%panels
	w.times(w.Points, x86.BX, func() {
		row := 0
		for _, run := range [...]struct{ panels, rows int }{{taller, height + 1}, {panels - taller, height}} {
			loops, unrolled := run.panels, 1
			if w.Transposed { // the rows of A are not evenly spaced
				loops, unrolled = 1, run.panels
			}
			for range unrolled {
				w.times(loops, x86.DX, func() {
					w.fetch(panels * w.Points)
					w.panel(row, run.rows)
					w.Advance(panelA.Direct(), w.element(row+run.rows, 0)-w.element(row, 0))
					w.Advance(panelC.Direct(), run.rows*w.C.Item)
				})
				row += loops * run.rows
			}
		}
		w.Advance(panelA.Direct(), w.A.Point-w.element(w.Rows, 0))
		w.Advance(panelB.Direct(), w.B.Point)
		w.Advance(panelC.Direct(), w.C.Point-w.Rows*w.C.Item)
	})
}

// fetch takes one of so many shares of each list.
func (w spectralWriter) fetch(shares int) {
	const base, list, offset = x86.AX, x86.R10, x86.R14
	var f Fetches
	for i, lines := range w.Lines {
		count := min((lines+shares-1)/shares, mostFetches)
		if count == 0 {
			continue
		}
		fields := argument(unsafe.Offsetof(SpectralArgs{}.Ahead) + uintptr(i)*unsafe.Sizeof(f))
		start := fields.Plus(int(unsafe.Offsetof(f.Offsets)))
		length := start.Plus(8)
		w.If(length, func() {
			w.Move(base.Direct(), fields.Plus(int(unsafe.Offsetof(f.Base))))
			w.Move(list.Direct(), start)
			for j := range count {
				w.Move(offset.Direct(), list.At(8*j))
				w.Prefetch(x86.ToReadLater, base.Indexed(offset))
			}
			w.Advance(start, 8*count)
			w.Advance(length, -count)
		})
	}
}

func (w spectralWriter) sum(row, group int) x86.Vec { return x86.Vec(row*w.Groups + group) }

func (w spectralWriter) panel(first, rows int) {
	eachSum := func(visit func(x86.Vec, x86.Operand)) {
		for i := range rows {
			for j := range w.Groups {
				visit(w.sum(i, j), panelC.At(i*w.C.Item+j*w.C.Group))
			}
		}
	}
	eachSum(func(v x86.Vec, _ x86.Operand) { w.Clear(v) })
	w.Move(atA.Direct(), panelA.Direct())
	w.Move(atB.Direct(), panelB.Direct())
	pass := w.Lanes()
	if w.Transposed {
		pass = 4
	}
	w.times(w.Depth/pass, counter, func() {
		w.steps(first, rows, pass)
		w.Advance(atA.Direct(), w.element(0, pass))
		w.Advance(atB.Direct(), pass*w.B.Item)
	})
	w.steps(first, rows, w.Depth%pass)
	w.If(argument(unsafe.Offsetof(SpectralArgs{}.Accumulate)), func() {
		eachSum(func(v x86.Vec, c x86.Operand) { w.Do(x86.Add, v, v, c) })
	})
	eachSum(func(v x86.Vec, c x86.Operand) { w.Do(x86.Store, v, 0, c) })
}

// steps takes so many values of k.
func (w spectralWriter) steps(first, rows, count int) {
	b := w.sum(rows, 0)
	for k := range count {
		for j := range w.Groups {
			w.Do(x86.Load, b+x86.Vec(j), 0, atB.At(k*w.B.Item+j*w.B.Group))
		}
		for i := range rows {
			a := atA.At(w.element(first+i, k) - w.element(first, 0))
			if w.EVEX && w.Groups == 1 {
				w.Vector(x86.Instr{Op: mulAdd, Size: w.Size, Bytes: w.Bytes, To: w.sum(i, 0), X: b, Y: a, Repeat: true})
				continue
			}
			x := b + x86.Vec(w.Groups+i%2)
			w.Do(x86.Broadcast, x, 0, a)
			for j := range w.Groups {
				w.Do(mulAdd, w.sum(i, j), x, (b + x86.Vec(j)).Direct())
			}
		}
	}
}
