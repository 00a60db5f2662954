package cpu

import (
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// foldTask is the elements to aim for in a task that combines partial results.
const foldTask = 16 << 10

// partials holds the results of several tasks for one array, and reduces them in a fixed order.
type partials struct {
	reduce        ir.Op
	parts, length int
	memory        scratch
	sweeper       sweeper

	// The parts are combined a piece of their length at a time.
	piece   int
	workers []*workspace
	result  unsafe.Pointer
}

func (p *partials) bind(r *runner, parts, length int) {
	if p.parts, p.length = parts, length; parts > 1 {
		p.piece = evenly(length, foldTask/parts, line)
		p.workers = r.workersFor(ceilDiv(length, p.piece), parts*length*moveCost)
		p.prepareFold(r, p.workers)
		p.memory.reserve(p.foldBytes(parts))
	}
}

// at returns an element of a part. The only part lies in the result itself.
func (p *partials) at(result unsafe.Pointer, part, offset, size int) unsafe.Pointer {
	if p.parts == 1 {
		return unsafe.Add(result, offset*size)
	}
	return p.memory.at((part*p.length + offset) * size)
}

func (p *partials) combine(result unsafe.Pointer) {
	if p.parts > 1 {
		p.result = result
		team.run(p, ceilDiv(p.length, p.piece), len(p.workers))
	}
}

func (p *partials) task(worker, index int) {
	cols, size := span{0, p.length}.piece(index, p.piece), p.sweeper.Size
	p.foldColumns(p.workers[worker], p.memory.at(cols.first*size), p.parts, cols.count, unsafe.Add(p.result, cols.first*size))
}

// prepareFold lets some workers call fold.
func (p *partials) prepareFold(r *runner, workers []*workspace) {
	if p.sweeper.formula == nil {
		p.sweeper = newSweeper(r, &plan.Fused{
			Loads:  []plan.Load{{Access: plan.Each}},
			Stores: []plan.Store{{Access: plan.PerCol, Reduce: p.reduce}},
		})
	}
	layout := kernel.Dense
	if p.piece > 0 && p.piece < p.length {
		layout = kernel.Cached
	}
	p.sweeper.shape(p.parts, p.length, layout)
	p.sweeper.sweep.Grouped = true
	p.sweeper.reserveFor(workers)
}

// foldBytes returns the memory for so many rows, and for the levels of their tree.
func (p *partials) foldBytes(count int) int {
	rows := 0
	for ; count > 1; count = kernel.Groups(count) {
		rows += count
	}
	return rows * p.length * p.sweeper.Size
}

// fold reduces count rows to one by a tree, so that the rounding error of a sum grows with the
// logarithm of count. Each level of the tree follows the one before in memory.
func (p *partials) fold(w *workspace, rows unsafe.Pointer, count int, result unsafe.Pointer) {
	p.foldColumns(w, rows, count, p.length, result)
}

// foldColumns is fold for the first so many columns.
func (p *partials) foldColumns(w *workspace, rows unsafe.Pointer, count, cols int, result unsafe.Pointer) {
	pitch := p.length * p.sweeper.Size
	for ; count > kernel.GroupRows; count = kernel.Groups(count) {
		next := unsafe.Add(rows, count*pitch)
		p.sweeper.direct(w, count, cols, kernel.Cursor{At: rows, Row: pitch}, kernel.Cursor{At: next, Row: pitch})
		rows = next
	}
	p.sweeper.direct(w, count, cols, kernel.Cursor{At: rows, Row: pitch}, kernel.Cursor{At: result})
}
