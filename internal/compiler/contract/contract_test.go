package contract_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/violin/violin/internal/compiler/contract"
	"github.com/violin/violin/internal/compiler/interp"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/numtest"
)

// graph is a function in the making.
type graph struct {
	*ir.Builder
	inputs []*ir.Node
}

func (g *graph) in(shape ...ir.Dim) *ir.Node {
	g.inputs = append(g.inputs, g.Input("x", shape))
	return g.inputs[len(g.inputs)-1]
}

func (g *graph) as(x *ir.Node, shape ...ir.Dim) *ir.Node { return g.Reshape(x, shape) }

func (g *graph) sum(x *ir.Node, axes ...int) *ir.Node { return g.ReduceAxes(ir.Sum, x, axes...) }

// outers returns a dense layer's gradient for each row, which is a sum over its tokens.
func (g *graph) outers(rows, tokens, m, n ir.Dim) *ir.Node {
	return g.MatMul(g.in(rows, tokens, m), g.in(rows, tokens, n), true, false)
}

// flat returns the gradients of two layers and a bias as one vector for each row.
func (g *graph) flat(rows ir.Dim) *ir.Node {
	return g.Concat(1, g.as(g.outers(rows, 1, 32, 24), rows, 32*24), g.in(rows, 32), g.as(g.outers(rows, 1, 20, 32), rows, 20*32))
}

func (g *graph) clipped(x *ir.Node) []*ir.Node {
	norms := g.Apply(ir.Sqrt, g.sum(g.Square(x), ir.Axes(len(x.Shape))[1:]...))
	return []*ir.Node{norms, g.sum(g.Div(x, g.Apply(ir.Max, norms, g.Scalar(1))), 0)}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func build(dtype ir.DType, body func(g *graph) []*ir.Node) *ir.Func {
	g := &graph{Builder: ir.NewBuilder(dtype)}
	outputs := body(g)
	return must(g.Func(g.inputs, outputs))
}

func one(x *ir.Node) []*ir.Node { return []*ir.Node{x} }

const testRows = 24

func largest(f *ir.Func) (size int) {
	for _, n := range f.Nodes() {
		if size = max(size, n.Shape.Size().At(testRows)); n.Op == ir.Loop {
			size = max(size, largest(n.Scan().Body))
		}
	}
	return size
}

// agree holds the reordered function to the written one, on random inputs.
func agree(t *testing.T, written, reordered *ir.Func, random *rand.Rand) {
	t.Helper()
	if reordered.Symbolic() {
		t.Fatalf("no plan can take\n%v", reordered)
	}
	written, reordered = must(written.Specialize(testRows, ir.Float64)), must(reordered.Specialize(testRows, ir.Float64))
	args := make([][]float64, len(written.Inputs()))
	for i, in := range written.Inputs() {
		for range in.Shape.Size() {
			args[i] = append(args[i], random.NormFloat64())
		}
	}
	got := must(interp.Run(reordered, args, nil))
	for i, want := range must(interp.Run(written, args, nil)) {
		scale := max(slices.Max(want), -slices.Min(want), 1)
		for j := range want {
			if numtest.Far(got[i][j], want[j], 1e-10*scale) {
				t.Fatalf("element %d of output %d is %v, not %v, when\n%v\nbecomes\n%v", j, i, got[i][j], want[j], written, reordered)
			}
		}
	}
}

func TestOuterProductsAreNotStored(t *testing.T) {
	const n, rows = testRows, ir.Rows
	for name, body := range map[string]func(g *graph) []*ir.Node{
		"ghost norms":          func(g *graph) []*ir.Node { return g.clipped(g.outers(rows, 1, 32, 24)) },
		"of a multiply":        func(g *graph) []*ir.Node { return g.clipped(g.Mul(g.in(rows, 32, 1), g.in(rows, 1, 24))) },
		"transposed":           func(g *graph) []*ir.Node { return g.clipped(g.Transpose(g.outers(rows, 1, 32, 24), 0, 2, 1)) },
		"of one long vector":   func(g *graph) []*ir.Node { return g.clipped(g.flat(rows)) },
		"of nested vectors":    func(g *graph) []*ir.Node { return g.clipped(g.Concat(1, g.flat(rows), g.flat(rows))) },
		"kernel as a product":  func(g *graph) []*ir.Node { j := g.flat(n); return one(g.MatMul(j, j, false, true)) },
		"kernel of two sets":   func(g *graph) []*ir.Node { return one(g.MatMul(g.flat(rows), g.flat(n), false, true)) },
		"Jacobian times":       func(g *graph) []*ir.Node { return one(g.MatMul(g.flat(rows), g.in(1440, 1), false, false)) },
		"times Jacobian":       func(g *graph) []*ir.Node { return one(g.MatMul(g.in(1, rows), g.flat(rows), false, false)) },
		"a product by its sum": func(g *graph) []*ir.Node { return one(g.sum(g.Mul(g.in(rows, 1, 40), g.in(1, 32, 40)), 2)) },
		"second moments":       func(g *graph) []*ir.Node { return one(g.sum(g.Square(g.outers(rows, 1, 32, 24)), 0)) },
		"low rank": func(g *graph) []*ir.Node {
			return one(g.MatMul(g.MatMul(g.in(200, 2), g.in(2, 200), false, false), g.in(200, 3), false, false))
		},
		"a difference of products": func(g *graph) []*ir.Node {
			return one(g.sum(g.Sub(g.outers(rows, 1, 48, 48), g.outers(rows, 1, 48, 48)), 0))
		},
		"masked rows": func(g *graph) []*ir.Node {
			return g.clipped(g.Where(g.Apply(ir.Floor, g.in(rows, 32, 1)), g.outers(rows, 1, 32, 24), g.Scalar(0)))
		},
		"masked columns": func(g *graph) []*ir.Node {
			return g.clipped(g.Where(g.Apply(ir.Floor, g.in(rows, 1, 24)), g.outers(rows, 1, 32, 24), g.Scalar(0)))
		},
		"a factor that is a sum": func(g *graph) []*ir.Node {
			low := g.MatMul(g.in(rows, 2), g.in(2, 32), false, false)
			return g.clipped(g.Mul(g.as(low, rows, 32, 1), g.in(rows, 1, 24)))
		},
		"kernel as a sum": func(g *graph) []*ir.Node {
			j := g.outers(n, 1, 32, 24)
			return one(g.sum(g.Mul(g.as(j, n, 1, 32, 24), g.as(j, 1, n, 32, 24)), 2, 3))
		},
		"kernel of three outputs": func(g *graph) []*ir.Node {
			j := g.as(g.outers(8, 1, 3*32, 64), 8*3, 32*64)
			return one(g.MatMul(j, j, false, true))
		},
	} {
		t.Run(name, func(t *testing.T) {
			written := build(ir.Float64, body)
			reordered := must(contract.Reorder(written))
			if 5*largest(reordered) > largest(written) {
				t.Errorf("it holds %d elements, beside %d as written:\n%v", largest(reordered), largest(written), reordered)
			}
			agree(t, written, reordered, rand.New(rand.NewPCG(1, 2)))
		})
	}
}

func TestStacksAreNotStored(t *testing.T) {
	const rows = ir.Rows
	window := must(ir.Window{Image: [2]int{2, 2}, Size: [2]int{2, 2}, Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}}.Fit([2]int{1, 0}))
	filters := func(g *graph, groups ir.Dim) *ir.Node {
		return g.as(g.Convolve(ir.ConvFilter, g.in(groups*rows, 1, 6, 2, 2), g.in(groups*rows, 1, 192, 2, 1), window), rows, groups*192*6*4)
	}
	for name, body := range map[string]func(g *graph) *ir.Node{
		"tokens":      func(g *graph) *ir.Node { return g.outers(rows, 3, 192, 24) },
		"tokens last": func(g *graph) *ir.Node { return g.MatMul(g.in(rows, 192, 3), g.in(rows, 24, 3), false, true) },
		"in a long vector": func(g *graph) *ir.Node {
			return g.Concat(1, g.as(g.outers(rows, 3, 192, 24), rows, 192*24), g.flat(rows))
		},
		"filters":           func(g *graph) *ir.Node { return filters(g, 1) },
		"filters in groups": func(g *graph) *ir.Node { return filters(g, 2) },
		"an embedding": func(g *graph) *ir.Node {
			return g.Scatter(g.in(rows, 6, 8), g.Apply(ir.Floor, g.Apply(ir.Abs, g.Scale(2, g.in(rows, 6)))), 200)
		},
	} {
		t.Run(name, func(t *testing.T) {
			written := build(ir.Float64, func(g *graph) []*ir.Node { return g.clipped(body(g)) })
			reordered := must(contract.Reorder(written))
			if 5*largest(reordered) > largest(written) {
				t.Errorf("it holds %d elements, beside %d as written:\n%v", largest(reordered), largest(written), reordered)
			}
			agree(t, written, reordered, rand.New(rand.NewPCG(1, 2)))
		})
	}
}

func TestALongVectorThatIsCutAgainIsNeverJoined(t *testing.T) {
	written := build(ir.Float64, func(g *graph) []*ir.Node {
		return one(g.Slice(g.as(g.clipped(g.flat(ir.Rows))[1], 1440), 0, 0, 1, 32*24))
	})
	reordered := must(contract.Reorder(written))
	if reordered.Has(ir.Concat, ir.Slice) {
		t.Errorf("it is copied:\n%v", reordered)
	}
	agree(t, written, reordered, rand.New(rand.NewPCG(1, 2)))
}

func TestChainOfProducts(t *testing.T) {
	written := build(ir.Float64, func(g *graph) []*ir.Node {
		return one(g.MatMul(g.MatMul(g.in(64, 64), g.in(64, 64), false, true), g.in(64, 1), false, false))
	})
	reordered := must(contract.Reorder(written))
	if slices.ContainsFunc(reordered.Nodes(), func(n *ir.Node) bool { return n.Op == ir.MatMul && n.Shape.Size() > 64 }) {
		t.Errorf("two matrices are multiplied:\n%v", reordered)
	}
	agree(t, written, reordered, rand.New(rand.NewPCG(1, 2)))
}

func TestLeavesAlone(t *testing.T) {
	const rows = ir.Rows
	for name, body := range map[string]func(g *graph) []*ir.Node{
		"squared distances": func(g *graph) []*ir.Node {
			return one(g.sum(g.Square(g.Sub(g.in(rows, 1, 64), g.in(1, 64, 64))), 2))
		},
		"weighted differences": func(g *graph) []*ir.Node {
			return one(g.sum(g.Mul(g.Sub(g.in(rows, 1, 64), g.in(1, 64, 64)), g.in(64)), 2))
		},
		"the square of a difference of products": func(g *graph) []*ir.Node {
			return one(g.sum(g.Square(g.Sub(g.outers(rows, 1, 64, 64), g.outers(rows, 1, 64, 64))), 1, 2))
		},
		"the square of a sum over tokens": func(g *graph) []*ir.Node { return one(g.sum(g.Square(g.outers(1, 2, 512, 512)), 1, 2)) },
		"two layers, which one row would pay for": func(g *graph) []*ir.Node {
			return one(g.MatMul(g.MatMul(g.in(rows, 16), g.in(16, 4096), false, false), g.in(4096, 16), false, false))
		},
		"a result that is wanted too": func(g *graph) []*ir.Node {
			p := g.MatMul(g.in(256, 32), g.in(32, 256), false, false)
			return []*ir.Node{p, g.sum(g.Mul(p, g.in(256, 256)), 1)}
		},
		"a small one": func(g *graph) []*ir.Node { return g.clipped(g.outers(4, 1, 8, 8)) },
	} {
		if written := build(ir.Float32, body); must(contract.Reorder(written)) != written {
			t.Errorf("%s became\n%v", name, must(contract.Reorder(written)))
		}
	}
}

// randomProduct multiplies arrays that each have some of the axes, among views that merge, split and move those.
func randomProduct(g *graph, random *rand.Rand, shape ir.Shape, depth int) *ir.Node {
	if depth == 0 {
		some := ir.Ones(len(shape))
		for range 2 {
			axis := random.IntN(len(shape))
			some[axis] = shape[axis]
		}
		return g.Broadcast(g.in(some...), shape)
	}
	next := func(shape ir.Shape) *ir.Node { return randomProduct(g, random, shape, random.IntN(depth)) }
	switch random.IntN(9) {
	case 0:
		perm, moved := random.Perm(len(shape)), slices.Clone(shape)
		for i, axis := range perm {
			moved[axis] = shape[i]
		}
		return g.Transpose(randomProduct(g, random, moved, depth), perm...)
	case 1:
		other := slices.Clone(shape)
		random.Shuffle(len(other), func(i, j int) { other[i], other[j] = other[j], other[i] })
		return g.Reshape(randomProduct(g, random, other, depth), shape)
	case 2:
		return g.Sub(randomProduct(g, random, shape, 1), next(shape))
	case 3:
		return g.Div(next(shape), g.Shift(1, g.Square(randomProduct(g, random, shape, 0))))
	case 4:
		return g.Scale(-3, g.Square(next(shape)))
	case 5:
		k := ir.Dim(1 + random.IntN(2))
		return g.Reshape(g.MatMul(g.in(shape[0], k, shape[1]), g.in(shape[0], shape[2:].Size(), k), true, true), shape)
	case 6:
		if axis := random.IntN(len(shape)); shape[axis] > 2 {
			return g.Concat(axis, next(shape.With(axis, 2)), next(shape.With(axis, shape[axis]-2)))
		}
	}
	return g.Mul(next(shape), next(shape))
}

func TestRandomContractions(t *testing.T) {
	const cases = 100
	random, changed := rand.New(rand.NewPCG(3, 4)), 0
	for range cases {
		shape := ir.Shape{[]ir.Dim{ir.Rows, 24}[random.IntN(2)], 12, 8, 6}
		written := build(ir.Float64, func(g *graph) []*ir.Node {
			x := randomProduct(g, random, shape, 3)
			if random.IntN(3) > 0 {
				return one(g.sum(x, random.Perm(4)[:1+random.IntN(3)]...))
			}
			return one(g.MatMul(g.Reshape(x, ir.Shape{shape[0] * 12, 48}), g.in(shape[0]*12, ir.Dim(1+random.IntN(3))), true, false))
		})
		if reordered := must(contract.Reorder(written)); reordered != written {
			changed++
			agree(t, written, reordered, random)
		}
	}
	if changed < cases/5 {
		t.Errorf("only %d of %d cases were reordered", changed, cases)
	}
}

func TestNaNStaysInItsRow(t *testing.T) {
	f := must(contract.Reorder(build(ir.Float64, func(g *graph) []*ir.Node { return g.clipped(g.outers(4, 1, 64, 128))[:1] })))
	args := [][]float64{slices.Repeat([]float64{1}, 4*64), slices.Repeat([]float64{2}, 4*128)}
	args[0][64] = math.NaN()
	for row, norm := range must(interp.Run(f, args, nil))[0] {
		if math.IsNaN(norm) != (row == 1) || row != 1 && numtest.Far(norm, math.Sqrt(64*128*4), 1e-9) {
			t.Errorf("row %d has the norm %v", row, norm)
		}
	}
}

func TestAMaskKeepsNaNOut(t *testing.T) {
	f := must(contract.Reorder(build(ir.Float64, func(g *graph) []*ir.Node {
		return g.clipped(g.Where(g.in(2, 1, 1), g.outers(2, 1, 128, 128), g.Scalar(0)))
	})))
	halves := slices.Concat(slices.Repeat([]float64{1}, 128), slices.Repeat([]float64{math.NaN()}, 128))
	got := must(interp.Run(f, [][]float64{{1, 0}, halves, halves}, nil))
	if !slices.Equal(got[0], []float64{128, 0}) || !slices.Equal(got[1], slices.Repeat([]float64{1.0 / 128}, 128*128)) {
		t.Errorf("the norms are %v, and the sum begins with %v", got[0], got[1][0])
	}
}

// Two tokens whose gradients nearly cancel leave a norm that Gram matrices would round away.
func TestCancellingTokensKeepTheirDigits(t *testing.T) {
	const rows, width, gap = 2, 384, 0x1p-12
	f := must(contract.Reorder(build(ir.Float32, func(g *graph) []*ir.Node { return g.clipped(g.outers(rows, 2, width, width))[:1] })))
	left := slices.Repeat(slices.Concat(slices.Repeat([]float64{1 + gap}, width), slices.Repeat([]float64{-1}, width)), rows)
	for _, norm := range must(interp.Run(f, [][]float64{left, slices.Repeat([]float64{1}, len(left))}, nil))[0] {
		if numtest.Far(norm, gap*width, 1e-6) {
			t.Errorf("the norm is %v, not %v", norm, gap*width)
		}
	}
}
