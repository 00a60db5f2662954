package rollout

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
)

// Pool shares a device among independent jobs. On the CPU a rollout's steps are too
// small to spread over the cores one by one, so each core takes whole jobs.
type Pool struct {
	// Backend is what each job should use.
	Backend *engine.Backend
	Workers int
}

// NewPool prepares for about so many jobs at a time.
func NewPool(on *engine.Backend, jobs int) Pool {
	if host, isCPU := cpu.OrDefault((*backend.Handle)(on)).(*cpu.Device); isCPU {
		workers := min(jobs, host.Threads())
		if share, err := engine.CPU(engine.CPUSettings{Kernel: host.Kernel(), Threads: host.Threads() / workers}); err == nil {
			return Pool{share, workers}
		}
	}
	return Pool{on, 1}
}

// Run does the jobs, and returns the error of the first in order that failed.
func (p Pool) Run(jobs int, do func(job int) error) error {
	errs := make([]error, jobs)
	var next atomic.Int64
	work := func() {
		for job := int(next.Add(1)) - 1; job < jobs; job = int(next.Add(1)) - 1 {
			errs[job] = do(job)
		}
	}
	var helpers sync.WaitGroup
	for range min(jobs, p.Workers) - 1 {
		helpers.Go(work)
	}
	work()
	helpers.Wait()
	return cmp.Or(errs...)
}
