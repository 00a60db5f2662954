package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/kernel"
	"github.com/violin/violin/internal/plan"
)

const (
	outerDepth  = 384       // values of k in a slab
	streamDepth = 24        // the same, when B is read in place from far away
	outerBand   = 512 << 10 // bytes of packed B that stay in the second cache of an AVX-512 core
	stripRows   = 48
	nearby      = 32 << 10 // bytes that can be read in any order at no cost
)

// outerProduct computes any product as sums of outer products. A task takes a
// band of columns and some strips of rows, through k a slab at a time. A fused
// update runs on each few rows as they are finished, while they are in cache.
type outerProduct struct {
	*product
	then                  *sweeper
	streams               []int // the buffers that then reads, to prefetch
	slabs                 []slab
	pieces                []piece
	depth                 int  // the deepest slab
	streamed              bool // B is large, and read in place because few rows use it
	byStrip               bool // rows are so short that the update waits for a whole strip
	packA, packB          bool
	band, bands           int
	taskStrips, bandTasks int
	round                 uint64 // counts runs, so that no stale packing is reused
}

// slab is a range of k, made of pieces of consecutive terms.
type slab struct{ first, end, depth int }

type piece struct{ term, start, depth int }

// packedKey identifies the band that a worker has packed.
type packedKey struct {
	step  *outerProduct
	round uint64
	band  int
}

func (o *outerProduct) bind(int) {
	terms, panel := len(o.Blocks[0].Terms), len(o.Outer)
	small := o.k*o.n*o.Size <= nearby
	o.streamed = !o.TransB && !small && o.m <= max(2*panel, 16)
	o.packB = o.TransB || !o.streamed && (terms > 1 || !small)
	if o.streamed {
		o.slice(streamDepth, false)
	} else {
		o.slice(evenly(o.k, outerDepth, 1), true)
	}
	o.packA = len(o.pieces) > len(o.slabs) || !o.streamed && o.m*o.k*o.Size > nearby && o.n > 4*o.Lanes
	o.cut(stripRows, panel)

	o.taskStrips = 1
	if len(o.slabs) > 1 { // B is packed afresh for each task
		o.taskStrips = evenly(len(o.strips), 8, 1)
	}
	o.bandTasks = ceilDiv(len(o.strips), o.taskStrips)
	limit := min(outerBand*max(o.Lanes*o.Size, 32)/64/(o.depth*o.Size), 1024) // other cores have half as much
	if wanted := min(16, o.m*o.n*o.k/productTask); wanted > o.bandTasks {
		limit = min(limit, max(o.n*o.bandTasks/wanted, 4*o.Lanes))
	}
	o.band = evenly(o.n, limit, 2*o.Lanes)
	if o.streamed {
		o.band = min(o.n, streamDepth*2*o.Lanes)
	}
	o.bands = ceilDiv(o.n, o.band)
	o.byStrip = o.band*o.Size*stripRows <= nearby/2
	o.hire(o.batch * o.bands * o.bandTasks)
	o.reserve()
}

// slice cuts k into slabs, which may span terms if merge is set.
func (o *outerProduct) slice(limit int, merge bool) {
	o.slabs, o.pieces, o.depth = o.slabs[:0], o.pieces[:0], 0
	for i, term := range o.Blocks[0].Terms {
		for start, k := 0, term.K.At(o.rows); start < k; {
			if len(o.slabs) == 0 || !merge || o.slabs[len(o.slabs)-1].depth == limit {
				o.slabs = append(o.slabs, slab{first: len(o.pieces)})
			}
			s := &o.slabs[len(o.slabs)-1]
			depth := min(limit-s.depth, k-start)
			o.pieces = append(o.pieces, piece{i, start, depth})
			s.end, s.depth, start = len(o.pieces), s.depth+depth, start+depth
			o.depth = max(o.depth, s.depth)
		}
	}
}

func (o *outerProduct) reserve() {
	for _, w := range o.crew {
		if o.packA {
			w.packedA.reserve(max(o.depth*o.pitch(stripRows), stripRows*o.pitch(o.depth)))
		}
		if o.packB {
			w.packedB.reserve(ceilDiv(o.band, 2*o.Lanes) * o.packedTile())
		}
		if o.then != nil {
			w.produced.reserve(o.taskStrips * stripRows * o.band * o.Size)
		}
	}
	if o.then == nil {
		return
	}
	o.then.shape(o.m, o.n, o.band)
	o.then.staff(o.crew)
	o.streams = o.streams[:0]
	for _, load := range o.Then.Loads {
		if load.Access == plan.Each {
			o.streams = append(o.streams, load.Buffer)
		}
	}
}

func (o *outerProduct) run() {
	o.round++
	team.run(o, o.batch*o.bands*o.bandTasks, len(o.crew))
}

func (o *outerProduct) task(worker, index int) {
	w, band, first := o.crew[worker], index/o.bandTasks, index%o.bandTasks*o.taskStrips
	batch, col := band/o.bands, band%o.bands*o.band
	strips := o.strips[first:min(first+o.taskStrips, len(o.strips))]
	t := &w.tile
	t.N = min(o.band, o.n-col)
	for i, sl := range o.slabs {
		o.placeB(w, sl, band)
		t.K, t.Accumulate = sl.depth, i > 0
		updates := o.then != nil && i == len(o.slabs)-1
		for _, s := range strips {
			a := o.placeA(w, sl, s, batch)
			t.ARow, t.AStep = a.row, a.col
			panels := ceilDiv(s.rows, len(o.Outer))
			for p := range panels {
				row := p * s.rows / panels
				area := region{row: s.row + row, col: col, rows: (p+1)*s.rows/panels - row, cols: t.N}
				switch t.A, t.CRow = a.from(row, 0).at, t.N*o.Size; {
				case o.then == nil:
					c := o.result(s, batch).from(row, col)
					t.C, t.CRow = c.at, c.row
				case len(o.slabs) == 1 && !o.byStrip:
					t.C = w.produced.at(0)
				default:
					t.C = w.produced.at((area.row - strips[0].row) * t.CRow)
				}
				o.lookAhead(t, area, p, updates)
				o.Outer[area.rows-1](t)
				if updates && !o.byStrip {
					o.then.sweep(o.then.aim(worker, area, t.C), area)
				}
			}
			if area := (region{s.row, col, s.rows, t.N}); updates && o.byStrip {
				o.then.sweep(o.then.aim(worker, area, w.produced.at((s.row-strips[0].row)*t.CRow)), area)
			}
		}
	}
}

// lookAhead has the kernel fetch what comes after it: the arrays that the
// update will read, or the next slab of a B that is not packed.
func (o *outerProduct) lookAhead(t *kernel.Tile, area region, panel int, updates bool) {
	switch {
	case updates && len(o.streams) > 0:
		for i := range t.Ahead {
			t.Ahead[i] = uintptr(o.at(o.streams[i%len(o.streams)], area.row*o.n+area.col))
		}
		if area.cols == o.n {
			t.AheadStep = min(line, ceilDiv(area.rows*2*o.Lanes*o.Size, t.K))
			t.AheadTile = t.AheadStep * t.K
		} else {
			t.AheadStep, t.AheadTile = min(line, ceilDiv(area.cols*o.Size, t.K)), o.n*o.Size
		}
	case o.streamed:
		// There are as many tiles as rows in a slab. Each fetches a row, or half of one if two panels share the work.
		t.AheadStep, t.AheadTile = o.Lanes*o.Size, t.BStep
		next, half := uintptr(t.B)+uintptr(t.K*t.BStep), uintptr(t.K*t.AheadStep)
		t.Ahead = [3]uintptr{next, next + half, next}
		if o.m > len(o.Outer) && len(o.Blocks) == 1 {
			next += uintptr(panel%2) * half
			t.Ahead = [3]uintptr{next, next, next}
		}
	default:
		t.Ahead = [3]uintptr{uintptr(t.A), uintptr(t.A), uintptr(t.A)}
		t.AheadStep, t.AheadTile = 0, 0
	}
}

// pitch is the bytes between packed rows of a length: an odd number of lines.
func (o *outerProduct) pitch(length int) int { return (ceilDiv(length*o.Size, line) | 1) * line }

func (o *outerProduct) packedTile() int { return o.pitch(o.depth * 2 * o.Lanes) }

// placeA returns a strip's part of a slab, packed if need be. Packing keeps the
// orientation, since the kernel takes any strides.
func (o *outerProduct) placeA(w *workspace, sl slab, s strip, batch int) matrix {
	packed := matrix{w.packedA.at(0), o.pitch(o.depth), o.Size}
	if o.TransA {
		packed.row, packed.col = o.Size, o.pitch(stripRows)
	}
	depth := 0
	for _, p := range o.pieces[sl.first:sl.end] {
		a := o.left(s, p.term, batch).from(0, p.start)
		if !o.packA {
			return a
		}
		b := &w.block
		b.To, b.From = packed.from(0, depth).at, a.at
		if o.TransA {
			b.ToRow, b.FromRow, b.Rows, b.Cols = packed.col, a.col, p.depth, s.rows
		} else {
			b.ToRow, b.FromRow, b.Rows, b.Cols = packed.row, a.row, s.rows, p.depth
		}
		o.Move(b)
		depth += p.depth
	}
	return packed
}

// placeB points the worker's tile at a band's part of a slab, packed if need be.
func (o *outerProduct) placeB(w *workspace, sl slab, band int) {
	t, width := &w.tile, 2*o.Lanes
	source := func(p piece) matrix { return o.right(p.term, band/o.bands).from(p.start, band%o.bands*o.band) }
	if !o.packB {
		b := source(o.pieces[sl.first])
		t.B, t.BStep, t.BTile = b.at, b.row, width*o.Size
		return
	}
	t.B, t.BStep, t.BTile = w.packedB.at(0), width*o.Size, o.packedTile()
	key := packedKey{o, o.round, band}
	if w.holdsB == key && len(o.slabs) == 1 {
		return
	}
	w.holdsB = key
	depth := 0
	for _, p := range o.pieces[sl.first:sl.end] {
		// Taking a few rows through all tiles reads B in long runs.
		const few = 8
		b, step := source(p), few
		if o.TransB {
			step = p.depth
		}
		for k := 0; k < p.depth; k += step {
			for col := 0; col < t.N; col += width {
				block := &w.block
				block.To, block.ToRow = unsafe.Add(t.B, col/width*t.BTile+(depth+k)*t.BStep), t.BStep
				block.From = b.from(k, col).at
				if o.TransB {
					block.FromRow, block.Rows, block.Cols = b.col, min(width, t.N-col), p.depth
					o.Transpose(block)
				} else {
					block.FromRow, block.Rows, block.Cols = b.row, min(step, p.depth-k), min(width, t.N-col)
					o.Move(block)
				}
			}
		}
		depth += p.depth
	}
}
