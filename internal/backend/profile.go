package backend

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/violin/violin/internal/compiler/plan"
)

// maxEvents bounds a recorder's timeline. Its totals go on.
const maxEvents = 1 << 18

// Sharing describes the part of a step that was shared among workers.
type Sharing struct {
	Elapsed time.Duration
	Work    time.Duration // on all cores together
	Span    time.Duration // what Elapsed would be with a core for each of the device's threads
	Tasks   int64
}

// StepTotals adds up the runs of one step of a plan.
type StepTotals struct {
	Name              string
	Labels            []string
	Encloses          bool // its time is that of other steps, which are recorded too
	Calls             int
	Operations, Bytes int64
	Elapsed           time.Duration
	Shared            Sharing
}

// Event is one run of a step.
type Event struct {
	Step           *StepTotals
	Began, Elapsed time.Duration
}

// Recorder collects the steps that devices run. Read its fields once it has stopped.
type Recorder struct {
	Steps  []*StepTotals
	Events []Event

	mutex   sync.Mutex
	began   time.Time
	entries map[stepKey]entry
}

type stepKey struct {
	step plan.Step
	rows int
}

type entry struct {
	*StepTotals
	plan.Cost
}

var recording atomic.Pointer[Recorder]

// Recording returns the process's recorder, or nil.
func Recording() *Recorder { return recording.Load() }

// StartRecording starts the process's one recorder.
func StartRecording() (*Recorder, error) {
	r := &Recorder{began: time.Now(), entries: map[stepKey]entry{}}
	if !recording.CompareAndSwap(nil, r) {
		return nil, errors.New("another profile is being taken")
	}
	return r, nil
}

// Stop ends the recording. Steps that are still running are left out.
func (r *Recorder) Stop() {
	recording.Store(nil)
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.entries = nil
}

// Add records a run of one of a plan's steps.
func (r *Recorder) Add(p *plan.Plan, step plan.Step, rows int, began time.Time, elapsed time.Duration, shared Sharing) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	if r.entries == nil {
		return
	}
	e, known := r.entries[stepKey{step, rows}]
	if !known {
		_, loop := step.(*plan.Loop)
		e = entry{&StepTotals{Name: plan.Describe(step), Labels: p.Labels[step], Encloses: loop}, p.Cost(step, rows)}
		r.entries[stepKey{step, rows}], r.Steps = e, append(r.Steps, e.StepTotals)
	}
	t := e.StepTotals
	t.Calls, t.Elapsed = t.Calls+1, t.Elapsed+elapsed
	t.Operations, t.Bytes = t.Operations+e.Cost.Operations, t.Bytes+e.Cost.Bytes
	t.Shared = Sharing{t.Shared.Elapsed + shared.Elapsed, t.Shared.Work + shared.Work, t.Shared.Span + shared.Span, t.Shared.Tasks + shared.Tasks}
	if len(r.Events) < maxEvents {
		r.Events = append(r.Events, Event{t, began.Sub(r.began), elapsed})
	}
}
