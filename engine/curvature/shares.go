package curvature

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// A loss over all the rows at once is made into one whose values on the batches add up to it.
//
// A sum over the rows is such a value, and so is whatever is linear in it. Where a term that is no such
// sum is added, as a regulariser is, only the first batch counts it. Where a total is used in any other way,
// as the count that a mean divides by is, a pass over the data finds it and it becomes a constant. That is
// exact unless a derivative flows through it.

// share is one batch's version of a value.
type share struct {
	n     *ir.Node
	total ir.Op // Sum or ReduceMax, if that over the batches gives the value; else Input
	moves bool  // it has a derivative in the parameters
}

// sharer rewrites one function.
type sharer struct {
	*ir.Builder
	inputs []*ir.Node // those of the function, and then whether the batch is the first
	total  func(f *ir.Func, op ir.Op) ([]float64, error)
	known  map[*ir.Node]*ir.Node
}

// shares returns f for one batch, with a last input that is 1 in the first batch and else 0. An output
// with rows keeps its values, and any other adds up over the batches to that of f. total reduces the
// output of a function over all the batches.
func shares(f *ir.Func, isParam []bool, total func(f *ir.Func, op ir.Op) ([]float64, error)) (*ir.Func, error) {
	s := &sharer{Builder: ir.NewBuilder(f.DType()), total: total, known: map[*ir.Node]*ir.Node{}}
	s.inputs = append(s.InputsLike(f.Inputs(), ""), s.Input("first batch", nil))
	values := ir.NewTable[share](f)
	for i, in := range f.Inputs() {
		values[in.ID] = share{n: s.inputs[i], moves: isParam[i]}
	}
	rows, placed := ir.NewRowTracker(f), ir.NewTable[bool](f)
	for _, n := range f.Nodes() {
		var err error
		placed[n.ID] = slices.Contains(placed.Of(n.In), true) && !rows.Checks[n]
		switch s.Label = n.Label; {
		case countsRows(n):
			rows.Runs[n.ID], placed[n.ID] = 1, true
		case picksRows(n, rows.Runs.Of(n.In)):
			rows.Runs[n.ID], placed[n.ID] = rows.Runs[n.In[1].ID], placed[n.In[0].ID]
			err = s.checkOwnRows(n, values[n.In[1].ID].n)
		case placed[n.ID] && n.TotalsRows():
			err = usesPlaces(n)
		default:
			err = rows.Follow(n)
		}
		if err == nil {
			values[n.ID], err = s.apply(n, values.Of(n.In))
		}
		if err != nil {
			return nil, err
		}
		if n.TotalsRows() && !rows.Checks[n] {
			if values[n.ID].total = ir.Sum; n.Op == ir.ReduceMax {
				values[n.ID].total = ir.ReduceMax
			}
		}
	}
	var outputs []*ir.Node
	for _, out := range f.Outputs() {
		switch v := values[out.ID]; {
		case placed[out.ID]:
			return nil, usesPlaces(out)
		case v.total == ir.ReduceMax && v.moves:
			return nil, ir.RowError{Node: out, What: "takes a maximum over the rows"}
		case out.HasRows():
			outputs = append(outputs, v.n)
		default:
			outputs = append(outputs, s.summand(v))
		}
	}
	return s.Func(s.inputs, outputs)
}

func handsTotal(n *ir.Node) error {
	return ir.RowError{Node: n, What: "hands the rows a total of them all, as a BatchNorm does in training"}
}

// summand returns the batch's term of v.
func (s *sharer) summand(v share) *ir.Node {
	if v.total == ir.Sum {
		return v.n
	}
	return s.Apply(ir.Select, s.inputs[len(s.inputs)-1], v.n, s.Scalar(0))
}

// linearIn marks operands that n is linear in, all together. Of two factors it prefers a sum that moves.
func linearIn(n *ir.Node, in []share) []bool {
	switch n.Op {
	case ir.Add, ir.Sub, ir.Neg, ir.Reshape, ir.Broadcast, ir.Transpose, ir.Slice, ir.Pad, ir.Concat, ir.Sum:
		return slices.Repeat([]bool{true}, len(in))
	case ir.Select:
		return []bool{false, true, true}
	case ir.Div, ir.Gather, ir.Scatter:
		return []bool{true, false}
	case ir.Mul, ir.MatMul:
		second := in[1].total == ir.Sum && (in[1].moves || in[0].total != ir.Sum)
		return []bool{!second, second}
	}
	return make([]bool, len(in))
}

func (s *sharer) apply(n *ir.Node, in []share) (v share, err error) {
	linear, operands := linearIn(n, in), make([]*ir.Node, len(in))
	rows := n.HasRows() || slices.ContainsFunc(n.In, (*ir.Node).HasRows)
	for i, operand := range in {
		switch moves := operand.moves && !n.Op.Flat(); {
		case operand.total == ir.Input:
		case operand.total == ir.Sum && linear[i] && !rows, n.Op == ir.Reshape:
			v.total = operand.total
		case moves && operand.total == ir.ReduceMax:
			return v, ir.RowError{Node: n.In[i], What: "takes a maximum over the rows"}
		case moves && rows:
			return v, handsTotal(n)
		case moves:
			return v, ir.RowError{Node: n, What: "is not linear in a total over the rows"}
		default:
			if in[i], err = s.resolve(n.In[i], operand); err != nil {
				return v, err
			}
		}
		v.moves = v.moves || in[i].moves && !n.Op.Flat()
	}
	for i, operand := range in {
		if operands[i] = operand.n; v.total == ir.Sum && linear[i] {
			operands[i] = s.summand(operand)
		}
	}
	v.n = s.Like(n, operands...)
	return v, s.Err()
}

// resolve returns the value of the total n over all the data, as a constant.
func (s *sharer) resolve(n *ir.Node, v share) (share, error) {
	if n.Shape.Varies() {
		return v, ir.RowError{Node: n, What: "totals the rows along an axis whose length differs between the batches"}
	}
	if s.known[n] == nil {
		f, err := s.Func(s.inputs, []*ir.Node{v.n})
		if err != nil {
			return v, err
		}
		values, err := s.total(f, v.total)
		if err != nil {
			return v, err
		}
		s.known[n] = s.Const(values, n.Shape)
	}
	return share{n: s.known[n]}, nil
}
