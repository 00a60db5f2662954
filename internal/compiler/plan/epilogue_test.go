package plan

import (
	"strings"
	"testing"

	"github.com/violin/violin/internal/compiler/ir"
)

func TestWhatBecomesAnEpilogue(t *testing.T) {
	type nodes = []*ir.Node
	shapes := []ir.Shape{{-4, 32}, {64, 32}, {64}, {ir.Rows, 4, 64}, {-4, 32}, {1, ir.Rows, 2, 8, 8}, {1, 16, 2, 3, 3}, {16, 1, 1}}
	linear := func(b *ir.Builder, in nodes, x int) *ir.Node {
		return b.Reshape(b.MatMul(in[x], in[1], false, true), in[3].Shape)
	}
	for name, c := range map[string]struct {
		build            func(b *ir.Builder, in nodes) nodes
		steps, epilogues int
	}{
		"a bias, an activation and a residual": {func(b *ir.Builder, in nodes) nodes {
			return nodes{b.Add(in[3], b.Apply(ir.Tanh, b.Add(linear(b, in, 0), in[2])))}
		}, 1, 1},
		"the product itself too": {func(b *ir.Builder, in nodes) nodes {
			return nodes{linear(b, in, 0), b.Apply(ir.Exp, linear(b, in, 0))}
		}, 1, 1},
		"a norm's sums and a bias's gradient": {func(b *ir.Builder, in nodes) nodes {
			y := b.Mul(linear(b, in, 0), in[3])
			return nodes{b.ReduceAxes(ir.Sum, b.Square(y), 2), b.ReduceAxes(ir.Sum, y, 0, 1)}
		}, 1, 1},
		"products that share a matrix": {func(b *ir.Builder, in nodes) nodes {
			return nodes{b.Mul(linear(b, in, 0), linear(b, in, 4))}
		}, 2, 0},
		"a reader of other elements too": {func(b *ir.Builder, in nodes) nodes {
			y := linear(b, in, 0)
			return nodes{b.Sub(y, b.Slice(y, 1, 0, 1, 1))}
		}, 2, 0},
		"a sum that would wait until the end": {func(b *ir.Builder, in nodes) nodes {
			y := b.Apply(ir.Tanh, b.MatMul(in[0], in[1], false, true))
			return nodes{b.ReduceAxes(ir.Sum, y, 0), b.MatMul(b.MatMul(y, in[1], false, false), in[1], false, true)}
		}, 3, 1},
		"a convolution's bias and sums": {func(b *ir.Builder, in nodes) nodes {
			w := ir.Window{Image: [2]int{8, 8}, Size: [2]int{3, 3}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}, Result: [2]int{6, 6}}
			y := b.Add(b.Convolve(ir.Conv, in[5], in[6], w), in[7])
			return nodes{y, b.ReduceAxes(ir.Sum, y, 1, 3, 4)}
		}, 1, 1},
	} {
		b := ir.NewBuilder(ir.Float32)
		var in nodes
		for _, shape := range shapes {
			in = append(in, b.Input("x", shape))
		}
		f, err := b.Func(in, c.build(b, in))
		if err != nil {
			t.Fatal(name, err)
		}
		p, err := Target{Strided: true, ProductEpilogues: true, ConvEpilogues: true}.Build(f, 0)
		if err != nil {
			t.Fatal(name, err)
		}
		if len(p.Steps) != c.steps || strings.Count(p.String(), "then fused") != c.epilogues {
			t.Errorf("%s should take %d steps, with %d epilogues:\n%v", name, c.steps, c.epilogues, p)
		}
	}
}

func TestScaledRowsAreComputedAgainAndNotStored(t *testing.T) {
	b := ir.NewBuilder(ir.Float32)
	in := []*ir.Node{b.Input("x", ir.Shape{ir.Rows, 64}), b.Input("scale", ir.Shape{ir.Rows, 1}), b.Input("w", ir.Shape{64, 64})}
	scaled := b.Mul(in[0], in[1])
	y := b.MatMul(b.Apply(ir.Tanh, scaled), in[2], false, false)
	f, err := b.Func(in, []*ir.Node{b.ReduceAxes(ir.Sum, b.Mul(b.Add(y, in[0]), scaled), 1)})
	if err != nil {
		t.Fatal(err)
	}
	p, err := Target{Strided: true}.Build(f, 0)
	if err != nil {
		t.Fatal(err)
	}
	if stores := p.Steps[0].(*Fused).Stores; len(stores) != 1 {
		t.Errorf("the first step stores %d arrays:\n%v", len(stores), p)
	}
}
