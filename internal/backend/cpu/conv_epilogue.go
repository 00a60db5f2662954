package cpu

// convHost is a convolution with an epilogue. The step may bind that in cells; if it does not, it runs whole afterwards.
type convHost struct {
	step
	after *epilogue
}

func (h convHost) bind(rows int) {
	h.after.fused.imposed = cells{}
	if h.step.bind(rows); !h.after.inCells() {
		h.after.bind(rows, cells{})
	}
}

func (h convHost) run() {
	h.step.run()
	h.after.end()
}

// reduces reports whether the results may depend on the cells.
func (e *epilogue) reduces() bool { return len(e.fused.reductions) > 0 }

// cellsOf runs the cells, if there are any, that start at a plane and cover some pixels of some samples.
func (e *epilogue) cellsOf(worker int, samples span, plane int, pixels span) {
	if !e.inCells() {
		return
	}
	for sample := samples.first; sample < samples.end(); sample++ {
		for pixel := pixels.first; pixel < pixels.end(); pixel += e.fused.taskCols {
			e.cell(worker, sample, plane, pixel)
		}
	}
}

// allCells runs every cell, if there are any.
func (e *epilogue) allCells() {
	if e.inCells() {
		team.run(e.fused, e.fused.tasks, len(e.fused.workers))
	}
}
