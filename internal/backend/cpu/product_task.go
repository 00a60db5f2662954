package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
)

// packedKey identifies the block that a worker has packed.
type packedKey struct {
	step  *outerProduct
	round uint64
	block int
}

// outerTask is one task of an outerProduct.
type outerTask struct {
	*outerProduct
	w           *workspace
	worker      int
	batch, part int
	slabs       []span
	strip       int
	rows        strip
	cols        span
	keyA, keyB  packedKey
}

func (t *outerTask) start(o *outerProduct, worker, index int) {
	block := index / len(o.strips)
	t.outerProduct, t.w, t.worker, t.strip = o, o.workers[worker], worker, index%len(o.strips)
	t.batch, t.part = block/o.blocks/o.parts, block/o.blocks%o.parts
	t.rows, t.cols = o.strips[t.strip], span{0, o.b.length}.piece(block%o.blocks, o.block)
	t.slabs = o.slabs[t.part*len(o.slabs)/o.parts : (t.part+1)*len(o.slabs)/o.parts]
	t.keyA, t.keyB = packedKey{o, o.round, block / o.blocks}, packedKey{o, o.round, block}
}

// stale reports which factors the task has to pack.
func (t *outerTask) stale() (a, b bool) {
	return t.packA && (!t.keepsA || t.w.holdsA != t.keyA || t.w.stripsOfA>>t.strip&1 == 0), t.packB && (!t.keepsB || t.w.holdsB != t.keyB)
}

// fetch lists what the task packs for a slab.
func (t *outerTask) fetch(slab int, a, b bool) {
	if a {
		t.w.fetcher.add(t.a, t.batch, t.rows.span, t.slabs[slab])
	}
	if b && !t.b.alongK {
		t.w.fetcher.add(t.b, t.batch, t.cols.piece(0, t.band), t.slabs[slab])
	}
}

func (o *outerProduct) task(worker, index int) {
	var t outerTask
	t.start(o, worker, index)
	staleA, staleB := t.stale()
	if t.w.holdsA != t.keyA {
		t.w.stripsOfA = 0
	}
	t.w.holdsA, t.w.holdsB, t.w.tiles.Scratch = t.keyA, t.keyB, t.w.temps.at(0)
	t.w.stripsOfA |= 1 << t.strip
	for i, k := range t.slabs {
		if staleA {
			o.a.pack(t.w, &o.aPack, t.w.packedA.at(o.stripAt(t.strip, i)), t.batch, t.rows.span, k)
		}
		if t.w.fetcher.reset(); o.fetches && i+1 < len(t.slabs) {
			t.fetch(i+1, staleA, staleB)
		} else if o.fetches && index+1 < o.tasks() { // which the same worker most often takes
			var next outerTask
			next.start(o, worker, index+1)
			a, b := next.stale()
			next.fetch(0, a, b)
		}
		for col := t.cols.first; col < t.cols.end(); col += o.band {
			band := t.cols.overlap(span{col, o.band})
			if staleB {
				o.b.pack(t.w, &o.bPack, t.w.packedB.at(o.packedAt(i, col-t.cols.first)), t.batch, band, k)
			}
			t.multiply(i, band)
		}
	}
	if o.swapped {
		t.transpose()
	}
}

// multiply takes the strip's panels over a band of a slab.
func (t *outerTask) multiply(slab int, band span) {
	k, tiles := t.slabs[slab], &t.w.tiles
	part := &t.a.parts[t.a.find(t.rows.first, k.first)]
	b, step := t.w.packedB.at(t.packedAt(slab, band.first-t.cols.first)), t.bPack.pitch
	if !t.packB {
		b, step = t.b.element(&t.b.parts[t.b.find(0, k.first)], t.batch, band.first, k.first), t.tile*t.Size
	}
	tiles.K, tiles.BTile, tiles.Accumulate = k.count, step, min(slab, 1)
	vectored := band.overlap(span{0, t.b.length - t.fringe}).count
	whole, updates := vectored/t.tile, (t.Then != nil && !t.swapped || t.grid.rows > 0) && slab == len(t.slabs)-1
	group := region{t.rows.first, band.first, 0, band.count}
	for panel, row := 0, t.rows.first; row < t.rows.end(); panel, row = panel+1, row+t.panel {
		area := region{row, band.first, min(t.panel, t.rows.end()-row), band.count}
		if t.packA {
			tiles.A = t.w.packedA.at(t.stripAt(t.strip, slab) + panel*t.aPack.pitch)
		} else {
			tiles.A = t.a.element(part, t.batch, row, k.first)
		}
		first := t.target(group)
		c, key := unsafe.Add(first, group.rows*t.pitch), outerKey{rows: area.rows, cols: t.tile, stride: t.strideOf(part)}
		if tiles.B, tiles.C, tiles.Count = b, c, whole; t.fetches {
			t.w.fetcher.aim(tiles, k.count/t.pass)
		} else if t.aheadRows > 0 {
			t.lookAhead(slab, band, area, key.stride)
		}
		if len(t.later) > 0 {
			t.lookLater(area)
		}
		if whole > 0 {
			t.kernels.get(key).Run(tiles)
		}
		if done := whole * t.tile; done < vectored {
			tiles.B, tiles.C, tiles.Count, key.cols = unsafe.Add(b, whole*step), unsafe.Add(c, done*t.Size), 1, vectored-done
			t.kernels.get(key).Run(tiles)
		}
		if vectored < band.count {
			t.multiplyFringe(part, span{row, area.rows}, k, unsafe.Add(c, vectored*t.Size))
		}
		if group.rows += area.rows; updates && (group.rows == t.group || row+area.rows == t.rows.end()) {
			if t.Stored {
				t.after.cell(t.worker, t.batch, group.row, group.col)
			} else {
				t.then.aim(t.w, group, kernel.Cursor{At: first, Row: t.pitch})
				t.then.finish(t.w)
			}
			group.row, group.rows = group.row+group.rows, 0
		}
	}
}

// target returns where the kernel puts the results from an area's first row on.
func (t *outerTask) target(area region) unsafe.Pointer {
	switch {
	case !t.waits():
		return t.result(t.rows.block, t.batch, t.part, area.row, area.col)
	case t.reuses():
		return t.w.produced.at(0)
	}
	return t.w.produced.at((area.row-t.rows.first)*t.pitch + (area.col-t.cols.first)*t.Size)
}

// lookLater has the kernel fetch what the update of an area will read, in order if it lies in one piece.
func (t *outerTask) lookLater(area region) {
	tiles := &t.w.tiles
	for i, buffer := range t.later {
		tiles.Later[i] = uintptr(t.at(buffer, area.row*t.n+area.col))
	}
	if tiles.LaterStep, tiles.LaterTile = t.n*t.Size, t.tile*t.Size; area.cols == t.n {
		tiles.LaterStep, tiles.LaterTile = t.tile*t.Size, area.rows*t.tile*t.Size
	}
}

// lookAhead has the kernel fetch the next part of a factor that is read in place.
func (t *outerTask) lookAhead(slab int, band span, area region, stride int) {
	tiles := &t.w.tiles
	if t.streamed {
		// Each pass takes a few lines of one row of the next slab, and each panel its share of the band.
		next, col := t.slabs[(slab+1)%len(t.slabs)], band.first
		if slab+1 == len(t.slabs) {
			col = min(t.cols.end()+band.first-t.cols.first, t.b.length-1)
		}
		panel, panels := (area.row-t.rows.first)/t.panel, ceilDiv(t.rows.count, t.panel)
		first := next.first + panel*next.count/panels
		tiles.Ahead = uintptr(t.b.element(&t.b.parts[t.b.find(0, first)], t.batch, col, first))
		tiles.AheadStep, tiles.AheadTile = t.aheadRows*t.b.length*t.Size, t.tile*t.Size
		return
	}
	tiles.Ahead = uintptr(tiles.A) + uintptr(area.rows*stride)
	if area.row+area.rows == t.rows.end() {
		if tiles.Ahead -= uintptr(t.rows.count * stride); band.end() == t.cols.end() {
			if tiles.Ahead += uintptr(tiles.K * t.Size); slab+1 == len(t.slabs) {
				tiles.Ahead += uintptr(t.rows.count*stride - (t.slabs[slab].end()-t.slabs[0].first)*t.Size)
			}
		}
	}
	tiles.AheadStep, tiles.AheadTile = t.pass*t.Size, t.aheadRows*stride
	if tiles.Count > t.panel && tiles.K*t.Size == stride {
		tiles.AheadStep = ceilDiv(tiles.AheadStep*t.panel, tiles.Count)
		tiles.AheadTile = tiles.AheadStep * (tiles.K / t.pass)
	}
}

// transpose moves the task's results to the blocks that they belong to.
func (t *outerTask) transpose() {
	for block := range t.Blocks {
		if rows := t.cols.overlap(t.rowsOf(block)); rows.count > 0 {
			b := &t.w.block
			if b.ToRow = t.n * t.Size; t.Then == nil {
				b.To = t.result(block, t.batch, t.part, rows.first, t.rows.first)
			} else {
				b.To = t.w.turned.at(0)
			}
			b.From, b.FromRow, b.Rows, b.Cols = t.w.produced.at((rows.first-t.cols.first)*t.Size), t.pitch, t.rows.count, rows.count
			t.aPack.Transpose(b)
		}
	}
	if t.turns() {
		t.then.aim(t.w, region{t.cols.first, t.rows.first, t.cols.count, t.rows.count}, kernel.Cursor{At: t.w.turned.at(0), Row: t.n * t.Size})
		t.then.finish(t.w)
	}
}
