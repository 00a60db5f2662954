package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

// laneAxis is how a convolution's target reads its source along one axis. Place i of phase p is
// element i*step + p of the target, and each of that phase's taps reads the source at i*stride + offset.
type laneAxis struct {
	source, target int // lengths
	stride, step   int
	places         int
	phases         [][]laneTap
	low, high      int // the least offset and the greatest
}

// laneTap has its index along an axis of the window.
type laneTap struct{ index, offset int }

// newLaneAxis has the image as its target if it is transposed, and else the result.
func newLaneAxis(w *ir.Window, axis int, transposed bool) laneAxis {
	a := laneAxis{source: w.Image[axis], target: w.Result[axis], stride: w.Stride[axis], step: 1}
	if transposed {
		a.source, a.target, a.stride, a.step = a.target, a.source, 1, a.stride
	}
	a.places, a.phases = ceilDiv(a.target, a.step), make([][]laneTap, min(a.step, a.target))
	for phase := range a.phases {
		for t := range w.Size[axis] {
			offset := t*w.Dilation[axis] - w.Pad[axis]
			if transposed {
				if offset = phase - offset; offset%a.step != 0 {
					continue
				}
				offset /= a.step
			}
			a.phases[phase] = append(a.phases[phase], laneTap{t, offset})
			a.low, a.high = min(a.low, offset), max(a.high, offset)
		}
	}
	return a
}

// reach returns how much of the padded source so many places read.
func (a *laneAxis) reach(places int) int { return (places-1)*a.stride + a.high - a.low + 1 }

// laneGrid is planes in a workspace, with a vector for each pixel and a lane for each group.
type laneGrid struct {
	channels                   int
	sample, plane, row, vector int // strides
}

func newLaneGrid(channels, rows, cols, vector int) laneGrid {
	return laneGrid{channels, channels * rows * cols * vector, rows * cols * vector, cols * vector, vector}
}

func (g laneGrid) at(sample, channel, row, col int) int {
	return sample*g.sample + channel*g.plane + row*g.row + col*g.vector
}

// laneTensor is a buffer whose groups become lanes.
type laneTensor struct {
	buffer, channels int
	size             [2]int
	group, sample    int // strides
}

// laneMove moves some rows of a tensor's planes to a grid, or back.
type laneMove struct {
	pieces  []int            // as kernel.Turns has them
	each    int              // how much of that list is for one sample
	kernels [2]kernel.Turner // for all lanes, and for the last few groups
}

// newLaneMove is for so many rows and samples, the first of which lies at an offset in the grid.
func (s *laneStep) newLaneMove(t *laneTensor, rows int, g laneGrid, offset, samples int, back bool) (m laneMove) {
	width, pixels := t.size[1], max(rows, 0)*t.size[1]
	runs, run := t.channels, pixels
	if pixels == area(t.size) { // whole planes follow one another
		runs, run = 1, t.channels*pixels
	}
	piece := max(min(run, s.Lanes), 1)
	for i, planes := range [...]int{min(s.groups, s.Lanes), (s.groups-1)%s.Lanes + 1} {
		var err error
		m.kernels[i], err = s.Turner(kernel.Turn{Planes: planes, Pixels: piece, Stride: t.group, Back: back})
		s.note(err)
	}
	for sample := range samples {
		for channel := range runs {
			for done := 0; done < run; done += piece {
				first := min(done, run-piece) // the last piece overlaps the one before
				m.pieces = append(m.pieces, sample*t.sample+(channel*area(t.size)+first)*s.Size)
				for i := first; i < first+piece; i++ {
					m.pieces = append(m.pieces, offset+g.at(sample, channel+i/pixels, i%pixels/width, i%width))
				}
			}
		}
	}
	m.each = len(m.pieces) / samples
	return m
}

// run moves so many samples from an offset in a buffer on, and prefetches from another.
func (m *laneMove) run(t *kernel.Turns, buffer unsafe.Pointer, offset, next int, grid unsafe.Pointer, samples int, last bool) {
	t.Planes, t.Grid, t.Pieces, t.Ahead = unsafe.Add(buffer, offset), grid, m.pieces[:samples*m.each], next-offset
	if last {
		m.kernels[1].Run(t)
	} else {
		m.kernels[0].Run(t)
	}
}
