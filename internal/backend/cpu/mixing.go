package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

// A window of one pixel only mixes the channels. It is a product of the filter with a matrix that has a row
// for each channel, and whose columns run through the pixels of each sample in turn.

const (
	mixingDepth   = 320       // values of k in a slab, at most
	mixingBand    = 128 << 10 // bytes of a packed right factor, which stay in the second cache
	mixingPass    = 4         // values of k in a pass of the kernel's loop
	mixingColumns = 1 << 10   // bytes to aim for in a band's row
	leastPanels   = 3         // in a strip, which repay packing a band for them alone
	longestLine   = 4 << 10   // bytes in a row of a strided result
)

// mixing is what the three ops share.
type mixing struct {
	convolution
	pixels        int // of the result
	line          int // the pixels that lie evenly spaced in the image
	samples, span int // the most samples in a band, and pixels of each
	spans, bands  int // in a plane, and in all
	panel, tile   int
	kernels       map[tileShape]*kernel.Product
	right         kernel.Mover
}

// band is some columns of the matrix: whole planes of several samples, or part of one.
type band struct{ samples, pixels span }

func (b band) cols() int { return b.samples.count * b.pixels.count }

// fits reports whether the convolution is such a product.
func (m *mixing) fits(rows int) bool {
	w := &m.Window
	m.stack, m.batch, m.pixels, m.line = m.Stack.At(rows), m.Batch.At(rows), area(w.Result), area(w.Result)
	if m.strided() {
		m.line = w.Result[1]
	}
	inside := func(axis int) bool { return w.Pad[axis] == 0 && (w.Result[axis]-1)*w.Stride[axis] < w.Image[axis] }
	return area(w.Size) == 1 && inside(0) && inside(1) && (!m.strided() || m.line*m.Size <= longestLine) &&
		max(area(w.Image), m.Channels)*m.Size <= kernel.MaxStride
}

func (m *mixing) strided() bool { return m.Window.Image != m.Window.Result }

// cutBands aims for so many columns in each, and cuts a plane only at multiples of a unit.
func (m *mixing) cutBands(cols, unit int) {
	m.span, m.samples = evenly(m.pixels, cols, unit), evenly(m.batch, cols/m.pixels, 1)
	m.spans = ceilDiv(m.pixels, m.span)
	m.bands = ceilDiv(m.batch, m.samples) * m.spans
}

func (m *mixing) band(i int) band {
	return band{span{0, m.batch}.piece(i/m.spans, m.samples), span{0, m.pixels}.piece(i%m.spans, m.span)}
}

// sampled is a tensor, with the strides between the pixels that the window visits.
type sampled struct {
	planes
	lineStep int
}

// steps returns the bytes between the lines of the image or the result, and between their pixels.
func (m *mixing) steps(image bool) (line, pixel int) {
	if w := &m.Window; image && m.strided() {
		return w.Stride[0] * w.Image[1] * m.Size, w.Stride[1] * m.Size
	}
	return m.line * m.Size, m.Size
}

func (m *mixing) tensor(image bool, stack int) sampled {
	line, _ := m.steps(image)
	if image {
		return sampled{m.images(stack), line}
	}
	return sampled{m.results(stack), line}
}

// corner returns the first element of a band in a channel.
func (m *mixing) corner(t sampled, b band, channel int) unsafe.Pointer {
	return unsafe.Add(t.from(b.samples.first, channel).at, b.pixels.first/m.line*t.lineStep+b.pixels.first%m.line*m.Size)
}

// gatherer returns the kernel for gather, or for the reverse.
func (m *mixing) gatherer(image, back bool) kernel.Liner {
	_, step := m.steps(image)
	if back {
		return m.liner(kernel.Line{Count: m.line, ToStep: step, FromStep: m.Size})
	}
	return m.liner(kernel.Line{Count: m.line, ToStep: m.Size, FromStep: step})
}

// gather aims a worker's lines to copy a band of whole lines from some channels to the rows of a matrix.
func (m *mixing) gather(l *kernel.Lines, matrix unsafe.Pointer, pitch int, t sampled, b band, channels span) {
	l.To, l.From, l.Axes = matrix, m.corner(t, b, channels.first), [...]kernel.Axis{
		{Count: b.pixels.count / m.line, To: m.line * m.Size, From: t.lineStep},
		{Count: b.samples.count, To: b.pixels.count * m.Size, From: t.sample},
		{Count: channels.count, To: pitch, From: t.channel},
	}
	if l.Axes[0].Count > 1 {
		l.Axes[0], l.Axes[1], l.Axes[2] = l.Axes[1], l.Axes[2], l.Axes[0]
	}
}

// compile makes the kernels for a product of so many rows and columns, and the one that packs its right factor.
func (m *mixing) compile(spec kernel.Outer, rows, cols int) {
	var err error
	m.right, err = m.Mover(m.tile)
	m.note(err)
	m.kernels, spec.BStep, spec.Pass = map[tileShape]*kernel.Product{}, m.tile*m.Size, mixingPass
	for _, spec.Rows = range edges(rows, m.panel) {
		for _, spec.Cols = range edges(cols, m.tile) {
			k, err := m.Outer(spec)
			if m.note(err); err != nil {
				return
			}
			m.kernels[tileShape{rows: spec.Rows, cols: spec.Cols}] = k
			for _, w := range m.workers {
				w.temps.reserve(k.Scratch)
			}
		}
	}
}

// multiply takes a panel of so many rows over the columns that t starts at.
func (m *mixing) multiply(t *kernel.Tiles, rows, cols int) {
	if t.Count = cols / m.tile; t.Count > 0 {
		m.kernels[tileShape{rows: rows, cols: m.tile}].Run(t)
	}
	if rest := cols % m.tile; rest > 0 {
		t.B, t.C, t.Count = unsafe.Add(t.B, t.Count*t.BTile), unsafe.Add(t.C, (cols-rest)*m.Size), 1
		m.kernels[tileShape{rows: rows, cols: rest}].Run(t)
	}
}

// tallestOver returns the most rows for a panel that is read in place. Rows that lie a multiple of
// 1,024 bytes apart share the few ways of a set of the first cache.
func tallestOver(rows, stride int) int {
	if stride%1024 == 0 {
		return min(rows, 6)
	}
	return rows
}

// stripFor cuts so many rows into strips, if the other tasks alone would leave workers idle. No sum depends on that.
func (m *mixing) stripFor(rows, tasks int) int {
	const plenty = 4 // tasks for each worker
	unit := leastPanels * m.panel
	m.startWorkers(m.machine, tasks*ceilDiv(rows, unit), m.multiplyAdds())
	if workers := len(m.workers); tasks%workers != 0 && tasks < plenty*workers {
		return evenly(rows, max(ceilDiv(rows, ceilDiv(2*workers-2, tasks)+min(tasks-1, 1)), unit), unit)
	}
	return rows
}

// mixStep computes the result or the image. A task packs a band of the source, a slab of channels at a time,
// and takes a strip of the target's channels over it. Meanwhile it fetches what it will pack next.
type mixStep struct {
	mixing
	from, to      int  // the channels of the source and of the target
	staged        bool // tiles straddle planes or lines, so both tensors pass through matrices in the workspace
	pitch         int  // between the rows that the kernels write
	depth         int
	strip, strips int
	packsLeft     bool
	left          kernel.Mover
	reader        kernel.Liner
	writer        kernel.Liner
	aheadRows     int
}

// leftPanels is how many panels of the filter are packed at a time.
const leftPanels = 16

func (s *mixStep) suits(rows int) bool { return s.Op != ir.ConvFilter && s.fits(rows) }

func (s *mixStep) bind(rows int) {
	const longPlane = 8 // tiles, beside which one that is part filled costs little
	forward := s.Op == ir.Conv
	if s.from, s.to = s.Channels, s.Filters; !forward {
		s.from, s.to = s.to, s.from
	}
	s.depth = evenly(s.from, mixingDepth, mixingPass)
	cols := min(mixingBand/s.depth, mixingColumns) / s.Size
	tallest := s.to
	if forward {
		tallest = tallestOver(s.to, s.from*s.Size)
	}
	s.panel, s.tile = s.TileFor(s.to, min(s.pixels, cols), tallest)
	// Many workers get narrower bands. That changes no sum, but for an epilogue's in the cells of a long plane.
	inCells := s.after.divisible() && 2*s.pixels > cols
	if !inCells || !s.after.reduces() {
		strips := ceilDiv(s.to, leastPanels*s.panel)
		cols = min(cols, max(s.stack*s.batch*s.pixels*strips/max(2*s.workersWorth(s.multiplyAdds()), 1), 2*s.tile))
	}
	if s.staged = s.strided() || s.pixels < 2*s.Lanes || s.pixels%s.tile != 0 && s.pixels < longPlane*s.tile; s.staged {
		s.cutBands(cols, s.line)
		s.panel, s.tile = s.TileFor(s.to, s.samples*s.span, tallest)
		s.pitch = oddLines(roundUp(s.samples*s.span, s.tile) * s.Size)
		s.reader, s.writer = s.gatherer(forward, false), s.gatherer(!forward, true)
	} else {
		s.cutBands(roundUp(cols, s.tile), s.tile)
		s.pitch = s.pixels * s.Size
	}
	s.strip = s.stripFor(s.to, s.stack*s.bands)
	s.strips, s.aheadRows = ceilDiv(s.to, s.strip), ceilDiv(mixingPass, ceilDiv(s.strip, s.panel))
	spec := kernel.Outer{ARow: s.from * s.Size, AStep: s.Size, CRow: s.pitch}
	if s.packsLeft = !forward && s.from*s.to*s.Size > nearby; s.packsLeft {
		var err error
		s.left, err = s.Mover(s.panel)
		s.note(err)
		spec.ARow, spec.AStep = s.Size, s.panel*s.Size
	} else if !forward {
		spec.ARow, spec.AStep = s.Size, s.to*s.Size
	}
	spec.AheadRows, spec.AheadLines, spec.AheadRow = s.aheadRows, ceilDiv(s.tile*s.Size, line), s.pixels*s.Size
	if cols = s.pixels; s.staged {
		cols = s.tile
	}
	s.compile(spec, s.to, cols)
	for _, w := range s.workers {
		w.packedA.reserve(leftPanels * s.panelBytes())
		if w.packedB.reserve(s.samples * ceilDiv(s.span, s.tile) * s.tileBytes()); s.staged {
			w.turned.reserve(s.depth * s.pitch)
			w.produced.reserve(s.strip * s.pitch)
		}
	}
	if inCells && !s.staged {
		s.after.bind(rows, cells{rows: leastPanels * s.panel, cols: s.span, workers: len(s.workers)})
	}
}

func (s *mixStep) panelBytes() int { return oddLines(s.depth * s.panel * s.Size) }

func (s *mixStep) tileBytes() int { return oddLines(s.depth * s.tile * s.Size) }

func (s *mixStep) run() { team.run(s, s.stack*s.bands*s.strips, len(s.workers)) }

func (s *mixStep) task(worker, index int) {
	w, stack, at := &s.workers[worker], index/s.strips/s.bands, index/s.strips%s.bands
	b, strip := s.band(at), span{0, s.to}.piece(index%s.strips, s.strip)
	source, target := s.tensor(s.Op == ir.Conv, stack), s.tensor(s.Op != ir.Conv, stack)
	// The band's tiles come in runs that are neighbours in the target.
	run := mixRun{first: s.corner(target, b, strip.first), count: b.samples.count, step: target.sample, cols: b.pixels.count, aheadStep: source.sample}
	if s.staged {
		run.first, run.count, run.cols = w.produced.at(0), 1, roundUp(b.cols(), s.tile)
	}
	for first := 0; first < s.from; first += s.depth {
		slab := span{first, min(s.depth, s.from-first)}
		s.pack(w, source, b, slab, run)
		if slab.end() < s.from {
			run.ahead = uintptr(s.corner(source, b, slab.end()))
		} else {
			run.ahead = uintptr(s.corner(source, s.band(min(at+1, s.bands-1)), 0))
		}
		s.mix(worker, s.at(s.Filter, stack*s.from*s.to), b, strip, slab, run)
	}
	if s.staged {
		s.deliver(w, target, b, strip)
	}
}

// mixRun is so many runs of columns, a step apart in the target, and where the next source lies for each.
type mixRun struct {
	first             unsafe.Pointer
	count, step, cols int
	ahead             uintptr
	aheadStep         int
}

func (s *mixStep) pack(w *worker, source sampled, b band, slab span, run mixRun) {
	block := &w.block
	*block = kernel.Block{ToRow: s.tile * s.Size, ToTile: s.tileBytes(), FromRow: source.channel, Rows: slab.count, Cols: run.cols}
	from := s.corner(source, b, slab.first)
	if s.staged {
		from, block.FromRow = w.turned.at(0), s.pitch
		s.gather(&w.lines, from, s.pitch, source, b, slab)
		s.reader.Run(&w.lines)
	}
	for i := range run.count {
		block.To, block.From = w.packedB.at(i*ceilDiv(run.cols, s.tile)*block.ToTile), unsafe.Add(from, i*source.sample)
		s.right.Deal(block)
	}
}

// mix takes a strip of the filter over the packed slab. The first panels fetch the next slab, and the others the next panel.
func (s *mixStep) mix(worker int, filter unsafe.Pointer, b band, strip, slab span, run mixRun) {
	w := &s.workers[worker]
	t, plane := &w.tiles, s.pixels*s.Size
	t.Scratch, t.K, t.BTile, t.Accumulate = w.temps.at(0), slab.count, s.tileBytes(), min(slab.first, 1)
	for panel, row := 0, strip.first; row < strip.end(); panel, row = panel+1, row+s.panel {
		if t.A = unsafe.Add(filter, (slab.first*s.to+row)*s.Size); s.Op == ir.Conv {
			t.A = unsafe.Add(filter, (row*s.from+slab.first)*s.Size)
		}
		if s.packsLeft {
			if panel%leftPanels == 0 {
				w.block = kernel.Block{
					To: w.packedA.at(0), ToRow: s.panel * s.Size, ToTile: s.panelBytes(),
					From: t.A, FromRow: s.to * s.Size, Rows: slab.count, Cols: min(leftPanels*s.panel, strip.end()-row),
				}
				s.left.Deal(&w.block)
			}
			t.A = w.packedA.at(panel % leftPanels * s.panelBytes())
		}
		for i := range run.count {
			tiles := ceilDiv(run.cols, s.tile)
			t.B, t.C = w.packedB.at(i*tiles*t.BTile), unsafe.Add(run.first, i*run.step+(row-strip.first)*s.pitch)
			switch {
			case panel*s.aheadRows < mixingPass && !s.staged:
				t.Ahead, t.AheadStep, t.AheadTile = run.ahead+uintptr(i*run.aheadStep+panel*s.aheadRows*plane), mixingPass*plane, s.tile*s.Size
			case s.Op == ir.Conv:
				t.Ahead, t.AheadStep, t.AheadTile = uintptr(t.A)+uintptr((s.panel+i*tiles)*s.from*s.Size), mixingPass*s.Size, s.from*s.Size
			default:
				t.Ahead, t.AheadStep, t.AheadTile = uintptr(t.A), 0, 0
			}
			s.multiply(t, min(s.panel, strip.end()-row), run.cols)
		}
		if slab.end() == s.from && (panel%leastPanels == leastPanels-1 || row+s.panel >= strip.end()) {
			s.after.cellsOf(worker, b.samples, row-panel%leastPanels*s.panel, b.pixels)
		}
	}
}

// deliver moves the sums from the workspace to the target. The pixels that a stride passes over get zeros.
func (s *mixStep) deliver(w *worker, target sampled, b band, strip span) {
	if s.strided() && s.Op == ir.ConvImage {
		bytes := b.pixels.count / s.line * target.lineStep
		if b.pixels.end() == s.pixels {
			bytes = target.channel - b.pixels.first/s.line*target.lineStep
		}
		for i := range b.samples.count * strip.count {
			s.Fill(unsafe.Add(s.corner(target, b, strip.first+i%strip.count), i/strip.count*target.sample), 0, bytes/s.Size)
		}
	}
	l := &w.lines
	s.gather(l, w.produced.at(0), s.pitch, target, b, strip)
	l.To, l.From = l.From, l.To
	for i, axis := range l.Axes {
		l.Axes[i].To, l.Axes[i].From = axis.From, axis.To
	}
	s.writer.Run(l)
}
