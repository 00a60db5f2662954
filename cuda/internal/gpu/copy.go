package gpu

import (
	"github.com/violin/violin/cuda/internal/kernels"
	"github.com/violin/violin/internal/compiler/plan"
)

// mover gathers strided copies into few launches.
type mover struct {
	args           kernels.CopyArgs
	count, longest int
}

// addAxis gives a move a slower axis, joined to the last if both sides allow.
func addAxis(m *kernels.Move, length, fromStride, toStride int) {
	last := m.Rank - 1
	switch {
	case last < 0:
		m.Elements = 1
	case length == 1:
		return
	case fromStride == m.Shape[last]*m.FromStrides[last] && toStride == m.Shape[last]*m.ToStrides[last]:
		m.Shape[last], m.Elements = m.Shape[last]*length, m.Elements*length
		return
	}
	m.Shape[m.Rank], m.FromStrides[m.Rank], m.ToStrides[m.Rank] = length, fromStride, toStride
	m.Rank, m.Elements = m.Rank+1, m.Elements*length
}

// widen has each thread move 16 bytes, if every run of the fastest axis is whole and aligned for that.
func (m *machine) widen(move *kernels.Move) {
	width := kernels.SlotBytes / m.size
	counts := move.Shape[0]
	for axis := 1; axis < move.Rank; axis++ {
		counts |= move.FromStrides[axis] | move.ToStrides[axis]
	}
	if move.FromStrides[0] != 1 || move.ToStrides[0] != 1 || counts%width != 0 || (move.From|move.To)%kernels.SlotBytes != 0 {
		return
	}
	move.Wide, move.Elements, move.Shape[0] = 1, move.Elements/width, move.Shape[0]/width
	for axis := 1; axis < move.Rank; axis++ {
		move.FromStrides[axis] /= width
		move.ToStrides[axis] /= width
	}
}

// copyBytes is a move of one piece, unless that is in its place already. From no address it writes zeros.
func (m *machine) copyBytes(to, from kernels.Address, bytes int) {
	if to != from {
		whole := kernels.Move{From: from, To: to}
		addAxis(&whole, bytes/m.size, 1, 1)
		m.move(whole)
	}
}

// move copies, by flushMoves at the latest.
func (m *machine) move(next kernels.Move) {
	q := &m.moves
	m.widen(&next)
	q.args.Moves[q.count] = next
	if q.count, q.longest = q.count+1, max(q.longest, next.Elements); q.count == kernels.MaxPieces {
		m.flushMoves()
	}
}

func (m *machine) flushMoves() {
	const elementsEach = 2
	if q := &m.moves; q.count > 0 {
		grid := looping(ceilDiv(q.longest, elementsEach))
		grid.Y = q.count
		launch(m, kernels.Copy, grid, &q.args)
		*q = mover{} // a stale address would make a later launch seem to differ
	}
}

// clear zeroes a buffer with a kernel, whose address a graph can replace.
func (r *runner) clear(buffer int) {
	r.copyBytes(r.address(buffer), 0, r.bytes(buffer))
	r.flushMoves()
}

type copyStep struct {
	*runner
	*plan.Copy
}

func (c *copyStep) bind(int) {}

func (c *copyStep) run() {
	if c.Clear {
		c.clear(c.Out)
	}
	for i := range c.Parts {
		p := &c.Parts[i]
		c.part(p, 0, p.InOffset.At(c.rows), p.OutOffset.At(c.rows))
	}
	c.flushMoves()
}

// part copies the axes from the given one on, one index at a time while they are more than a move can hold.
func (c *copyStep) part(p *plan.Part, axis, from, to int) {
	if len(p.Shape)-axis > kernels.MaxRank {
		for i := range p.Shape[axis].At(c.rows) {
			c.part(p, axis+1, from+i*p.InStrides[axis].At(c.rows), to+i*p.OutStrides[axis].At(c.rows))
		}
		return
	}
	m := kernels.Move{From: c.address(p.In).Plus(from * c.size), To: c.address(c.Out).Plus(to * c.size)}
	for i := len(p.Shape) - 1; i >= axis; i-- {
		addAxis(&m, p.Shape[i].At(c.rows), p.InStrides[i].At(c.rows), p.OutStrides[i].At(c.rows))
	}
	c.move(m)
}
