package ir

import "slices"

// Degree says how a value depends on some inputs.
type Degree uint8

// The degrees.
const (
	Zero     Degree = iota // it is 0
	Constant               // it does not depend on them
	Linear
	Affine
	Nonlinear
)

// plus returns the degree of a sum.
func (d Degree) plus(e Degree) Degree {
	if min(d, e) == Constant && max(d, e) == Linear {
		return Affine
	}
	return max(d, e)
}

// times returns the degree of a product.
func (d Degree) times(e Degree) Degree {
	switch {
	case min(d, e) == Zero:
		return Zero
	case min(d, e) == Constant:
		return max(d, e)
	}
	return Nonlinear
}

// Degrees returns a bound on the degree of each output, given those of the inputs.
func (f *Func) Degrees(inputs []Degree) []Degree {
	degrees, loops := Bind(f, inputs), map[*Node][]Degree{}
	for _, n := range f.nodes {
		switch n.Op {
		case Loop:
			loops[n] = n.Scan().degrees(degrees.Of(n.In))
		case Result:
			degrees[n.ID] = loops[n.In[0]][n.Index()]
		default:
			degrees[n.ID] = degreeOf(n, degrees.Of(n.In))
		}
	}
	return degrees.Of(f.outputs)
}

func (s *Scan) degrees(in []Degree) []Degree {
	for {
		out, grown := s.Body.Degrees(in), false
		for i := range s.Carries {
			grown = grown || in[i].plus(out[i]) != in[i]
			in[i] = in[i].plus(out[i])
		}
		if !grown {
			return out
		}
	}
}

func degreeOf(n *Node, in []Degree) (d Degree) {
	moves := func(d Degree) bool { return d > Constant }
	switch {
	case n.IsFill(0):
		return Zero
	case n.Op == Mul, table[n.Op].family == bilinear:
		return in[0].times(in[1])
	case n.Op == Div, n.Op == Gather, n.Op == Scatter, n.Op == Solve:
		if !moves(in[1]) {
			return in[0]
		}
	case n.Op == Select:
		if !moves(in[0]) {
			return in[1].plus(in[2])
		}
	case n.Op == Add, n.Op == Sub, n.Op == Neg, table[n.Op].family == linear:
		for _, term := range in {
			d = d.plus(term)
		}
		return d
	}
	if slices.ContainsFunc(in, moves) {
		return Nonlinear
	}
	return Constant
}
