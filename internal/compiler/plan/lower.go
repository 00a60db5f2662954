package plan

import (
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// lower rewrites f into the forms that steps can run: products with a vector
// become fusable sums, sums of products become one product, and reductions run over
// leading or trailing axes.
func lower(target Target, f *ir.Func) (*ir.Func, error) {
	b := ir.NewBuilder(f.DType())
	inputs := b.InputsLike(f.Inputs(), "")
	l := lowering{Builder: b, target: target, values: ir.Bind(f, inputs), uses: f.Uses(), inSum: ir.NewTable[bool](f), results: map[*ir.Node][]*ir.Node{}}
	for _, n := range f.Nodes() {
		if n.Op == ir.Result {
			l.results[n.In[0]] = append(l.results[n.In[0]], n)
		}
		for _, in := range n.In {
			l.inSum[in.ID] = n.Op == ir.Add && l.uses[in.ID] == 1
		}
	}
	b.Walk(f.Nodes(), l.rewrite)
	return b.Func(inputs, l.values.Of(f.Outputs()))
}

type lowering struct {
	*ir.Builder
	target  Target
	values  ir.Table[*ir.Node]
	uses    ir.Table[int]
	inSum   ir.Table[bool] // the node's only use is as a term of a sum
	results map[*ir.Node][]*ir.Node
}

func (l lowering) rewrite(n *ir.Node) {
	switch in := l.values.Of(n.In); {
	case n.Op == ir.Loop:
		l.loop(n, in)
	case n.Op == ir.Result:
	case n.Op == ir.MatMul && l.isThin(n):
		l.values[n.ID] = l.thinProduct(n, in[0], in[1])
	case n.Op.Reduces():
		l.values[n.ID] = l.reduce(n.Op, in[0], n.Shape)
	case n.Op == ir.Add && !l.inSum[n.ID]:
		l.values[n.ID] = l.sum(n)
	default:
		l.values[n.ID] = l.Like(n, in...)
	}
}

// isThin reports whether a product is better done as a multiply and a sum.
func (l lowering) isThin(n *ir.Node) bool {
	m, k := n.In[0].Shape.Matrix(n.Transposes().A)
	_, cols := n.Shape.Matrix(false)
	if len(n.Shape) == 3 && n.Shape[0] != 1 {
		// A stack's operands have a middle axis, so only a long last one or a single element will do.
		_, left := n.In[0].Shape.Matrix(false)
		_, right := n.In[1].Shape.Matrix(false)
		long := func(length ir.Dim) bool { return l.target.Strided && length >= leastRun }
		return m == 1 && cols == 1 || k == 1 && (m == 1 || cols == 1 || long(cols)) || cols == 1 && long(left) || m == 1 && long(right)
	}
	return m == 1 || k == 1 || cols == 1
}

func (l lowering) thinProduct(n, x, y *ir.Node) *ir.Node {
	m, k := x.Shape.Matrix(n.Transposes().A)
	_, cols := n.Shape.Matrix(false)
	stack := n.Shape[:len(n.Shape)-2].Size()
	// contract sums matrix * vector over the matrix's first or second axis.
	contract := func(matrix, vector *ir.Node, other ir.Dim, first bool) *ir.Node {
		shape := ir.Shape{other, k}
		if first {
			shape = ir.Shape{k, other}
		}
		// In a loop the matrix is in cache, and a product kernel passes over it faster than a fused step.
		if l.target.looped && l.target.Strided && stack == 1 && shape[0] > 1 && shape[1] >= leastRun {
			return l.MatMulSum(false, !first, l.Reshape(vector, ir.Shape{1, k}), l.Reshape(matrix, shape))
		}
		if first {
			return l.ReduceAxes(ir.Sum, l.Mul(l.Reshape(matrix, ir.Shape{stack, k, other}), l.Reshape(vector, ir.Shape{stack, k, 1})), 1)
		}
		return l.ReduceAxes(ir.Sum, l.Mul(l.Reshape(matrix, ir.Shape{stack, other, k}), l.Reshape(vector, ir.Shape{stack, 1, k})), 2)
	}
	var result *ir.Node
	switch {
	case m == 1 && cols == 1:
		pairs := ir.Shape{stack, k}
		result = l.ReduceAxes(ir.Sum, l.Mul(l.Reshape(x, pairs), l.Reshape(y, pairs)), 1)
	case k == 1:
		result = l.Mul(l.Reshape(x, ir.Shape{stack, m, 1}), l.Reshape(y, ir.Shape{stack, 1, cols}))
	case cols == 1:
		result = contract(x, y, m, n.Transposes().A)
	default:
		result = contract(y, x, cols, !n.Transposes().B)
	}
	return l.Reshape(result, n.Shape)
}

// reduce first moves the reduced axes to the end, if they lie among kept ones.
func (l lowering) reduce(op ir.Op, x *ir.Node, shape ir.Shape) *ir.Node {
	if l.target.reduces(shape, x.Shape) {
		return l.Reduce(op, x, shape)
	}
	var kept, reduced []int
	for axis, length := range shape {
		if length == 1 {
			reduced = append(reduced, axis)
		} else {
			kept = append(kept, axis)
		}
	}
	moved := l.Transpose(x, slices.Concat(kept, reduced)...)
	return l.Reshape(l.ReduceAxes(op, moved, ir.Axes(len(shape))[len(kept):]...), shape)
}

// sum rebuilds a tree of additions with its like products joined into one, and
// likewise its like reductions. That is how a gradient collects from the uses of
// a weight.
func (l lowering) sum(root *ir.Node) *ir.Node {
	type form struct {
		op             ir.Op
		transA, transB bool
		from, to       string
	}
	var terms, others []*ir.Node
	var forms []form
	like, joined := map[form][]*ir.Node{}, false
	for stack := []*ir.Node{root}; len(stack) > 0; {
		n := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		if n == root || n.Op == ir.Add && l.inSum[n.ID] {
			stack = append(stack, n.In[1], n.In[0])
			continue
		}
		terms = append(terms, n)
		value := l.values[n.ID].Storage()
		if !l.inSum[n.ID] || l.uses[n.Storage().ID] > 1 || value.Op != ir.MatMul && value.Op != ir.Sum {
			others = append(others, l.values[n.ID])
			continue
		}
		f := form{op: value.Op, transA: value.Transposes().A, transB: value.Transposes().B, to: value.Shape.String()}
		if value.Op == ir.Sum {
			f.from = value.In[0].Shape.String()
		}
		if like[f] == nil {
			forms = append(forms, f)
		}
		like[f], joined = append(like[f], value), joined || like[f] != nil
	}
	if !joined {
		if whole := l.joinPads(terms); whole != nil {
			return whole
		}
		if shared := l.sharePads(terms); shared != nil {
			return shared
		}
		return l.Like(root, l.values.Of(root.In)...)
	}
	for _, f := range forms {
		var operands []*ir.Node
		for _, value := range like[f] {
			operands = append(operands, value.In...)
		}
		if f.op == ir.Sum {
			operands = []*ir.Node{l.addAll(operands)}
		}
		others = append(others, l.Reshape(l.Like(like[f][0], operands...), root.Shape))
	}
	return l.addAll(others)
}

func (l lowering) addAll(terms []*ir.Node) *ir.Node {
	total := terms[0]
	for _, term := range terms[1:] {
		total = l.Add(total, term)
	}
	return total
}

func (l lowering) loop(n *ir.Node, operands []*ir.Node) {
	results := l.CompensatedLoop(n.Scan(), operands...)
	for _, result := range l.results[n] {
		l.values[result.ID] = results[result.Index()]
	}
}
