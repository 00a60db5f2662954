package gpu

import (
	"errors"
	"fmt"
	"slices"

	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/plan"
)

// step is a step of a plan, with the shapes of its launches.
type step interface {
	// bind chooses those for a number of rows, and notes the memory needed.
	bind(rows int)
	// run queues the work. The device keeps any failure.
	run()
}

// runner executes one plan.
type runner struct {
	*machine
	plan    *plan.Plan
	buffers []kernels.Address
	owned   []memory
	steps   []step
	rows    int
}

func newRunner(m *machine, p *plan.Plan) (*runner, error) {
	r := &runner{machine: m, plan: p, buffers: make([]kernels.Address, len(p.Buffers)), owned: make([]memory, len(p.Buffers))}
	for _, s := range p.Steps {
		next, err := r.lower(s)
		if err != nil {
			return nil, err
		}
		r.steps = append(r.steps, next)
	}
	return r, nil
}

func (r *runner) lower(s plan.Step) (step, error) {
	switch s := s.(type) {
	case *plan.Fused:
		return newFusedStep(r, s)
	case *plan.Product:
		return newProductStep(r, s)
	case *plan.Copy:
		return &copyStep{r, s}, nil
	case *plan.Threshold:
		return &thresholdStep{runner: r, Threshold: s}, nil
	case *plan.Gather:
		return &indexStep{runner: r, Indexing: s.Indexing, kernel: kernels.Gather, in: s.In, indices: s.Indices, out: s.Out}, nil
	case *plan.Scatter:
		return &indexStep{runner: r, Indexing: s.Indexing, kernel: kernels.Scatter, in: s.In, indices: s.Indices, out: s.Out}, nil
	case *plan.Conv:
		r.convolves = true
		return &convStep{runner: r, Conv: s}, nil
	case *plan.ArgMax:
		return &argMaxStep{runner: r, ArgMax: s}, nil
	case *plan.Random:
		return &randomStep{runner: r, Random: s}, nil
	case *plan.Linalg:
		return newHostStep(r, s)
	case *plan.StartSum:
		return newStartSum(r, s), nil
	case *plan.FinishSum:
		return finishSum{r.steps[slices.Index(r.plan.Steps, plan.Step(s.Start))].(*startSum)}, nil
	case *plan.Loop:
		body, err := newRunner(r.machine, s.Body)
		return &loopStep{outer: r, Loop: s, body: body}, err
	}
	return nil, fmt.Errorf("the cuda back end has no lowering for %T", s)
}

func (r *runner) bytes(buffer int) int { return r.plan.Buffers[buffer].Size.At(r.rows) * r.size }

func (r *runner) address(buffer int) kernels.Address {
	if buffer < r.plan.Arguments() {
		return r.buffers[buffer]
	}
	return r.owned[buffer].at
}

func (r *runner) bind(rows int) {
	r.rows = rows
	for i := r.plan.Arguments(); i < len(r.owned); i++ {
		w := want{memory: &r.owned[i], bytes: r.bytes(i)}
		if data := r.plan.Buffers[i].Data; data != nil {
			w.contents = func() []byte { return backend.Encode(r.dtype, data) }
		}
		r.wanted = append(r.wanted, w)
	}
	for _, s := range r.steps {
		s.bind(rows)
	}
}

// wants binds all steps, and lists the memory that they need.
func (r *runner) wants(rows int) []want {
	r.refusal, r.wanted = nil, append(r.wanted[:0], want{memory: &r.temporary}, want{memory: &r.produced})
	r.formulas, r.epilogues, r.convolutions = r.formulas[:0], r.epilogues[:0], r.convolutions[:0]
	r.bind(rows)
	return r.wanted
}

// resize prepares for a number of rows. Memory only grows.
func (r *runner) resize(rows int) error {
	r.replay.current, r.replay.hopeless = false, false
	// Each refusal of the compiler turns a path off, and cuDNN is asked once about a shape, so this ends.
	for r.wants(rows); r.refusal == nil && r.failure == nil && !r.compile(); {
		r.wants(rows)
	}
	var more int64
	for _, w := range r.wanted {
		more += int64(max(0, w.bytes-w.memory.bytes))
	}
	if r.refusal != nil || more == 0 {
		return r.refusal
	}
	if err := r.reserve(more); err != nil {
		return err
	}
	for _, w := range r.wanted {
		if err := r.grow(w); err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) execute() {
	for i, s := range r.steps {
		switch {
		case r.failure != nil || r.fault != nil:
		case r.recorder != nil:
			r.record(i)
		default:
			s.run()
		}
	}
}

// Run implements backend.Runner.
func (r *runner) Run(rows int, args []backend.View) error {
	if rows < 1 || len(args) != r.plan.Arguments() {
		return fmt.Errorf("a program of %d arguments was run with %d, and %d rows", r.plan.Arguments(), len(args), rows)
	}
	return r.use(func() error {
		if rows != r.rows {
			if err := r.resize(rows); err != nil {
				r.rows = 0
				return err
			}
		}
		for i, arg := range args {
			block, ok := arg.Memory.(*memory)
			if !ok || block.device != r.Device {
				return errors.New("an argument lives on another device")
			}
			if err := block.check(arg.Offset, r.bytes(i)); err != nil {
				return fmt.Errorf("argument %d: %w", i, err)
			}
			r.place(i, arg, block)
		}
		if r.indexes {
			if err := r.watchIndices(); err != nil {
				return err
			}
		}
		r.fault = nil
		r.play()
		return r.fault
	})
}

// Free implements backend.Runner. A failure is kept for the next call that can return it.
func (r *runner) Free() {
	_ = r.use(func() error {
		for _, w := range r.wanted {
			w.retire()
		}
		for i := range r.arguments {
			r.arguments[i].staged.retire()
		}
		r.dropGraph()
		r.rows = 0
		return r.settle()
	})
}

// loopStep launches its body's kernels once for each turn. A graph holds all the turns.
type loopStep struct {
	*plan.Loop
	outer, body *runner
}

func (l *loopStep) bind(rows int) { l.body.bind(rows) }

func (l *loopStep) run() {
	for t := range l.Count {
		if l.Reverse {
			t = l.Count - 1 - t
		}
		for i, a := range l.Arguments {
			if l.body.buffers[i] = l.outer.address(a.Buffer); a.Moves {
				l.body.buffers[i] = l.body.buffers[i].Plus(t * l.body.bytes(i))
			}
		}
		l.body.execute()
	}
}
