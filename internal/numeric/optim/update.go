// Package optim writes the update rules of gradient descent in the IR. A loss, its
// gradient and the update are then one function, which the compiler fuses as any other.
package optim

import (
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
)

// Update builds one step's new state from the old.
type Update struct {
	*ir.Builder
	// Old holds an input for each variable of the state, and Next its new value.
	// All but the parameters start at zero.
	Old, Next []*ir.Node
	shared    map[string]int
	taken     *ir.Node // 1, or 0 in a step that must change nothing
}

// NewUpdate starts a state that holds the parameters, unchanged so far.
func NewUpdate(b *ir.Builder, params []*ir.Node) *Update {
	return &Update{Builder: b, Old: slices.Clone(params), Next: slices.Clone(params), shared: map[string]int{}, taken: b.Scalar(1)}
}

// Move is what a rule knows of one parameter in one step. In a step that is skipped,
// the gradient is 0.
type Move struct {
	Weight, Gradient, Rate *ir.Node
	Bounds
}

// variable adds to the state, and returns the index.
func (u *Update) variable(name string, shape ir.Shape) int {
	in := u.Input(name, shape)
	u.Old, u.Next = append(u.Old, in), append(u.Next, in)
	return len(u.Old) - 1
}

// scalar returns the index of the one scalar variable with this name.
func (u *Update) scalar(name string) int {
	if _, found := u.shared[name]; !found {
		u.shared[name] = u.variable(name, nil)
	}
	return u.shared[name]
}

// blend makes variable i a moving average of x, and returns its new value. In a step
// that is skipped, x must be 0.
func (u *Update) blend(i int, memory float64, x *ir.Node) *ir.Node {
	u.Next[i] = u.Add(u.Mul(u.factor(memory), u.Old[i]), u.Scale(1-memory, x))
	return u.Next[i]
}

// moving adds a moving average of x to the state, and returns its new value.
func (u *Update) moving(name string, memory float64, x *ir.Node) *ir.Node {
	return u.blend(u.variable(name, x.Shape), memory, x)
}

// weight returns 1 - memory^t, which corrects the bias of a moving average. It is
// the moving average of 1.
func (u *Update) weight(memory float64) *ir.Node {
	return u.blend(u.scalar(fmt.Sprint("weight of memory ", memory)), memory, u.taken)
}

// Phase returns the number of earlier steps, modulo the period.
func (u *Update) Phase(period int) *ir.Node {
	i := u.scalar(fmt.Sprint("steps modulo ", period))
	next := u.Shift(1, u.Old[i])
	u.Next[i] = u.Keep(u.Mul(next, u.Apply(ir.Less, next, u.Scalar(float64(period)))), u.Old[i])
	return u.Old[i]
}

// ExactSteps is as far as float32 can count.
const ExactSteps = 1 << 24

// Steps returns the number of earlier steps. It is kept as two digits, so that it goes
// on growing where adding 1 would round to nothing.
func (u *Update) Steps() *ir.Node {
	low, i := u.Phase(ExactSteps), u.scalar("whole periods")
	u.Next[i] = u.Keep(u.Add(u.Old[i], u.Apply(ir.Equal, low, u.Scalar(ExactSteps-1))), u.Old[i])
	return u.Add(u.Scale(ExactSteps, u.Old[i]), low)
}

// Clamp returns x, limited to the range from -limit to limit.
func Clamp(b *ir.Builder, x, limit *ir.Node) *ir.Node {
	return b.Apply(ir.Max, b.Apply(ir.Min, x, limit), b.Neg(limit))
}

// ClipNorm scales the gradients down together, so that their joint norm is at most
// the limit, as PyTorch's clip_grad_norm_ does. It returns a scalar that is finite if they all were.
func ClipNorm(b *ir.Builder, gradients []*ir.Node, limit float64) *ir.Node {
	const guard = 1e-6 // PyTorch's, against a norm of 0
	// Where the squares overflow, a second sum from the same pass stands in: that of the
	// elements times shrink. It raises the small ones, which count for nothing beside
	// the others, to least, since subnormal squares are slow.
	const least = 1 << 20
	shrink := 1 / (SquareLimit(b.DType()) * (1 << 16))
	total, shrunk := b.Scalar(0), b.Scalar(0)
	for _, g := range gradients {
		total = b.Add(total, b.Total(b.Square(g)))
		shrunk = b.Add(shrunk, b.Total(b.Square(b.Scale(shrink, b.Apply(ir.Max, b.Apply(ir.Abs, g), b.Scalar(least))))))
	}
	fits := b.Apply(ir.Less, total, b.Scalar(math.Inf(1)))
	unit, norm := b.Apply(ir.Select, fits, b.Scalar(1), b.Scalar(shrink)), b.Apply(ir.Sqrt, b.Apply(ir.Select, fits, total, shrunk))
	factor := b.Apply(ir.Min, b.Div(b.Scalar(1), unit), b.Div(b.Scalar(limit), b.Add(b.Scale(guard, unit), norm)))
	for i, g := range gradients {
		gradients[i] = b.Mul(factor, b.Mul(unit, g))
	}
	return norm
}
