package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/plan"
)

// productTask is the number of multiply-adds to aim for in a task.
const productTask = 1 << 20

// productStep picks a method, by shape.
type productStep struct {
	product
	dots   dotProduct
	deep   deepProduct
	outers outerProduct
	method step
}

// product is what both methods know.
type product struct {
	*runner
	*plan.Product
	batch, m, n, k int // m over all blocks, and k over all terms
	strips         []strip
	crew           []*workspace
}

// strip is some rows of one block.
type strip struct {
	block     *plan.Block
	row, rows int
	height    int // of the block
}

func newProductStep(r *runner, p *plan.Product) *productStep {
	s := &productStep{product: product{runner: r, Product: p}}
	s.dots.product, s.deep.product, s.outers.product = &s.product, &s.product, &s.product
	if p.Then != nil {
		s.outers.then = newSweeper(r, p.Then)
	}
	return s
}

func (s *productStep) bind(rows int) {
	s.batch, s.m, s.n, s.k = s.Batch.At(rows), 0, s.N.At(rows), 0
	for _, block := range s.Blocks {
		s.m += block.M.At(rows)
	}
	terms := s.Blocks[0].Terms
	for _, term := range terms {
		s.k += term.K.At(rows)
	}
	// Dot products need no packing, but each ends in a sum across lanes. That
	// beats transposing B unless k is short and many rows share B.
	s.method = &s.outers
	k := s.k / len(terms)
	// On AVX2, rows that straddle vectors also tip the balance.
	straddles := s.Lanes*s.Size == 32 && k%s.Lanes != 0 && min(s.m, s.n) >= 64
	if s.TransB && !s.TransA && s.Then == nil && !straddles && (k >= s.m || s.n < s.Lanes && k >= s.Lanes) {
		if s.method = &s.dots; s.deep.suits() {
			s.method = &s.deep
		}
	}
	s.method.bind(rows)
}

func (s *productStep) run() { s.method.run() }

// cut divides each block into strips of about limit rows, in multiples of unit.
func (p *product) cut(limit, unit int) {
	p.strips = p.strips[:0]
	for i := range p.Blocks {
		height := p.Blocks[i].M.At(p.rows)
		units := ceilDiv(height, unit)
		count := ceilDiv(units, limit/unit)
		for j := range count {
			row, end := j*units/count*unit, min((j+1)*units/count*unit, height)
			p.strips = append(p.strips, strip{&p.Blocks[i], row, end - row, height})
		}
	}
}

func (p *product) hire(tasks int) { p.crew = p.machine.crew(tasks, p.batch*p.m*p.n*p.k) }

// matrix is a factor as the product sees it, with its strides in bytes.
type matrix struct {
	at       unsafe.Pointer
	row, col int
}

func (m matrix) from(row, col int) matrix {
	m.at = unsafe.Add(m.at, row*m.row+col*m.col)
	return m
}

// matrix returns one rows x cols matrix of the stack in a buffer.
func (p *product) matrix(buffer, batch, rows, cols int, transposed bool) matrix {
	at := p.at(buffer, batch*rows*cols)
	if transposed {
		return matrix{at, p.Size, rows * p.Size}
	}
	return matrix{at, cols * p.Size, p.Size}
}

func (p *product) left(s strip, term, batch int) matrix {
	t := s.block.Terms[term]
	return p.matrix(t.A, batch, s.height, t.K.At(p.rows), p.TransA).from(s.row, 0)
}

func (p *product) right(term, batch int) matrix {
	t := p.Blocks[0].Terms[term]
	return p.matrix(t.B, batch, t.K.At(p.rows), p.n, p.TransB)
}

func (p *product) result(s strip, batch int) matrix {
	return p.matrix(s.block.Out, batch, s.height, p.n, false).from(s.row, 0)
}
