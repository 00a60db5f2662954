package curvature

import "github.com/violin/violin/internal/compiler/ir"

// term is one batch's share of a product, in the making.
type term struct {
	*ir.Builder
	inputs   []*ir.Node // the parameters, and then the arrays of a batch
	isParam  []bool     // marks those that a vector covers
	tangents []*ir.Node // the parts of the vector, and nil for the other inputs
}

func newTerm(b *ir.Builder, inputs []*ir.Node, isParam []bool) *term {
	return &term{b, inputs, isParam, ir.Spread(b.InputsLike(ir.Pick(inputs, isParam), "d"), isParam)}
}

// hessian multiplies the vector by the Hessian of f.
func (t *term) hessian(f *ir.Func) []*ir.Node { return t.hvp(f, t.inputs, t.isParam, t.tangents) }

// fisher multiplies it by the weighted sum of gg', over the gradients g of the elements that losses gives.
func (t *term) fisher(losses *ir.Func, weight float64) []*ir.Node {
	return t.sandwich(losses, func(_, slopes []*ir.Node) []*ir.Node { return []*ir.Node{t.Scale(weight, slopes[0])} })
}

// function returns what body makes of inputs like the given ones, or nil after an error.
func (t *term) function(like []*ir.Node, body func(b *ir.Builder, in []*ir.Node) []*ir.Node) *ir.Func {
	if t.Err() != nil {
		return nil
	}
	b := ir.NewBuilder(t.DType())
	in := b.InputsLike(like, "")
	f, err := b.Func(in, body(b, in))
	if err != nil {
		t.Fail(err)
	}
	return f
}

// hvp multiplies the tangents by the Hessian of f in the marked arguments, forward over reverse.
func (t *term) hvp(f *ir.Func, args []*ir.Node, marked []bool, tangents []*ir.Node) []*ir.Node {
	gradient := t.function(args, func(b *ir.Builder, in []*ir.Node) []*ir.Node {
		_, gradients := b.Grad(f, in, marked)
		return gradients
	})
	if gradient == nil {
		return ir.Pick(args, marked)
	}
	gradients, slopes := t.JVP(gradient, args, tangents)
	return t.Materialize(slopes, gradients)
}

// sandwich gives J'MJv, where J is the Jacobian of f in the parameters, and middle multiplies by M.
func (t *term) sandwich(f *ir.Func, middle func(outputs, slopes []*ir.Node) []*ir.Node) []*ir.Node {
	if f == nil {
		return nil
	}
	outputs, slopes := t.JVP(f, t.inputs, t.tangents)
	_, pullback := t.VJP(f, t.inputs, t.isParam)
	return ir.Pick(t.Materialize(pullback(middle(outputs, t.Materialize(slopes, outputs))...), t.inputs), t.isParam)
}
