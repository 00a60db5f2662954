package cpu

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/backend/cpu/kernel"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/numtest"
)

// Summed over the points, the three matrices must give 1 where a tap joins two places, and else 0.
func TestBilinearAlgorithmsAreCorrelations(t *testing.T) {
	for i := range 7 * 3 * 3 * mostResults {
		size, stride, dilation, m := 1+i%7, 1+i/7%3, 1+i/21%3, 1+i/63
		w := signal(40, size, stride, 2, dilation)
		for _, op := range []ir.Op{ir.Conv, ir.ConvImage} {
			b, _ := newBilinear(op, &w, 1, m)
			for j := range b.source.Cols * b.filter.Cols * b.target.Cols {
				source, tap, target := j%b.source.Cols, j/b.source.Cols%size, j/b.source.Cols/size
				var got, want float64
				for point := range b.source.Rows {
					got += float64(b.source.At[point][source] * b.filter.At[point][tap] * b.target.At[point][target])
				}
				pixel, result := b.source.origin+source, target
				if op == ir.ConvImage {
					pixel, result = result, pixel
				}
				if pixel == result*stride-2+tap*dilation {
					want = 1
				}
				if numtest.Far(got, want, 1e-6) {
					t.Fatalf("%v of %+v by %d: tap %d joins pixel %d and result %d with weight %v", op, w, m, tap, pixel, result, got)
				}
			}
		}
	}
}

// convolved returns f's outputs, and how many steps took Winograd's algorithm.
func convolved(t *testing.T, level string, threads int, f *ir.Func, args [][]float64) (outputs [][]float64, fast int) {
	return fencedOutputs(t, backendtest.Must(backendtest.Must(New(level, threads))(t).Compile(f, 0))(t), f, args)
}

func fencedOutputs(t *testing.T, program backend.Compiled, f *ir.Func, args [][]float64) (outputs [][]float64, fast int) {
	var views []backend.View
	for i, n := range slices.Concat(f.Inputs(), f.Outputs()) {
		memory := fenced(t, n.Shape.Size().At(1)*f.DType().Size())
		if views = append(views, backend.View{Memory: &Memory{memory}}); i < len(args) {
			copy(memory, backend.Encode(f.DType(), args[i]))
		}
	}
	r := backendtest.Must(program.NewRunner())(t)
	if err := r.Run(1, views); err != nil {
		t.Fatal(err)
	}
	for _, view := range views[len(args):] {
		outputs = append(outputs, backend.Decode(f.DType(), view.Memory.(*Memory).data))
	}
	for _, s := range r.(*runner).steps {
		if host, ok := s.(convHost); ok {
			s = host.step
		}
		if s, ok := s.(*winogradStep); ok && s.chosen {
			fast++
		}
	}
	return outputs, fast
}

func compiledLevels(t *testing.T) []string {
	levels := slices.DeleteFunc(kernel.Levels(), func(level string) bool { return level != kernel.AVX2 && level != kernel.AVX512 })
	if len(levels) == 0 {
		t.Skip("only the compiled kernels have transforms")
	}
	return levels
}

// checkWinograd holds each op to the plain sums of float64, far closer than other tests ask. It returns the least count of fast steps.
func checkWinograd(t *testing.T, l layer, random *rand.Rand) int {
	f, least := l.function(t, ir.Float32, convOps...), len(convOps)
	args := backendtest.Arguments(random, f, 1)
	want, _ := convolved(t, "", 0, l.function(t, ir.Float64, convOps...), args)
	for _, level := range compiledLevels(t) {
		got, fast := convolved(t, level, 1, f, args)
		for i, op := range convOps {
			if d := backendtest.Distance(got[i], want[i], 1); !(d <= 3e-6) {
				t.Errorf("%s: %v of %+v is off by %.3g", level, op, l, d)
			}
		}
		if least = min(least, fast); testing.Short() {
			break
		}
		if again, _ := convolved(t, level, 16, f, args); !slices.EqualFunc(got, again, floats.Equal) {
			t.Errorf("%s: 16 threads give other results than 1 for %+v", level, l)
		}
	}
	return least
}

func TestWinogradOnRandomShapes(t *testing.T) {
	cases, fast := 40, 0
	if testing.Short() {
		cases = 3
	}
	for i := range cases {
		random := rand.New(rand.NewPCG(uint64(i), 11))
		var w ir.Window
		var far pair
		for axis := range far {
			w.Size[axis], w.Stride[axis], w.Dilation[axis] = 2+random.IntN(4), 1+random.IntN(5)/4, 1+random.IntN(6)/5
			w.Image[axis], w.Pad[axis], far[axis] = w.Size[axis]*w.Dilation[axis]+random.IntN(16), random.IntN(4), random.IntN(4)
		}
		l := layer{1 + random.IntN(5)/4, 1 + random.IntN(3), 24 + random.IntN(24), 24 + random.IntN(24), backendtest.Must(w.Fit(far))(t)}
		fast += checkWinograd(t, l, random)
	}
	if !testing.Short() && fast < cases {
		t.Errorf("only %d of %d steps took the fast algorithm", fast, 3*cases)
	}
}

func TestEachWayToCutWinograd(t *testing.T) {
	wide := backendtest.Must(ir.Window{Image: pair{4, 301}, Size: pair{3, 3}, Stride: pair{1, 1}, Pad: pair{1, 1}, Dilation: pair{1, 1}}.Fit(pair{1, 1}))(t)
	layers := map[string]layer{"groups of samples": {1, 9, 31, 16, square(8, 3, 1, 1)}}
	if !testing.Short() {
		layers["bands of rows"] = layer{2, 2, 16, 32, square(43, 3, 1, 1)}
		layers["pieces of a row"] = layer{1, 2, 32, 16, wide}
		layers["slabs and bands"] = layer{1, 2, 150, 141, square(7, 3, 1, 1)}
		layers["a shared filter"] = layer{2, 7, 70, 79, square(15, 3, 1, 1)}
		layers["tiles in the padding"] = layer{1, 2, 32, 32, square(30, 3, 1, 21)}
		layers["tiny planes"] = layer{1, 40, 32, 48, square(2, 3, 1, 1)}
		layers["a signal"] = layer{1, 2, 64, 64, signal(1001, 5, 1, 2, 1)}
		layers["a dilation"] = layer{1, 2, 32, 32, backendtest.Must(ir.Window{Image: pair{29, 31}, Size: pair{3, 3}, Stride: pair{1, 1}, Pad: pair{2, 2}, Dilation: pair{2, 2}}.Fit(pair{2, 2}))(t)}
		layers["a stride"] = layer{1, 3, 64, 64, square(32, 4, 2, 1)}
	}
	for name, l := range layers {
		t.Run(name, func(t *testing.T) {
			if fast := checkWinograd(t, l, rand.New(rand.NewPCG(1, 2))); fast != len(convOps) {
				t.Errorf("only %d steps took the fast algorithm", fast)
			}
		})
	}
}

// An infinity or a NaN must reach only the sums that it is a term of, and a transform that overflows must do no harm.
func TestWinogradKeepsNonFiniteValuesInPlace(t *testing.T) {
	l := layer{1, 1, 16, 16, square(12, 3, 1, 1)}
	f := l.function(t, ir.Float32, convOps...)
	values := []float64{math.Inf(-1), math.NaN(), 2e38}
	if testing.Short() {
		values = values[:1]
	}
	for _, value := range values {
		args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 1)
		floats.Scale(1.0/64, args[1])
		args[0][5*12+5] = value
		floats.Scale(1.0/64, args[2])
		want, _ := convolved(t, "", 0, l.function(t, ir.Float64, convOps...), args)
		for _, level := range compiledLevels(t) {
			got, fast := convolved(t, level, 3, f, args)
			for i, op := range convOps {
				same := func(x, y float64) bool {
					return x == y || math.IsNaN(x) && math.IsNaN(y) || !math.IsInf(y, 0) && !numtest.Far(x, y, 1e-4*(1+math.Abs(y)))
				}
				if !slices.EqualFunc(got[i], want[i], same) || fast != len(convOps) {
					t.Errorf("%s: %v with %d fast steps is wrong around a pixel of %v", level, op, fast, value)
				}
			}
		}
	}
}

func TestTheFutureLeavesNoTraceInACausalConvolution(t *testing.T) {
	const length, now = 64, 30
	for _, pad := range []int{0, 2} {
		l := layer{1, 1, 32, 32, signal(length, 3, 1, pad, 1)}
		f, results := l.function(t, ir.Float32, ir.Conv), l.window.Result[1]
		args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 1)
		before, _ := convolved(t, "", 1, f, args)
		args[0][now] += 1000
		after, _ := convolved(t, "", 1, f, args)
		for i := range before[0] {
			if sees := i%results+2-pad >= now && i%results-pad <= now; sees == (before[0][i] == after[0][i]) {
				t.Fatalf("with padding %d, result %d went from %v to %v", pad, i, before[0][i], after[0][i])
			}
		}
	}
}

// Pixels that only unused results read have no gradient, even where their own slope is NaN. That needs counts of exactly zero.
func TestWhereGuardsAFastConvolution(t *testing.T) {
	const side, unused = 8, 3
	image := ir.ShapeOf(1, 2, 16, side, side)
	loss := function(t, ir.Float32, func(b *ir.Builder, in nodes) nodes {
		y := b.Convolve(ir.Conv, b.Apply(ir.Sqrt, in[0]), in[1], square(side, 3, 1, 1))
		return nodes{b.Where(in[2], y, b.Scalar(0))}
	}, image, ir.ShapeOf(1, 16, 16, 3, 3), image)
	f := function(t, ir.Float32, func(b *ir.Builder, in nodes) nodes {
		_, pull := b.VJP(loss, in, []bool{true, false, false})
		return pull(b.Fill(1, image))[:1]
	}, image, ir.ShapeOf(1, 16, 16, 3, 3), image)
	args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 1)
	for i := range args[0] {
		args[0][i], args[2][i] = float64(i%side-unused)+0.5, float64(max(i%side-unused, 0))
	}
	got, fast := convolved(t, compiledLevels(t)[0], 1, f, args)
	for i, slope := range got[0] {
		if math.IsNaN(slope) || i%side < unused && slope != 0 || fast == 0 {
			t.Fatalf("pixel %d has slope %v, after %d fast steps", i, slope, fast)
		}
	}
}
