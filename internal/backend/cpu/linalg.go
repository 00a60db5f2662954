package cpu

import (
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu/linalg"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
)

// Load returns a plan as a program of this device, for a back end that leaves some steps to the host.
func (d *Device) Load(p *plan.Plan) backend.Compiled { return compiled{Plan: p, device: d} }

// linalgStep has the workers share each large matrix, or else gives each worker whole matrices.
// The two ways give the same bits.
type linalgStep[T raw.Float] struct {
	*runner
	*plan.Linalg
	batch, perTask int
	solvers        []*matrixSolver[T] // one for each worker, or one for all
}

type matrixSolver[T raw.Float] struct {
	linalg.Method[T]
	memory  *scratch
	refused int // the first matrix that it could not take, and why
	cause   error
}

func (m *matrixSolver[T]) task(worker, index int) { m.Task(worker, index) }

// sharedWork is the least multiply-adds on one matrix that are worth sharing out.
const sharedWork = 1 << 20

func (s *linalgStep[T]) bind(rows int) {
	cols := s.Cols.At(rows)
	work := s.N*s.N*cols + 64*s.Lanes // the second term is about what a call costs
	s.batch, s.perTask, s.solvers = s.Batch.At(rows), max(1, itemTask/work), nil
	workers, size := s.workersFor(ceilDiv(s.batch, s.perTask), s.batch*work), 1
	if work >= sharedWork && s.batch < s.threads {
		workers = s.workersFor(s.threads, work)
		workers, size = workers[:1], len(workers)
	}
	for _, w := range workers {
		m := &matrixSolver[T]{memory: &w.produced}
		method, err := linalg.New[T](s.Set, s.Linalg, cols, linalg.Team{Size: size, Share: func(tasks int) { team.run(m, tasks, size) }})
		if err == nil {
			err = hostmem.Reserve(int64(max(0, method.Place(nil)-len(m.memory.data))))
		}
		if s.note(err); err != nil {
			return
		}
		m.memory.reserve(method.Place(nil))
		m.Method, s.solvers = method, append(s.solvers, m)
	}
}

func (s *linalgStep[T]) run() {
	for _, m := range s.solvers {
		m.Place(m.memory.at(0))
		m.refused = s.batch
	}
	team.run(s, ceilDiv(s.batch, s.perTask), len(s.solvers))
	first := s.batch
	for _, m := range s.solvers {
		if m.refused < first {
			first, s.fault = m.refused, ir.MatrixError(s.Node, m.refused, s.batch, m.cause)
		}
	}
}

func (s *linalgStep[T]) task(worker, task int) {
	m, in, out := s.solvers[worker], elements[T](s.runner, s.In), elements[T](s.runner, s.Out)
	right, given, made := out, len(in)/s.batch, len(out)/s.batch
	if s.Op == ir.Solve {
		right = elements[T](s.runner, s.Right)
	}
	for i := task * s.perTask; i < min((task+1)*s.perTask, m.refused); i++ {
		if err := m.Run(in[i*given:][:given], right[i*made:][:made], out[i*made:][:made]); err != nil {
			m.refused, m.cause = i, err
		}
	}
}
