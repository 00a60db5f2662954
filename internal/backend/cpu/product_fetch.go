package cpu

import "github.com/violin/violin/internal/backend/cpu/kernel"

// fetcher has the kernel prefetch what a task will pack next. Packing reads short pieces of rows
// that lie far apart, which the processor cannot foresee, and does no arithmetic to hide the wait.
//
// A tile fetches down a column of lines, one in each pass of its loop over k.
type fetcher struct {
	sources  [8]source
	count    int
	next     int // the source that is being fetched,
	row, col int // and how far: in rows and in bytes
}

// source is a piece of a factor that is contiguous across k.
type source struct {
	at                  uintptr
	rows, bytes, stride int
}

func (f *fetcher) reset() { f.count, f.next, f.row, f.col = 0, 0, 0, 0 }

// add lists some rows of a factor, over a slab.
func (f *fetcher) add(from *factor, batch int, rows, k span) {
	for i := 0; i < len(from.parts) && f.count < len(f.sources); i++ {
		p := &from.parts[i]
		if rows, depth := rows.overlap(p.rows), k.overlap(p.k); rows.count > 0 && 8*depth.count >= k.count {
			at := uintptr(from.element(p, batch, rows.first, depth.first))
			_, stride := from.strides(p)
			bytes := rows.count * from.Size
			if (int(at)|stride)%line != 0 {
				bytes += line - 1
			}
			f.sources[f.count], f.count = source{at, depth.count, bytes, stride}, f.count+1
		}
	}
}

// aim gives the next share to a call of the kernel whose tiles make so many passes.
func (f *fetcher) aim(t *kernel.Tiles, passes int) {
	if f.next == f.count || t.Count == 0 || passes == 0 {
		t.Ahead, t.AheadStep, t.AheadTile = uintptr(t.A), 0, 0
		return
	}
	s := &f.sources[f.next]
	step := ceilDiv(s.bytes, roundUp(ceilDiv(s.bytes, line), t.Count))
	t.Ahead, t.AheadStep, t.AheadTile = s.at+uintptr(max(0, min(f.row, s.rows-passes))*s.stride+f.col), s.stride, step
	if f.col += step * t.Count; f.col < s.bytes {
		return
	}
	if f.col, f.row = 0, f.row+passes; f.row >= s.rows {
		f.row, f.next = 0, f.next+1
	}
}
