package cpu

import (
	"slices"
	"unsafe"

	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/plan"
)

// boxBytes is the most that one task copies. Both sides then fit the second cache, in any order.
const boxBytes = 64 << 10

// copyStep has a task for each box.
type copyStep struct {
	*runner
	*plan.Copy
	workerPool
	boxes    []box
	mover    kernel.Mover
	clearing clearing
}

// box is a piece of a part. Its last axis is the kernel's line, unless it transposes the last two.
type box struct {
	in         int
	at         kernel.Offsets
	axes       []kernel.Axis
	transposes bool
	liner      kernel.Liner
}

// clearing zeroes a buffer, with an item for each element.
type clearing struct {
	items
	buffer int
}

func (c *clearing) task(_, task int) {
	first, end := c.span(task)
	c.Fill(c.at(c.buffer, first), 0, end-first)
}

func (c *copyStep) bind(rows int) {
	c.boxes = c.boxes[:0]
	moved := 0
	for _, p := range c.Parts {
		b := box{in: p.In, at: kernel.Offsets{To: p.OutOffset.At(rows) * c.Size, From: p.InOffset.At(rows) * c.Size}}
		for i, length := range p.Shape {
			b.axes = append(b.axes, kernel.Axis{Count: length.At(rows), To: p.OutStrides[i].At(rows) * c.Size, From: p.InStrides[i].At(rows) * c.Size})
		}
		moved += b.elements()
		c.cut(b)
	}
	c.startWorkers(c.machine, len(c.boxes), moved*moveCost)
	if c.Clear {
		c.clearing = clearing{items{runner: c.runner}, c.Out}
		c.clearing.divide(c.bytes(c.Out)/c.Size, moveCost/2)
	}
}

func (b *box) elements() int {
	n := 1
	for _, axis := range b.axes {
		n *= axis.Count
	}
	return n
}

// cut halves a box until it is small. It halves the axis that reaches furthest on its nearer
// side, so that both sides keep long stretches.
func (c *copyStep) cut(b box) {
	if b.elements()*c.Size <= boxBytes {
		c.boxes = append(c.boxes, c.arranged(b))
		return
	}
	reach := func(a kernel.Axis) int {
		if a.From == 0 {
			return (a.Count - 1) * a.To
		}
		return (a.Count - 1) * min(a.To, max(a.From, -a.From))
	}
	longest := slices.MaxFunc(b.axes, func(x, y kernel.Axis) int { return reach(x) - reach(y) })
	i, half := slices.Index(b.axes, longest), longest.Count/2
	if unit := line / c.Size; half > unit {
		half = roundUp(half, unit)
	}
	rest := box{in: b.in, at: kernel.Offsets{To: b.at.To + half*longest.To, From: b.at.From + half*longest.From}, axes: slices.Clone(b.axes)}
	b.axes[i].Count, rest.axes[i].Count = half, longest.Count-half
	c.cut(b)
	c.cut(rest)
}

// arranged orders a box's axes for the kernel that suits it.
func (c *copyStep) arranged(b box) box {
	const side = 8 // of the least block that is worth transposing in registers
	last := len(b.axes) - 1
	inner := b.axes[last]
	across := slices.IndexFunc(b.axes[:last], func(a kernel.Axis) bool { return a.From == c.Size && a.Count >= side })
	if b.transposes = across >= 0 && inner.To == c.Size && inner.From > c.Size && inner.Count >= side; b.transposes {
		var err error
		c.mover, err = c.Mover(c.Lanes)
		c.note(err)
		b.axes = slices.Insert(slices.Delete(slices.Clone(b.axes), across, across+1), last-1, b.axes[across])
		return b
	}
	lineOf := func(a kernel.Axis) kernel.Line { return kernel.Line{Count: a.Count, ToStep: a.To, FromStep: a.From} }
	cost := func(a kernel.Axis) float64 { return float64(c.Moves(lineOf(a))+2) / float64(a.Count) } // a line costs two more
	best := last
	for i, axis := range b.axes {
		if inner.Count < side && cost(axis) < cost(b.axes[best]) {
			best = i
		}
	}
	inner = b.axes[best]
	ones := slices.Repeat([]kernel.Axis{{Count: 1}}, max(0, len(kernel.Lines{}.Axes)-last))
	b.axes, b.liner = slices.Concat(ones, b.axes[:best], b.axes[best+1:], []kernel.Axis{inner}), c.liner(lineOf(inner))
	return b
}

func (c *copyStep) run() {
	if c.Clear {
		c.clearing.share(&c.clearing)
	}
	team.run(c, len(c.boxes), len(c.workers))
}

func (c *copyStep) task(worker, index int) {
	b := &c.boxes[index]
	c.move(&c.workers[worker], b, b.axes, unsafe.Add(c.buffers[c.Out], b.at.To), unsafe.Add(c.buffers[b.in], b.at.From))
}

// move copies the last few axes of a box.
func (c *copyStep) move(w *worker, b *box, axes []kernel.Axis, to, from unsafe.Pointer) {
	switch {
	case b.transposes && len(axes) == 2:
		const band = 16 // source rows at a time, which fill whole lines of the target
		rows, cols := axes[0], axes[1]
		for col := 0; col < cols.Count; {
			taken := cols.Count - col
			if taken >= 2*band {
				taken = band
			}
			w.block = kernel.Block{
				To: unsafe.Add(to, col*cols.To), From: unsafe.Add(from, col*cols.From),
				ToRow: rows.To, FromRow: cols.From, Rows: taken, Cols: rows.Count,
			}
			c.mover.Transpose(&w.block)
			col += taken
		}
	case !b.transposes && len(axes) == len(w.lines.Axes)+1:
		w.lines.To, w.lines.From = to, from
		copy(w.lines.Axes[:], axes)
		b.liner.Run(&w.lines)
	default:
		for i := range axes[0].Count {
			c.move(w, b, axes[1:], unsafe.Add(to, i*axes[0].To), unsafe.Add(from, i*axes[0].From))
		}
	}
}
