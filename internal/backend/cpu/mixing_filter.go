package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

// mixFilterStep computes the filter of a window of one pixel, as a product whose k runs through the bands.
// One tensor is transposed, a block of channels at a time, and the other is broadcast from where it lies. A task
// takes a strip of the latter's channels and a block of the former's through one part of the bands.
type mixFilterStep struct {
	mixing
	swapped       bool // the result is the one transposed, and so the sums must be too
	rows, cols    int  // of the product
	staged        bool // the planes are short or strided, so both tensors are gathered first
	gathered      int  // between the rows of what is gathered
	pitch         int  // between the rows that the kernels write
	strip, strips int
	block, blocks int
	parts         int
	readers       [2]kernel.Liner // of the left factor and the right
	partials      partials
}

func (s *mixFilterStep) suits(rows int) bool {
	if s.Op != ir.ConvFilter || !s.fits(rows) {
		return false
	}
	s.rows, s.cols = s.Filters, s.Channels
	if s.swapped = s.Filters < s.Channels && s.batch*s.pixels > 2*s.Filters; s.swapped {
		s.rows, s.cols = s.cols, s.rows
	}
	return s.cols >= 2*s.Lanes && 5*s.cols >= 4*roundUp(s.cols, s.Lanes) // or else dot products waste fewer lanes
}

func (s *mixFilterStep) bind(int) {
	const (
		depth     = 256     // values of k in a band
		longPlane = 128     // pixels that are worth a band of their own
		leastPart = 512     // values of k, beside which adding up a part costs little
		mostSums  = 1 << 20 // elements in all parts, unless the chains would be too long
	)
	if s.staged = s.strided() || s.pixels < longPlane; s.staged {
		s.cutBands(depth, s.line)
		s.gathered = oddLines(s.samples * s.span * s.Size)
		s.readers = [2]kernel.Liner{s.gatherer(s.swapped, false), s.gatherer(!s.swapped, false)}
	} else {
		s.cutBands(min(depth, s.pixels), line/s.Size)
		s.gathered = s.pixels * s.Size
	}
	s.panel, s.tile = s.TileFor(s.rows, s.cols, tallestOver(s.rows, s.gathered))
	s.parts = min(s.bands, s.batch*s.pixels/leastPart, mostSums/(s.stack*s.rows*s.cols), mixingParts)
	s.parts = max(s.parts, ceilDiv(s.bands, mixingChain))
	// The blocks change no sum, so many workers get narrower ones.
	blocks := max(2*s.workersWorth(s.multiplyAdds())/(s.stack*s.parts*ceilDiv(s.rows, leastPanels*s.panel)), 1)
	s.block = evenly(s.cols, min(mixingBand/(s.samples*s.span*s.Size), ceilDiv(s.cols, blocks)), s.tile)
	s.blocks = ceilDiv(s.cols, s.block)
	s.strip = s.stripFor(s.rows, s.stack*s.parts*s.blocks)
	if s.strips, s.pitch = ceilDiv(s.rows, s.strip), s.cols*s.Size; s.swapped {
		s.pitch = oddLines(s.block * s.Size)
	}
	tiles := ceilDiv(s.block, s.tile)
	s.compile(kernel.Outer{ARow: s.gathered, AStep: s.Size, CRow: s.pitch, AheadLines: 1, AheadRows: s.aheadRows(), AheadRow: s.gathered}, s.rows, s.cols)
	for _, w := range s.workers {
		if w.packedB.reserve(tiles * s.tileBytes()); s.staged {
			w.packedA.reserve(max(leftPanels*s.panel, s.block) * s.gathered)
		}
		if s.swapped {
			w.produced.reserve(s.strip * s.pitch)
		}
	}
	s.partials.reduce = ir.Sum
	s.partials.bind(s.runner, s.parts, s.bytes(s.Filter)/s.Size)
}

// A filter's gradient has so many parts at most, unless a task would then add more than a chain of bands one after another.
const mixingParts, mixingChain = 128, 128

func (s *mixFilterStep) tileBytes() int { return oddLines(s.samples * s.span * s.tile * s.Size) }

// aheadRows returns how many rows of the next panel each tile fetches.
func (s *mixFilterStep) aheadRows() int {
	if s.staged {
		return 0
	}
	return ceilDiv(s.panel, ceilDiv(s.block, s.tile))
}

func (s *mixFilterStep) run() {
	team.run(s, s.stack*s.parts*s.blocks*s.strips, len(s.workers))
	s.partials.combine(s.buffers[s.Filter])
}

func (s *mixFilterStep) task(worker, index int) {
	w, stack, part := &s.workers[worker], index/s.strips/s.blocks/s.parts, index/s.strips/s.blocks%s.parts
	strip, block := span{0, s.rows}.piece(index%s.strips, s.strip), span{0, s.cols}.piece(index/s.strips%s.blocks, s.block)
	left, right := s.tensor(s.swapped, stack), s.tensor(!s.swapped, stack)
	filter, sums := s.partials.at(s.buffers[s.Filter], part, stack*s.rows*s.cols, s.Size), w.produced.at(0)
	if !s.swapped {
		sums = unsafe.Add(filter, strip.first*s.pitch+block.first*s.Size)
	}
	t := &w.tiles
	t.Scratch, t.BTile, t.Accumulate, t.AheadStep, t.AheadTile = w.temps.at(0), s.tileBytes(), 0, mixingPass*s.Size, s.aheadRows()*s.gathered
	for i := part * s.bands / s.parts; i < (part+1)*s.bands/s.parts; i++ {
		b := s.band(i)
		t.K = b.cols()
		from := s.matrix(w, &s.readers[1], right, b, block)
		for col := 0; col < block.count; col += s.tile {
			w.block = kernel.Block{
				To: w.packedB.at(col / s.tile * t.BTile), ToRow: s.tile * s.Size,
				From: unsafe.Add(from, col*s.gathered), FromRow: s.gathered, Rows: min(s.tile, block.count-col), Cols: t.K,
			}
			s.right.Transpose(&w.block)
		}
		for first := strip.first; first < strip.end(); first += leftPanels * s.panel {
			rows := strip.overlap(span{first, leftPanels * s.panel})
			from = s.matrix(w, &s.readers[0], left, b, rows)
			for row := 0; row < rows.count; row += s.panel {
				t.A, t.B, t.C = unsafe.Add(from, row*s.gathered), w.packedB.at(0), unsafe.Add(sums, (first-strip.first+row)*s.pitch)
				if t.Ahead = uintptr(t.A) + uintptr(s.panel*s.gathered); first+row+s.panel >= strip.end() {
					t.Ahead = uintptr(s.corner(left, s.band(min(i+1, s.bands-1)), strip.first))
				}
				s.multiply(t, min(s.panel, rows.count-row), block.count)
			}
		}
		t.Accumulate = 1
	}
	if s.swapped {
		w.block = kernel.Block{
			To: unsafe.Add(filter, (block.first*s.rows+strip.first)*s.Size), ToRow: s.rows * s.Size,
			From: sums, FromRow: s.pitch, Rows: strip.count, Cols: block.count,
		}
		s.right.Transpose(&w.block)
	}
}

// matrix returns a band of some channels, as rows that lie evenly apart.
func (s *mixFilterStep) matrix(w *worker, reader *kernel.Liner, t sampled, b band, channels span) unsafe.Pointer {
	if !s.staged {
		return s.corner(t, b, channels.first)
	}
	s.gather(&w.lines, w.packedA.at(0), s.gathered, t, b, channels)
	reader.Run(&w.lines)
	return w.packedA.at(0)
}
