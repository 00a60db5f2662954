package cpu

import (
	"math/rand/v2"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

// gatedLoop is a recurrent net with two gates, of its weight, bias and inputs. Its memory reads the state that is being replaced.
func gatedLoop(t *testing.T) *ir.Func {
	const width, steps = 17, 3
	state, gates := ir.Shape{ir.Rows, width}, ir.Shape{ir.Rows, 2 * width}
	b := ir.NewBuilder(ir.Float64)
	h, memory, x := b.Input("h", state), b.Input("memory", state), b.Input("x", gates)
	w, bias := b.Input("w", ir.Shape{2 * width, width}), b.Input("bias", ir.Shape{2 * width})
	z := b.Add(b.Sub(b.MatMul(h, w, false, true), bias), x)
	next := b.Add(b.Mul(b.Apply(ir.Sigmoid, b.Slice(z, 1, 0, 1, width)), memory), b.Mul(h, b.Apply(ir.Sin, b.Slice(z, 1, width, 1, width))))
	body := backendtest.Must(b.Func([]*ir.Node{h, memory, x, w, bias}, []*ir.Node{b.Apply(ir.Tanh, next), next, b.Apply(ir.Tanh, next)}))(t)
	xs, start := b.Input("xs", gates.Prepend(steps)), b.Fill(0.5, state)
	results := b.Loop(&ir.Scan{Body: body, Count: steps, Carries: 2, Sequences: 1}, start, start, xs, w, bias)
	return backendtest.Must(b.Func([]*ir.Node{w, bias, xs}, results[1:]))(t)
}

func TestAGatedCellTakesOneProductAndOnePass(t *testing.T) {
	f := gatedLoop(t)
	for order := range 3 { // the value, a gradient, and a Hessian's product
		for _, level := range kernel.Levels() {
			device := backendtest.Must(New(level, 0))(t)
			p := backendtest.Must(device.Compile(f, 0))(t).String()
			var inLoops string
			for line := range strings.Lines(p) {
				if strings.HasPrefix(line, "      ") {
					inLoops += line
				}
			}
			if order == 0 && strings.Count(inLoops, "fused") != 1 || order < 2 && strings.Count(inLoops, "product") != order+1 {
				t.Errorf("order %d has too many steps in its loops:\n%s", order, p)
			}
			args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 3)
			got := backendtest.Must(backendtest.Must(backend.Open(device, f))(t).Floats(3, args...))(t)
			for i, want := range backendtest.Expected(t, f, 3, args) {
				if !floats.EqualApprox(got[i], want, 1e-10) {
					t.Errorf("order %d at %s: output %d differs from the interpreter's", order, level, i)
				}
			}
		}
		f = backendtest.Must(backendtest.Differentiate(f, order == 0))(t)
	}
}
