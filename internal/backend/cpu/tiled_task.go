package cpu

import (
	"math"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/raw"
)

// matrix lies in memory with strides in bytes. Its rows are queries or keys, and its columns features.
type matrix struct {
	at       unsafe.Pointer
	row, col int
}

// locate returns the first element of an array for a plane, from a query on.
func (s *tiledStep) locate(w *tiledWorker, array, plane, query int) unsafe.Pointer {
	if a := &s.Arrays[array]; a.Residence == plan.TileOperand || a.Residence == plan.TileResult {
		return s.at(a.Buffer, a.Of(s.rows, plane, query))
	}
	return w.packedA.at(s.arrays[array].offset)
}

func (s *tiledStep) task(worker, index int) {
	first := index * s.taskParts
	w, group := &s.workers[worker], first/s.parts
	if w.tiles.Scratch = w.temps.at(0); w.holds != group {
		s.packKeys(w, group)
	}
	if s.taskParts < s.parts {
		sums := w.packedA.at(0)
		if s.sums != nil {
			sums = s.workers[0].produced.at(first * s.summed)
		}
		s.part(w, group, first%s.parts, sums)
		return
	}
	// The parts are added as a fold would add them, so that the number of workers does not matter.
	total := w.packedA.at(s.local + stripBlocks*s.perBlock)
	s.part(w, group, 0, total)
	for part := 1; part < s.parts; part++ {
		s.part(w, group, part, unsafe.Add(total, s.summed))
		s.add(w, total, unsafe.Add(total, s.summed), span{0, s.Keys})
	}
	s.deliver(w, total, group, span{0, s.Keys})
}

func (s *tiledStep) packKeys(w *tiledWorker, group int) {
	for _, p := range s.packs {
		if !p.perKey {
			continue
		}
		a, features := s.arrays[p.array], s.Arrays[p.array].Features
		to := matrix{w.packedA.at(p.offset), features * s.Size, s.Size}
		if p.transposed {
			to.row, to.col = s.Size, s.pitch
		}
		s.move(w, to, matrix{s.locate(w, p.array, group*s.Group, 0), a.key, a.feature}, s.Keys, features)
	}
	w.holds = group
}

// tile is a block of queries with a strip of their keys.
type tile struct {
	plane, query, queries int
	visible, keys         span           // those that the block needs, and those of them in the strip
	own, sums             unsafe.Pointer // the memory of the block, and of its part
}

func (s *tiledStep) part(w *tiledWorker, group, part int, sums unsafe.Pointer) {
	clear(unsafe.Slice((*byte)(sums), s.summed))
	blocks, together := s.Group*len(s.Visible), stripBlocks
	if s.strip == s.Keys {
		together = 1
	}
	var room [stripBlocks]tile
	for first := part; first < blocks; first += together * s.parts {
		tiles := room[:min(together, ceilDiv(blocks-first, s.parts))]
		for i := range tiles {
			tiles[i] = s.start(w, group, first+i*s.parts)
			tiles[i].own, tiles[i].sums = w.packedA.at(s.local+i*s.perBlock), sums
		}
		for strip := 0; strip < s.Keys; strip += s.strip {
			for i := range tiles {
				t := &tiles[i]
				if t.keys = t.visible.overlap(span{strip, s.strip}); t.keys.count > 0 && !s.compute(w, t) {
					t.visible, t.keys = span{0, s.Keys}, span{0, s.Keys} // a stage with a maximum has one strip
					s.compute(w, t)
				}
			}
		}
	}
}

// start returns one of a group's blocks.
func (s *tiledStep) start(w *tiledWorker, group, index int) tile {
	block := index % len(s.Visible)
	t := tile{plane: group*s.Group + index/len(s.Visible), query: block * plan.TileQueries, queries: s.Height(block), visible: s.keysOf(block)}
	for i := 0; s.Provisional && i < len(s.Arrays); i++ {
		if a := &s.Arrays[i]; a.Residence == plan.TileOperand && a.Key == 0 && a.Features == 0 && !s.trusts(w, &t, i) {
			t.visible = span{0, s.Keys}
		}
	}
	return t
}

// trusts reports whether an array, which has a value for each query, lets a block skip its hidden keys.
func (s *tiledStep) trusts(w *tiledWorker, t *tile, array int) bool {
	if !s.Provisional || t.visible.count == s.Keys {
		return true
	}
	first := s.locate(w, array, t.plane, t.query)
	for query := range t.queries {
		if math.Abs(s.Load(unsafe.Add(first, query*s.arrays[array].query))) > plan.Moderate {
			return false
		}
	}
	return true
}

// compute runs the code on a tile. It stops, and reports false, if the block turns out to need all its keys.
func (s *tiledStep) compute(w *tiledWorker, t *tile) bool {
	for array := range s.arrays {
		w.at[array] = s.locate(w, array, t.plane, t.query)
	}
	for _, p := range s.packs {
		if a, features := s.arrays[p.array], s.Arrays[p.array].Features; t.keys.first == t.visible.first && !p.perKey {
			s.move(w, matrix{unsafe.Add(t.own, p.offset), features * s.Size, s.Size}, matrix{w.at[p.array], a.query, a.feature}, t.queries, features)
		}
	}
	for i := range s.code {
		switch instr := &s.code[i]; {
		case instr.Op == plan.Draw && s.dtype == ir.Float32:
			drawTile[float32](s, w, instr, t)
		case instr.Op == plan.Draw:
			drawTile[float64](s, w, instr, t)
		case instr.formula == nil:
			s.multiply(w, instr, t)
		default:
			s.sweep(w, instr, t)
			for _, a := range instr.formula.Arrays {
				if a.Reduce == ir.ReduceMax && !s.trusts(w, t, a.Buffer) {
					return false
				}
			}
		}
	}
	return true
}

func (s *tiledStep) sweep(w *tiledWorker, instr *tiledInstr, t *tile) {
	for i, a := range instr.formula.Arrays {
		strides := s.arrays[a.Buffer]
		w.cursors[i] = kernel.Cursor{At: unsafe.Add(w.at[a.Buffer], t.keys.first*strides.key), Row: strides.query}
	}
	if w.region.Cursors, w.region.Rows, w.region.Cols = w.cursors, t.queries, t.keys.count; instr.Op == plan.SweepRow {
		w.region.Rows, w.region.Cols = 1, t.queries
	}
	instr.sweep.Run(&w.region, w.temps.at(0))
}

func (s *tiledStep) multiply(w *tiledWorker, instr *tiledInstr, t *tile) {
	skipped := t.keys.first * s.Size
	for i := range instr.terms {
		term := &instr.terms[i]
		m, n, k := term.sizes(instr.Op, t.queries, t.keys.count)
		switch instr.Op {
		case plan.Score:
			term.run(&w.tiles, unsafe.Add(t.own, term.a), w.packedA.at(term.b+skipped), w.packedA.at(instr.out), m, n, k, i > 0)
		case plan.OverKeys:
			term.run(&w.tiles, w.packedA.at(term.a), w.packedA.at(term.b+skipped*term.features), unsafe.Add(t.own, instr.out), m, n, k, i > 0 || t.keys.first > t.visible.first)
		default:
			term.run(&w.tiles, unsafe.Add(t.own, term.a), w.packedA.at(term.b), unsafe.Add(t.sums, instr.out+skipped), m, n, k, true)
		}
	}
	if a, features := s.arrays[instr.Out], s.Arrays[instr.Out].Features; instr.Op == plan.OverKeys && t.keys.end() == t.visible.end() {
		s.move(w, matrix{w.at[instr.Out], a.query, a.feature}, matrix{unsafe.Add(t.own, instr.out), features * s.Size, s.Size}, t.queries, features)
	}
}

// drawTile fills a tile with its random values.
func drawTile[T raw.Float](s *tiledStep, w *tiledWorker, instr *tiledInstr, t *tile) {
	d := instr.Draws
	keys, draws := elements[T](s.runner, s.Arrays[d.Keys].Buffer), d.Draws.At(s.rows)
	for query := range t.queries {
		at := d.Place.Of(s.rows, t.plane, t.query+query) + t.keys.first
		row := unsafe.Slice((*T)(unsafe.Add(w.at[instr.Out], query*s.tilePitch)), t.keys.count)
		draw(s.drawer, &w.draws, row, ir.Seed(keys[at/draws*d.Words:][:d.Words]), at%draws)
	}
}

// add adds a part's sums, for some keys, to the total.
func (s *tiledStep) add(w *tiledWorker, total, sums unsafe.Pointer, keys span) {
	if s.sums == nil {
		return
	}
	w.cursors[0] = kernel.Cursor{At: unsafe.Add(total, keys.first*s.Size), Row: s.pitch}
	w.cursors[1] = kernel.Cursor{At: unsafe.Add(sums, keys.first*s.Size), Row: s.pitch}
	w.region.Cursors, w.region.Rows, w.region.Cols = w.cursors, s.summed/s.pitch, keys.count
	s.adder.Run(&w.region, w.temps.at(0))
}

// deliver moves a group's finished sums, for some keys, to their results.
func (s *tiledStep) deliver(w *tiledWorker, sums unsafe.Pointer, group int, keys span) {
	for _, p := range s.sums {
		a := s.arrays[p.array]
		to := matrix{unsafe.Add(s.locate(w, p.array, group*s.Group, 0), keys.first*a.key), a.key, a.feature}
		s.move(w, to, matrix{unsafe.Add(sums, p.offset+keys.first*s.Size), s.Size, s.pitch}, keys.count, s.Arrays[p.array].Features)
	}
}

// move copies a matrix. On each side its rows or its columns are contiguous.
func (s *tiledStep) move(w *tiledWorker, to, from matrix, rows, cols int) {
	if from.col != s.Size {
		to.row, to.col, from.row, from.col, rows, cols = to.col, to.row, from.col, from.row, cols, rows
	}
	b := &w.block
	b.To, b.From, b.FromRow, b.Rows, b.Cols = to.at, from.at, from.row, rows, cols
	if to.col == s.Size {
		b.ToRow, b.ToTile = to.row, line
		s.mover.Deal(b)
		return
	}
	const band = 32 // rows and columns at a time, whose lines stay in the first cache
	for row := 0; row < rows; row += band {
		for col := 0; col < cols; col += band {
			b.To, b.From = unsafe.Add(to.at, row*to.row+col*to.col), unsafe.Add(from.at, row*from.row+col*from.col)
			b.ToRow, b.Rows, b.Cols = to.col, min(band, rows-row), min(band, cols-col)
			s.mover.Transpose(b)
		}
	}
}

// tiledFold adds up the parts of the sums over queries, in their order.
type tiledFold tiledStep

func (f *tiledFold) task(worker, index int) {
	s, pieces := (*tiledStep)(f), ceilDiv(f.Keys, foldedKeys)
	w, group, keys := &s.workers[worker], index/pieces, span{0, s.Keys}.piece(index%pieces, foldedKeys)
	total := s.workers[0].produced.at(group * s.parts * s.summed)
	for part := 1; part < s.parts; part++ {
		s.add(w, total, unsafe.Add(total, part*s.summed), keys)
	}
	s.deliver(w, total, group, keys)
}
