package contract

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// leastExpansion is how many times larger than its factors a value must be to count as an outer product.
const leastExpansion = 2

// survey is what two quick passes learn of each node, so that most need no closer look.
type survey struct {
	uses ir.Table[int]
	// transient nodes serve only to be summed: each path from one meets a Sum or a MatMul before any op that is not linear.
	transient ir.Table[bool]
	// held counts the elements of the arrays that a node is made from, if it is outer or a view, and else its own.
	held ir.Table[float64]
	// outer nodes are products far larger than their factors, or views, sums and concatenations of such.
	outer ir.Table[bool]
	// chained nodes are transient, have one reader, and lead from a product.
	chained ir.Table[bool]
	hidden  bool // a concatenation or a mask hides an outer product that is transient
}

// isView reports whether n only rearranges or repeats its operand, up to the sign.
func isView(n *ir.Node) bool {
	return n.Op == ir.Reshape || n.Op == ir.Transpose || n.Op == ir.Broadcast || n.Op == ir.Neg
}

func contracts(n *ir.Node) bool { return n.Op == ir.Sum || n.Op == ir.MatMul && len(n.In) == 2 }

// passes reports whether a sum of n can be taken across it to operand i.
func passes(n *ir.Node, i int) bool {
	switch n.Op {
	case ir.Mul, ir.Add, ir.Sub, ir.Concat:
		return true
	case ir.Div:
		return i == 0
	case ir.Select:
		return i == 1 && masksProduct(n)
	}
	return isView(n)
}

func elements(n *ir.Node) float64 { return sizeOf(n.Shape.Size())[usual] }

func newSurvey(f *ir.Func) *survey {
	s := &survey{uses: f.Uses(), transient: ir.NewTable[bool](f), held: ir.NewTable[float64](f), outer: ir.NewTable[bool](f), chained: ir.NewTable[bool](f)}
	summed := ir.NewTable[int](f) // the uses that end in sums
	for _, n := range slices.Backward(f.Nodes()) {
		s.transient[n.ID] = summed[n.ID] == s.uses[n.ID]
		for i, in := range n.In {
			if contracts(n) || s.transient[n.ID] && passes(n, i) {
				summed[in.ID]++
			}
		}
	}
	for _, n := range slices.Concat(f.Inputs(), f.Nodes()) {
		s.measure(n)
	}
	return s
}

func (s *survey) measure(n *ir.Node) {
	held, outers, chains := 0.0, 0, false
	for i, in := range n.In {
		if i == 0 || in != n.In[0] {
			held += s.held[in.ID]
		}
		if chains = chains || s.outer[in.ID] || s.chained[in.ID]; s.outer[in.ID] {
			outers++
		}
	}
	size, product := elements(n), n.Op == ir.MatMul && contracts(n)
	switch large := leastExpansion*held <= size; {
	case isView(n):
		s.outer[n.ID], size = outers > 0, held
	case n.Op == ir.Fill:
		size = 1
	case isStack(n):
		s.outer[n.ID] = true
	case masksProduct(n):
		s.outer[n.ID] = large && s.outer[n.In[1].ID]
	case product:
		s.outer[n.ID] = large
	case n.Op == ir.Mul, n.Op == ir.Div:
		s.outer[n.ID] = large || outers > 0 && held < size
	case n.Op == ir.Add, n.Op == ir.Sub: // a difference of plain arrays may be exact, so it is taken first
		s.outer[n.ID] = large && outers == 2
	case n.Op == ir.Sum:
		s.outer[n.ID] = large && outers > 0
	case n.Op == ir.Concat: // small parts, such as biases, must not hide a large one
		s.outer[n.ID] = outers > 0 && stackExpansion*held <= size
	}
	if s.held[n.ID] = size; s.outer[n.ID] {
		s.held[n.ID] = held
	}
	s.chained[n.ID] = s.transient[n.ID] && s.uses[n.ID] == 1 && (product || links(n) && chains)
	s.hidden = s.hidden || slices.Contains([]ir.Op{ir.Concat, ir.Select}, n.Op) && s.needless(n)
}

// links reports whether a chain of products can run on through n.
func links(n *ir.Node) bool { return isView(n) || n.Op == ir.Mul || n.Op == ir.Div || n.Op == ir.Sum }

// needless reports whether n is an outer product that need not be stored.
func (s *survey) needless(n *ir.Node) bool { return s.outer[n.ID] && s.transient[n.ID] }

// promising reports whether n sums something that has a structure.
func (s *survey) promising(n *ir.Node) bool {
	return contracts(n) && slices.ContainsFunc(n.In, func(in *ir.Node) bool {
		return s.outer[in.ID] || s.chained[in.ID] || leastExpansion*s.held[in.ID] <= elements(in)
	})
}
