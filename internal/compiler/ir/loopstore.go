package ir

import (
	"math"
	"slices"
)

// A loop may trade memory for speed, but only by a small factor, so that a long one still fits.
const (
	// growth bounds what is stacked for speed, as a multiple of what is stacked anyway. An LSTM's
	// gates are twice its carries, and four times its outputs.
	growth = 4
	// smallStack is a number of elements that any loop may stack in all, since that hardly counts.
	smallStack = 1 << 20
	// nominalLength stands for a varying one where sizes are compared.
	nominalLength = 1 << 10
)

// bulk returns the number of elements in the nodes.
func bulk(nodes ...*Node) (total float64) {
	for _, n := range nodes {
		for _, t := range n.Shape.Size().terms() {
			total += float64(t.factor) * math.Pow(nominalLength, float64(len(t.axes)))
		}
	}
	return total
}

// residuals returns the nodes of the body that reverse mode stores and does not compute again: the
// products that depend on a carry, while they are small, or not much larger than the carries. Each is
// taken with what is then added to it. A loop of one step is a checkpoint, and stores nothing.
func (s *Scan) residuals() (stored []*Node) {
	if s.Count == 1 {
		return nil
	}
	f := s.Body
	carried, uses, reader := f.reach(Marks(len(f.inputs), Axes(s.Carries)...)), f.Uses(), NewTable[*Node](f)
	for _, n := range f.nodes {
		for _, in := range n.In {
			reader[in.ID] = n
		}
	}
	room := growth * bulk(f.inputs[:s.Carries]...)
	if s.Count.Fixed() {
		room = max(room, smallStack/float64(s.Count))
	}
	for _, n := range f.nodes {
		if !carried[n.ID] || !costly(n) {
			continue
		}
		for uses[n.ID] == 1 && reader[n.ID] != nil && slices.Contains([]Op{Add, Sub, Reshape}, reader[n.ID].Op) {
			n = reader[n.ID]
		}
		if !slices.Contains(stored, n) && bulk(n) <= room {
			stored, room = append(stored, n), room-bulk(n)
		}
	}
	return stored
}

// costly reports whether n takes longer to compute than to read back.
func costly(n *Node) bool {
	if n.Op != MatMul {
		return table[n.Op].family == bilinear
	}
	_, inner := n.In[0].Shape.Matrix(n.Transposes().A)
	return inner != 1 && n.Shape.Size() != 1
}
