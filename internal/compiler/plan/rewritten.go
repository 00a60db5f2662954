package plan

import "github.com/violin/violin/internal/compiler/ir"

// rewritten returns f with each node replaced by what a rule makes of it and of its new operands.
func rewritten(f *ir.Func, rule func(b *ir.Builder, n *ir.Node, in []*ir.Node) *ir.Node) (*ir.Func, error) {
	b := ir.NewBuilder(f.DType())
	inputs := b.InputsLike(f.Inputs(), "")
	values := ir.Bind(f, inputs)
	b.Walk(f.Nodes(), func(n *ir.Node) { values[n.ID] = rule(b, n, values.Of(n.In)) })
	return b.Func(inputs, values.Of(f.Outputs()))
}
