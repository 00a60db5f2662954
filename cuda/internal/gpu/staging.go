package gpu

import (
	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/backend"
)

// A graph cannot give a library's call new addresses. So an input that a library reads, and that moves between
// runs as a batch does through a data set, is first copied to a place that stays. The graph can redirect that copy.

// mostStaged bytes take about as long to copy as a step's launches do to start.
const mostStaged = 256 << 20

// argument is where the caller keeps one.
type argument struct {
	at      kernels.Address
	bytes   int
	exposed bool // a library has been given some of it
	staged  memory
}

// call submits a library's work on some addresses.
func (m *machine) call(w Work, addresses ...kernels.Address) {
	for i := range m.arguments {
		for _, at := range addresses {
			if a := &m.arguments[i]; at >= a.at && at < a.at.Plus(a.bytes) {
				a.exposed = true
			}
		}
	}
	m.work = w
	m.submit(&m.work)
}

// place notes where an argument now lies.
func (r *runner) place(i int, view backend.View, block *memory) {
	a, at := &r.arguments[i], block.at.Plus(view.Offset)
	moved, bytes := at != a.at, r.bytes(i)
	r.replay.current = r.replay.current && !moved
	if moved && a.exposed && a.staged.bytes < bytes && bytes <= mostStaged && r.options.has(Graphs) && !r.replay.hopeless && !r.plan.Writes(i) {
		a.staged.device = r.Device
		_ = a.staged.allocate(roundUp(bytes, kernels.SlotBytes)) // without the memory, the run is no graph
	}
	if a.at, a.bytes, r.buffers[i] = at, bytes, at; a.staged.bytes >= bytes {
		r.buffers[i] = a.staged.at
	}
}

// executeAll stages the arguments that need it, and takes the steps.
func (r *runner) executeAll() {
	for i := range r.arguments {
		r.copyBytes(r.buffers[i], r.arguments[i].at, r.arguments[i].bytes)
	}
	r.flushMoves()
	r.execute()
}
