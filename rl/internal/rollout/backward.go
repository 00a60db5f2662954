package rollout

import (
	"math"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// The engine's own reverse pass computes each step again, to save memory. That of a
// rollout reads the costly values back instead, which is about twice as fast.

// isCheap reports whether a value is better computed again than stored.
func isCheap(n *ir.Node) bool {
	transcendental := n.Op == ir.Pow || n.Op == ir.Atan2 || n.Op >= ir.Exp && n.Op <= ir.NormalCDF
	return !n.Shape.Varies() || !transcendental && n.Op != ir.MatMul
}

// economize returns f with an input in place of each stored node, after its own
// inputs. It takes the slope of tanh as 1 - tanh^2, from the value that is at hand.
// That is exact to rounding in absolute terms, which is what a sum over steps needs.
func economize(f *ir.Func, stored []*ir.Node) (*ir.Func, error) {
	b := ir.NewBuilder(f.DType())
	inputs, loaded := b.InputsLike(f.Inputs(), ""), b.InputsLike(stored, "stored ")
	values := ir.Bind(f, inputs)
	b.Walk(f.Nodes(), func(n *ir.Node) {
		switch in := values.Of(n.In); {
		case slices.Contains(stored, n):
			values[n.ID] = loaded[slices.Index(stored, n)]
		case n.Op == ir.Sech2:
			tanh := b.Apply(ir.Tanh, in[0])
			if i := slices.IndexFunc(stored, func(s *ir.Node) bool { return s.Op == ir.Tanh && s.In[0] == n.In[0] }); i >= 0 {
				tanh = loaded[i]
			}
			values[n.ID] = b.Sub(b.Scalar(1), b.Square(tanh))
		case n.Op == ir.Loop:
			loop, scan := *n, *n.Scan()
			var err error
			if scan.Body, err = economize(scan.Body, nil); err != nil {
				b.Fail(err)
				return
			}
			loop.Attributes = scan
			values[n.ID] = b.Like(&loop, in...)
		default:
			values[n.ID] = b.Like(n, in...)
		}
	})
	return b.Func(append(inputs, loaded...), values.Of(f.Outputs()))
}

// Ascent gives the mean return and its gradient, except that on the way back each
// rollout's sensitivity to its state is held to a norm of limit. A few rollouts that
// pass near an unstable point would otherwise drown all the others.
func (s System) Ascent(limit float64) (*ir.Func, error) {
	g, err := s.graph()
	if err != nil {
		return nil, err
	}
	body, err := g.stepBack(limit)
	if err != nil {
		return nil, err
	}
	zeros := g.Materialize(make([]*ir.Node, len(body.Outputs())), body.Outputs())
	sequences := slices.Concat(g.history, []*ir.Node{g.noise}, g.costly)
	whole := &ir.Scan{Body: body, Count: ir.Dim(s.Horizon), Carries: len(zeros), Sequences: len(sequences), Reverse: true}
	scan, operands, results, err := whole.Trim(ir.Marks(len(zeros), ir.Axes(len(zeros))[s.carries():]...))
	if err != nil {
		return nil, err
	}
	parts := ir.Spread(g.Loop(scan, ir.Pick(slices.Concat(zeros, sequences, g.policy, g.world), operands)...), results)[s.carries():]
	for i, part := range parts {
		parts[i] = g.Reshape(part, ir.Shape{part.Shape.Size()})
	}
	return g.Func(g.inputs, []*ir.Node{g.average(g.returns), g.Div(g.Concat(0, parts...), g.Count(ir.Rows))})
}

// stepBack is the body of the reverse loop. It carries the cotangents of the step's
// carries, and the sums of those of the policy's parameters. Then it takes what the
// step took, with the step's costly values after the noise.
func (g *graph) stepBack(limit float64) (*ir.Func, error) {
	b, count := ir.NewBuilder(g.DType()), g.carries()
	in := b.InputsLike(g.step.Inputs(), "")
	bars, sums := b.InputsLike(in[:count], "bar "), b.InputsLike(g.policy, "sum ")
	wrt := ir.Marks(len(in), ir.Axes(count+1+len(sums))...)
	wrt[count] = false
	outputs, pullback := b.VJP(g.step, in, wrt)
	cotangents := slices.Concat(bars, make([]*ir.Node, len(outputs)-count))
	cotangents[totalCarry] = b.Fill(1, ir.Shape{ir.Rows})
	pulled := b.Materialize(pullback(cotangents...), in)
	if !math.IsInf(limit, 1) {
		norm := b.Apply(ir.Sqrt, b.ReduceAxes(ir.Sum, b.Square(pulled[stateCarry]), 0))
		pulled[stateCarry] = b.Mul(pulled[stateCarry], b.Div(b.Scalar(limit), b.Apply(ir.Max, norm, b.Scalar(limit))))
	}
	next := slices.Clone(pulled[:count])
	for i, sum := range sums {
		next = append(next, b.Add(sum, pulled[count+1+i]))
	}
	f, err := b.Func(slices.Concat(bars, sums, in), next)
	if err == nil {
		f, err = economize(f, outputs[2*count:])
	}
	if err != nil {
		return nil, err
	}
	b = ir.NewBuilder(g.DType())
	in = b.InputsLike(f.Inputs(), "")
	fixed, stored := len(next)+count+1, len(in)-len(g.costly)
	return b.Func(slices.Concat(in[:fixed], in[stored:], in[fixed:stored]), b.Call(f, in...))
}
