package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/comm"
)

// StartSum copies In to Out, which may be the same buffer, and begins to sum Out over the ranks.
// No step touches Out before the sum's FinishSum.
type StartSum struct {
	In, Out int
	Size    ir.Dim
	Group   *comm.Group

	finished bool // the plan has its FinishSum
}

func (s *StartSum) each(visit func(*int, use)) {
	visit(&s.In, readsEach)
	visit(&s.Out, writesEach)
}

// FinishSum waits for a sum.
type FinishSum struct {
	Out   int
	Start *StartSum
}

func (f *FinishSum) each(visit func(*int, use)) { visit(&f.Out, writes) }

func exchanges(step Step) bool {
	loop, loops := step.(*Loop)
	_, starts := step.(*StartSum)
	return starts || loops && slices.ContainsFunc(loop.Body.Steps, exchanges)
}

// overlapSums starts each sum as soon after the one before as it can, and finishes it where it is
// first needed. A layer's gradient thus travels while the reverse pass goes on.
func (e *emitter) overlapSums() {
	settled := 0
	for at, step := range e.steps {
		if exchanges(step) {
			settled += bringForward(e.steps[settled : at+1])
		}
	}
	var steps []Step
	var open []*StartSum
	finish := func(needed func(*StartSum) bool) {
		open = slices.DeleteFunc(open, func(s *StartSum) bool {
			if s.finished = needed(s); s.finished {
				steps = append(steps, &FinishSum{s.Out, s})
				e.labels[steps[len(steps)-1]] = e.labels[s]
			}
			return s.finished
		})
	}
	for _, step := range e.steps {
		finish(func(s *StartSum) (touched bool) {
			step.each(func(buffer *int, _ use) { touched = touched || *buffer == s.Out })
			return touched
		})
		steps = append(steps, step)
		if s, starts := step.(*StartSum); starts && !s.finished {
			open = append(open, s)
		}
	}
	finish(func(*StartSum) bool { return true })
	e.steps = steps
}

// bringForward moves the last step, with all that it needs, ahead of the others. It returns how many moved.
func bringForward(steps []Step) int {
	written := map[int]bool{} // of the buffers that the moving steps touch
	var moving, passed []Step
	for _, step := range slices.Backward(steps) {
		needed := moving == nil
		step.each(func(buffer *int, how use) {
			theirs, shared := written[*buffer]
			needed = needed || theirs || shared && how >= writes
		})
		if !needed {
			passed = append(passed, step)
			continue
		}
		moving = append(moving, step)
		step.each(func(buffer *int, how use) { written[*buffer] = written[*buffer] || how >= writes })
	}
	copy(steps, append(passed, moving...))
	slices.Reverse(steps)
	return len(moving)
}

// Sums lists the sizes of the plan's sums over ranks, in the order that they start. That must be the same on every rank.
func (p *Plan) Sums() string {
	var text strings.Builder
	for _, step := range p.Steps {
		if s, starts := step.(*StartSum); starts {
			fmt.Fprintf(&text, "%v; ", s.Size)
		} else if loop, ok := step.(*Loop); ok && exchanges(loop) {
			fmt.Fprintf(&text, "%d times (%s); ", loop.Count, loop.Body.Sums())
		}
	}
	return text.String()
}
