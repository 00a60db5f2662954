package gpu

import (
	"unsafe"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/cuda/internal/ptx"
	"github.com/violin/violin/internal/compiler/plan"
)

const (
	// sharedLimit is the shared memory that a block has on every card.
	sharedLimit = 48 << 10
	// spilledBlocks bounds the device memory that slots take when they overflow shared memory.
	spilledBlocks = 128
)

// interpreter runs a fused step on the plain path, where nothing is generated.
type interpreter struct {
	program
	uploaded   memory // the code
	args       kernels.FusedArgs
	grid       Grid
	spill, far int   // offsets in the temporary memory, or -1
	copies     []int // likewise, of each strided load as a dense array
}

func bytesOf[T kernels.Instr | kernels.Address | kernels.BadIndex](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), len(values)*int(unsafe.Sizeof(values[0])))
}

func (in *interpreter) bind(s *fusedStep, l *layout) {
	d := s.domain
	in.args = kernels.FusedArgs{
		Body: in.body, Finish: in.finish, End: len(in.code), Slots: in.slots,
		Rows: d.Rows, Cols: d.Cols, Elements: d.Elements, Shift: d.Shift, BandRows: d.BandRows, Bands: d.Bands, Strips: d.Strips,
	}
	tasks, code, slots := d.Bands*d.Strips, bytesOf(in.code), in.slots*kernels.Warp*kernels.SlotBytes
	warps := min(kernels.FusedWarps, tasks, (sharedLimit-len(code))/slots)
	in.spill, in.far = -1, -1
	in.grid = Grid{Y: 1, SharedBytes: len(code) + warps*slots}
	if warps > 0 {
		in.grid.X = min(ceilDiv(tasks, warps), maxBlocks)
	} else {
		warps = min(kernels.FusedWarps, tasks)
		in.grid.X = min(ceilDiv(tasks, warps), spilledBlocks)
		in.spill = l.take(in.grid.X * warps * slots)
	}
	in.grid.Threads = warps * kernels.Warp
	if entries := ptx.Buffers(s.Fused); entries > kernels.NearBuffers {
		in.far = l.take(entries * int(unsafe.Sizeof(kernels.Address(0))))
	}
	in.copies = make([]int, len(s.Loads))
	for i, load := range s.Loads {
		if load.Access == plan.Strided {
			in.copies[i] = l.take(d.Elements * s.size)
		}
	}
	s.wanted = append(s.wanted, want{&in.uploaded, len(code), func() []byte { return code }})
}

func (in *interpreter) run(s *fusedStep) {
	in.args.Program = in.uploaded.at
	if in.spill >= 0 {
		in.args.Spill = s.temporary.at.Plus(in.spill)
	}
	if copy(in.args.Near[:], s.table); in.far >= 0 {
		s.stopWriting() // a graph would read the staging memory when it holds something else
		in.args.Far = s.temporary.at.Plus(in.far)
		s.upload(in.args.Far, bytesOf(s.table))
	}
	launch(s.machine, kernels.Fused, in.grid, &in.args)
}
