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

func TestFusedStepsStoreIntoAConcatenation(t *testing.T) {
	type nodes = []*ir.Node
	const n = 67
	for name, c := range map[string]struct {
		build  func(b *ir.Builder, x, w *ir.Node) nodes
		copies int
	}{
		"columns": {func(b *ir.Builder, x, _ *ir.Node) nodes {
			return nodes{b.Concat(1, b.Apply(ir.Sin, x), b.Square(x))}
		}, 0},
		"a middle axis": {func(b *ir.Builder, x, _ *ir.Node) nodes {
			x = b.Reshape(x, ir.Shape{ir.Rows, 1, n})
			return nodes{b.Concat(1, b.Apply(ir.Sin, x), b.Square(x))}
		}, 0},
		"the gradient of a split": {func(b *ir.Builder, x, _ *ir.Node) nodes {
			pad := func(part *ir.Node, start int) *ir.Node { return b.Pad(part, 1, start, 1, 2*n) }
			return nodes{b.Add(b.Add(pad(b.Square(x), n), pad(b.Apply(ir.Sin, x), 0)), pad(x, n))}
		}, 0},
		"pads that overlap": {func(b *ir.Builder, x, _ *ir.Node) nodes {
			return nodes{b.Add(b.Pad(b.Square(x), 1, 0, 1, n+1), b.Pad(b.Apply(ir.Sin, x), 1, 1, 1, n+1))}
		}, 2},
		"an epilogue, beside an input": {func(b *ir.Builder, x, w *ir.Node) nodes {
			return nodes{b.Concat(1, x, b.Apply(ir.Tanh, b.MatMul(x, w, false, false)))}
		}, 1},
		"a part that is wanted too": {func(b *ir.Builder, x, _ *ir.Node) nodes {
			return nodes{b.Concat(1, b.Apply(ir.Sin, x), b.Square(x)), b.Square(x)}
		}, 1},
	} {
		b := ir.NewBuilder(ir.Float64)
		x, w := b.Input("x", ir.Shape{ir.Rows, n}), b.Input("w", ir.Shape{n, n})
		f := backendtest.Must(b.Func(nodes{x, w}, c.build(b, x, w)))(t)
		for _, level := range kernel.Levels() {
			device := backendtest.Must(New(level, 0))(t)
			if p := backendtest.Must(device.Compile(f, 0))(t).String(); strings.Count(p, "copy") != c.copies {
				t.Errorf("%s should take %d copies:\n%s", name, c.copies, p)
			}
			session := backendtest.Must(backend.Open(device, f))(t)
			for _, rows := range []int{1, 5} {
				args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, rows)
				got := backendtest.Must(session.Floats(rows, args...))(t)
				for i, want := range backendtest.Expected(t, f, rows, args) {
					if !floats.EqualApprox(got[i], want, 1e-12) {
						t.Errorf("%s, with %d rows at %s: got %v, want %v", name, rows, level, got[i], want)
					}
				}
			}
		}
	}
}
