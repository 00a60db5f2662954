package cpu

import (
	"sync/atomic"
	"time"

	"github.com/violin/violin/internal/backend"
)

// handOver is about what it costs to start a job on many cores and to see it end.
const handOver = 2 * time.Microsecond

// tally adds up the jobs that have been shared out.
type tally struct{ elapsed, work, span, tasks atomic.Int64 }

// add counts a job. Its span is the time that it would take if each of its workers had a core.
func (t *tally) add(elapsed, work time.Duration, tasks, workers int) {
	if backend.Recording() == nil {
		return
	}
	t.elapsed.Add(int64(elapsed))
	t.work.Add(int64(work))
	t.span.Add(int64(handOver) + int64(work)*int64(ceilDiv(tasks, workers))/int64(tasks))
	t.tasks.Add(int64(tasks))
}

// since returns what has been added after an earlier reading.
func (t *tally) since(earlier backend.Sharing) backend.Sharing {
	return backend.Sharing{
		Elapsed: time.Duration(t.elapsed.Load()) - earlier.Elapsed, Work: time.Duration(t.work.Load()) - earlier.Work,
		Span: time.Duration(t.span.Load()) - earlier.Span, Tasks: t.tasks.Load() - earlier.Tasks,
	}
}

// record is execute, with each step timed.
func (r *runner) record() {
	for i, s := range r.steps {
		if r.fault != nil {
			return
		}
		before, began := team.tally.since(backend.Sharing{}), time.Now()
		s.run()
		r.recorder.Add(r.plan, r.plan.Steps[i], r.rows, began, time.Since(began), team.tally.since(before))
	}
}
