package cpu

import (
	"errors"
	"fmt"
	"unsafe"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/hostmem"
)

// parallelWork is the least work, in about half-cycles, that gains from a second core.
const parallelWork = 16 << 10

// machine is what the steps of one runner share, those inside loops included.
type machine struct {
	*kernel.Set
	dtype      ir.DType
	threads    int
	workspaces []*workspace
	parted     scratch // for the parts of any one product
	shared     scratch // what the tasks of the current step prepare for one another
	failure    error   // the first kernel that could not be compiled while the steps were bound
	fault      error   // what stopped the current run
	recorder   *backend.Recorder
}

func (m *machine) note(err error) {
	if m.failure == nil {
		m.failure = err
	}
}

// workspace is one worker's memory. Kernel arguments live here so that they
// need no allocation.
type workspace struct {
	temps, packedA, packedB, produced, turned scratch
	holdsA, holdsB                            packedKey
	stripsOfA                                 uint64 // a bit for each that is packed
	fetcher                                   fetcher
	tiles                                     kernel.Tiles
	block                                     kernel.Block
	region                                    kernel.Region
	cursors                                   []kernel.Cursor
	_                                         [line]byte
}

// step is a step of a plan, with its tiling.
type step interface {
	// bind chooses the tiling for a number of rows, and reserves memory.
	bind(rows int)
	run()
}

// runner executes one plan.
type runner struct {
	*machine
	plan    *plan.Plan
	buffers []unsafe.Pointer
	sizes   []int // of the buffers, in bytes
	owned   []scratch
	steps   []step
	rows    int
}

func newRunner(m *machine, p *plan.Plan) *runner {
	r := &runner{machine: m, plan: p, buffers: make([]unsafe.Pointer, len(p.Buffers)), owned: make([]scratch, len(p.Buffers))}
	open := map[*plan.StartSum]*startSum{}
	for _, s := range p.Steps {
		var next step
		switch s := s.(type) {
		case *plan.Fused:
			next = newFusedStep(r, s)
		case *plan.Product:
			next = newProductStep(r, s)
		case *plan.Channelwise:
			next = newChannelStep(r, s)
		case *plan.Copy:
			next = &copyStep{runner: r, Copy: s}
		case *plan.Threshold:
			next = &thresholdStep{sweeper: newSweeper(r, excess), Threshold: s}
		case *plan.Tiled:
			next = newTiledStep(r, s)
		case *plan.StartSum:
			open[s] = &startSum{runner: r, StartSum: s}
			next = open[s]
		case *plan.FinishSum:
			next = finishSum{open[s.Start]}
			delete(open, s.Start)
		case *plan.Loop:
			next = &loopStep{outer: r, Loop: s, body: newRunner(m, s.Body)}
		default:
			if m.dtype == ir.Float32 {
				next = typedStep[float32](r, s)
			} else {
				next = typedStep[float64](r, s)
			}
		}
		for sum := range open { // any will do
			next = overlapped{next, sum.Group}
			break
		}
		r.steps = append(r.steps, next)
	}
	return r
}

func (r *runner) bytes(buffer int) int { return r.sizes[buffer] }

func (r *runner) at(buffer, element int) unsafe.Pointer {
	return unsafe.Add(r.buffers[buffer], element*r.Size)
}

func (r *runner) resize(rows int) {
	r.rows, r.sizes = rows, r.sizes[:0]
	for _, b := range r.plan.Buffers {
		r.sizes = append(r.sizes, b.Size.At(rows)*r.Size)
	}
	for i := r.plan.Arguments(); i < len(r.buffers); i++ {
		fresh := r.owned[i].data == nil
		r.owned[i].reserve(r.bytes(i))
		if data := r.plan.Buffers[i].Data; fresh && data != nil {
			copy(r.owned[i].data, backend.Encode(r.dtype, data))
		}
		r.buffers[i] = r.owned[i].at(0)
	}
	for _, s := range r.steps {
		s.bind(rows)
	}
}

func (r *runner) execute() {
	if r.recorder != nil {
		r.record()
		return
	}
	for _, s := range r.steps {
		if r.fault == nil {
			s.run()
		}
	}
}

// Run implements backend.Runner.
func (r *runner) Run(rows int, args []backend.View) error {
	if rows < 1 || len(args) != r.plan.Arguments() {
		return fmt.Errorf("a program of %d arguments was run with %d, and %d rows", r.plan.Arguments(), len(args), rows)
	}
	if rows != r.rows {
		if err := hostmem.Reserve(r.plan.WorkBytes(rows) - r.plan.WorkBytes(r.rows)*int64(min(r.rows, 1))); err != nil {
			return err
		}
		r.failure = nil
		if r.resize(rows); r.failure != nil {
			r.rows = 0
			return r.failure
		}
	}
	for i, arg := range args {
		memory, ok := arg.Memory.(*Memory)
		if !ok {
			return errors.New("an argument lives on another device")
		}
		if !memory.holds(arg.Offset, r.bytes(i)) {
			return fmt.Errorf("argument %d: %w", i, memory.check(arg.Offset, r.bytes(i)))
		}
		r.buffers[i] = start(memory.data[arg.Offset:])
	}
	r.fault, r.recorder = nil, backend.Recording()
	r.execute()
	r.recorder = nil
	return r.fault
}

// Free implements backend.Runner. The garbage collector does the work.
func (r *runner) Free() {}

type loopStep struct {
	*plan.Loop
	outer, body *runner
}

func (l *loopStep) bind(rows int) { l.body.resize(rows) }

func (l *loopStep) run() {
	for t := range l.Count {
		if l.Reverse {
			t = l.Count - 1 - t
		}
		for i, a := range l.Arguments {
			l.body.buffers[i] = l.outer.buffers[a.Buffer]
			if a.Moves {
				l.body.buffers[i] = unsafe.Add(l.body.buffers[i], t*l.body.bytes(i))
			}
		}
		l.body.execute()
	}
}

// unknownStep fails the first run of a plan that the CPU cannot run.
type unknownStep struct {
	*machine
	plan.Step
}

func (u unknownStep) bind(int) {
	u.note(fmt.Errorf("the CPU has no code for a step of type %T", u.Step))
}

func (unknownStep) run() {}
