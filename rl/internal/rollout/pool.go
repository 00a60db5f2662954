package rollout

import (
	"cmp"
	"sync"
	"sync/atomic"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
)

// Pool shares a device among independent jobs. On the CPU a rollout's steps are too
// small to spread over the cores one by one, so each core takes whole jobs.
type Pool struct {
	// Device is what each job should use.
	Device  backend.Device
	Workers int
}

// NewPool prepares for about so many jobs at a time.
func NewPool(device backend.Device, jobs int) Pool {
	if host, isCPU := device.(*cpu.Device); isCPU {
		workers := min(jobs, host.Threads())
		if share, err := cpu.New(host.Kernel(), host.Threads()/workers); err == nil {
			return Pool{share, workers}
		}
	}
	return Pool{device, 1}
}

// Run does the jobs, and returns the error of the first in order that failed.
func (p Pool) Run(jobs int, do func(worker, job int) error) error {
	errs := make([]error, jobs)
	var next atomic.Int64
	work := func(worker int) {
		for job := int(next.Add(1)) - 1; job < jobs; job = int(next.Add(1)) - 1 {
			errs[job] = do(worker, job)
		}
	}
	var helpers sync.WaitGroup
	for worker := 1; worker < min(jobs, p.Workers); worker++ {
		helpers.Go(func() { work(worker) })
	}
	work(0)
	helpers.Wait()
	return cmp.Or(errs...)
}
