package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

// filterTasks is the tasks to aim for. It cannot follow the threads, as it decides the order of summation.
const filterTasks = 64

// filterChain is the most patches that a task adds one after another.
const filterChain = 128

// filterStep computes the filter. Each weight is a dot product of a plane of the result with an
// unfolded plane of the image. A task takes a slab of channels through one part of the patches.
// Its sums wait in the workspace: by filter, row of the window, channel and column of the window.
type filterStep struct {
	convolution
	image, result unfolder // the latter if the result is not read in place
	direct        bool
	pitch         int // between the result's planes, as the kernels read them
	tile          int
	slab, slabs   int
	kernels       map[tileShape]*kernel.Product
	writer        kernel.Liner
	partials      partials
	parts         int
}

func (s *filterStep) bind(int) {
	w := &s.Window
	s.cut(w.Result)
	s.image = s.newUnfolder(slideOf(w, 0), slideOf(w, 1), &s.patches, 0)
	if s.direct, s.pitch = s.inPlace(w.Result), area(w.Result)*s.Size; !s.direct {
		one := [2]int{1, 1}
		same := &ir.Window{Image: w.Result, Result: w.Result, Size: one, Stride: one, Dilation: one}
		s.result = s.newUnfolder(slideOf(same, 0), slideOf(same, 1), &s.patches, 0)
		s.pitch = s.result.pitch
	}
	s.slab = evenly(s.Channels, unfoldedBytes/s.image.channelBytes(), 1)
	if whole := roundUp(s.slab, kernel.DotCols); s.slab >= 2*kernel.DotCols {
		s.slab = min(whole, s.Channels)
	}
	s.slabs, s.tile = ceilDiv(s.Channels, s.slab), evenly(s.slab*w.Size[1], kernel.DotCols, 1)
	s.parts = min(s.patches.count(), ceilDiv(min(filterTasks, ceilDiv(s.multiplyAdds(), productTask)), s.stack*s.slabs))
	s.parts = max(s.parts, ceilDiv(s.patches.count(), filterChain))
	s.startWorkers(s.machine, s.tasks(), s.multiplyAdds())
	for _, worker := range s.workers {
		worker.packedB.reserve(s.slab * s.image.channelBytes())
		if worker.produced.reserve(s.Filters * w.Size[0] * s.sumsRow()); !s.direct {
			worker.packedA.reserve(s.Filters * s.pitch)
		}
	}
	s.writer = s.liner(kernel.Line{Count: w.Size[1], ToStep: s.Size, FromStep: s.Size})
	s.bindParts(&s.partials, s.parts)
	s.compile()
}

// bindParts prepares to sum the filter in so many parts. They last only for the step, and so all steps share their memory.
func (c *convolution) bindParts(p *partials, parts int) {
	p.reduce, p.memory = ir.Sum, c.shared
	p.bind(c.runner, parts, c.bytes(c.Filter)/c.Size)
	c.shared = p.memory
}

func (s *filterStep) tasks() int { return s.stack * s.parts * s.slabs }

// sumsRow returns the bytes of the sums for one filter and one row of the window.
func (s *filterStep) sumsRow() int { return s.slab * s.Window.Size[1] * s.Size }

func (s *filterStep) compile() {
	s.kernels = map[tileShape]*kernel.Product{}
	for _, pixels := range s.patches.sizes() {
		for _, channels := range edges(s.Channels, s.slab) {
			for _, rows := range edges(s.Filters, s.DotRows()) {
				for _, cols := range edges(channels*s.Window.Size[1], s.tile) {
					s.compileTile(tileShape{rows, cols, pixels % s.Lanes})
				}
			}
		}
	}
}

func (s *filterStep) compileTile(shape tileShape) {
	k, err := s.Dot(kernel.Dot{Rows: shape.rows, Cols: shape.cols, Tail: shape.tail, ARow: s.pitch, BRow: s.image.pitch, CRow: s.Window.Size[0] * s.sumsRow()})
	if s.note(err); err != nil {
		return
	}
	s.kernels[shape] = k
	for _, w := range s.workers {
		w.temps.reserve(k.Scratch)
	}
}

func (s *filterStep) run() {
	team.run(s, s.tasks(), len(s.workers))
	s.partials.combine(s.buffers[s.Filter])
}

func (s *filterStep) task(worker, index int) {
	w, window := &s.workers[worker], s.Window.Size
	stack, part := index/s.slabs/s.parts, index/s.slabs%s.parts
	slab := span{0, s.Channels}.piece(index%s.slabs, s.slab)
	image, result := s.images(stack).from(0, slab.first), s.results(stack)
	w.slides.Accumulate = 0
	for i, end := part*s.patches.count()/s.parts, (part+1)*s.patches.count()/s.parts; i < end; i++ {
		at := s.patches.patch(i)
		rows := result.pixel(at.samples.first, at.rows.first, at.cols.first)
		if !s.direct {
			rows = w.packedA.at(0)
			s.result.unfold(&w.lines, rows, result, s.Filters, at)
		}
		s.image.unfold(&w.lines, w.packedB.at(0), image, slab.count, at)
		var later uintptr
		if s.direct && i+1 < end {
			next := s.patches.patch(i + 1)
			later = uintptr(result.pixel(next.samples.first, next.rows.first, next.cols.first))
		}
		s.multiply(w, rows, later, slab.count*window[1], at)
		w.slides.Accumulate = 1
	}
	taps, row := area(window), window[1]*s.Size
	w.lines.To = s.partials.at(s.buffers[s.Filter], part, (stack*s.Filters*s.Channels+slab.first)*taps, s.Size)
	w.lines.From, w.lines.Axes = w.produced.at(0), [...]kernel.Axis{
		{Count: s.Filters, To: s.Channels * taps * s.Size, From: window[0] * s.sumsRow()},
		{Count: window[0], To: row, From: s.sumsRow()},
		{Count: slab.count, To: taps * s.Size, From: row},
	}
	s.writer.Run(&w.lines)
}

// multiply takes the result's rows over so many unfolded copies. If they are read in place, the first
// tiles of each panel fetch two rows each of the next, which after the last panel lies at later.
func (s *filterStep) multiply(w *worker, rows unsafe.Pointer, later uintptr, copies int, at patch) {
	t, height := &w.slides.Tiles, s.Window.Size[0]
	t.Scratch, t.K, t.BTile = w.temps.at(0), at.pixels(), s.tile*s.image.pitch
	for filter := 0; filter < s.Filters; filter += s.DotRows() {
		t.A = unsafe.Add(rows, filter*s.pitch)
		ahead, unfetched := uintptr(t.A)+uintptr(s.DotRows()*s.pitch), 0
		if filter+s.DotRows() >= s.Filters {
			ahead = later
		}
		if s.direct && ahead != 0 {
			unfetched = s.DotRows()
		}
		for row := range height {
			b, c := s.image.tapAt(at, row, 0, s.Size), (filter*height+row)*s.sumsRow()
			for done := 0; done < copies; {
				shape := tileShape{min(s.DotRows(), s.Filters-filter), min(s.tile, copies-done), t.K % s.Lanes}
				t.B, t.C, t.Count = w.packedB.at(b+done*s.image.pitch), w.produced.at(c+done*s.Size), (copies-done)/shape.cols
				t.Ahead, t.AheadStep, t.AheadTile, t.AheadGap = uintptr(t.A), 0, 0, 0
				if unfetched > 0 {
					t.Ahead, t.AheadStep, t.AheadTile, t.AheadGap = ahead, line, 2*s.pitch, s.pitch
					t.Count = min(t.Count, ceilDiv(unfetched, 2))
					ahead, unfetched = ahead+uintptr(t.Count*t.AheadTile), unfetched-2*t.Count
				}
				s.kernels[shape].Run(t)
				done += t.Count * shape.cols
			}
		}
	}
}
