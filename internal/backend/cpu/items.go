package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/internal/sys/raw"
)

// typedStep returns the code of the steps that compute one node.
func typedStep[T raw.Float](r *runner, s plan.Step) step {
	work := items{runner: r}
	switch s := s.(type) {
	case *plan.Gather:
		return &gatherStep[T]{indexStep[T]{items: work, Indexing: s.Indexing, in: s.In, indices: s.Indices, out: s.Out}}
	case *plan.Scatter:
		return &scatterStep[T]{indexStep: indexStep[T]{items: work, Indexing: s.Indexing, in: s.In, indices: s.Indices, out: s.Out}}
	case *plan.Conv:
		return newConvStep(r, s)
	case *plan.ArgMax:
		return newArgMaxStep[T](r, s)
	case *plan.Linalg:
		return &linalgStep[T]{runner: r, Linalg: s}
	case *plan.Random:
		return &randomStep[T]{items: work, Random: s}
	}
	return unknownStep{r.machine, s}
}

// workerPool is the workers of one step.
type workerPool struct{ workers []worker }

// worker is a workspace, with the arguments of the kernels that move lines and slide windows.
type worker struct {
	*workspace
	lines    kernel.Lines
	slides   kernel.Slides
	argMax   kernel.ArgMaxArgs
	grid     kernel.Grid
	spectral kernel.SpectralArgs
	draws    kernel.Draws
	_        [line]byte
}

// startWorkers is for so many tasks, with the work of so many multiply-adds in all.
func (c *workerPool) startWorkers(m *machine, tasks, operations int) {
	c.workers = c.workers[:0]
	for _, w := range m.workersFor(tasks, operations) {
		c.workers = append(c.workers, worker{workspace: w})
	}
}

// moveCost is how many multiply-adds take as long as moving an element from one array to another.
const moveCost = 8

// itemTask is about how many multiply-adds' work makes a task worth handing out.
const itemTask = 128 << 10

// items shares out a step as a row of independent items.
type items struct {
	*runner
	workerPool
	count, perTask int
}

// divide prepares for count items that each take as long as so many multiply-adds.
func (s *items) divide(count, operations int) {
	s.count, s.perTask = count, max(1, itemTask/operations)
	s.startWorkers(s.machine, ceilDiv(count, s.perTask), count*operations)
}

func (s *items) share(j job) { team.run(j, ceilDiv(s.count, s.perTask), len(s.workers)) }

// span returns the items of a task.
func (s *items) span(task int) (first, end int) {
	return task * s.perTask, min(s.count, (task+1)*s.perTask)
}

// scalarCost is how many multiply-adds take as long as a few instructions on one element.
func (s *items) scalarCost() int { return 2 * s.Lanes }

// elements returns a buffer as a slice.
func elements[T raw.Float](r *runner, buffer int) []T {
	return unsafe.Slice((*T)(r.buffers[buffer]), r.plan.Buffers[buffer].Size.At(r.rows))
}
