package gpu

import (
	"unsafe"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

const reportBytes = int(unsafe.Sizeof(kernels.BadIndex{}))

// indexWatch is where a device's kernels note an index out of range.
type indexWatch struct {
	report  kernels.Address // never freed
	pending bool            // a kernel may have written since the last look
	nodes   []string
	numbers map[string]int // places in nodes
}

// number returns what stands for a node's name in a report.
func (w *indexWatch) number(node string) int {
	if _, known := w.numbers[node]; !known {
		w.numbers[node], w.nodes = len(w.nodes), append(w.nodes, node)
	}
	return w.numbers[node]
}

// watchIndices prepares for a run that may meet a bad index.
func (d *Device) watchIndices() (err error) {
	w := &d.indices
	if w.report == 0 {
		if w.report, err = d.obtain(reportBytes); err != nil {
			return err
		}
		d.check(d.card.Zero(w.report, reportBytes))
	}
	w.pending = true
	return nil
}

// badIndex returns the error for an index that was out of range since the last call, if one was.
func (d *Device) badIndex() error {
	w := &d.indices
	if !w.pending {
		return nil
	}
	w.pending = false
	found := make([]kernels.BadIndex, 1)
	if !d.check(d.card.Download(bytesOf(found), w.report)) || found[0].Seen == 0 {
		return nil
	}
	d.check(d.card.Zero(w.report, reportBytes))
	return ir.IndexError(w.nodes[found[0].Node], found[0].Value, found[0].Length)
}

// indexStep is a gather or a scatter.
type indexStep struct {
	*runner
	plan.Indexing
	kernel           kernels.Kernel
	in, indices, out int
	args             kernels.IndexArgs
	grid             Grid
	compensates      bool
}

func (s *indexStep) bind(rows int) {
	a := &s.args
	*a = kernels.IndexArgs{Batch: s.Batch.At(rows), Length: s.Length.At(rows), Count: s.Count.At(rows), Width: s.Width.At(rows)}
	a.Stride, a.Node, s.indexes = flag(!s.Shared)*a.Count, s.Device.indices.number(s.Node), true
	s.limit(a.Length)
	if s.kernel == kernels.Gather {
		a.Shift = log2(min(a.Width, kernels.BlockSize))
		s.grid = looping(a.Batch * a.Count << a.Shift)
		return
	}
	// Every class reads all the indices, so there are only enough to fill a card. An odd
	// number spreads evenly spaced indices too.
	a.Strips = ceilDiv(a.Width, kernels.Warp)
	a.Classes = min(busyWarps/2/(a.Batch*a.Strips), a.Length, a.Count) | 1
	s.grid = looping(a.Batch * a.Classes * a.Strips * kernels.Warp)
	if s.compensates = s.dtype == ir.Float32 && a.Count > plan.LongList; s.compensates {
		s.need(&s.temporary, a.Batch*a.Length*a.Width*s.size)
	}
}

func (s *indexStep) run() {
	if s.kernel == kernels.Scatter {
		s.clearTables()
	}
	a := &s.args
	a.From, a.Indices, a.To, a.Report = s.address(s.in), s.address(s.indices), s.address(s.out), s.Device.indices.report
	launch(s.machine, s.kernel, s.grid, a)
}

// clearTables zeroes all that a scatter adds to, in one launch.
func (s *indexStep) clearTables() {
	if a := &s.args; s.compensates {
		a.Lost = s.temporary.at
		s.copyBytes(a.Lost, 0, a.Batch*a.Length*a.Width*s.size)
	}
	s.clear(s.out)
}

type argMaxStep struct {
	*runner
	*plan.ArgMax
	args kernels.ArgMaxArgs
}

func (s *argMaxStep) bind(rows int) {
	s.args = kernels.ArgMaxArgs{Planes: s.Planes.At(rows), Window: windowOf(s.Window)}
}

func (s *argMaxStep) run() {
	s.args.From, s.args.To = s.address(s.In), s.address(s.Out)
	launch(s.machine, kernels.ArgMax, looping(s.args.Planes*s.Window.Result[0]*s.Window.Result[1]), &s.args)
}

type randomStep struct {
	*runner
	*plan.Random
	args kernels.RandomArgs
}

func (s *randomStep) bind(rows int) {
	s.args = kernels.RandomArgs{Count: s.Count.At(rows), Words: s.Words.At(rows), Draws: s.Draws.At(rows), Skipped: s.Skipped}
}

func (s *randomStep) run() {
	s.args.Keys, s.args.To = s.address(s.Keys), s.address(s.Out)
	launch(s.machine, kernels.Random, looping(s.args.Count*s.args.Draws), &s.args)
}
