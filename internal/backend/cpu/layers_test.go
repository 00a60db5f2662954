package cpu

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
)

type (
	pair  = [2]int
	nodes = []*ir.Node
)

func function(tb testing.TB, dtype ir.DType, body func(b *ir.Builder, in nodes) nodes, shapes ...ir.Shape) *ir.Func {
	b := ir.NewBuilder(dtype)
	var inputs nodes
	for _, shape := range shapes {
		inputs = append(inputs, b.Input("x", shape))
	}
	return backendtest.Must(b.Func(inputs, body(b, inputs)))(tb)
}

// onEachLevel holds f to the interpreter, in arrays that no kernel may read beyond.
func onEachLevel(t *testing.T, f *ir.Func, random *rand.Rand) {
	for _, level := range kernel.Levels() {
		checkFenced(t, backendtest.Must(New(level, 3))(t), f, random)
	}
}

// eachCase gives so many cases a random source, and the two types in turn.
func eachCase(t *testing.T, cases int, check func(t *testing.T, random *rand.Rand, dtype ir.DType)) {
	if testing.Short() {
		cases /= 5
	}
	for i := range cases {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			check(t, rand.New(rand.NewPCG(uint64(i), 7)), []ir.DType{ir.Float32, ir.Float64}[i%2])
		})
	}
}

// layer is a convolution.
type layer struct {
	stack, batch, channels, filters int
	window                          ir.Window
}

func square(image, size, stride, pad int) ir.Window {
	w, _ := ir.Window{Image: pair{image, image}, Size: pair{size, size}, Stride: pair{stride, stride}, Pad: pair{pad, pad}, Dilation: pair{1, 1}}.Fit(pair{pad, pad})
	return w
}

func signal(length, size, stride, pad, dilation int) ir.Window {
	w, _ := ir.Window{Image: pair{1, length}, Size: pair{1, size}, Stride: pair{1, stride}, Pad: pair{0, pad}, Dilation: pair{1, dilation}}.Fit(pair{0, pad})
	return w
}

var convOps = []ir.Op{ir.ConvImage, ir.ConvFilter, ir.Conv}

// function takes the image, the filter and the result, and applies each op to two of them.
func (l layer) function(tb testing.TB, dtype ir.DType, ops ...ir.Op) *ir.Func {
	w := l.window
	return function(tb, dtype, func(b *ir.Builder, in nodes) (out nodes) {
		for _, op := range ops {
			i := slices.Index(convOps, op)
			others := slices.Delete(slices.Clone(in), i, i+1)
			out = append(out, b.Convolve(op, others[0], others[1], w))
		}
		return out
	}, ir.ShapeOf(l.stack, l.batch, l.channels, w.Image[0], w.Image[1]), ir.ShapeOf(l.stack, l.filters, l.channels, w.Size[0], w.Size[1]),
		ir.ShapeOf(l.stack, l.batch, l.filters, w.Result[0], w.Result[1]))
}

// randomWindow may have windows that lie wholly in the padding, unless it is for a pool.
func randomWindow(random *rand.Rand, pool bool) ir.Window {
	for {
		var w ir.Window
		var far pair
		for axis := range far {
			w.Image[axis], w.Size[axis] = 1+random.IntN(4<<random.IntN(5)), 1+random.IntN(4)
			w.Stride[axis], w.Dilation[axis] = 1+random.IntN(1<<random.IntN(4)), 1+random.IntN(1<<random.IntN(4))
			if w.Pad[axis], far[axis] = random.IntN(5), random.IntN(5); pool {
				w.Dilation[axis], w.Pad[axis], far[axis] = 1, w.Pad[axis]%w.Size[axis], far[axis]%w.Size[axis]
			}
		}
		if w, err := w.Fit(far); err == nil {
			return w
		}
	}
}

func TestConvolutionsOfRandomShapes(t *testing.T) {
	eachCase(t, 120, func(t *testing.T, random *rand.Rand, dtype ir.DType) {
		l := layer{1 + random.IntN(5)/4, 1 + random.IntN(4), 1 + random.IntN(7), 1 + random.IntN(9), randomWindow(random, false)}
		onEachLevel(t, l.function(t, dtype, convOps...), random)
	})
}

// Each of these is cut in some way that small shapes are not.
var cutLayers = map[string]layer{
	"groups of samples": {1, 23, 2, 3, square(7, 3, 1, 1)},
	"bands of rows":     {1, 2, 2, 3, square(53, 3, 1, 1)},
	"strided bands":     {1, 1, 2, 3, square(71, 4, 2, 1)},
	"pieces of a row":   {1, 2, 2, 3, signal(2501, 5, 2, 7, 3)},
	"a long window":     {1, 1, 1, 2, signal(700, 301, 1, 150, 1)},
	"slabs":             {1, 1, 131, 2, square(21, 3, 1, 1)},
	"slabs of filters":  {1, 1, 2, 131, square(21, 3, 1, 1)},
	"parts":             {2, 9, 7, 13, square(17, 3, 1, 1)},
}

func TestEachWayToCutAConvolution(t *testing.T) {
	for name, l := range cutLayers {
		t.Run(name, func(t *testing.T) { onEachLevel(t, l.function(t, ir.Float32, convOps...), rand.New(rand.NewPCG(1, 2))) })
	}
}

// Whole numbers make ties, their roots NaNs, and their logarithms minus infinity.
func TestPoolsOfRandomShapes(t *testing.T) {
	eachCase(t, 60, func(t *testing.T, random *rand.Rand, dtype ir.DType) {
		w := randomWindow(random, true)
		if random.IntN(10) == 0 {
			w = signal(1500+random.IntN(100), 3, 2, 1, 1)
		}
		onEachLevel(t, function(t, dtype, func(b *ir.Builder, in nodes) nodes {
			steps := b.Apply(ir.Floor, in[0])
			lows := b.Apply(ir.Select, b.Apply(ir.Less, in[0], b.Scalar(1)), b.Scalar(math.Inf(-1)), steps)
			return nodes{b.ArgMax(steps, w), b.ArgMax(b.Apply(ir.Sqrt, b.Shift(1, steps)), w), b.ArgMax(lows, w)}
		}, ir.ShapeOf(1+random.IntN(9), w.Image[0], w.Image[1])), random)
		onEachLevel(t, pooling(t, dtype, 1+random.IntN(9), w), random)
	})
}

func TestCopiesOfRandomShapes(t *testing.T) {
	eachCase(t, 150, func(t *testing.T, random *rand.Rand, dtype ir.DType) {
		var shape ir.Shape
		for range 1 + random.IntN(5) {
			shape = append(shape, ir.Dim(1+random.IntN(max(1, min(2<<random.IntN(12), 40000/int(shape.Size()))))))
		}
		axis, step := random.IntN(len(shape)), 1+random.IntN(9)
		onEachLevel(t, function(t, dtype, func(b *ir.Builder, in nodes) nodes {
			sparse := b.Slice(in[0], axis, 0, step, ceilDiv(int(shape[axis]), step))
			return nodes{
				b.Transpose(in[0], random.Perm(len(shape))...), sparse, b.Pad(sparse, axis, 1, step, shape[axis]+2),
				b.Concat(axis, sparse, in[0]), b.Fill(3, shape),
			}
		}, shape), random)
	})
}

// lookups gathers and scatters rows of a width, at indices that repeat.
func lookups(tb testing.TB, dtype ir.DType, batch, length, count, width int) *ir.Func {
	return function(tb, dtype, func(b *ir.Builder, in nodes) nodes {
		at := b.Apply(ir.Floor, b.Scale(float64(length), b.Random(1, ir.ShapeOf(batch, count))))
		return nodes{b.Gather(in[0], at), b.Scatter(in[1], at, ir.Dim(length))}
	}, ir.ShapeOf(batch, length, width), ir.ShapeOf(batch, count, width))
}

func TestDrawsOfEveryRemainder(t *testing.T) {
	eachCase(t, 40, func(t *testing.T, random *rand.Rand, dtype ir.DType) {
		f := function(t, dtype, func(b *ir.Builder, _ nodes) nodes { return nodes{b.Random(2, ir.ShapeOf(1+random.IntN(9000)))} })
		run, results := prepared(t, 3, f)
		if run(); !floats.Equal(backend.Decode(dtype, results[0].data), backendtest.Expected(t, f, 1, nil)[0]) {
			t.Error("the draws differ from the interpreter's")
		}
	})
}

func TestLookupsOfRandomShapes(t *testing.T) {
	eachCase(t, 30, func(t *testing.T, random *rand.Rand, dtype ir.DType) {
		onEachLevel(t, lookups(t, dtype, 1+random.IntN(2), 1+random.IntN(100), 1+random.IntN(600), 1+random.IntN(1<<random.IntN(9))), random)
	})
}

// prepared returns a run of f on random arguments, and the memory of its results.
func prepared(tb testing.TB, threads int, f *ir.Func) (run func(), results []*Memory) {
	var views []backend.View
	for _, values := range backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 1) {
		memory := backendtest.Must(Alloc(len(values) * f.DType().Size()))(tb)
		copy(memory.data, backend.Encode(f.DType(), values))
		views = append(views, backend.View{Memory: memory})
	}
	for _, out := range f.Outputs() {
		results = append(results, backendtest.Must(Alloc(out.Shape.Size().At(1)*f.DType().Size()))(tb))
		views = append(views, backend.View{Memory: results[len(results)-1]})
	}
	runner := backendtest.Must(backendtest.Must(backendtest.Must(New("", threads))(tb).Compile(f, 0))(tb).NewRunner())(tb)
	return func() {
		if err := runner.Run(1, views); err != nil {
			tb.Fatal(err)
		}
	}, results
}

func TestLayersNeitherDependOnThreadsNorAllocate(t *testing.T) {
	for name, f := range map[string]*ir.Func{
		"convolution": layer{1, 5, 37, 41, square(19, 3, 1, 1)}.function(t, ir.Float32, convOps...),
		"strided":     layer{1, 3, 29, 50, square(19, 3, 2, 1)}.function(t, ir.Float32, convOps...),
		"depthwise":   layer{21, 9, 1, 1, square(29, 3, 1, 1)}.function(t, ir.Float32, convOps...),
		"one pixel":   layer{1, 17, 37, 70, square(8, 1, 1, 0)}.function(t, ir.Float32, convOps...),
		"norms":       gradientOf(t, normBlock(t, ir.Float32, ir.Shape{3, 21, 20, 20}, 0)),
		"lookups":     lookups(t, ir.Float32, 1, 301, 3001, 67),
		"pool":        pooling(t, ir.Float32, 99, square(40, 3, 2, 1)),
		"transpose":   transposing(t, ir.Shape{301, 407}, 1, 0),
	} {
		var first []float64
		for _, threads := range []int{1, 2, 3, 7} {
			run, results := prepared(t, threads, f)
			// The count is the whole process's, rounded down, and each new worker allocates once when it first sleeps.
			if count := testing.AllocsPerRun(16, run); count > 0 {
				t.Errorf("%s: a run allocates %v times", name, count)
			}
			var got []float64
			for _, memory := range results {
				got = append(got, backend.Decode(ir.Float32, memory.data)...)
			}
			if first == nil {
				first = got
			}
			if !floats.Equal(first, got) {
				t.Errorf("%s: %d threads give other results than 1", name, threads)
			}
		}
	}
}

func pooling(tb testing.TB, dtype ir.DType, planes int, w ir.Window) *ir.Func {
	return function(tb, dtype, func(b *ir.Builder, in nodes) nodes { return nodes{b.MaxPool(in[0], w)} }, ir.ShapeOf(planes, w.Image[0], w.Image[1]))
}

func transposing(tb testing.TB, shape ir.Shape, order ...int) *ir.Func {
	return function(tb, ir.Float32, func(b *ir.Builder, in nodes) nodes { return nodes{b.Transpose(in[0], order...)} }, shape)
}

func measure(b *testing.B, f *ir.Func, units int, unit string) {
	run, _ := prepared(b, 0, f)
	for run(); b.Loop(); {
		run()
	}
	b.ReportMetric(float64(units)*float64(b.N)/float64(b.Elapsed().Nanoseconds()), unit)
}

func BenchmarkConvolutions(b *testing.B) {
	for _, l := range []layer{
		{1, 64, 1, 32, square(28, 3, 1, 1)}, {1, 64, 6, 16, square(14, 5, 1, 0)}, {1, 32, 3, 32, square(32, 3, 1, 1)},
		{1, 32, 32, 64, square(16, 3, 1, 1)}, {1, 32, 32, 64, square(14, 3, 1, 1)}, {1, 32, 128, 128, square(8, 3, 1, 1)},
		{1, 4, 64, 64, square(56, 3, 1, 1)}, {1, 8, 512, 512, square(7, 3, 1, 1)}, {1, 32, 64, 128, square(16, 3, 2, 1)},
		{1, 4, 3, 64, square(224, 7, 2, 3)}, {1, 8, 256, 64, square(28, 1, 1, 0)}, {1, 16, 64, 64, signal(1024, 5, 1, 4, 2)},
	} {
		w := l.window
		for _, op := range convOps {
			b.Run(fmt.Sprintf("%dx%dx%dx%d-%d-k%d-s%d/%v", l.batch, l.channels, w.Image[0], w.Image[1], l.filters, w.Size[1], w.Stride[1], op), func(b *testing.B) {
				measure(b, l.function(b, ir.Float32, op), 2*l.batch*l.channels*l.filters*area(w.Size)*area(w.Result), "GFLOP/s")
			})
		}
	}
}

func BenchmarkMoves(b *testing.B) {
	const n = 1 << 20
	for _, c := range []struct {
		name string
		f    *ir.Func
	}{
		{"pool", pooling(b, ir.Float32, n/1024, square(32, 2, 2, 0))},
		{"overlapping pool", pooling(b, ir.Float32, n/1024, square(32, 3, 2, 1))},
		{"rows", lookups(b, ir.Float32, 1, n/64, n/64, 64)},
		{"elements", lookups(b, ir.Float32, n/1024, 1024, 1024, 1)},
		{"transpose", transposing(b, ir.Shape{1024, 1024}, 1, 0)},
		{"channels last", transposing(b, ir.Shape{32, 32, 1024}, 0, 2, 1)},
		{"heads", transposing(b, ir.Shape{32, 128, 8, 32}, 0, 2, 1, 3)},
		{"random", function(b, ir.Float32, func(b *ir.Builder, _ nodes) nodes { return nodes{b.Random(1, ir.Shape{n})} })},
	} {
		b.Run(c.name, func(b *testing.B) { measure(b, c.f, n, "elements/ns") })
	}
}
