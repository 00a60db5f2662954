package cpu

import "github.com/violin/violin/internal/backend/cpu/kernel"

// sumTask is the number of results to aim for in a task that adds up parts.
const sumTask = 2 << 10

// partSum adds up the parts of a product that was cut along k, and runs an update that has waited
// for them. A task takes some rows of the result.
type partSum struct {
	*product
	update  *sweeper // or nil
	pieces  []strip  // in rows of a block, through all of a stack
	workers []*workspace
}

func (s *partSum) bind(int) {
	if s.reserve(); s.parts == 1 {
		return
	}
	// A sweep starts at a whole vector.
	height, work := max(1, sumTask/s.n), s.parts
	if s.n%s.Lanes != 0 {
		height = roundUp(height, s.Lanes)
	}
	if s.update != nil {
		work += len(s.Product.Then.Code)
	}
	s.pieces = s.pieces[:0]
	for block := range s.Blocks {
		rows := span{0, s.batch * s.rowsOf(block).count}
		for i := range ceilDiv(rows.count, height) {
			s.pieces = append(s.pieces, strip{rows.piece(i, height), block})
		}
	}
	s.workers = s.workersFor(len(s.pieces), s.batch*s.m*s.n*work)
	for block := range s.Blocks {
		s.partials[block].piece = height * s.n
		s.partials[block].prepareFold(s.runner, s.workers)
	}
	if s.update != nil {
		s.update.shape(s.m, s.n, kernel.Cached)
		s.update.reserveFor(s.workers)
		for _, w := range s.workers {
			w.produced.reserve(s.pieces[0].count * s.n * s.Size)
		}
	}
}

// reserve finds room for the parts. All products share it, so it stays in cache.
func (s *partSum) reserve() {
	rowBytes := 0 // of a result's row in all the parts, and in the levels of their tree
	for count := s.parts; count > 1; count = kernel.Groups(count) {
		rowBytes += count * s.batch * s.n * s.Size
	}
	s.parted.reserve(s.m * rowBytes)
	for block := range s.partials {
		rows := s.rowsOf(block)
		s.partials[block].memory.data = s.parted.data[rows.first*rowBytes:]
		s.partials[block].bind(s.runner, s.parts, s.batch*rows.count*s.n)
	}
}

func (s *partSum) run() { team.run(s, len(s.pieces), len(s.workers)) }

func (s *partSum) task(worker, index int) {
	w, rows := s.workers[worker], s.pieces[index]
	p, first, sums := &s.partials[rows.block], rows.first*s.n, w.produced.at(0)
	if s.update == nil {
		sums = s.at(s.Blocks[rows.block].Out, first)
	}
	if p.foldColumns(w, p.memory.at(first*s.Size), p.parts, rows.count*s.n, sums); s.update != nil {
		s.update.aim(w, region{rows.first, 0, rows.count, s.n}, kernel.Cursor{At: sums, Row: s.n * s.Size})
		s.update.finish(w)
	}
}
