package gpu

import (
	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/plan"
)

// combiner gathers reductions of partial results into few launches.
type combiner struct {
	args          kernels.CombineArgs
	count, blocks int
}

// combine reduces parts in the temporary memory, by flushCombines at the latest.
func (m *machine) combine(to kernels.Address, p partial, maximum bool) {
	// Threads share a place so that each has about 8 parts, but 4 stay side by side to use the memory that they fetch.
	const partsEach, leastShift = 8, 2
	shift := min(max(log2(kernels.BlockSize)-log2(ceilDiv(p.parts, partsEach)), leastShift), log2(p.length))
	if p.kept.Rank == 0 {
		extend(&p.kept, p.length, 1)
		extend(&p.reduced, p.parts, p.length)
	}
	c := &m.combines
	c.args.Reductions[c.count] = kernels.Partials{
		From: m.temporary.at.Plus(p.offset), To: to, Parts: p.parts, Length: p.length, Reduced: p.reduced, Kept: p.kept, Max: flag(maximum), Shift: shift,
	}
	if c.count, c.blocks = c.count+1, max(c.blocks, ceilDiv(p.length, 1<<shift)); c.count == kernels.MaxPieces {
		m.flushCombines()
	}
}

func (m *machine) flushCombines() {
	if c := &m.combines; c.count > 0 {
		launch(m, kernels.Combine, Grid{X: min(c.blocks, maxBlocks), Y: c.count, Threads: kernels.BlockSize, SharedBytes: kernels.BlockSize * m.size}, &c.args)
		*c = combiner{}
	}
}

type thresholdStep struct {
	*runner
	*plan.Threshold
	args kernels.ThresholdArgs
}

func (t *thresholdStep) bind(rows int) {
	t.args = kernels.ThresholdArgs{Rows: t.Rows.At(rows), Cols: t.Cols.At(rows), Radius: t.Radius}
}

func (t *thresholdStep) run() {
	const elementsEach = 16
	t.args.From, t.args.To = t.address(t.In), t.address(t.Out)
	threads := min(roundUp(ceilDiv(t.args.Cols, elementsEach), kernels.Warp), kernels.MaxThreads)
	launch(t.machine, kernels.Threshold, Grid{X: min(t.args.Rows, maxBlocks), Y: 1, Threads: threads, SharedBytes: threads / kernels.Warp * t.size}, &t.args)
}
