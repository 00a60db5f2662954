package cpu

import (
	"runtime"
	"sync/atomic"
	"time"
)

// job is work in numbered tasks that may run in any order.
type job interface{ task(worker, index int) }

// team is the process's helper goroutines. It serves one job at a time; a
// caller who finds it busy works alone, as the cores are taken anyway.
var team pool

// workerBits of a pool's epoch hold the open job's workers, or 0. The rest count the jobs.
const workerBits = 16

type pool struct {
	busy     atomic.Bool
	spinning spinBudget
	tally    tally
	job      job
	queues   []queue
	helpers  []*helper
	_        [line]byte
	epoch    atomic.Uint64
	patience atomic.Int64 // how long an idle helper spins before it sleeps
	_        [line]byte
	inside   atomic.Int32 // helpers that may be touching the job
}

// queue is one worker's share of the tasks. Each worker gets the same share in
// every run, and so finds its data in its own cache, before it helps the others.
type queue struct {
	next atomic.Int64
	end  int64
	_    [line - 16]byte
}

type helper struct {
	asleep atomic.Bool
	wake   chan struct{}
}

var started = time.Now()

// clock reads only the monotonic time, which is the faster.
func clock() time.Duration { return time.Since(started) }

// run does every task of j on up to the given number of workers, and never more than there are cores.
func (p *pool) run(j job, tasks, workers int) {
	if workers <= 1 || !p.busy.CompareAndSwap(false, true) {
		for i := range tasks {
			j.task(0, i)
		}
		return
	}
	began, present := clock(), min(workers, runtime.NumCPU())
	p.open(j, tasks, present)
	alone := p.spinning.resting(began)
	if !alone {
		p.rouse(0)
	}
	for q := &p.queues[0]; alone && p.take(0, q); {
		if alone = clock()-began < longJob; !alone {
			p.rouse(0)
		}
	}
	p.drain(0)
	p.epoch.Add(uint64(1<<workerBits - present))
	for spins := 1; p.inside.Load() != 0; spins++ {
		if spins%(1<<18) == 0 {
			runtime.Gosched()
		}
	}
	ended := clock()
	work := ended - began
	if !alone {
		work *= time.Duration(present)
	}
	if patience := int64(p.spinning.earn(ended, work/time.Duration(present), alone)); patience != p.patience.Load() {
		p.patience.Store(patience)
	}
	p.tally.add(ended-began, work, tasks, workers)
	p.job = nil
	p.busy.Store(false)
}

func (p *pool) open(j job, tasks, workers int) {
	for len(p.helpers) < workers-1 {
		h := &helper{wake: make(chan struct{}, 1)}
		h.asleep.Store(true)
		p.helpers = append(p.helpers, h)
		go p.help(h, len(p.helpers))
	}
	if cap(p.queues) < workers {
		p.queues = make([]queue, workers)
	}
	p.job, p.queues = j, p.queues[:workers]
	for w := range p.queues {
		p.queues[w].next.Store(int64(w * tasks / workers))
		p.queues[w].end = int64((w + 1) * tasks / workers)
	}
	p.epoch.Add(uint64(workers))
}

// rouse wakes a worker's two children in a binary tree, who do the same. No one pays for waking all.
func (p *pool) rouse(worker int) {
	for child := 2*worker + 1; child < min(2*worker+3, len(p.queues)); child++ {
		if h := p.helpers[child-1]; h.asleep.Load() && h.asleep.Swap(false) {
			h.wake <- struct{}{}
		}
	}
}

// take does the next task of a queue, if there is one. Looking first spares the empty queues' cache lines.
func (p *pool) take(worker int, q *queue) bool {
	if q.next.Load() >= q.end {
		return false
	}
	index := q.next.Add(1) - 1
	if index < q.end {
		p.job.task(worker, int(index))
	}
	return true
}

func (p *pool) drain(worker int) {
	for i := range p.queues {
		for q := &p.queues[(worker+i)%len(p.queues)]; p.take(worker, q); {
		}
	}
}

func (p *pool) help(h *helper, worker int) {
	<-h.wake
	var seen uint64
	wanted := func(epoch uint64) bool { return epoch != seen && worker < int(epoch%(1<<workerBits)) }
	for spins, idleSince := 1, clock(); ; spins++ {
		if epoch := p.epoch.Load(); wanted(epoch) {
			seen = epoch
			if p.inside.Add(1); p.epoch.Load() == epoch {
				p.rouse(worker)
				p.drain(worker)
			}
			p.inside.Add(-1)
			idleSince = clock()
		}
		if spins%4096 == 0 && int64(clock()-idleSince) > p.patience.Load() {
			// Whoever clears the flag decides: if it is another, a wake-up is on its way.
			if h.asleep.Store(true); !wanted(p.epoch.Load()) || !h.asleep.Swap(false) {
				<-h.wake
			}
			idleSince = clock()
		}
	}
}
