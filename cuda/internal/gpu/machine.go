package gpu

import (
	"math/bits"
	"unsafe"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/cuda/internal/ptx"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
)

// maxBlocks bounds a grid whose blocks loop over the work that is left.
const maxBlocks = 1 << 20

// machine is what the steps of one runner share, those inside loops included.
type machine struct {
	*Device
	dtype ir.DType
	size  int // of an element
	// temporary holds what one step passes between its launches, and produced a
	// product on its way to a fused step.
	temporary, produced memory

	// What the last binding needs, or why it cannot run.
	wanted       []want
	formulas     []*formula
	epilogues    []*epilogue
	convolutions []ConvShape // that cuDNN has not been asked about
	refusal      error
	indexes      bool // some step may meet an index out of range
	convolves    bool

	arguments []argument
	recorder  *backend.Recorder

	fault error // what stopped the current run, on the host

	moves    mover
	combines combiner
	work     Work // the latest, kept here so that a launch allocates nothing
	replay   replayer
}

// want is a need for memory. A block with contents never changes its size.
type want struct {
	*memory
	bytes    int
	contents func() []byte
}

// need notes that a step needs so much of the temporary or the produced memory.
// Whole slots keep it aligned for them under the stand-in too.
func (m *machine) need(block *memory, bytes int) {
	for i := range m.wanted[:2] {
		if w := &m.wanted[i]; w.memory == block {
			w.bytes = max(w.bytes, roundUp(bytes, kernels.SlotBytes))
		}
	}
}

// refuse notes why a binding cannot run, if there is an error.
func (m *machine) refuse(err error) {
	if m.refusal == nil {
		m.refusal = err
	}
}

func (m *machine) grow(w want) error {
	had := w.memory.bytes
	if w.bytes <= had {
		return nil
	}
	// Rows tend to keep growing. The spare room is small beside any card's memory.
	const maxSpare = 1 << 20
	w.device = m.Device
	if err := w.allocate(w.bytes + min(had, maxSpare)/16*16); err != nil {
		return err
	}
	if w.contents != nil {
		m.upload(w.at, w.contents())
	}
	return m.failure
}

// layout hands out the parts of the temporary memory.
type layout struct{ bytes int }

func (l *layout) take(bytes int) (offset int) {
	offset = roundUp(l.bytes, 256)
	l.bytes = offset + bytes
	return offset
}

func wordsOf[Args kernels.Args | ptx.Domain](args *Args) []uint64 {
	return unsafe.Slice((*uint64)(unsafe.Pointer(args)), unsafe.Sizeof(*args)/8)
}

// launch starts one of the fixed kernels on its struct of arguments.
func launch[Args kernels.Args](m *machine, k kernels.Kernel, grid Grid, args *Args) {
	m.launchFunction(m.function(k), pathOf(k), grid, wordsOf(args))
}

func (m *machine) launchFunction(f *Function, path Path, grid Grid, args []uint64) {
	m.work = Work{Launch: Launch{f, grid, args}, path: path}
	m.submit(&m.work)
}

// looping returns the grid of a kernel whose blocks loop over so many threads' work.
func looping(threads int) Grid {
	return Grid{X: min(ceilDiv(threads, kernels.BlockSize), maxBlocks), Y: 1, Threads: kernels.BlockSize}
}

func ceilDiv(n, d int) int { return (n + d - 1) / d }

func roundUp(n, unit int) int { return ceilDiv(n, unit) * unit }

// log2 rounds up.
func log2(n int) int { return bits.Len(uint(n - 1)) }

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}
