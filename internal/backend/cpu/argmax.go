package cpu

import (
	"math"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/raw"
)

func newArgMaxStep[T raw.Float](r *runner, a *plan.ArgMax) step {
	w := &a.Window
	// Vectors need a few results in a row, and every offset within a window must be exact.
	if r.Compiled() && w.Result[1] > 1 && float64(w.Size[0]*w.Image[1]+w.Size[1]) <= ir.MaxInteger(r.dtype) {
		return &compiledArgMaxStep[T]{items: items{runner: r}, ArgMax: a}
	}
	return &argMaxStep[T]{items{runner: r}, a}
}

// compiledArgMaxStep compares the taps of many windows at once, in an unfolded copy. It has an item
// for each patch of each slab of planes.
type compiledArgMaxStep[T raw.Float] struct {
	items
	*plan.ArgMax
	patches  patching
	unfolder unfolder
	slab     int
	kernels  [2]kernel.ArgMax // for the first patch and the last
	// A pixel's place is that of its window's corner plus its tap's offset. A window's first
	// pixel wins if none is greater than the padding.
	corners, offsets, firsts []T
}

func (s *compiledArgMaxStep[T]) bind(rows int) {
	w := &s.Window
	if s.corners == nil {
		s.tabulate()
	}
	s.patches = newPatching(s.Set, [3]int{1, w.Result[0], w.Result[1]}, w.Size[1])
	s.unfolder = s.newUnfolder(slideOf(w, 0), slideOf(w, 1), &s.patches, math.Inf(-1))
	s.slab = evenly(s.Planes.At(rows), nearby/2/s.unfolder.channelBytes(), 1)
	for i, pixels := range s.patches.sizes() {
		var err error
		s.kernels[i], err = s.Set.ArgMax(pixels)
		s.note(err)
	}
	s.divide(ceilDiv(s.Planes.At(rows), s.slab)*s.patches.count(), s.slab*s.patches.sizes()[0]*area(w.Size)*moveCost)
	for i := range s.workers {
		s.workers[i].packedB.reserve(s.slab * s.unfolder.channelBytes())
		s.workers[i].argMax.Window = make([]int, area(w.Size))
	}
}

func (s *compiledArgMaxStep[T]) tabulate() {
	w := &s.Window
	for i := range area(w.Size) {
		s.offsets = append(s.offsets, T(i/w.Size[1]*w.Image[1]+i%w.Size[1]))
	}
	for i := range area(w.Result) {
		top, left := i/w.Result[1]*w.Stride[0]-w.Pad[0], i%w.Result[1]*w.Stride[1]-w.Pad[1]
		s.corners, s.firsts = append(s.corners, T(top*w.Image[1]+left)), append(s.firsts, T(max(-top, 0)*w.Image[1]+max(-left, 0)))
	}
}

func (s *compiledArgMaxStep[T]) run() { s.share(s) }

func (s *compiledArgMaxStep[T]) task(worker, task int) {
	h, w, all := &s.workers[worker], &s.Window, span{0, s.Planes.At(s.rows)}
	if s.Maxima != nil {
		h.argMax.Values = int(uintptr(s.buffers[*s.Maxima]) - uintptr(s.buffers[s.Out]))
	}
	for item, end := s.span(task); item < end; item++ {
		slab, at, c := all.piece(item/s.patches.count(), s.slab), s.patches.patch(item%s.patches.count()), &h.argMax
		s.unfolder.unfold(&h.lines, h.packedB.at(0), s.planes(s.In, all.count, w.Image).from(0, slab.first), slab.count, at)
		for i := range c.Window {
			c.Window[i] = s.unfolder.tapAt(at, i/w.Size[1], i%w.Size[1], s.Size)
		}
		first := at.rows.first*w.Result[1] + at.cols.first
		c.To, c.From = s.at(s.Out, slab.first*area(w.Result)+first), h.packedB.at(0)
		c.Planes = kernel.Axis{Count: slab.count, To: area(w.Result) * s.Size, From: s.unfolder.channelBytes()}
		c.Base, c.Numbers, c.Otherwise = unsafe.Pointer(&s.corners[first]), unsafe.Pointer(&s.offsets[0]), unsafe.Pointer(&s.firsts[first])
		if at.pixels() == s.patches.sizes()[0] {
			s.kernels[0].Run(c)
		} else {
			s.kernels[1].Run(c)
		}
	}
}

// argMaxStep takes one window at a time. It has an item for each plane.
type argMaxStep[T raw.Float] struct {
	items
	*plan.ArgMax
}

func (s *argMaxStep[T]) bind(rows int) {
	s.divide(s.Planes.At(rows), area(s.Window.Result)*area(s.Window.Size)*s.scalarCost())
}

func (s *argMaxStep[T]) run() { s.share(s) }

func (s *argMaxStep[T]) task(_, task int) {
	w := &s.Window
	in, out := elements[T](s.runner, s.In), elements[T](s.runner, s.Out)
	for item, end := s.span(task); item < end; item++ {
		image, winners := in[item*area(w.Image):], out[item*area(w.Result):]
		for i := range w.Result[0] {
			top := i*w.Stride[0] - w.Pad[0]
			for j := range w.Result[1] {
				left := j*w.Stride[1] - w.Pad[1]
				winners[i*w.Result[1]+j] = T(largest(image, w.Image[1],
					max(top, 0), min(top+w.Size[0], w.Image[0]), max(left, 0), min(left+w.Size[1], w.Image[1])))
			}
		}
		if s.Maxima != nil {
			maxima := elements[T](s.runner, *s.Maxima)[item*area(w.Result):]
			for i, winner := range winners[:area(w.Result)] {
				maxima[i] = image[int(winner)]
			}
		}
	}
}

// largest returns the place of the first NaN in a rectangle, or else of its first maximum.
func largest[T raw.Float](image []T, width, top, bottom, left, right int) int {
	best := top*width + left
	for row := top; row < bottom; row++ {
		for at := row*width + left; at < row*width+right; at++ {
			if x := image[at]; x > image[best] {
				best = at
			} else if x != x {
				return at
			}
		}
	}
	return best
}
