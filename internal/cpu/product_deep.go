package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/kernel"
)

// deepProduct computes a small A B' over a long k. Each task takes a range of k
// and keeps a partial result. A core then reads the same columns of A and B as it
// does in the gradient's product, and finds them in its own cache.
type deepProduct struct {
	*product
	depth, parts int
	partials     scratch
}

// suits reports whether the partial results are small beside A.
func (d *deepProduct) suits() bool {
	return d.batch == 1 && len(d.Blocks[0].Terms) == 1 && d.n <= 32 && d.k*d.Size >= 4*dotDepth && d.m*d.n*d.Size <= dotBand
}

func (d *deepProduct) bind(int) {
	d.cut(len(d.Dot), 1)
	d.parts = roundUp(ceilDiv(2*d.k*d.Size, dotDepth), 2)
	d.depth = roundUp(ceilDiv(d.k, d.parts), 16)
	d.parts = ceilDiv(d.k, d.depth)
	d.partials.reserve(d.parts * d.m * d.n * d.Size)
	d.hire(d.parts)
}

// partial returns a part's result for the block that starts so many rows down.
// The parts of one block lie together.
func (d *deepProduct) partial(above, height, part int) unsafe.Pointer {
	return d.partials.at((above*d.parts + part*height) * d.n * d.Size)
}

func (d *deepProduct) task(worker, part int) {
	t, at, above := &d.crew[worker].tile, part*d.depth, 0
	b := d.right(0, 0).from(at, 0)
	t.B, t.BStep, t.N, t.K, t.CRow, t.Accumulate = b.at, b.col, d.n, min(d.depth, d.k-at), d.n*d.Size, false
	// Each tile of four columns prefetches a row or two of the next strip.
	tiles := max(1, min(d.n/4, len(d.Dot)/2))
	t.AheadStep, t.AheadTile = d.Lanes*d.Size, d.k*d.Size
	for i, s := range d.strips {
		a, next := d.left(s, 0, 0).from(0, at), d.left(d.strips[(i+1)%len(d.strips)], 0, 0).from(0, at)
		t.A, t.ARow, t.C = a.at, a.row, unsafe.Add(d.partial(above, s.height, part), s.row*t.CRow)
		t.Ahead[0], t.Ahead[1] = uintptr(next.at), uintptr(next.at)+uintptr(tiles*next.row)
		d.Dot[s.rows-1](t)
		if s.row+s.rows == s.height {
			above += s.height
		}
	}
}

func (d *deepProduct) run() {
	team.run(d, d.parts, len(d.crew))
	above := 0
	for _, block := range d.Blocks {
		height := block.M.At(d.rows)
		d.combine(d.crew[0], kernel.SumCols, d.buffers[block.Out], d.partial(above, height, 0), d.parts, height*d.n)
		above += height
	}
}
