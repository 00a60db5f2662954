package ptx

import (
	"slices"
	"unsafe"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

const (
	// epilogueRegisters may hold loads and results, of the 128 that a product's thread has.
	epilogueRegisters = 48
	// mostSites of Adam's update are 48 KB of loads for a block. About 20 KB under way
	// from each multiprocessor keep an H100's memory busy.
	mostSites = 4
)

// CanBeEpilogue reports whether a fused step can be a product's epilogue.
func CanBeEpilogue(f *plan.Fused) bool {
	return Buffers(f) <= kernels.NearBuffers && !Strided(f) && !slices.ContainsFunc(f.Stores, func(s plan.Store) bool { return s.Access != plan.Each })
}

// Epilogue returns the code with which a product kernel passes its result through a fused
// step, as kernels.Ending directs. kernels.Kernel.Module joins the two.
func Epilogue(f *plan.Fused, dtype ir.DType, tiling kernels.Tiling) (string, error) {
	var args kernels.ProductArgs
	name, start := tiling.Kernel.Name(dtype.Size()), unsafe.Offsetof(args.Ending)
	w := &writer{dtype: dtype, param: name + "_param_0"}
	b := &body{writer: w, Fused: f, width: kernels.SlotBytes / dtype.Size(), table: start + unsafe.Offsetof(args.Ending.Buffers)}
	budget := epilogueRegisters
	if tiling.Band < tiling.Edge { // the sums of the next band are waiting in registers
		budget /= 2
	}
	count := mostSites
	for count > 1 && count*held(f) > budget {
		count /= 2
	}
	if held(f) > epilogueRegisters {
		b.width = 1
	}
	b.aligned = w.result(predicate, "setp.ne.s64", w.argument(start+unsafe.Offsetof(args.Ending.Aligned)), "0")
	b.sweepBand(tiling, count, w.argument(start+unsafe.Offsetof(args.Ending.Rows)), w.argument(start+unsafe.Offsetof(args.Ending.Cols)))
	return w.text(), w.err
}

// sweepBand lays the threads along the rows of a band, and gives each so many sites at a time, one below another.
func (b *body) sweepBand(tiling kernels.Tiling, count int, rows, cols reg) {
	across, pitch := tiling.Edge/b.width, tiling.Edge+kernels.TilePadding
	apart := tiling.Threads / across
	thread := b.result(word, "mov.u32", "%tid.x")
	row := b.result(word, "div.u32", thread, integer(across))
	inset := b.result(word, "mul.lo.s32", b.result(word, "rem.u32", thread, integer(across)), integer(b.width))
	col := b.widened(b.result(word, "add.s32", kernels.Left, inset))
	room := b.narrowed(b.result(long, "sub.s64", cols, col))
	b.repeat(func() reg {
		sites := make([]site, count)
		for i := range sites {
			s, inBand := &sites[i], b.result(word, "add.s32", row, integer(i*apart))
			s.row, s.col = b.widened(b.result(word, "add.s32", kernels.Top, inBand)), col
			s.element = b.result(long, "mad.lo.s64", s.row, cols, col)
			s.count = b.result(word, "selp.s32", room, "0", b.result(predicate, "setp.lt.s64", s.row, rows))
			s.produced = b.result(word, "mad.lo.s32", b.result(word, "mad.lo.s32", inBand, integer(pitch), inset), integer(b.size()), kernels.Band)
		}
		b.write(sites...)
		b.emit("add.s32", row, row, integer(count*apart))
		return b.result(predicate, "setp.lt.s32", row, integer(tiling.Band))
	})
}
