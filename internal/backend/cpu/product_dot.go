package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
)

const (
	dotDepth = 4 << 10   // bytes of a row of A that stay in the first cache
	dotBand  = 192 << 10 // bytes of B that stay in the second
	dotChain = 128 << 10 // values of k that one part adds up, at most
	dotFew   = 32        // the most rows of a factor, for k to be cut into parts
)

// dotProduct computes A B' with both factors where they lie. A band of rows of B
// meets every strip of A, while the next strip and the next band are prefetched.
type dotProduct struct {
	*product
	band, bands           int
	taskStrips, bandTasks int // strips in a task, and tasks for a band
	depth                 int // the share of k in a task
	kernels               kernels[dotKey]
}

type dotKey struct{ rows, cols, k int }

// suits reports whether dot products beat outer ones. They need no packing, but
// load more, and each ends in a sum across lanes.
func (d *dotProduct) suits() bool {
	if !d.TransB || d.TransA || d.Then != nil || d.far() || d.long() && d.k > dotChain && d.terms() > 1 {
		return false
	}
	k := d.k / d.terms()
	if !d.Compiled() {
		return k >= d.m || d.n < d.Lanes && k >= d.Lanes
	}
	if d.n < d.m && d.m > 16 && k < 128 { // a strip's few short sums would not pay for its call
		return false
	}
	return k >= d.Lanes && min(d.m, d.n) < min(k, 16) && d.pairsFor(min(d.m, d.n)) == nil
}

func (d *dotProduct) bind(int) {
	d.cut(&d.left, d.DotRows(), 1)
	d.depth, d.parts = d.k, 1
	d.band = evenly(d.n, max(dotBand/(d.k*d.Size), 16), 16)
	d.taskStrips = max(1, productTask/(d.DotRows()*d.band*d.k))
	// A band of very long rows would leave the cache before its second strip.
	if long := d.band*d.k*d.Size > 2*dotBand; (d.n <= dotFew || d.m <= dotFew && long) && d.terms() == 1 && d.deep(dotDepth/d.Size) {
		d.depth = roundUp(ceilDiv(d.k, roundUp(ceilDiv(2*d.k*d.Size, dotDepth), 2)), 16)
		d.parts, d.band, d.taskStrips = ceilDiv(d.k, d.depth), min(d.n, dotFew), len(d.strips)
	} else if d.long() && d.k > dotChain {
		d.depth = evenly(d.k, dotChain, 16)
		d.parts = ceilDiv(d.k, d.depth)
	}
	if workers := d.workersWorth(d.batch*d.m*d.n*d.k) / (d.batch * d.parts); workers > 2 {
		d.taskStrips = min(d.taskStrips, ceilDiv(len(d.strips)*ceilDiv(d.n, 16), 2*workers))
		d.band = evenly(d.n, min(d.band, d.n*ceilDiv(len(d.strips), d.taskStrips)/(2*workers)), 16)
	}
	d.bands, d.bandTasks = ceilDiv(d.n, d.band), ceilDiv(len(d.strips), d.taskStrips)
	d.chooseWorkers(d.tasks())
	d.kernels.reset()
	for _, s := range d.strips {
		for _, term := range d.right.parts {
			for _, cols := range [...]int{min(d.n, kernel.DotCols), (d.n-1)%kernel.DotCols + 1} {
				k := term.k.count
				d.kernels.add(d.product, dotKey{s.count, cols, k}, func() (*kernel.Product, error) {
					return d.Dot(kernel.Dot{Rows: s.count, Cols: cols, ARow: k * d.Size, BRow: k * d.Size, CRow: d.n * d.Size, Tail: k % d.Lanes})
				})
			}
		}
	}
}

func (d *dotProduct) tasks() int { return d.batch * d.bands * d.bandTasks * d.parts }

func (d *dotProduct) run() { team.run(d, d.tasks(), len(d.workers)) }

func (d *dotProduct) task(worker, index int) {
	part, index := index%d.parts, index/d.parts
	batch, first := index/d.bandTasks/d.bands, index%d.bandTasks*d.taskStrips
	cols, share := span{0, d.n}.piece(index/d.bandTasks%d.bands, d.band), span{0, d.k}.piece(part, d.depth)
	w := d.workers[worker]
	t := &w.tiles
	t.Scratch = w.temps.at(0)
	for i := first; i < min(first+d.taskStrips, len(d.strips)); i++ {
		s, next := d.strips[i], d.strips[(i+1)%len(d.strips)]
		c := d.result(s.block, batch, part, s.first, cols.first)
		t.Accumulate = 0
		for term := range d.terms() {
			a, b := &d.left.parts[s.block*d.terms()+term], &d.right.parts[term]
			k := share.overlap(b.k)
			after := d.left.element(&d.left.parts[next.block*d.terms()+term], batch, next.first, k.first)
			d.lookAhead(t, i, uintptr(after), uintptr(d.right.element(b, batch, cols.first, k.first)), b.k.count)
			for at, depth := k.first, evenly(k.count, dotDepth/d.Size, 16); at < k.end(); at += depth {
				t.A, t.K, t.BTile = d.left.element(a, batch, s.first, at), min(depth, k.end()-at), kernel.DotCols*b.k.count*d.Size
				if d.parts == 1 {
					t.AheadTile = t.AheadStep * (t.K / d.DotPass())
				}
				whole := cols.count / kernel.DotCols
				if whole > 0 {
					t.B, t.C, t.Count = d.right.element(b, batch, cols.first, at), c, whole
					d.kernels.get(dotKey{s.count, kernel.DotCols, b.k.count}).Run(t)
				}
				if done := whole * kernel.DotCols; done < cols.count {
					t.B, t.C, t.Count = d.right.element(b, batch, cols.first+done, at), unsafe.Add(c, done*d.Size), 1
					d.kernels.get(dotKey{s.count, cols.count - done, b.k.count}).Run(t)
				}
				t.Ahead, t.Accumulate = t.Ahead+uintptr(t.AheadTile*whole), 1
			}
		}
	}
}

// lookAhead spreads over the work on strip i the fetching of the next strip, and
// of a share of the band after the one at b.
func (d *dotProduct) lookAhead(t *kernel.Tiles, i int, next, b uintptr, k int) {
	row, tiles := k*d.Size, max(1, d.band/kernel.DotCols)
	bytes := d.DotRows() * row
	switch t.Ahead = next; {
	case d.parts > 1: // each tile takes two rows
		t.AheadStep, t.AheadTile, t.AheadGap = line, row, min(tiles, ceilDiv(d.DotRows(), 2))*row
		return
	case d.bands == 1:
		bytes /= 2
		t.AheadGap = bytes
	default:
		band := d.band * row
		t.AheadGap = int(b-next) + band + i*band/len(d.strips)
		bytes = max(bytes, band/len(d.strips))
	}
	t.AheadStep = min(line, ceilDiv(bytes, max(1, tiles*(k/d.DotPass()))))
}
