package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/plan"
)

// matrix lies in memory with strides in bytes. Its rows are queries or keys, and its columns features.
type matrix struct {
	at       unsafe.Pointer
	row, col int
}

// locate returns the first element of an array for a plane, from a query on.
func (s *tiledStep) locate(w *tiledWorker, array, plane, query int) unsafe.Pointer {
	a, offset := &s.Arrays[array], s.arrays[array].offset
	if a.Residence == plan.LocalTile || a.Residence == plan.LocalRow {
		return w.packedA.at(offset)
	}
	for axis, length := range a.Planes {
		planes := length.At(s.rows)
		offset += plane % planes * a.PlaneStrides[axis].At(s.rows) * s.Size
		plane /= planes
	}
	return unsafe.Add(s.buffers[a.Buffer], offset+query*s.arrays[array].query)
}

// sumsOf returns where a task adds up its products over queries.
func (s *tiledStep) sumsOf(w *tiledWorker, task int) unsafe.Pointer {
	if s.parts == 1 || s.sums == nil {
		return w.packedA.at(0)
	}
	return s.workers[0].produced.at(task * s.summed)
}

func (s *tiledStep) task(worker, index int) {
	w, group := &s.workers[worker], index/s.parts
	w.tiles.Scratch = w.temps.at(0)
	for _, p := range s.packs {
		if !p.perKey || w.holds == group {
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
	sums := s.sumsOf(w, index)
	clear(unsafe.Slice((*byte)(sums), s.summed))
	for block := index % s.parts; block < s.Group*len(s.Visible); block += s.parts {
		s.block(w, group*s.Group+block/len(s.Visible), block%len(s.Visible), sums)
	}
	if s.parts == 1 {
		s.deliver(w, sums, group, span{0, s.Keys})
	}
}

func (s *tiledStep) block(w *tiledWorker, plane, block int, sums unsafe.Pointer) {
	queries, keys := s.Height(block), span{s.Visible[block].First, s.Visible[block].End - s.Visible[block].First}
	for i := range s.arrays {
		w.at[i] = s.locate(w, i, plane, block*plan.TileQueries)
	}
	for _, p := range s.packs {
		if a, features := s.arrays[p.array], s.Arrays[p.array].Features; !p.perKey {
			s.move(w, matrix{w.packedA.at(p.offset), features * s.Size, s.Size}, matrix{w.at[p.array], a.query, a.feature}, queries, features)
		}
	}
	for i := range s.code {
		instr := &s.code[i]
		if instr.formula == nil {
			s.multiply(w, instr, queries, keys, sums)
			continue
		}
		for j, a := range instr.formula.Arrays {
			strides := s.arrays[a.Buffer]
			w.cursors[j] = kernel.Cursor{At: unsafe.Add(w.at[a.Buffer], keys.first*strides.key), Row: strides.query}
		}
		if w.region.Cursors, w.region.Rows, w.region.Cols = w.cursors, queries, keys.count; instr.Op == plan.SweepRow {
			w.region.Rows, w.region.Cols = 1, queries
		}
		instr.sweep.Run(&w.region, w.temps.at(0))
	}
}

func (s *tiledStep) multiply(w *tiledWorker, instr *tiledInstr, queries int, keys span, sums unsafe.Pointer) {
	skipped := keys.first * s.Size
	for i := range instr.terms {
		t := &instr.terms[i]
		m, n, k := t.sizes(instr.Op, queries, keys.count)
		switch instr.Op {
		case plan.Score:
			t.run(&w.tiles, w.packedA.at(t.a), w.packedA.at(t.b+skipped), w.packedA.at(instr.out+skipped), m, n, k, i > 0)
		case plan.OverKeys:
			t.run(&w.tiles, w.packedA.at(t.a+skipped), w.packedA.at(t.b+skipped*t.features), w.packedA.at(instr.out), m, n, k, i > 0)
		default:
			t.run(&w.tiles, w.packedA.at(t.a), w.packedA.at(t.b+skipped), unsafe.Add(sums, instr.out+skipped), m, n, k, true)
		}
	}
	if a, features := s.arrays[instr.Out], s.Arrays[instr.Out].Features; instr.Op == plan.OverKeys {
		s.move(w, matrix{w.at[instr.Out], a.query, a.feature}, matrix{w.packedA.at(instr.out), features * s.Size, s.Size}, queries, features)
	}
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
	total := s.sumsOf(w, group*s.parts)
	for part := 1; part < s.parts; part++ {
		w.cursors[0] = kernel.Cursor{At: unsafe.Add(total, keys.first*s.Size), Row: s.pitch}
		w.cursors[1] = kernel.Cursor{At: unsafe.Add(total, part*s.summed+keys.first*s.Size), Row: s.pitch}
		w.region.Cursors, w.region.Rows, w.region.Cols = w.cursors, s.summed/s.pitch, keys.count
		s.adder.Run(&w.region, w.temps.at(0))
	}
	s.deliver(w, total, group, keys)
}
