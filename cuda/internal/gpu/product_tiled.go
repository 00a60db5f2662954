package gpu

import (
	"slices"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/cuda/internal/ptx"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

const (
	// busyThreads of the tiled kernel are resident at once on the largest cards.
	busyThreads = 1 << 16
	// leastSplit is the least part of the inner length that is worth a block of its own.
	leastSplit = 128
	// busyTensorBlocks give each multiprocessor of the largest cards one, whose copies run far enough ahead to keep it busy.
	busyTensorBlocks = 128
)

// tiledProduct runs our own kernels. One launch takes several blocks, stacked, or
// several terms. If the tiles are too few to fill a card, the inner length is split too.
type tiledProduct struct {
	*product
	passes   []pass
	kernel   kernels.Kernel
	epilogue epilogue
}

// pass is one launch.
type pass struct {
	blocks      []plan.Block
	term, terms int // the first, and how many
	args        kernels.ProductArgs
	grid        Grid
	partials    [kernels.MaxPieces]partial
}

func (t *tiledProduct) tiling() kernels.Tiling {
	large := kernels.ProductLarge.Tiling(t.size)
	chunks := t.batch * ceilDiv(t.m, large.Edge) * ceilDiv(t.n, large.Edge) * ceilDiv(t.k, large.Depth)
	fillsCard := t.options.Eager || 2*min(t.m, t.n) >= large.Edge && chunks >= 4*busyThreads/large.Threads
	// With rounded factors, tensor cores gain even if they are few and most of a tile is empty.
	gains := fillsCard || t.options.Precision != Float32 && t.large && 8*min(t.m, t.n) >= large.Edge
	switch {
	case gains && t.options.has(Tensor) && t.dtype == ir.Float32:
		first := [...]kernels.Kernel{Float32: kernels.TensorSplit, TF32: kernels.TensorTF32, BFloat16: kernels.TensorBF16}[t.options.Precision]
		return first.Transposed(t.TransA, t.TransB).Tiling(t.size)
	case fillsCard:
		return large
	}
	return kernels.ProductSmall.Tiling(t.size)
}

func (t *tiledProduct) bind(rows int) {
	tiling := t.tiling()
	t.passes, t.kernel = t.passes[:0], tiling.Kernel
	terms := len(t.Blocks[0].Terms)
	for blocks := range slices.Chunk(t.Blocks, kernels.MaxPieces) {
		for term := 0; term < terms; term += kernels.MaxPieces {
			p := pass{blocks: blocks, term: term, terms: min(terms-term, kernels.MaxPieces)}
			t.shape(&p, tiling, rows)
			t.passes = append(t.passes, p)
		}
	}
	first := &t.passes[0]
	if t.ends = t.mayFuse && len(t.passes) == 1 && first.grid.Y == 1; !t.ends {
		return
	}
	first.args.End, first.args.Ending = kernels.EndFormula, kernels.Ending{Rows: t.m, Cols: t.n}
	if t.epilogue.kernel != t.kernel {
		code, err := ptx.Epilogue(t.fused.Fused, t.dtype, tiling)
		t.epilogue.epilogueKernel = epilogueKernel{t.kernel, t.size, code}
		t.refuse(err)
	}
	t.epilogues = append(t.epilogues, &t.epilogue)
}

// splits returns into how many parts the inner length may be cut, so that so many tiles fill a card.
func (t *tiledProduct) splits(tiling kernels.Tiling, tiles int) int {
	// With half as many tiles as fit, every multiprocessor already has one.
	splits, least := busyThreads/tiling.Threads/tiles, 3
	if tiling.Kernel.OnTensorCores() {
		splits, least = busyTensorBlocks/tiles, 2+flag(t.mayFuse)
	}
	if splits < least {
		return 1
	}
	return splits
}

// longestChain returns how much of an inner length k one block may sum, before rounding
// shows. The partial results take at most a quarter of the memory that the factors do.
func (m *machine) longestChain(rows, cols, k int) int {
	const chain, mostSplits = 512, 1 << 15
	if m.dtype != ir.Float32 || k <= plan.LongInner {
		return maxLength
	}
	return max(chain, 4*rows*cols/(rows+cols), ceilDiv(k, mostSplits))
}

func (t *tiledProduct) shape(p *pass, tiling kernels.Tiling, rows int) {
	a, stacked := &p.args, 0
	*a = kernels.ProductArgs{TransA: flag(t.TransA), TransB: flag(t.TransB), Batch: t.batch, N: t.n, BlockCount: len(p.blocks)}
	for i, block := range p.blocks {
		a.Blocks[i] = kernels.Block{First: stacked, M: block.M.At(rows)}
		stacked += roundUp(a.Blocks[i].M, 4)
	}
	for i, term := range p.blocks[0].Terms[p.term:][:p.terms] {
		a.Terms[i] = kernels.Term{K: term.K.At(rows), Chunks: ceilDiv(term.K.At(rows), tiling.Depth)}
		a.Chunks += a.Terms[i].Chunks
	}
	a.Down, a.Across = ceilDiv(stacked, tiling.Edge), ceilDiv(t.n, tiling.Edge)
	tiles := t.batch * a.Down * a.Across
	splits := t.splits(tiling, tiles)
	if p.term > 0 {
		a.End, splits = kernels.EndAdd, 1
	}
	a.SplitChunks = min(a.Chunks, max(ceilDiv(a.Chunks, splits), leastSplit/tiling.Depth))
	if p.term == 0 {
		a.SplitChunks = min(a.SplitChunks, ceilDiv(t.longestChain(stacked, t.n, t.k), tiling.Depth))
	}
	splits = ceilDiv(a.Chunks, a.SplitChunks)
	p.grid = Grid{X: tiles, Y: splits, Threads: tiling.Threads, SharedBytes: tiling.SharedBytes(t.size)}
	var l layout
	for i := range p.blocks[:len(p.blocks)*flag(splits > 1)] {
		length := t.batch * a.Blocks[i].M * t.n
		p.partials[i] = partial{offset: l.take(splits * length * t.size), parts: splits, length: length}
	}
	t.need(&t.temporary, l.bytes)
}

func (t *tiledProduct) run() {
	for i := range t.passes {
		p := &t.passes[i]
		a, split := &p.args, p.grid.Y > 1
		for j, term := range p.blocks[0].Terms[p.term:][:p.terms] {
			a.Terms[j].A, a.Terms[j].B = t.address(term.A), t.address(term.B)
		}
		for j := range p.blocks {
			if a.Blocks[j].To = t.result(&p.blocks[j]); split {
				a.Blocks[j].To = t.temporary.at.Plus(p.partials[j].offset)
			}
			if j > 0 {
				a.Blocks[j].A = t.address(p.blocks[j].Terms[0].A)
			}
		}
		if t.ends {
			a.Ending.Aligned = flag(t.fused.locate(t.m, t.n, true))
			copy(a.Ending.Buffers[:], t.fused.table)
			t.launchFunction(t.epilogue.function, Epilogues|pathOf(t.kernel), p.grid, wordsOf(a))
		} else {
			launch(t.machine, t.kernel, p.grid, a)
		}
		if split {
			for j := range p.blocks {
				t.combine(t.result(&p.blocks[j]), p.partials[j], false)
			}
			t.flushCombines()
		}
	}
}
