package curvature

import (
	"github.com/violin/violin/internal/compiler/ir"
)

// Exported models index by the row's number, as in mask[arange(rows), positions]. Those numbers start
// again in each batch. That does no harm if they serve only as indices, and pick from their own rows.

func usesPlaces(n *ir.Node) error {
	return ir.RowError{Node: n, What: "depends on the rows' places in the batch"}
}

func countsRows(n *ir.Node) bool { return n.Op == ir.Iota && n.Shape[0] == ir.Rows }

// picksRows reports whether n gathers from one list that goes row by row, by indices that do so too.
func picksRows(n *ir.Node, runs []ir.Dim) bool {
	return n.Op == ir.Gather && n.Shape[0] == 1 && n.In[0].Shape[1].HasRows() && !n.Shape[2].HasRows() &&
		(runs[0] == 0 || runs[0].Times(ir.Rows) == n.In[0].Shape[1]) && runs[1].Times(ir.Rows) == n.Shape[1]
}

// checkOwnRows goes through the data, and returns an error unless each index of the gather n
// picks from its own row just what it would if that row came first.
func (s *sharer) checkOwnRows(n, indices *ir.Node) error {
	f, err := s.Func(s.inputs, []*ir.Node{indices})
	if err != nil {
		return err
	}
	b := ir.NewBuilder(f.DType())
	inputs := b.InputsLike(f.Inputs(), "")
	values := ir.Bind(f, inputs)
	b.Walk(f.Nodes(), func(n *ir.Node) {
		if values[n.ID] = b.Like(n, values.Of(n.In)...); countsRows(n) {
			values[n.ID] = b.Fill(0, n.Shape)
		}
	})
	listed, _ := n.In[0].Shape[1].Over(ir.Rows)
	picked, _ := n.Shape[1].Over(ir.Rows)
	byRow, width := ir.Shape{ir.Rows, picked}, b.Count(listed)
	actual, first := b.Reshape(b.Call(f, inputs...)[0], byRow), b.Reshape(values[indices.ID], byRow)
	starts := b.Mul(b.Reshape(b.Iota(ir.Rows), ir.Shape{ir.Rows, 1}), width)
	own := b.Mul(b.Apply(ir.Equal, actual, b.Add(first, starts)), b.Mul(b.Apply(ir.Less, first, width), b.Apply(ir.LessEqual, b.Scalar(0), first)))
	if f, err = b.Func(inputs, []*ir.Node{b.Reduce(ir.ReduceMax, b.Sub(b.Scalar(1), own), ir.Ones(2))}); err != nil {
		return err
	}
	strays, err := s.total(f, ir.ReduceMax)
	if err == nil && strays[0] != 0 {
		return ir.MixesRows(n)
	}
	return err
}
