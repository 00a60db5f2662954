package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

const (
	tiledTasks = 64  // to aim for
	tiledParts = 32  // the most partial results of a sum over queries
	foldedKeys = 256 // in a task that adds those up

	stripBytes  = 256 << 10 // of tiles, keys, values and sums that stay in the second cache
	stripBlocks = 8         // that use them in turn
)

// tiledStep runs attention by blocks of queries. A part is evenly spaced blocks of one group of planes,
// so that a causal mask leaves the parts alike. A worker keeps the group's keys and values packed beside its tiles.
// A stage that reduces nothing along the keys, as a backward pass, takes those a strip at a time.
type tiledStep struct {
	*runner
	*plan.Tiled
	code   []tiledInstr
	arrays []tiledArray
	packs  []packing
	sums   []packing // over queries, at offsets within a part's share of them
	strip  int       // the most keys in a tile
	// pitch is that of a row that has all the keys, and tilePitch that of a tile's.
	pitch, tilePitch int
	// A worker's memory has so many bytes for the group, then for each of some blocks, and then for sums.
	local, perBlock, summed int

	mover   kernel.Mover
	drawer  kernel.Drawer
	adder   kernel.Sweep
	scratch int // the most that a kernel needs

	stack, parts int
	taskParts    int // all of a group's if that leaves enough tasks, and else one
	workers      []tiledWorker
}

// tiledInstr is an instruction with its kernels.
type tiledInstr struct {
	plan.TileInstr
	formula *kernel.Formula
	sweep   kernel.Sweep
	terms   []tiledTerm
	out     int // the offset of a product's result, in the worker's memory or among the sums
}

// tiledTerm multiplies two matrices at offsets in a worker's memory.
type tiledTerm struct {
	multiplier
	a, b, features int
}

// tiledArray has strides in bytes. A local one has an offset in the worker's memory, and starts at a tile's first key.
type tiledArray struct{ offset, query, key, feature int }

// packing is the copy of a factor, or of a product, that the kernels use.
type packing struct {
	array      int
	perKey     bool
	transposed bool // each feature has a row
	offset     int
}

type tiledWorker struct {
	*workspace
	at      []unsafe.Pointer // each array's part for the current block
	cursors []kernel.Cursor
	draws   kernel.Draws
	holds   int // the group whose keys are packed
	_       [line]byte
}

func newTiledStep(r *runner, t *plan.Tiled) *tiledStep {
	s, perKey := &tiledStep{runner: r, Tiled: t, strip: t.Keys}, 0
	for _, a := range t.Arrays {
		if a.Residence == plan.LocalTile {
			perKey += plan.TileQueries * r.Size
		} else if a.Key != 0 {
			perKey += a.Features * r.Size
		}
	}
	if !t.Reduces() {
		s.strip = evenly(t.Keys, max(stripBytes/perKey, 128), 64)
	}
	// An odd number of lines spreads the rows over the sets of the cache.
	s.pitch, s.tilePitch = (ceilDiv(t.Keys*r.Size, line)|1)*line, (ceilDiv(s.strip*r.Size, line)|1)*line
	return s
}

func (s *tiledStep) keysOf(block int) span {
	return span{s.Visible[block].First, s.Visible[block].End - s.Visible[block].First}
}

// take returns the offset of so many more bytes.
func take(used *int, bytes int) int {
	offset := *used
	*used += roundUp(bytes, line)
	return offset
}

// packed returns the offset of a factor's copy.
func (s *tiledStep) packed(p packing) int {
	for _, other := range s.packs {
		if p.offset = other.offset; p == other {
			return p.offset
		}
	}
	if features := s.Arrays[p.array].Features; p.perKey {
		p.offset = take(&s.local, features*s.pitch)
	} else {
		p.offset = take(&s.perBlock, plan.TileQueries*features*s.Size)
	}
	s.packs = append(s.packs, p)
	return p.offset
}

// compile lays out a worker's memory and makes the kernels. Neither depends on the rows.
func (s *tiledStep) compile() {
	s.code, s.packs, s.sums, s.local, s.perBlock, s.summed = nil, nil, nil, 0, 0, 0
	s.arrays = make([]tiledArray, len(s.Arrays))
	for i, a := range s.Arrays {
		switch a.Residence {
		case plan.LocalTile:
			s.arrays[i] = tiledArray{offset: take(&s.local, plan.TileQueries*s.tilePitch), query: s.tilePitch}
		case plan.LocalRow:
			s.arrays[i] = tiledArray{offset: take(&s.local, plan.TileQueries*s.Size), query: s.Size}
		}
	}
	for _, instr := range s.Code {
		next := tiledInstr{TileInstr: instr}
		switch instr.Op {
		case plan.SweepTile:
			next.formula = kernel.NewFormula(instr.Formula)
			next.sweep = s.sweepOf(next.formula, s.Keys)
		case plan.SweepRow:
			next.formula = kernel.NewFormula(instr.Formula)
			next.sweep = s.sweepOf(next.formula, plan.TileQueries+s.Queries%plan.TileQueries)
		case plan.Draw:
			var err error
			s.drawer, err = s.Drawer()
			s.note(err)
		default:
			s.compileProduct(&next)
		}
		s.code = append(s.code, next)
	}
	s.adder = s.sweepOf(kernel.NewFormula(&plan.Fused{
		Loads: []plan.Load{{Buffer: 0}, {Buffer: 1}}, Code: []plan.Instr{{Op: ir.Add, Args: []int{0, 1}}}, Stores: []plan.Store{{Buffer: 0, Value: 2}},
	}), s.Keys)
	var err error
	s.mover, err = s.Mover(line / s.Size)
	s.note(err)
}

func (s *tiledStep) sweepOf(f *kernel.Formula, cols int) kernel.Sweep {
	sweep, err := s.Sweep(f, cols, kernel.Cached)
	s.note(err)
	s.scratch = max(s.scratch, sweep.Scratch)
	return sweep
}

// compileProduct has the keys along the vectors, unless they are summed over.
func (s *tiledStep) compileProduct(instr *tiledInstr) {
	switch features := s.Arrays[instr.Out].Features; instr.Op {
	case plan.Score:
		instr.out = s.arrays[instr.Out].offset
	case plan.OverKeys:
		instr.out = take(&s.perBlock, plan.TileQueries*features*s.Size)
	default:
		instr.out = take(&s.summed, features*s.pitch)
		s.sums = append(s.sums, packing{array: instr.Out, offset: instr.out})
	}
	for _, term := range instr.Terms {
		t := tiledTerm{features: s.Arrays[term.B].Features}
		switch row := t.features * s.Size; instr.Op {
		case plan.Score:
			t.a, t.b = s.packed(packing{array: term.A}), s.packed(packing{array: term.B, perKey: true, transposed: true})
			t.multiplier = newMultiplier(s.Set, kernel.Outer{ARow: row, AStep: s.Size, BStep: s.pitch, CRow: s.tilePitch}, s.strip, t.features)
		case plan.OverKeys:
			t.a, t.b = s.arrays[term.A].offset, s.packed(packing{array: term.B, perKey: true})
			t.multiplier = newMultiplier(s.Set, kernel.Outer{ARow: s.tilePitch, AStep: s.Size, BStep: row, CRow: row}, t.features, s.strip)
		default:
			t.a, t.b = s.packed(packing{array: term.B}), s.arrays[term.A].offset
			t.multiplier = newMultiplier(s.Set, kernel.Outer{ARow: s.Size, AStep: row, BStep: s.tilePitch, CRow: s.pitch}, s.strip, plan.TileQueries)
		}
		for block := range s.Visible {
			for strip := 0; strip < s.Keys; strip += s.strip {
				for _, visible := range [...]span{s.keysOf(block), {0, s.Keys}} {
					if keys := visible.overlap(span{strip, s.strip}); keys.count > 0 {
						m, n, _ := t.sizes(instr.Op, s.Height(block), keys.count)
						s.note(t.prepare(m, n))
					}
				}
			}
		}
		s.scratch = max(s.scratch, t.scratch)
		instr.terms = append(instr.terms, t)
	}
}

func (t *tiledTerm) sizes(op plan.TileOp, queries, keys int) (m, n, k int) {
	switch op {
	case plan.Score:
		return queries, keys, t.features
	case plan.OverKeys:
		return queries, t.features, keys
	}
	return t.features, keys, queries
}

func (s *tiledStep) bind(rows int) {
	if s.code == nil {
		if s.compile(); s.failure != nil {
			s.code = nil
			return
		}
	}
	for i, a := range s.Arrays {
		if a.Residence == plan.TileOperand || a.Residence == plan.TileResult {
			s.arrays[i] = tiledArray{query: a.Query.At(rows) * s.Size, key: a.Key.At(rows) * s.Size, feature: a.Feature.At(rows) * s.Size}
		}
	}
	blocks := s.Group * len(s.Visible)
	s.stack = s.Stack.At(rows)
	if s.parts = min(blocks, ceilDiv(2*tiledTasks, s.stack)); s.sums != nil {
		// A part's sums cost about a tenth of a block, so only a step with few tasks gives it less than four.
		s.parts = min(blocks, ceilDiv(tiledTasks, s.stack), tiledParts, max(blocks/4, tiledTasks/4/s.stack, 1))
	}
	multiplyAdds, _ := s.Work()
	workers := s.workersFor(s.stack*s.parts, s.stack*s.Scores()*multiplyAdds)
	if s.taskParts = 1; s.stack >= 4*len(workers) {
		s.taskParts = s.parts
	}
	s.workers = s.workers[:0]
	for _, w := range workers {
		w.temps.reserve(s.scratch)
		w.packedA.reserve(s.local + stripBlocks*s.perBlock + min(s.taskParts, 2)*s.summed + line)
		arrays := len(s.Arrays) + line // the spare ones keep other workers' away
		s.workers = append(s.workers, tiledWorker{workspace: w, at: make([]unsafe.Pointer, arrays), cursors: make([]kernel.Cursor, arrays)})
	}
	if s.parts > s.taskParts {
		s.workers[0].produced.reserve(s.stack * s.parts * s.summed)
	}
}

func (s *tiledStep) run() {
	for i := range s.workers {
		s.workers[i].holds = -1
	}
	team.run(s, s.stack*s.parts/s.taskParts, len(s.workers))
	if s.parts > s.taskParts && s.sums != nil {
		team.run((*tiledFold)(s), s.stack*ceilDiv(s.Keys, foldedKeys), len(s.workers))
	}
}
