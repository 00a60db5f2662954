package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// leastStrip is the fewest planes of the target that repay unfolding a patch for them alone.
const leastStrip = 12

func newConvStep(r *runner, c *plan.Conv) step {
	after := newEpilogue(r, c.Then)
	s := pickMethod(convolution{runner: r, Conv: c, after: after})
	if after != nil {
		return convHost{s, after}
	}
	return s
}

func pickConvStep(c convolution) step {
	var direct step = &convStep{convolution: c}
	if c.Op == ir.ConvFilter {
		direct = &filterStep{convolution: c}
	}
	// With transforms, a result's rounding depends on its whole tile. Float64 keeps the plain sums, and so does a causal window.
	if c.Compiled() && c.dtype == ir.Float32 && !mayBeCausal(&c.Window) {
		return &winogradStep{convolution: c, direct: direct}
	}
	return direct
}

// mayBeCausal reports whether a window is a line that is not known to reach both ways from its place.
func mayBeCausal(w *ir.Window) bool {
	for axis, size := range w.Size {
		if w.Size[1-axis] == 1 && 0 < w.Pad[axis] && w.Pad[axis] < (size-1)*w.Dilation[axis] {
			return false
		}
	}
	return min(w.Size[0], w.Size[1]) == 1
}

// convolution is what the three ops share.
type convolution struct {
	*runner
	*plan.Conv
	workerPool
	stack, batch int
	patches      patching
	after        *epilogue // see convHost
}

// tileShape sets apart the product kernels of a step.
type tileShape struct{ rows, cols, tail int }

// cut divides the batch, whose planes have the given size, into patches.
func (c *convolution) cut(size [2]int) {
	c.stack, c.batch = c.Stack.At(c.rows), c.Batch.At(c.rows)
	c.patches = newPatching(c.Set, [3]int{c.batch, size[0], size[1]}, c.Window.Size[1])
}

func (c *convolution) multiplyAdds() int {
	return c.stack * c.batch * c.Channels * c.Filters * area(c.Window.Result) * area(c.Window.Size)
}

// inPlace reports whether a kernel can reach the patches where they lie, in planes of a size.
func (c *convolution) inPlace(size [2]int) bool {
	return c.patches.size[0] == 1 && area(size)*c.Size <= kernel.MaxStride
}

// edges returns the sizes of the first and of the last piece of n.
func edges(n, piece int) [2]int { return [2]int{min(n, piece), (n-1)%piece + 1} }

// convStep computes the result or the image. Either is a sum, over the planes of a source and the
// taps of a window, of weights times shifted planes: a product whose right factor is an unfolded patch.
// A task takes one patch, and a strip of the target's planes, through the source a slab of planes at a time.
type convStep struct {
	convolution
	source, target side
	phases         []phase
	direct         bool // the kernels write the target, and not the workspace
	pitch          int  // between the planes that they write
	panel, tile    int
	slab, strip    int
	strips         int
}

// side is the image or the result.
type side struct {
	buffer, planes int
	size           [2]int
	weights        int // between the weights of two planes
}

// sides returns the result and then the image for ConvImage, and else the reverse.
func (c *convolution) sides() (source, target side) {
	w := &c.Window
	source = side{c.Image, c.Channels, w.Image, area(w.Size) * c.Size}
	target = side{c.Result, c.Filters, w.Result, c.Channels * area(w.Size) * c.Size}
	if c.Op == ir.ConvImage {
		return target, source
	}
	return source, target
}

// tensors returns the planes of the source and of the target, for one convolution of the stack.
func (c *convolution) tensors(stack int) (source, target planes) {
	if c.Op == ir.ConvImage {
		return c.results(stack), c.images(stack)
	}
	return c.images(stack), c.results(stack)
}

// phase is the places of the target that use the same taps. Only an image under a stride has several.
type phase struct {
	unfolder
	kernels map[tileShape]*kernel.Sliding
	writers []kernel.Liner // for each piece of a row
}

// phasesOf returns how the image reads the result along an axis.
func phasesOf(w *ir.Window, axis int) (phases []slide) {
	stride := w.Stride[axis]
	for first := range min(stride, w.Image[axis]) {
		s := slide{size: w.Result[axis], stride: 1, first: first, step: stride, count: ceilDiv(w.Image[axis]-first, stride)}
		for t := w.Size[axis] - 1; t >= 0; t-- {
			if offset := first + w.Pad[axis] - t*w.Dilation[axis]; offset%stride == 0 {
				s.taps = append(s.taps, tap{t, offset / stride})
			}
		}
		phases = append(phases, s)
	}
	return phases
}

func (s *convStep) bind(rows int) {
	w := &s.Window
	s.source, s.target = s.sides()
	downs, alongs := []slide{slideOf(w, 0)}, []slide{slideOf(w, 1)}
	if s.Op == ir.ConvImage {
		downs, alongs = phasesOf(w, 0), phasesOf(w, 1)
	}
	s.cut([2]int{downs[0].count, alongs[0].count})
	pixels := s.patches.sizes()[0]
	s.direct, s.pitch = len(downs)*len(alongs) == 1 && s.inPlace(s.target.size), area(s.target.size)*s.Size
	if !s.direct {
		s.pitch = oddLines(pixels * s.Size)
	}
	s.panel, s.tile = s.TileFor(s.target.planes, pixels, max(1, kernel.MaxStride/s.target.weights))
	if s.divide(); s.after.divisible() && len(downs)*len(alongs) == 1 {
		s.bindCells(rows)
	}

	s.phases = s.phases[:0]
	channel := line
	for _, down := range downs {
		for _, along := range alongs {
			p := s.newPhase(down, along)
			s.phases, channel = append(s.phases, p), max(channel, p.channelBytes())
		}
	}
	s.slab = evenly(s.source.planes, unfoldedBytes/channel, 1)
	for i := range s.workers {
		worker := &s.workers[i]
		worker.slides.Taps = make([]kernel.Tap, 0, area(w.Size))
		if worker.packedB.reserve(s.slab * channel); !s.direct {
			worker.produced.reserve(s.strip * s.pitch)
		}
	}
}

// divide cuts the target's planes into strips, if the patches alone would leave workers idle.
func (s *convStep) divide() {
	const plenty = 8 // patches for each worker
	patches := s.stack * s.patches.count()
	s.startWorkers(s.machine, patches*max(1, s.target.planes/leastStrip), s.multiplyAdds())
	s.strip = s.target.planes
	if workers := len(s.workers); patches%workers != 0 && patches < plenty*workers {
		s.strip = evenly(s.target.planes, max(ceilDiv(s.target.planes, workers), leastStrip), s.stripUnit())
	}
	s.strips = ceilDiv(s.target.planes, s.strip)
}

func (s *convStep) stripUnit() int { return roundUp(leastStrip, s.panel) }

// bindCells gives the epilogue a cell for each sample of a patch, if its pixels can be one.
func (s *convStep) bindCells(rows int) {
	pixels := s.patches.size[1] * s.patches.size[2]
	if pixels == area(s.target.size) || pixels%s.Lanes == 0 && (s.patches.counts[2] == 1 || s.target.size[0] == 1) {
		s.after.bind(rows, cells{rows: s.stripUnit(), cols: pixels, workers: len(s.workers)})
	}
}

func (s *convStep) newPhase(down, along slide) phase {
	p := phase{unfolder: s.newUnfolder(down, along, &s.patches, 0), kernels: map[tileShape]*kernel.Sliding{}}
	for i := 0; i < s.patches.counts[2] && !s.direct; i++ {
		cols := s.patches.piece(2, i).overlap(span{0, along.count})
		p.writers = append(p.writers, s.liner(kernel.Line{Count: cols.count, ToStep: along.step * s.Size, FromStep: s.Size}))
	}
	for _, pixels := range s.patches.sizes() {
		for _, rows := range edges(s.target.planes, s.panel) {
			for _, cols := range edges(pixels, s.tile) {
				k, err := s.Sliding(kernel.Outer{Rows: rows, Cols: cols, ARow: s.target.weights, AStep: s.source.weights, BStep: p.channelBytes(), CRow: s.pitch})
				if s.note(err); err != nil {
					return p
				}
				p.kernels[tileShape{rows: rows, cols: cols}] = k
				for _, w := range s.workers {
					w.temps.reserve(k.Scratch)
				}
			}
		}
	}
	return p
}

func (s *convStep) run() { team.run(s, s.stack*s.patches.count()*s.strips, len(s.workers)) }

func (s *convStep) task(worker, index int) {
	w, perStack := &s.workers[worker], s.patches.count()*s.strips
	stack, at := index/perStack, s.patches.patch(index%perStack/s.strips)
	strip := span{0, s.target.planes}.piece(index%s.strips, s.strip)
	source, target := s.tensors(stack)
	target = target.from(0, strip.first)
	weights := unsafe.Add(s.at(s.Filter, stack*s.Filters*s.Channels*area(s.Window.Size)), strip.first*s.target.weights)
	sums := w.produced.at(0)
	if s.direct {
		sums = target.pixel(at.samples.first, at.rows.first, at.cols.first)
	}
	for i := range s.phases {
		p := &s.phases[i]
		if s.listTaps(w, p, at); len(w.slides.Taps) == 0 {
			for plane := range strip.count {
				s.Fill(unsafe.Add(sums, plane*s.pitch), 0, at.pixels())
			}
		}
		for first := 0; first < s.source.planes && len(w.slides.Taps) > 0; first += s.slab {
			w.slides.K, w.slides.Accumulate = min(s.slab, s.source.planes-first), min(first, 1)
			p.unfold(&w.lines, w.packedB.at(0), source.from(0, first), w.slides.K, at)
			var next stretches
			if first+s.slab < s.source.planes {
				next = p.reads(source.from(0, first+s.slab), at)
			} else if following := index%perStack/s.strips + 1; following < s.patches.count() {
				next = p.reads(source, s.patches.patch(following))
			}
			s.multiply(w, p, sums, unsafe.Add(weights, first*s.source.weights), strip.count, at.pixels(), next)
		}
		if !s.direct {
			s.deliver(w, p, target, strip.count, at)
		}
	}
	pixels := span{at.rows.first*s.target.size[1] + at.cols.first, at.rows.count * at.cols.count}
	for plane := strip.first; plane < strip.end(); plane += s.stripUnit() {
		s.after.cellsOf(worker, at.samples, plane, pixels)
	}
}

func (s *convStep) listTaps(w *worker, p *phase, at patch) {
	w.slides.Taps = w.slides.Taps[:0]
	for col, along := range p.along.taps {
		for row, down := range p.down.taps {
			w.slides.Taps = append(w.slides.Taps, kernel.Tap{A: (down.index*s.Window.Size[1] + along.index) * s.Size, B: p.tapAt(at, row, col, s.Size)})
		}
	}
}

// multiply takes so many planes' weights over the unfolded slab, and meanwhile fetches the next slab.
func (s *convStep) multiply(w *worker, p *phase, sums, weights unsafe.Pointer, planes, pixels int, next stretches) {
	t := &w.slides
	t.Scratch, t.BTile = w.temps.at(0), s.tile*s.Size
	for plane := 0; plane < planes; plane += s.panel {
		t.A = unsafe.Add(weights, plane*s.target.weights)
		for done := 0; done < pixels; {
			shape := tileShape{rows: min(s.panel, planes-plane), cols: min(s.tile, pixels-done)}
			t.B, t.C, t.Count = w.packedB.at(done*s.Size), unsafe.Add(sums, plane*s.pitch+done*s.Size), (pixels-done)/shape.cols
			t.Ahead, t.AheadStep, t.AheadTile = uintptr(t.B), 0, 0
			if ahead, ok := next.take(t.Count * line); ok {
				t.Ahead, t.AheadStep, t.AheadTile = ahead, area(s.source.size)*s.Size, line
			}
			p.kernels[shape].Run(t)
			done += t.Count * shape.cols
		}
	}
}

// deliver moves a phase's sums from the workspace to their places.
func (s *convStep) deliver(w *worker, p *phase, target planes, count int, at patch) {
	rows, width := at.rows.overlap(span{0, p.down.count}), at.cols.count*s.Size
	if rows.count <= 0 || at.cols.first >= p.along.count {
		return
	}
	w.lines.To = target.pixel(at.samples.first, p.down.first+rows.first*p.down.step, p.along.first+at.cols.first*p.along.step)
	w.lines.From, w.lines.Axes = w.produced.at(0), [...]kernel.Axis{
		{Count: at.samples.count, To: target.sample, From: width},
		{Count: count, To: target.channel, From: s.pitch},
		{Count: rows.count, To: p.down.step * target.row, From: at.samples.count * width},
	}
	p.writers[s.patches.across(at)].Run(&w.lines)
}
