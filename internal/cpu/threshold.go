package cpu

import (
	"math"

	"github.com/violin/violin/internal/kernel"
	"github.com/violin/violin/internal/plan"
)

// thresholdStep finds each row's threshold by Newton's method. The excess over
// a level is convex and piecewise linear, so the levels rise to the root and
// reach it once no further element drops out.
type thresholdStep struct {
	*runner
	*plan.Threshold
	height, width, taskRows int
	crew                    []*workspace
}

var excessCode = []kernel.Instr{{Op: kernel.Excess, To: 0, From: [5]uint16{1, 2}}}

func (t *thresholdStep) bind(rows int) {
	const usualPasses = 16
	t.height, t.width = t.Rows.At(rows), t.Cols.At(rows)
	t.taskRows = max(1, fusedTask/usualPasses/t.width)
	t.crew = t.machine.crew(ceilDiv(t.height, t.taskRows), usualPasses*t.height*t.width)
	for _, w := range t.crew {
		w.temps.reserve(line)
	}
}

func (t *thresholdStep) run() { team.run(t, ceilDiv(t.height, t.taskRows), len(t.crew)) }

func (t *thresholdStep) task(worker, index int) {
	w := t.crew[worker]
	slots := w.slots[:]
	w.chain = kernel.Chain{Code: excessCode, Slots: slots, Rows: 1, Cols: t.width}
	for row := index * t.taskRows; row < min(t.height, (index+1)*t.taskRows); row++ {
		sums, level := w.temps.at(0), t.at(t.Out, row)
		slots[0].At, slots[1].At, slots[2].At = sums, t.at(t.In, row*t.width), level
		t.Fill(level, 0, 1)
		for before := math.Inf(1); ; {
			t.Fill(sums, 0, 2)
			t.Set.Run(&w.chain)
			excess, count := t.Load(sums), t.Load(w.temps.at(t.Size))
			if !(excess > t.Radius && count < before) {
				break
			}
			t.Fill(level, t.Load(level)+(excess-t.Radius)/count, 1)
			before = count
		}
	}
}
