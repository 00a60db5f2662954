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
	"github.com/violin/violin/internal/numeric/numtest"
)

// sumsDown returns the ways to sum a matrix down its rows, of which the last sums all of it.
func sumsDown(t testing.TB, cols int) *ir.Func {
	b := ir.NewBuilder(ir.Float32)
	x, ones := b.Input("x", ir.Shape{ir.Rows, ir.Dim(cols)}), b.Input("ones", ir.Shape{ir.Rows, 1})
	return backendtest.Must(b.Func([]*ir.Node{x, ones}, []*ir.Node{
		b.ReduceAxes(ir.Sum, x, 0), b.MatMul(x, ones, true, false), b.MatMul(ones, x, true, false), b.Total(b.Mul(x, ones)),
	}))(t)
}

// Equal terms are the hardest to sum, as their roundings all lean one way.
func TestLongSumsKeepTheirDigits(t *testing.T) {
	const (
		term      = float64(float32(293.15))
		tolerance = 2e-6 // one chain of 1,000 additions is off by 1e-5
	)
	shapes := [][2]int{{1000, 2}, {100_000, 2}, {20_001, 7}}
	if !testing.Short() {
		shapes = append(shapes, [][2]int{{1_000_003, 2}, {30_000, 16}, {9000, 67}, {4000, 600}}...)
	}
	for _, level := range kernel.Levels() {
		t.Run(level, func(t *testing.T) {
			for _, shape := range shapes {
				rows, cols := shape[0], shape[1]
				session := backendtest.Must(backend.Open(backendtest.Must(New(level, 2))(t), sumsDown(t, cols)))(t)
				got := backendtest.Must(session.Floats(rows, slices.Repeat([]float64{term}, rows*cols), slices.Repeat([]float64{1}, rows)))(t)
				for way, sums := range got {
					terms, slack := float64(rows*cols/len(sums)), tolerance*term
					if i := slices.IndexFunc(sums, func(sum float64) bool { return numtest.Far(sum/terms, term, slack) }); i >= 0 {
						t.Errorf("way %d gives a mean of %v over %v, want %v", way, sums[i]/terms, shape, term)
					}
				}
			}
		})
	}
}

// A batch of matrix-vector products goes to the product kernels, and is held to the error of a sum along a row.
func TestLongProductsKeepTheirDigits(t *testing.T) {
	const rows, term, tolerance = 40_000, float64(float32(293.15)), 3e-5
	for _, level := range kernel.Levels() {
		for _, cols := range []int{2, 8} {
			b := ir.NewBuilder(ir.Float32)
			ones, x := b.Input("ones", ir.Shape{2, 1, rows}), b.Input("x", ir.Shape{2, rows, ir.Dim(cols)})
			f := backendtest.Must(b.Func([]*ir.Node{ones, x}, []*ir.Node{b.MatMul(ones, x, false, false)}))(t)
			session := backendtest.Must(backend.Open(backendtest.Must(New(level, 2))(t), f))(t)
			for _, sum := range backendtest.Must(session.Floats(1, slices.Repeat([]float64{1}, 2*rows), slices.Repeat([]float64{term}, 2*rows*cols)))(t)[0] {
				if numtest.Far(sum/rows, term, tolerance*term) {
					t.Errorf("%s gives a mean of %v in %d columns, want %v", level, sum/rows, cols, term)
				}
			}
		}
	}
}

// Whole numbers add exactly, so a row that a group drops or counts twice shows.
func TestGroupsTakeEachRowOnce(t *testing.T) {
	const group = kernel.GroupRows
	for _, level := range kernel.Levels() {
		t.Run(level, func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			for _, cols := range []int{2, 5, 19, 130} {
				b := ir.NewBuilder(ir.Float32)
				x, scale := b.Input("x", ir.Shape{ir.Rows, ir.Dim(cols)}), b.Input("scale", ir.Shape{ir.Rows, 1})
				y := b.Mul(x, scale)
				f := backendtest.Must(b.Func([]*ir.Node{x, scale}, []*ir.Node{
					b.ReduceAxes(ir.Sum, y, 0), b.ReduceAxes(ir.Sum, y, 1), b.Total(y), b.ReduceAxes(ir.ReduceMax, y, 0), b.ReduceAxes(ir.ReduceMax, y, 0, 1),
				}))(t)
				session := backendtest.Must(backend.Open(backendtest.Must(New(level, 3))(t), f))(t)
				for _, rows := range []int{group, group + 1, 3 * group, 3, 40_000/cols + 1, 2*group - 1} {
					args := backendtest.Arguments(random, f, rows)
					for _, values := range args {
						for i, v := range values {
							values[i] = math.Round(10 * v)
						}
					}
					if got := backendtest.Must(session.Floats(rows, args...))(t); !slices.EqualFunc(got, backendtest.Expected(t, f, rows, args), floats.Equal) {
						t.Errorf("the reductions of %d x %d are wrong", rows, cols)
					}
				}
			}
		})
	}
}

// Whole numbers add exactly, so a term that a stretch, a part or a carry drops or counts twice shows.
func TestLongSumsTakeEachTermOnce(t *testing.T) {
	const n, table = 140_007, 700
	b := ir.NewBuilder(ir.Float32)
	x, y, indices := b.Input("x", ir.Shape{2, 2, n}), b.Input("y", ir.Shape{2, 2, n}), b.Input("indices", ir.Shape{2, n})
	tall := b.Reshape(y, ir.Shape{2, n, 2})
	f := backendtest.Must(b.Func([]*ir.Node{x, y, indices}, []*ir.Node{
		b.ReduceAxes(ir.Sum, x, 2), b.Total(x), b.MatMul(x, y, false, true), b.MatMul(x, tall, false, false),
		b.Scatter(tall, indices, table), b.Scatter(b.Slice(tall, 2, 0, 1, 1), indices, table),
	}))(t)
	args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 1)
	for _, values := range args {
		for i, v := range values {
			values[i] = math.Round(3 * v)
		}
	}
	for i := range args[2] {
		args[2][i] = float64(i * i % 1009 * (i % 7) % table)
	}
	want := backendtest.Expected(t, f, 1, args)
	for _, level := range kernel.Levels() {
		session := backendtest.Must(backend.Open(backendtest.Must(New(level, 3))(t), f))(t)
		for range 2 { // the second run finds what the first has left
			if got := backendtest.Must(session.Floats(1, args...))(t); !slices.EqualFunc(got, want, floats.Equal) {
				t.Errorf("%s is wrong", level)
			}
		}
	}
}

// benchmark times f at each level, with inputs that are uniform from 0.5 to 1.5.
func benchmark(b *testing.B, name string, f *ir.Func, rows int) {
	for _, level := range kernel.Levels() {
		b.Run(level+"/"+name, func(b *testing.B) {
			random := rand.New(rand.NewPCG(1, 2))
			var views []backend.View
			for _, n := range slices.Concat(f.Inputs(), f.Outputs()) {
				values := make([]float64, n.Shape.Size().At(rows))
				for i := range values {
					values[i] = 0.5 + random.Float64()
				}
				memory := backendtest.Must(Alloc(len(values) * f.DType().Size()))(b)
				copy(memory.data, backend.Encode(f.DType(), values))
				views = append(views, backend.View{Memory: memory})
			}
			runner := backendtest.Must(backendtest.Must(backendtest.Must(New(level, 0))(b).Compile(f, 0))(b).NewRunner())(b)
			for b.Loop() {
				if err := runner.Run(rows, views); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkSumDown(b *testing.B) {
	for _, cols := range []int{2, 7, 16, 50, 256, 4096} {
		build := ir.NewBuilder(ir.Float32)
		x := build.Input("x", ir.Shape{ir.Rows, ir.Dim(cols)})
		f := backendtest.Must(build.Func([]*ir.Node{x}, []*ir.Node{build.ReduceAxes(ir.Sum, x, 0)}))(b)
		benchmark(b, fmt.Sprint(cols), f, 1<<20/cols)
	}
}
