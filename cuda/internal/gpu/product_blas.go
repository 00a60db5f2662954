package gpu

import (
	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/ir"
)

// narrowIntensity is the least mn/(m+n) at which storing the factors as bfloat16 pays. That moves 6 bytes for
// each, at about 3 TB/s on an H100, and lifts the product from about 400 TFLOP/s to 800.
const narrowIntensity = 800

// blasProduct runs cuBLAS, which takes one pair of factors. Blocks or terms are copied together for
// one call if that moves less memory than a call for each, or if the copies are to be in bfloat16.
type blasProduct struct {
	*product
	stacks, joins bool // blocks, or terms
	factorSize    int
	a, b, c       int // the offsets of the copies of A and B, and of the stacked result
}

func (b *blasProduct) bind(int) {
	blocks, terms := len(b.Blocks), len(b.Blocks[0].Terms)
	b.stacks, b.joins = b.m*(b.k+b.n) < (blocks-1)*b.k*b.n, (b.m+b.n)*b.k < (terms-1)*b.m*b.n
	pays := b.m*b.n >= narrowIntensity*(b.m+b.n) || b.options.Eager && b.k%2 == 0 // small tests go both ways
	if b.factorSize = b.size; pays && b.options.Precision == BFloat16 && b.dtype == ir.Float32 {
		b.stacks, b.joins, b.factorSize = blocks > 1, blocks == 1, 2
	}
	if b.stacks || b.joins {
		var l layout
		b.a = l.take(b.batch * b.m * b.k * b.factorSize)
		b.b = l.take(flag(b.joins || b.narrows()) * b.batch * b.k * b.n * b.factorSize)
		b.c = l.take(flag(b.stacks) * b.batch * b.m * b.n * b.size)
		b.need(&b.temporary, l.bytes)
	}
}

func (b *blasProduct) narrows() bool { return b.factorSize < b.size }

// window returns the move of a stack of matrices into part of a stack of larger
// ones. The matrices have a common axis, which is the faster if commonFirst, and an
// axis of some length that goes from start on, in one of the total length. Their elements take size bytes.
func (b *blasProduct) window(from, to kernels.Address, size, common int, commonFirst bool, length, start, total int) kernels.Move {
	m := kernels.Move{From: from, Narrows: flag(size < b.size)}
	if commonFirst {
		m.To = to.Plus(start * common * size)
		addAxis(&m, length*common, 1, 1)
	} else {
		m.To = to.Plus(start * size)
		addAxis(&m, length, 1, 1)
		addAxis(&m, common, length, total)
	}
	addAxis(&m, b.batch, length*common, total*common)
	return m
}

func (b *blasProduct) multiply(g Gemm) {
	g.Size, g.Precision, g.TransA, g.TransB, g.Batch, g.N = b.factorSize, b.options.Precision, b.TransA, b.TransB, b.batch, b.n
	b.call(Work{Gemm: g, path: BLAS}, g.A, g.B)
}

func (b *blasProduct) run() {
	switch {
	case b.stacks:
		b.runStacked()
	case b.joins:
		b.runJoined()
	default:
		for i := range b.Blocks {
			block := &b.Blocks[i]
			for j, term := range block.Terms {
				b.multiply(Gemm{M: block.M.At(b.rows), K: term.K.At(b.rows), A: b.address(term.A), B: b.address(term.B), C: b.result(block), Add: j > 0})
			}
		}
	}
}

func (b *blasProduct) runStacked() {
	a, c, start := b.temporary.at.Plus(b.a), b.temporary.at.Plus(b.c), 0
	for _, block := range b.Blocks {
		m := block.M.At(b.rows)
		b.move(b.window(b.address(block.Terms[0].A), a, b.factorSize, b.k, !b.TransA, m, start, b.m))
		start += m
	}
	right := b.address(b.Blocks[0].Terms[0].B)
	if b.narrows() {
		narrow := b.window(right, b.temporary.at.Plus(b.b), b.factorSize, b.n, true, b.k, 0, b.k)
		b.move(narrow)
		right = narrow.To
	}
	b.flushMoves()
	b.multiply(Gemm{M: b.m, K: b.k, A: a, B: right, C: c})
	start = 0
	for _, block := range b.Blocks {
		m := block.M.At(b.rows)
		in := b.window(b.address(block.Out), c, b.size, b.n, true, m, start, b.m)
		in.From, in.To, in.FromStrides, in.ToStrides = in.To, in.From, in.ToStrides, in.FromStrides
		b.move(in)
		start += m
	}
	b.flushMoves()
}

func (b *blasProduct) runJoined() {
	left, right, start := b.temporary.at.Plus(b.a), b.temporary.at.Plus(b.b), 0
	for _, term := range b.Blocks[0].Terms {
		k := term.K.At(b.rows)
		b.move(b.window(b.address(term.A), left, b.factorSize, b.m, b.TransA, k, start, b.k))
		b.move(b.window(b.address(term.B), right, b.factorSize, b.n, !b.TransB, k, start, b.k))
		start += k
	}
	b.flushMoves()
	b.multiply(Gemm{M: b.m, K: b.k, A: left, B: right, C: b.result(&b.Blocks[0])})
}
