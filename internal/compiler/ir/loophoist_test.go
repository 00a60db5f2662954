package ir_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
)

const loopSteps = 3

// randomLoop has a state of rows x 3, two sums, a sequence and two matrices. Its body is a random
// mixture of products in every layout, pointwise ops and sums.
func randomLoop(t *testing.T, seed uint64) *ir.Func {
	random := rand.New(rand.NewPCG(seed, 27))
	state, square := ir.Shape{[]ir.Dim{1, 3, ir.Rows}[seed%3], 3}, ir.Shape{3, 3}
	b := ir.NewBuilder(ir.Float64)
	h, matrixSum, vectorSum, x := b.Input("h", state), b.Input("matrix sum", square), b.Input("vector sum", ir.Shape{1, 3}), b.Input("x", state)
	states, matrices := []*ir.Node{h, x}, []*ir.Node{b.Input("u", square), b.Input("w", square)}
	pick := func(pool []*ir.Node) *ir.Node { return pool[random.IntN(len(pool))] }
	flip := func() bool { return random.IntN(2) == 0 }
	inputs := slices.Concat([]*ir.Node{h, matrixSum, vectorSum, x}, matrices)
	matrices = append(matrices, b.Mul(matrices[0], b.Transpose(matrices[1], 1, 0)))
	outer := func() *ir.Node { return b.MatMul(pick(states), pick(states), true, false) }
	for range 7 {
		y := pick(states)
		switch random.IntN(8) {
		case 0, 1:
			y = b.MatMul(y, pick(matrices), false, flip())
		case 2:
			y = b.Reshape(b.MatMul(pick(matrices), b.Reshape(y, ir.Shape{3, state[0]}), flip(), false), state)
		case 3:
			y = b.Add(y, pick(states))
		case 4:
			y = b.Mul(b.Apply(ir.Sin, y), b.ReduceAxes(ir.Sum, pick(states), random.IntN(2)))
		case 5:
			y = b.Concat(1, b.Slice(y, 1, 1, 1, 2), b.Slice(pick(states), 1, 0, 1, 1))
		case 6:
			y = b.Apply(ir.Tanh, b.MatMul(y, outer(), false, flip()))
		case 7:
			y = b.Sub(y, b.Slice(pick(matrices), 0, 1, 1, 1))
		}
		states = append(states, y)
	}
	term := []*ir.Node{
		outer(), b.Add(outer(), outer()), b.Mul(outer(), pick(matrices)), b.Add(outer(), pick(matrices)),
		b.Apply(ir.Tanh, outer()), b.Add(outer(), b.Slice(b.Apply(ir.Cos, outer()), 0, 0, 1, 1)),
	}[random.IntN(6)]
	body := backendtest.Must(b.Func(inputs, []*ir.Node{
		b.Apply(ir.Tanh, b.Add(h, pick(states))), b.Apply([]ir.Op{ir.Add, ir.Sub}[random.IntN(2)], matrixSum, term),
		b.Add(vectorSum, b.ReduceAxes(ir.Sum, pick(states), 0)), states[len(states)-1], pick(states), pick(matrices),
	}))(t)
	b = ir.NewBuilder(ir.Float64)
	in := []*ir.Node{b.Input("u", square), b.Input("w", square), b.Input("xs", state.Prepend(loopSteps)), b.Input("h", state)}
	scan := &ir.Scan{Body: body, Count: loopSteps, Carries: 3, Sequences: 1, Reverse: flip()}
	return backendtest.Must(b.Func(in, b.Loop(scan, in[3], in[0], b.Fill(1, ir.Shape{1, 3}), in[2], in[0], in[1])))(t)
}

func TestLeanLoopsGiveTheSameResults(t *testing.T) {
	for seed := range uint64(90) {
		f, random := randomLoop(t, seed), rand.New(rand.NewPCG(seed, 1))
		for order := range 3 {
			lean := backendtest.Must(f.WithLeanLoops(func(*ir.Node) bool { return random.IntN(2) == 0 }))(t)
			args := backendtest.Arguments(random, f, 2)
			got := backendtest.Expected(t, lean, 2, args)
			for i, want := range backendtest.Expected(t, f, 2, args) {
				if !floats.EqualApprox(got[i], want, 1e-9) {
					t.Fatalf("seed %d, order %d: output %d is %v, not %v\n%v\n%v", seed, order, i, got[i], want, f, lean)
				}
			}
			f = backendtest.Must(backendtest.Differentiate(f, order == 0 || seed%2 == 0))(t)
		}
	}
}

// elman returns the gradient of a recurrent net in its three matrices, with lean loops. The state passes through so many hidden units.
func elman(t *testing.T, steps, hidden ir.Dim) *ir.Func {
	state := ir.Shape{ir.Rows, 4}
	b := ir.NewBuilder(ir.Float64)
	weights := func() []*ir.Node {
		return []*ir.Node{b.Input("of input", ir.Shape{4, 4}), b.Input("of state", ir.Shape{4, hidden}), b.Input("readout", ir.Shape{4, 2})}
	}
	h, x, w := b.Input("h", state), b.Input("x", state), weights()
	units := b.Reshape(b.Apply(ir.Tanh, b.MatMul(h, w[1], false, false)), ir.Shape{ir.Rows, hidden / 4, 4})
	next := b.Add(b.Reshape(b.ReduceAxes(ir.Sum, units, 1), state), b.Apply(ir.Sin, b.MatMul(x, w[0], false, true)))
	body := backendtest.Must(b.Func(append([]*ir.Node{h, x}, w...), []*ir.Node{next, b.Square(b.MatMul(next, w[2], false, false))}))(t)
	b = ir.NewBuilder(ir.Float64)
	in := append(weights(), b.Input("xs", state.Prepend(steps)))
	scan := &ir.Scan{Body: body, Count: steps, Carries: 1, Sequences: 1}
	loss := backendtest.Must(b.Func(in, []*ir.Node{b.Total(b.Loop(scan, b.Apply(ir.Cos, b.Reshape(b.Slice(in[3], 0, 0, 1, 1), state)), in[3], in[0], in[1], in[2])[1])}))(t)
	b = ir.NewBuilder(ir.Float64)
	in = b.InputsLike(in, "")
	value, gradients := b.Grad(loss, in, ir.Marks(len(in), 0, 1, 2))
	return backendtest.Must(backendtest.Must(b.Func(in, append(value, gradients...)))(t).WithLeanLoops(nil))(t)
}

// productsInLoops counts them, and gives the most elements that a row has in one step of any stack.
func productsInLoops(f *ir.Func) (products, widest int) {
	for _, n := range f.Nodes() {
		if n.Op != ir.Loop {
			continue
		}
		s := n.Scan()
		for _, inner := range s.Body.Nodes() {
			if inner.Op == ir.MatMul {
				products++
			}
		}
		for _, stacked := range s.Body.Outputs()[s.Carries:] {
			widest = max(widest, stacked.Shape.Size().At(1))
		}
	}
	return products, widest
}

func TestWhatStaysInALoop(t *testing.T) {
	// Only the product of the state, and its transpose, go step by step.
	if products, widest := productsInLoops(elman(t, 50, 8)); products > 2 || widest != 8 {
		t.Errorf("a recurrent net has %d products in its loops, and stacks %d elements a row", products, widest)
	}
	if _, widest := productsInLoops(elman(t, 50, 400)); widest > 4 {
		t.Errorf("a step that is far wider than its carry stacks %d elements a row", widest)
	}
	// Three products forward, and the same again with their five transposes on the way back.
	if products, _ := productsInLoops(elman(t, 1, 8)); products != 11 {
		t.Errorf("a checkpoint has %d products", products)
	}
}

func TestALoopThatStacksNothingGainsNoStack(t *testing.T) {
	b := ir.NewBuilder(ir.Float64)
	in := []*ir.Node{b.Input("x", ir.Shape{4, 1}), b.Input("moments", ir.Shape{4, 4})}
	body := backendtest.Must(b.Func(in, []*ir.Node{b.Apply(ir.Cos, in[0]), b.Add(in[1], b.MatMul(in[0], in[0], false, true))}))(t)
	f := backendtest.Must(b.Func(in, b.Loop(&ir.Scan{Body: body, Count: 1 << 20, Carries: 2}, in...)))(t)
	if products, widest := productsInLoops(backendtest.Must(f.WithLeanLoops(nil))(t)); products != 1 || widest != 0 {
		t.Errorf("it has %d products, and stacks %d elements a step", products, widest)
	}
}

func TestStoredResidualsKeepDerivativesRight(t *testing.T) {
	for seed := range uint64(20) {
		checkModes(t, randomLoop(t, seed), seed)
	}
}
