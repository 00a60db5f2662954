package cpu

import "github.com/violin/violin/internal/kernel"

const (
	dotDepth = 4 << 10   // bytes of a row of A that stay in the first cache
	dotBand  = 192 << 10 // bytes of B that stay in the second
)

// dotProduct computes A B' with both factors where they lie. A band of rows of B
// meets every strip of A, while the next strip and the next band are prefetched.
type dotProduct struct {
	*product
	band, bands           int
	taskStrips, bandTasks int // strips in a task, and tasks for a band
}

func (d *dotProduct) bind(int) {
	d.cut(len(d.Dot), 1)
	d.band = evenly(d.n, max(dotBand/(d.k*d.Size), 16), 16)
	d.bands = ceilDiv(d.n, d.band)
	d.taskStrips = max(1, productTask/(len(d.Dot)*d.band*d.k))
	d.bandTasks = ceilDiv(len(d.strips), d.taskStrips)
	d.hire(d.batch * d.bands * d.bandTasks)
}

func (d *dotProduct) run() { team.run(d, d.batch*d.bands*d.bandTasks, len(d.crew)) }

func (d *dotProduct) task(worker, index int) {
	batch, col, first := index/d.bandTasks/d.bands, index/d.bandTasks%d.bands*d.band, index%d.bandTasks*d.taskStrips
	t := &d.crew[worker].tile
	t.N = min(d.band, d.n-col)
	for i := first; i < min(first+d.taskStrips, len(d.strips)); i++ {
		s := d.strips[i]
		c := d.result(s, batch).from(0, col)
		t.C, t.CRow, t.Accumulate = c.at, c.row, false
		for term := range s.block.Terms {
			a, b := d.left(s, term, batch), d.right(term, batch).from(0, col)
			k := a.row / d.Size
			d.lookAhead(t, i, d.left(d.strips[(i+1)%len(d.strips)], term, batch), b)
			depth := evenly(k, dotDepth/d.Size, 16)
			for at := 0; at < k; at += depth {
				t.A, t.ARow, t.B, t.BStep, t.K = a.from(0, at).at, a.row, b.from(at, 0).at, b.col, min(depth, k-at)
				t.AheadTile = t.AheadStep * (t.K / d.Lanes)
				d.Dot[s.rows-1](t)
				t.Accumulate = true
				covered := uintptr(t.AheadTile * (t.N / 4))
				t.Ahead[0], t.Ahead[1] = t.Ahead[0]+covered, t.Ahead[1]+covered
			}
		}
	}
}

// lookAhead spreads over the work on strip i the fetching of the next strip, and
// of a share of the next band.
func (d *dotProduct) lookAhead(t *kernel.Tile, i int, next, b matrix) {
	bytes := len(d.Dot) * next.row
	if d.bands == 1 {
		bytes /= 2
		t.Ahead[1] = uintptr(next.at) + uintptr(bytes)
	} else {
		band := d.band * b.col
		t.Ahead[1] = uintptr(b.at) + uintptr(band+i*band/len(d.strips))
		bytes = max(bytes, band/len(d.strips))
	}
	t.Ahead[0] = uintptr(next.at)
	t.AheadStep = min(line, ceilDiv(bytes, max(1, t.N/4*(next.row/d.Size/d.Lanes))))
}
