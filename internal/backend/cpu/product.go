package cpu

import (
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// productTask is the number of multiply-adds to aim for in a task.
const productTask = 1 << 20

// productStep picks a method, by shape.
type productStep struct {
	product
	dots   dotProduct
	outers outerProduct
	method step
	sum    partSum
}

// product is what both methods know.
type product struct {
	*runner
	*plan.Product
	batch, m, n, k int // m over all blocks, and k over all terms
	left, right    factor
	strips         []strip
	workers        []*workspace
	// A small result over a long k is cut along k, into parts. A core then reads the same columns
	// of A and B as it does in the gradient's product, and finds them in its own cache.
	parts int
	// Then is the plan's update, unless that must wait until the parts have been added up.
	Then     *plan.Fused
	partials []partials // for each block
	after    *epilogue
	grid     cells // in which the tasks run the epilogue, if they do
}

// strip is some rows of one block of a factor.
type strip struct {
	span
	block int
}

func newProductStep(r *runner, p *plan.Product) *productStep {
	s := &productStep{product: product{
		runner: r, Product: p,
		left: factor{runner: r, alongK: !p.TransA}, right: factor{runner: r, alongK: p.TransB},
	}}
	s.partials = slices.Repeat([]partials{{reduce: ir.Sum}}, len(p.Blocks))
	s.dots.product, s.outers.product, s.sum.product = &s.product, &s.product, &s.product
	if p.Stored {
		s.after = newEpilogue(r, p.Then)
	} else if p.Then != nil {
		s.outers.then = newSweeper(r, p.Then)
		s.sum.update = &s.outers.then
	}
	return s
}

func (s *productStep) bind(rows int) {
	s.batch, s.m, s.n = s.Batch.At(rows), 0, s.N.At(rows)
	s.left.parts, s.right.parts = s.left.parts[:0], s.right.parts[:0]
	for i, block := range s.Blocks {
		height := block.M.At(rows)
		s.k = 0
		for _, term := range block.Terms {
			k := span{s.k, term.K.At(rows)}
			if s.left.parts = append(s.left.parts, part{term.A, span{s.m, height}, k}); i == 0 {
				s.right.parts = append(s.right.parts, part{term.B, span{0, s.n}, k})
			}
			s.k = k.end()
		}
		s.m += height
	}
	if s.left.length, s.right.length, s.grid = s.m, s.n, (cells{}); !s.Stored {
		s.Then = s.Product.Then
	}
	if s.method = &s.outers; s.dots.suits() {
		s.method = &s.dots
	}
	s.method.bind(rows)
	s.sum.bind(rows)
	s.after.bind(rows, s.grid)
}

func (s *productStep) run() {
	if s.method.run(); s.parts > 1 {
		s.sum.run()
	}
	s.after.end()
}

// deep reports whether partial results over slabs of a depth would be small beside the factors.
func (p *product) deep(depth int) bool {
	return p.batch == 1 && p.k >= 4*depth && 16*p.m*p.n <= depth*(p.m+p.n)
}

// long reports whether k is so long that its sums need levels to keep their digits.
func (p *product) long() bool { return p.dtype == ir.Float32 && p.k > plan.LongInner }

// pairsFor returns the kernels that pack a factor of n rows in pairs along k, or nil if that would not pay.
func (p *product) pairsFor(n int) *kernel.Set {
	unfit := func(term part) bool { return term.k.count%2 == 1 || term.k.count < 2*p.Lanes }
	if p.TransA || !p.TransB || slices.ContainsFunc(p.right.parts, unfit) {
		return nil
	}
	return p.Pairs(n)
}

// cut divides each block of a factor into strips of about limit rows, in multiples of unit.
func (p *product) cut(f *factor, limit, unit int) {
	p.strips = p.strips[:0]
	for block := range len(f.parts) / p.terms() {
		rows := f.parts[block*p.terms()].rows
		units := ceilDiv(rows.count, unit)
		count := ceilDiv(units, max(limit/unit, 1))
		for j := range count {
			first, end := j*units/count*unit, min((j+1)*units/count*unit, rows.count)
			p.strips = append(p.strips, strip{span{rows.first + first, end - first}, block})
		}
	}
}

func (p *product) terms() int { return len(p.right.parts) }

func (p *product) chooseWorkers(tasks int) {
	p.workers = p.workersFor(tasks, p.batch*p.m*p.n*p.k)
}

func (p *product) rowsOf(block int) span { return p.left.parts[block*p.terms()].rows }

// result returns the address of an element in a block, or in one of its partial results.
func (p *product) result(block, batch, part, row, col int) unsafe.Pointer {
	rows := p.rowsOf(block)
	return p.partials[block].at(p.buffers[p.Blocks[block].Out], part, (batch*rows.count+row-rows.first)*p.n+col, p.Size)
}

// far reports whether some stride is too long to be built into a kernel.
func (p *product) far() bool { return max(p.m, p.n, p.k)*p.Size > kernel.MaxStride }

// kernels holds those of a step, by what sets them apart. They are made while the step is bound.
type kernels[Key comparable] struct {
	keys []Key
	list []*kernel.Product
}

func (k *kernels[Key]) reset() { k.keys, k.list = k.keys[:0], k.list[:0] }

func (k *kernels[Key]) add(p *product, key Key, compile func() (*kernel.Product, error)) {
	if slices.Contains(k.keys, key) {
		return
	}
	made, err := compile()
	if p.note(err); err != nil {
		return
	}
	k.keys, k.list = append(k.keys, key), append(k.list, made)
	for _, w := range p.workers {
		w.temps.reserve(made.Scratch)
	}
}

func (k *kernels[Key]) get(key Key) *kernel.Product { return k.list[slices.Index(k.keys, key)] }
