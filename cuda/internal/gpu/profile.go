package gpu

import (
	"time"

	"github.com/violin/violin/internal/backend"
)

// record takes one step, and times it on the card. A loop's own steps use the card's timer, so it gets the host's.
func (r *runner) record(i int) {
	var elapsed time.Duration
	began := time.Now()
	if _, loop := r.steps[i].(*loopStep); loop {
		r.steps[i].run()
		elapsed = time.Since(began)
	} else {
		var err error
		elapsed, err = r.card.Time(r.steps[i].run)
		r.check(err)
	}
	r.recorder.Add(r.plan, r.plan.Steps[i], r.rows, began, elapsed, backend.Sharing{Elapsed: elapsed, Work: elapsed, Span: elapsed})
}
