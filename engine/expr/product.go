package expr

import (
	"slices"
	"strings"
	"unicode"

	"github.com/violin/violin/internal/compiler/ir"
)

// factor is a tensor with a label for each axis. An ellipsis has negative labels, -1 the last.
type factor struct {
	n      *ir.Node
	labels []rune
}

// MatMul is NumPy's matmul: a product over the last two axes, whose other axes broadcast.
// A vector is a row on the left and a column on the right.
func (x Value) MatMul(y Value) Value {
	g := graphOf(x, y)
	return g.build(func() Value {
		left, right := g.own(x).n.Shape, g.own(y).n.Shape
		if len(left) == 0 || len(right) == 0 || left[len(left)-1] != right[max(len(right)-2, 0)] {
			g.fail("cannot multiply shapes %v and %v", left, right)
		}
		forms := [2][2]string{{"k,k->", "k,...kn->...n"}, {"...mk,k->...m", "...mk,...kn->...mn"}}
		return Einsum(forms[min(len(left), 2)-1][min(len(right), 2)-1], x, y)
	})
}

// Einsum sums products as NumPy's einsum does, such as "bij,bjk->bik", "ii" or "...i,...i->...".
// It takes the operands in order, a pair at a time, each as one matrix product.
func Einsum(equation string, first Value, rest ...Value) Value {
	operands := append([]Value{first}, rest...)
	g := graphOf(operands...)
	return g.build(func() Value {
		nodes, kind := g.nodes(operands), ir.Integer
		for _, operand := range operands {
			kind = widest(kind, operand.kind)
		}
		product := g.einsum(equation, nodes)
		if kind == ir.Real {
			return Value{g, product, kind}
		}
		for i, n := range nodes {
			nodes[i] = g.b.Apply(ir.Abs, n)
		}
		return Value{g, g.b.Exact(product, g.einsum(equation, nodes)), kind}
	})
}

func (g *Graph) einsum(equation string, nodes []*ir.Node) *ir.Node {
	factors, result := g.parse(strings.ReplaceAll(equation, " ", ""), nodes)
	lengths, owners := map[rune]ir.Dim{}, map[rune]ir.Shape{}
	for _, f := range factors {
		for axis, label := range f.labels {
			switch known, length := lengths[label], f.n.Shape[axis]; {
			case known == 0 || known == 1:
				lengths[label], owners[label] = length, f.n.Shape
			case length != 1 && length != known:
				g.fail("shapes %v and %v do not fit the product %q", owners[label], f.n.Shape, equation)
			}
		}
	}
	needed := func(from int) []rune {
		labels := slices.Clone(result)
		for _, f := range factors[from:] {
			labels = append(labels, f.labels...)
		}
		return labels
	}
	for i, f := range factors {
		factors[i] = g.tidy(f)
	}
	total := factors[0]
	for i, f := range factors[1:] {
		later := needed(i + 2)
		total = g.contract(g.sumOut(total, slices.Concat(later, f.labels)), g.sumOut(f, slices.Concat(later, total.labels)), later)
	}
	total = g.sumOut(total, result)
	shape := make(ir.Shape, len(result))
	for axis, label := range result {
		shape[axis] = lengths[label]
	}
	return g.b.Reshape(g.arrange(total, only(result, total.labels, true)), shape)
}

// parse labels the axes of the operands and of the result.
func (g *Graph) parse(equation string, nodes []*ir.Node) (factors []factor, result []rune) {
	inputs, output, explicit := strings.Cut(equation, "->")
	terms := strings.Split(inputs, ",")
	if len(terms) != len(nodes) {
		g.fail("the product %q has %d operands, not %d", equation, len(terms), len(nodes))
	}
	labels := func(term string, hidden int) []rune {
		before, after, elided := strings.Cut(term, "...")
		if strings.ContainsFunc(before+after, func(r rune) bool { return !unicode.IsLetter(r) }) {
			g.fail("%q in the product %q must be letters, with one ellipsis at most", term, equation)
		}
		all := []rune(before)
		for ; elided && hidden > 0; hidden-- {
			all = append(all, rune(-hidden))
		}
		return append(all, []rune(after)...)
	}
	var all []rune
	most := 0
	for i, n := range nodes {
		hidden := len(n.Shape) - len(labels(terms[i], 0))
		f := factor{n, labels(terms[i], hidden)}
		if len(f.labels) != len(n.Shape) {
			g.fail("%q in the product %q does not fit shape %v", terms[i], equation, n.Shape)
		}
		factors, all, most = append(factors, f), append(all, f.labels...), max(most, hidden)
	}
	if !explicit { // the ellipsis, and then the letters that stand once, in order
		output = "..."
		for _, label := range slices.Sorted(slices.Values(all)) {
			if label > 0 && len(only(all, []rune{label}, true)) == 1 {
				output += string(label)
			}
		}
	}
	result = labels(output, most)
	if len(only(result, all, false)) > 0 || len(slices.Compact(slices.Sorted(slices.Values(result)))) < len(result) {
		g.fail("the result of the product %q repeats a letter, or has one that no operand has", equation)
	}
	return factors, result
}

// only returns the labels that are among the others, or that are not.
func only(labels, others []rune, among bool) []rune {
	return slices.DeleteFunc(slices.Clone(labels), func(label rune) bool { return slices.Contains(others, label) != among })
}

// tidy drops the axes of length 1, which broadcast, and takes the diagonal of a repeated label.
func (g *Graph) tidy(f factor) factor {
	long := make([]bool, len(f.labels))
	for axis, length := range f.n.Shape {
		long[axis] = length != 1
	}
	b := g.b
	f = factor{b.Reshape(f.n, ir.Pick(f.n.Shape, long)), ir.Pick(f.labels, long)}
	for second, label := range f.labels {
		if first := slices.Index(f.labels, label); first < second {
			others, length := unlisted(len(f.labels), []int{first, second}), f.n.Shape[first]
			moved := b.Transpose(f.n, append(ir.Pick(ir.Axes(len(others)), others), first, second)...)
			square := b.Reshape(moved, ir.Shape(ir.Pick(f.n.Shape, others)).Append(length.Times(length)))
			diagonal := b.Take(square, len(others)-2, b.Mul(b.Iota(length), b.Count(length.Plus(1))))
			return g.tidy(factor{diagonal, append(ir.Pick(f.labels, others), label)})
		}
	}
	return f
}

// sumOut sums over the labels that are not needed.
func (g *Graph) sumOut(f factor, needed []rune) factor {
	kept := only(f.labels, needed, true)
	summed := g.b.ReduceAxes(ir.Sum, f.n, f.axes(only(f.labels, needed, false))...)
	return factor{g.b.Reshape(summed, f.lengths(kept)), kept}
}

func (f factor) axes(labels []rune) (axes []int) {
	for _, label := range labels {
		axes = append(axes, slices.Index(f.labels, label))
	}
	return axes
}

func (f factor) lengths(labels []rune) (shape ir.Shape) {
	for _, axis := range f.axes(labels) {
		shape = append(shape, f.n.Shape[axis])
	}
	return shape
}

func (g *Graph) arrange(f factor, labels []rune) *ir.Node {
	return g.b.Transpose(f.n, f.axes(labels)...)
}

// contract multiplies two factors, and sums over the labels that they share and that are not needed later.
func (g *Graph) contract(x, y factor, later []rune) factor {
	shared := only(x.labels, y.labels, true)
	stack, inner := only(shared, later, true), only(shared, later, false)
	rows, cols := only(x.labels, shared, false), only(y.labels, shared, false)
	// matrices gives a factor as a stack of matrices, transposed if that saves a copy.
	matrices := func(f factor, first, second []rune) (n *ir.Node, transposed bool) {
		n = g.arrange(f, slices.Concat(stack, first, second))
		if other := g.arrange(f, slices.Concat(stack, second, first)); n.Storage().Op == ir.Transpose && other.Storage().Op != ir.Transpose {
			n, first, second, transposed = other, second, first, true
		}
		shape := ir.Shape{f.lengths(first).Size(), f.lengths(second).Size()}
		if len(stack) > 0 {
			shape = shape.Prepend(f.lengths(stack).Size())
		}
		return g.b.Reshape(n, shape), transposed
	}
	left, transLeft := matrices(x, rows, inner)
	right, transRight := matrices(y, inner, cols)
	shape := slices.Concat(x.lengths(stack), x.lengths(rows), y.lengths(cols))
	return factor{g.b.Reshape(g.b.MatMul(left, right, transLeft, transRight), shape), slices.Concat(stack, rows, cols)}
}
