package cpu

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
)

// normBlock is the loss of two residual layers with norms, a gate for each plane, and a concatenation.
// With no groups they are batch norms.
func normBlock(tb testing.TB, dtype ir.DType, shape ir.Shape, groups int) *ir.Func {
	perChannel := ir.Shape{shape[1], 1, 1}
	return function(tb, dtype, func(b *ir.Builder, in nodes) nodes {
		x, scale, bias, filter := in[0], in[1], in[2], in[3]
		w, _ := ir.Window{Image: pair{int(shape[2]), int(shape[3])}, Size: pair{1, 1}, Stride: pair{1, 1}, Dilation: pair{1, 1}}.Fit(pair{})
		for range 2 {
			mixed := b.Reshape(b.Convolve(ir.Conv, b.Reshape(x, shape.Prepend(1)), filter, w), shape)
			x = b.Apply(ir.Tanh, b.Add(x, b.Add(b.Mul(normalize(b, mixed, groups), scale), bias)))
		}
		both := b.Concat(1, in[0], b.Mul(x, b.MeanAxes(x, 2, 3)))
		return nodes{b.Mean(b.Apply(ir.Sin, both))}
	}, shape, perChannel, perChannel, ir.Shape{1, shape[1], shape[1], 1, 1})
}

func normalize(b *ir.Builder, x *ir.Node, groups int) *ir.Node {
	if groups == 0 {
		return b.Normalize(x, 0.1, 0, 2, 3)
	}
	return b.Reshape(b.Normalize(b.Reshape(x, ir.Shape{x.Shape[0], ir.Dim(groups), x.Shape[1:].Size() / ir.Dim(groups)}), 0.1, 2), x.Shape)
}

// gradientOf returns the gradient of f in all its inputs.
func gradientOf(tb testing.TB, f *ir.Func) *ir.Func {
	return function(tb, f.DType(), func(b *ir.Builder, in nodes) nodes {
		_, gradients := b.Grad(f, in, slices.Repeat([]bool{true}, len(in)))
		return gradients
	}, shapesOf(f.Inputs())...)
}

// slopesOf takes the inputs of f, and then a tangent for each.
func slopesOf(tb testing.TB, f *ir.Func) *ir.Func {
	return function(tb, f.DType(), func(b *ir.Builder, in nodes) nodes {
		_, slopes := b.JVP(f, in[:len(in)/2], in[len(in)/2:])
		return slopes
	}, shapesOf(slices.Concat(f.Inputs(), f.Inputs()))...)
}

func shapesOf(list nodes) (shapes []ir.Shape) {
	for _, n := range list {
		shapes = append(shapes, n.Shape)
	}
	return shapes
}

func TestNormsOfRandomShapes(t *testing.T) {
	eachCase(t, 12, func(t *testing.T, random *rand.Rand, dtype ir.DType) {
		groups := random.IntN(2) * (1 + random.IntN(3))
		shape := ir.ShapeOf(1+random.IntN(4), cmp.Or(groups, 3)*(1+random.IntN(3)), 2+random.IntN(3), 2+random.IntN(2<<random.IntN(5)))
		f := normBlock(t, dtype, shape, groups)
		for _, f := range []*ir.Func{f, gradientOf(t, f), slopesOf(t, gradientOf(t, f))} {
			onEachLevel(t, f, random)
		}
	})
}

func TestNormsOfFewLargeChannels(t *testing.T) {
	for groups := range 2 {
		onEachLevel(t, gradientOf(t, normBlock(t, ir.Float64, ir.Shape{2, 2, 50, 43}, groups)), rand.New(rand.NewPCG(1, 2)))
	}
}

func TestANormTakesTheFewestPasses(t *testing.T) {
	countPasses(t, ir.Shape{ir.Rows, 8, 6, 6}, 0)
	countPasses(t, ir.Shape{ir.Rows, 8, 2, 2}, 0)
	countPasses(t, ir.Shape{ir.Rows, 8, 6, 6}, 2)
	countPasses(t, ir.Shape{ir.Rows, 8, 6, 6}, 8)
	countPasses(t, ir.Shape{1, 8, 6, 6}, 2)
}

func countPasses(t *testing.T, shape ir.Shape, groups int) {
	norm := function(t, ir.Float32, func(b *ir.Builder, in nodes) nodes {
		return nodes{b.LeakyReLU(b.Mul(normalize(b, in[0], groups), in[1]), 0)}
	}, shape, ir.Shape{8, 1, 1})
	// The transposes part the forward pass from the backward one, as a next layer would.
	f := function(t, ir.Float32, func(b *ir.Builder, in nodes) nodes {
		return nodes{b.Total(b.Square(b.Transpose(b.Call(norm, in...)[0], 0, 1, 3, 2)))}
	}, shapesOf(norm.Inputs())...)
	p := backendtest.Must(backendtest.Must(New("", 1))(t).Compile(gradientOf(t, f), 0))(t).(compiled)
	var passes, arrays []int
	for _, step := range p.Steps {
		if c, ok := step.(*plan.Channelwise); ok {
			passes, arrays = append(passes, 0), append(arrays, -len(c.Passing))
			for _, stage := range c.Stages {
				passes[len(passes)-1] += len(stage.Outer)
				for _, store := range stage.Stores {
					if store.Reduce == 0 {
						arrays[len(arrays)-1] += len(stage.Outer)
					}
				}
			}
		}
	}
	if !slices.Equal(passes, []int{3, 2}) || !slices.Equal(arrays, []int{1, 1}) {
		t.Errorf("the norm and its gradient take %v passes and store %v arrays:\n%v", passes, arrays, p)
	}
}

// Sums of squares about zero would lose every digit of this variance.
func TestANormKeepsItsDigitsUnderALargeMean(t *testing.T) {
	const mean, count = 4096, 4 * 3 * 64
	f := function(t, ir.Float32, func(b *ir.Builder, _ nodes) nodes {
		signs := b.Const(slices.Repeat([]float64{mean - 1, mean + 1}, count/2), ir.Shape{4, 3, 8, 8})
		return nodes{b.Normalize(signs, 0, 0, 2, 3)}
	})
	run, results := prepared(t, 1, f)
	run()
	if d := backendtest.Distance(backend.Decode(ir.Float32, results[0].data), slices.Repeat([]float64{-1, 1}, count/2), math.Sqrt(count)); !(d < 1e-6) {
		t.Errorf("the norm is off by %.3g", d)
	}
}

func TestNormsAndMobileLayersTakeAnyRows(t *testing.T) {
	device, random := backendtest.Must(New("", 3))(t), rand.New(rand.NewPCG(1, 2))
	for groups := range 3 {
		block := normBlock(t, ir.Float64, ir.Shape{ir.Rows, 4, 4, 4}, groups)
		f := gradientOf(t, function(t, ir.Float64, func(b *ir.Builder, in nodes) nodes {
			planes := b.SwapLeading(b.Reshape(in[0], ir.Shape{ir.Rows, 4, 1, 4, 4}))
			x := b.Reshape(b.SwapLeading(b.Convolve(ir.Conv, planes, in[4], square(4, 3, 1, 1))), in[0].Shape)
			return b.Call(block, x, in[1], in[2], in[3])
		}, append(shapesOf(block.Inputs()), ir.Shape{4, 1, 1, 3, 3})...))
		runner := backendtest.Must(backendtest.Must(device.Compile(f, 0))(t).NewRunner())(t)
		for _, rows := range []int{2, mostSamples + 1, 1, 5} {
			if rows > mostSamples && testing.Short() {
				continue
			}
			args := backendtest.Arguments(random, f, rows)
			want := backendtest.Expected(t, f, rows, args)
			var views []backend.View
			for i, values := range slices.Concat(args, want) {
				if i >= len(args) {
					values = make([]float64, len(values))
				}
				views = append(views, backend.View{Memory: &Memory{backend.Encode(ir.Float64, values)}})
			}
			if err := runner.Run(rows, views); err != nil {
				t.Fatal(err)
			}
			for i, view := range views[len(args):] {
				if d := backendtest.Distance(backend.Decode(ir.Float64, view.Memory.(*Memory).data), want[i], 1); !(d < 1e-10) {
					t.Errorf("with %d groups and %d rows, gradient %d is off by %.3g", groups, rows, i, d)
				}
			}
		}
	}
}
