package optim

import (
	"fmt"

	"github.com/violin/violin/internal/compiler/ir"
)

// Penalize adds the gradient of decay/2 times the squared weights.
func (u *Update) Penalize(m Move, decay float64) Move {
	if decay != 0 {
		m.Gradient = u.Add(m.Gradient, u.Mul(u.Scale(decay, u.taken), m.Weight))
	}
	return m
}

// SGD returns the weights after a step with Polyak's or Nesterov's momentum, in the
// form of torch.optim.SGD.
func (u *Update) SGD(m Move, momentum float64, nesterov bool) *ir.Node {
	direction := m.Gradient
	if momentum != 0 {
		i := u.variable(m.Weight.Label+" momentum", m.Weight.Shape)
		u.Next[i] = u.Add(u.Mul(u.factor(momentum), u.Old[i]), m.Gradient)
		if direction = u.Next[i]; nesterov {
			direction = u.Add(m.Gradient, u.Scale(momentum, direction))
		}
	}
	return u.project(m, u.Sub(m.Weight, u.Mul(u.Mul(u.taken, m.Rate), direction)))
}

// Adam returns the weights after a step of Adam (Kingma and Ba, 2015). shrink is the
// decoupled weight decay of AdamW (Loshchilov and Hutter, 2019).
func (u *Update) Adam(m Move, betas [2]float64, epsilon, shrink float64) *ir.Node {
	// The step is size * mean / (sqrt(square) + floor), with both bias corrections in the scalars.
	root := u.Apply(ir.Sqrt, u.weight(betas[1]))
	size, floor := u.Div(u.Mul(m.Rate, root), u.weight(betas[0])), u.Scale(epsilon, root)
	size, floor = u.Keep(size, u.Scalar(0)), u.Keep(floor, u.Scalar(1))
	mean := u.moving(m.Weight.Label+" mean", betas[0], m.Gradient)
	square := u.moving(m.Weight.Label+" square", betas[1], u.Square(m.Gradient))
	w := m.Weight
	if shrink != 0 {
		w = u.Mul(u.Shift(1, u.Scale(-shrink, u.Mul(u.taken, m.Rate))), w)
	}
	return u.project(m, u.Sub(w, u.Mul(size, u.Div(mean, u.Add(u.Apply(ir.Sqrt, square), floor)))))
}

// Custom returns the weights after a step of a user's rule, which maps (rate, step, weight,
// gradient, state...) to (weight, state...). A rule of scalars is applied to each element.
func (u *Update) Custom(m Move, rule *ir.Func) *ir.Node {
	const given = 4
	in, out := rule.Inputs(), rule.Outputs()
	if len(in) < given || len(out) != len(in)-given+1 {
		return u.Fail(fmt.Errorf("an update rule maps (rate, step, weight, gradient, state...) to (weight, state...), so it cannot have %d inputs and %d outputs", len(in), len(out)))
	}
	if rule.DType() != u.DType() {
		return u.Fail(fmt.Errorf("the update rule is %v, but the loss is %v", rule.DType(), u.DType()))
	}
	elementwise, size := len(in[2].Shape) == 0, m.Weight.Shape.Size()
	args, first := []*ir.Node{m.Rate, u.Steps(), m.Weight, m.Gradient}, len(u.Old)
	for i, state := range in[given:] {
		shape := state.Shape
		if !shape.Equal(out[1+i].Shape) || shape.Varies() {
			return u.Fail(fmt.Errorf("the update rule's state %s has shape %v, and its new value %v; both need one fixed shape", state.Label, shape, out[1+i].Shape))
		}
		if elementwise {
			shape = append(m.Weight.Shape[:len(m.Weight.Shape):len(m.Weight.Shape)], shape...)
		}
		args = append(args, u.Old[u.variable(m.Weight.Label+" "+state.Label, shape)])
	}
	if !out[0].Shape.Equal(in[2].Shape) {
		return u.Fail(fmt.Errorf("the update rule takes a weight of shape %v, but gives one of shape %v", in[2].Shape, out[0].Shape))
	}
	var results []*ir.Node
	if elementwise {
		for i := 2; i < len(args); i++ {
			args[i] = u.Reshape(args[i], args[i].Shape[len(m.Weight.Shape):].Prepend(size))
		}
		results = u.Map(rule, args, ir.Marks(len(args), ir.Axes(len(args))[2:]...), size)
	} else {
		results = u.Call(rule, args...)
	}
	for i, next := range results[1:] {
		u.Next[first+i] = u.Keep(u.Reshape(next, u.Old[first+i].Shape), u.Old[first+i])
	}
	return u.Keep(m.Project(u.Builder, u.Reshape(results[0], m.Weight.Shape)), m.Weight)
}

// project bounds the new weights. Rounding could move a point that is on the ball
// already, so a skipped step keeps the old one.
func (u *Update) project(m Move, w *ir.Node) *ir.Node {
	if w = m.Project(u.Builder, w); m.Radius != 0 {
		return u.Keep(w, m.Weight)
	}
	return w
}
