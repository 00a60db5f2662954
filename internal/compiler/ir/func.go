package ir

import (
	"cmp"
	"fmt"
	"slices"
)

// Func is a finished graph. Callers must not modify what its methods return.
type Func struct {
	dtype   DType
	inputs  []*Node
	outputs []*Node
	nodes   []*Node
}

// Func finishes a function of the inputs, or returns the builder's error.
func (b *Builder) Func(inputs, outputs []*Node) (*Func, error) {
	if b.err != nil {
		return nil, b.err
	}
	nodes := b.needed(inputs, outputs)
	if at := slices.IndexFunc(nodes, func(n *Node) bool { return n.Op == Input }); at >= 0 {
		return nil, fmt.Errorf("the outputs depend on %s, which is not among the inputs", nodes[at].Label)
	}
	return &Func{dtype: b.dtype, inputs: slices.Clone(inputs), outputs: slices.Clone(outputs), nodes: nodes}, nil
}

// needed returns the nodes that the outputs follow from, back to the given ones and without them, operands first.
func (b *Builder) needed(given, outputs []*Node) (nodes []*Node) {
	if b.err != nil {
		return nil
	}
	seen := make([]bool, b.count+1)
	for _, in := range given {
		seen[in.ID] = true
	}
	for stack := slices.Clone(outputs); len(stack) > 0; {
		n := stack[len(stack)-1]
		if stack = stack[:len(stack)-1]; !seen[n.ID] {
			seen[n.ID], nodes, stack = true, append(nodes, n), append(stack, n.In...)
		}
	}
	slices.SortFunc(nodes, func(x, y *Node) int { return cmp.Compare(x.ID, y.ID) })
	return nodes
}

// DType returns the element type.
func (f *Func) DType() DType { return f.dtype }

// Inputs returns the inputs in order.
func (f *Func) Inputs() []*Node { return f.inputs }

// Outputs returns the outputs in order.
func (f *Func) Outputs() []*Node { return f.outputs }

// Nodes returns the nodes that the outputs need, inputs aside, operands first.
func (f *Func) Nodes() []*Node { return f.nodes }

// Table holds a value for each node of one function.
type Table[T any] []T

// NewTable returns a table of zero values for the nodes of f.
func NewTable[T any](f *Func) Table[T] {
	last := 0
	for _, n := range f.inputs {
		last = max(last, n.ID)
	}
	if len(f.nodes) > 0 {
		last = max(last, f.nodes[len(f.nodes)-1].ID)
	}
	return make(Table[T], last+1)
}

// Of returns the values of the nodes.
func (t Table[T]) Of(nodes []*Node) []T {
	values := make([]T, len(nodes))
	for i, n := range nodes {
		values[i] = t[n.ID]
	}
	return values
}

// Bind returns a table for f that holds one value for each input.
func Bind[T any](f *Func, values []T) Table[T] {
	t := NewTable[T](f)
	for i, in := range f.inputs {
		t[in.ID] = values[i]
	}
	return t
}

// Uses counts how often each node is an operand or an output.
func (f *Func) Uses() Table[int] {
	uses := NewTable[int](f)
	for _, n := range f.nodes {
		for _, in := range n.In {
			uses[in.ID]++
		}
	}
	for _, out := range f.outputs {
		uses[out.ID]++
	}
	return uses
}

// reach marks the nodes that depend on the marked inputs.
func (f *Func) reach(marked []bool) Table[bool] {
	reached := Bind(f, marked)
	for _, n := range f.nodes {
		reached[n.ID] = slices.ContainsFunc(n.In, func(in *Node) bool { return reached[in.ID] })
	}
	return reached
}

// Walk calls visit on the nodes of f in order, under each node's label, until
// the builder fails.
func (b *Builder) Walk(nodes []*Node, visit func(*Node)) {
	outer := b.Label
	for _, n := range nodes {
		if b.err != nil {
			break
		}
		b.Label = cmp.Or(n.Label, outer)
		visit(n)
	}
	b.Label = outer
}

// Call inlines f on the arguments and returns its outputs.
func (b *Builder) Call(f *Func, args ...*Node) []*Node {
	if !b.accepts(f, args) {
		return b.placeholders(len(f.outputs))
	}
	values := Bind(f, args)
	b.Walk(f.nodes, func(n *Node) { values[n.ID] = b.Like(n, values.Of(n.In)...) })
	return b.checked(values.Of(f.outputs))
}

func (b *Builder) accepts(f *Func, args []*Node) bool {
	switch {
	case f.dtype != b.dtype:
		b.Fail(fmt.Errorf("a %v function cannot take %v values", f.dtype, b.dtype))
	case len(args) != len(f.inputs):
		b.Fail(fmt.Errorf("the function takes %d inputs, not %d", len(f.inputs), len(args)))
	default:
		for i, in := range f.inputs {
			if !in.Shape.Equal(args[i].Shape) {
				b.Fail(fmt.Errorf("input %s has shape %v, but was given %v", in.Label, in.Shape, args[i].Shape))
			}
		}
	}
	return b.err == nil
}

func (b *Builder) placeholders(count int) []*Node {
	return slices.Repeat([]*Node{b.Fail(b.err)}, count)
}

// checked replaces results that an error left unset.
func (b *Builder) checked(results []*Node) []*Node {
	if b.err != nil {
		return b.placeholders(len(results))
	}
	return results
}

// Prune returns the function that has only the listed outputs of f.
func (f *Func) Prune(outputs ...int) (*Func, error) {
	b := NewBuilder(f.dtype)
	inputs := b.InputsLike(f.inputs, "")
	all := b.Call(f, inputs...)
	kept := make([]*Node, len(outputs))
	for i, index := range outputs {
		if index < 0 || index >= len(all) {
			return nil, fmt.Errorf("there is no output %d: the function has %d", index, len(all))
		}
		kept[i] = all[index]
	}
	return b.Func(inputs, kept)
}

// WithInputs returns f with only the listed inputs, in that order. They must include all that it reads.
func (f *Func) WithInputs(inputs ...int) *Func {
	moved := *f
	moved.inputs = make([]*Node, len(inputs))
	for i, at := range inputs {
		moved.inputs[i] = f.inputs[at]
	}
	return &moved
}

// Needed lists the first so many inputs, and those of the rest that f reads or takes a length from.
func (f *Func) Needed(first int) (needed []int) {
	uses, shown := f.Uses(), map[string]bool{}
	kept := func(i int) bool { return i < first || uses[f.inputs[i].ID] > 0 }
	show := func(in *Node) {
		for _, name := range in.Shape.Size().Axes() {
			shown[name] = true
		}
	}
	for i, in := range f.inputs {
		if kept(i) {
			show(in)
		}
	}
	wanted := func(name string) bool {
		return !shown[name] && f.has(func(n *Node) bool {
			return slices.Contains(slices.Concat(n.Shape.Size().Axes(), n.Scan().Count.Axes(), n.Range().Start.Axes()), name)
		})
	}
	for i, in := range f.inputs {
		if kept(i) || slices.ContainsFunc(in.Shape.Size().Axes(), wanted) {
			needed = append(needed, i)
			show(in)
		}
	}
	return needed
}

// Reaches marks the outputs that depend on the marked inputs.
func (f *Func) Reaches(marked []bool) []bool { return f.reach(marked).Of(f.outputs) }

// Marks returns count flags, set at the listed indices.
func Marks(count int, indices ...int) []bool {
	marked := make([]bool, count)
	for _, i := range indices {
		marked[i] = true
	}
	return marked
}

// Pick returns the items that are marked.
func Pick[T any](items []T, marked []bool) []T {
	var picked []T
	for i, item := range items {
		if marked[i] {
			picked = append(picked, item)
		}
	}
	return picked
}

// Spread undoes Pick, with nil at the unmarked places.
func Spread(picked []*Node, marked []bool) []*Node {
	items := make([]*Node, len(marked))
	for i, mark := range marked {
		if mark {
			items[i], picked = picked[0], picked[1:]
		}
	}
	return items
}

// present marks the nodes that are not nil.
func present(nodes []*Node) []bool {
	marked := make([]bool, len(nodes))
	for i, n := range nodes {
		marked[i] = n != nil
	}
	return marked
}

// Materialize replaces each nil by zeros in the shape of its counterpart.
func (b *Builder) Materialize(nodes, like []*Node) []*Node {
	dense := make([]*Node, len(nodes))
	for i, n := range nodes {
		dense[i] = b.OrZero(n, like[i].Shape)
	}
	return dense
}
