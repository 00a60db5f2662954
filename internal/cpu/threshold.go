package cpu

import (
	"math"

	"github.com/violin/violin/internal/ir"
	"github.com/violin/violin/internal/kernel"
	"github.com/violin/violin/internal/plan"
)

// thresholdStep finds each row's threshold by Newton's method. The excess over
// a level is convex and piecewise linear, so the levels rise to the root and
// reach it once no further element drops out.
type thresholdStep struct {
	sweeper
	*plan.Threshold
	height, taskRows int
	crew             []*workspace
}

// excess sums max(|x| - level, 0), and counts where that is positive. Its arrays are x, the level and the two results.
var excess = &plan.Fused{
	Loads: []plan.Load{{Access: plan.Each}, {Access: plan.Once}, {Access: plan.Immediate}},
	Code: []plan.Instr{
		{Op: ir.Abs, Args: []int{0}}, {Op: ir.Sub, Args: []int{3, 1}},
		{Op: ir.Less, Args: []int{2, 4}}, {Op: ir.Select, Args: []int{5, 4, 2}},
	},
	Stores: []plan.Store{{Access: plan.Once, Reduce: ir.Sum, Buffer: 1, Value: 6}, {Access: plan.Once, Reduce: ir.Sum, Buffer: 2, Value: 5}},
}

func (t *thresholdStep) bind(rows int) {
	const usualPasses = 16
	t.height = t.Rows.At(rows)
	t.shape(1, t.Cols.At(rows), kernel.Cached)
	t.taskRows = max(1, fusedTask/usualPasses/t.cols)
	t.crew = t.machine.crew(ceilDiv(t.height, t.taskRows), usualPasses*t.height*t.cols)
	t.staff(t.crew)
	for _, w := range t.crew {
		w.produced.reserve(line)
	}
}

func (t *thresholdStep) run() { team.run(t, ceilDiv(t.height, t.taskRows), len(t.crew)) }

func (t *thresholdStep) task(worker, index int) {
	w := t.crew[worker]
	sum, number := kernel.Cursor{At: w.produced.at(0)}, kernel.Cursor{At: w.produced.at(t.Size)}
	for row := index * t.taskRows; row < min(t.height, (index+1)*t.taskRows); row++ {
		level := t.at(t.Out, row)
		t.Fill(level, 0, 1)
		for before := math.Inf(1); ; {
			t.direct(w, 1, t.cols, kernel.Cursor{At: t.at(t.In, row*t.cols)}, kernel.Cursor{At: level}, sum, number)
			excess, count := t.Load(sum.At), t.Load(number.At)
			if !(excess > t.Radius && count < before) {
				break
			}
			t.Fill(level, t.Load(level)+(excess-t.Radius)/count, 1)
			before = count
		}
	}
}
