package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/comm"
)

// startSum begins a sum over ranks.
type startSum struct {
	*runner
	*plan.StartSum
	pending comm.Pending
}

func (*startSum) bind(int) {}

func (s *startSum) run() {
	data := unsafe.Slice((*byte)(s.buffers[s.Out]), s.bytes(s.Out))
	if s.In != s.Out {
		copy(data, unsafe.Slice((*byte)(s.buffers[s.In]), len(data)))
	}
	s.fault = s.Group.Start(&s.pending, data, s.dtype)
}

type finishSum struct{ *startSum }

func (f finishSum) run() { f.fault = f.Group.Finish(&f.pending) }

// overlapped is a step that runs while sums are under way, and then lets them advance.
type overlapped struct {
	step
	group *comm.Group
}

func (o overlapped) run() {
	o.step.run()
	o.group.Progress()
}
