//go:build onnx

package export_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx"
	"github.com/violin/violin/engine/onnx/internal/export"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/interp"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/internal/sys/peertest"
	"github.com/violin/violin/internal/sys/raw"
)

type array struct {
	Shape []int
	Data  []byte
}

func (a array) values() []float64 { return raw.Floats[float64](bytes.Clone(a.Data)) }

type job struct {
	Path   string
	Inputs []array
}

type reply struct {
	Ports, Initialisers []string
	Outputs             []array
	Error               string
}

// trial gathers files, so that one process runs them all.
type trial struct {
	*testing.T
	jobs   []job
	judges []func(reply)
}

func newTrial(t *testing.T) *trial { return &trial{T: t} }

func (t *trial) path() string { return filepath.Join(t.TempDir(), "model.onnx") }

func (t *trial) add(path string, judge func(reply), inputs ...array) {
	t.jobs, t.judges = append(t.jobs, job{path, inputs}), append(t.judges, judge)
}

func (t *trial) run() {
	for i, r := range peertest.Run[[]reply](t, "testdata/runtime.py", t.jobs) {
		t.judges[i](r)
	}
}

// compare holds the export of f to the plain evaluator. With no arguments it draws normal ones.
func (t *trial) compare(name string, f *ir.Func, lengths ir.Lengths, far func(got, want []float64) bool, args ...[]float64) {
	fixed, path := backendtest.Must(f.Resize(lengths, f.DType()))(t), t.path()
	if args == nil {
		args = backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), fixed, 1)
	}
	var names []string
	for i := range f.Outputs() {
		names = append(names, fmt.Sprint("output ", i))
	}
	if err := export.Write(path, f, nil, names); err != nil {
		t.Errorf("%s: %v", name, err)
		return
	}
	var inputs []array
	for i, in := range fixed.Inputs() {
		inputs = append(inputs, array{in.Shape.At(1), raw.Bytes(args[i])})
	}
	want := backendtest.Must(interp.Run(fixed, args, nil))(t)
	t.add(path, func(r reply) {
		if len(r.Outputs) != len(want) {
			t.Errorf("%s in %v: %s", name, f.DType(), r.Error)
		}
		for i, got := range r.Outputs {
			if !slices.Equal(got.Shape, fixed.Outputs()[i].Shape.At(1)) || far(got.values(), want[i]) {
				t.Errorf("%s in %v: output %d of shape %v is\n%v, want\n%v", name, f.DType(), i, got.Shape, got.values(), want[i])
			}
		}
	}, inputs...)
}

// derivatives compares f, both modes of its derivative, and a second order.
func (t *trial) derivatives(name string, f *ir.Func, lengths ir.Lengths) {
	far := func(got, want []float64) bool {
		return !(backendtest.Distance(got, want, 1) <= backendtest.Tolerance(f.DType()))
	}
	reverse := backendtest.Must(backendtest.Differentiate(f, true))(t)
	t.compare(name, f, lengths, far)
	t.compare(name+", reverse", reverse, lengths, far)
	t.compare(name+", forward over reverse", backendtest.Must(backendtest.Differentiate(reverse, false))(t), lengths, far)
	if !f.Varies() {
		t.compare(name+", batched", backendtest.Must(backendtest.Batched(reverse, uint64(len(t.jobs))))(t), ir.Lengths{ir.RowsName: 3}, far)
	}
}

var dtypes = []ir.DType{ir.Float32, ir.Float64}

func TestRuntimeRunsEveryOp(t *testing.T) {
	trial := newTrial(t)
	for _, dtype := range dtypes {
		for op := range ir.OpCount {
			if f := backendtest.Must(backendtest.Example(op, dtype))(t); !f.Has(ir.Factor) { // ONNX has no linear algebra
				trial.derivatives(op.String(), f, nil)
			}
		}
	}
	trial.run()
}

func TestRuntimeTakesVaryingLengthsAndWindows(t *testing.T) {
	type V = expr.Value
	filter := func(x V, shape ...int) V {
		return x.Graph().Arange(tensor.Shape(shape).TotalSize()).Float().Sin().Reshape(shape...)
	}
	image := func(x V) V { return x.Sum(1).Unsqueeze(-1).Mul(filter(x, 4, 35)).Reshape(-1, 4, 5, 7) }
	formulas := map[string]func(x V) V{
		"causal": func(x V) V {
			at := x.Graph().Arange(x.Len(1))
			return expr.Where(at.Unsqueeze(1).GreaterEqual(at), x.MatMul(x.T()), math.Inf(-1)).Softmax(-1).MatMul(x)
		},
		"shifted": func(x V) V {
			return expr.Concat(1, x.Slice(1, 1, expr.End).Mul(x.Slice(1, 0, -1)), x.Flip(1)).Pad(0, 1, 2, 3).Mean(1)
		},
		"sums": func(x V) V { return x.CumSum(1).Sin().Flatten(1) },
		"top":  func(x V) V { top, _ := x.TopK(2, -1); return top.Square() },
		"pools": func(x V) V {
			return image(x).MaxPool(expr.Window{Size: []int{3}, Stride: []int{2}, Pad: []int{1}}).Sin()
		},
		"scan": func(x V) V {
			_, all := expr.Scan(func(h, s []V) (_, _ []V) {
				next := []V{h[0].Mul(s[0]).Add(1).Tanh()}
				return next, next
			}, []V{x.Sum(1)}, x.Transpose(0, 1))
			return all[0]
		},
	}
	for i, w := range []expr.Window{{Stride: []int{2, 3}, Groups: 2}, {Pad: []int{2, 0}, PadEnd: []int{0, 3}, Dilation: []int{2, 1}, Stride: []int{1, 2}}} {
		formulas[fmt.Sprint("window ", i)] = func(x V) V {
			weights := filter(x, 6, 4/max(w.Groups, 1), 2, 3).Mul(x.Mean())
			return image(x).Conv(weights, w).Sin().ConvTranspose(weights, w, 0, 1)
		}
	}
	trial := newTrial(t)
	for name, formula := range formulas {
		for _, dtype := range []tensor.Dtype{tensor.Float32, tensor.Float64} {
			g := expr.New(dtype)
			x, scale, shift := g.Input("x", g.Axis("rows"), g.Axis("time"), 4), g.Input("scale", 4), g.Input("shift", 4)
			f := backendtest.Must(g.Function([]V{x, scale, shift}, formula(x.Mul(scale).Add(shift))))(t)
			trial.derivatives(name, (*ir.Func)(f), ir.Lengths{ir.RowsName: 3, "time": 5})
		}
	}
	trial.run()
}

// Each result must be right to a few units in its own last place, times the op's condition.
func TestRuntimeKeepsTheTails(t *testing.T) {
	trial := newTrial(t)
	for _, dtype := range dtypes {
		points, ulp := []float64{0, math.NaN(), math.Inf(1), math.Inf(-1)}, 0x1p-23
		for _, x := range []float64{1e-30, 1e-12, 1e-5, 0.01, 0.3, 0.499, 0.5, 0.75, 1, 2, 3, 5, 8, 12, 1e30} {
			points = append(points, dtype.Round(x), dtype.Round(-x))
		}
		if dtype == ir.Float64 {
			points, ulp = append(points, 20, -20, 36, -36, 300, -300), 0x1p-52
		}
		far := func(got, want []float64) bool {
			return !slices.EqualFunc(got, want, func(x, y float64) bool {
				return x == y || math.IsNaN(x) && math.IsNaN(y) || !math.IsInf(y, 0) && !numtest.Far(x, y, 16*ulp*math.Abs(y)+1e-300)
			})
		}
		var xs, ys []float64
		for _, x := range points {
			xs, ys = append(xs, slices.Repeat([]float64{x}, len(points))...), append(ys, points...)
		}
		apply := func(name string, build func(b *ir.Builder, x, y *ir.Node) *ir.Node, xs, ys []float64) {
			b := ir.NewBuilder(dtype)
			x, y := b.Input("x", ir.ShapeOf(len(xs))), b.Input("y", ir.ShapeOf(len(xs)))
			trial.compare(name, backendtest.Must(b.Func([]*ir.Node{x, y}, []*ir.Node{build(b, x, y)}))(t), nil, far, xs, ys)
		}
		for _, op := range []ir.Op{ir.Expm1, ir.Log1p, ir.Softplus, ir.Sech2, ir.Sigmoid, ir.NormalCDF, ir.Tanh, ir.Sign, ir.Exp, ir.Log} {
			apply(op.String(), func(b *ir.Builder, x, _ *ir.Node) *ir.Node { return b.Apply(op, x) }, points, points)
		}
		for _, op := range []ir.Op{ir.Min, ir.Max, ir.Atan2, ir.LessEqual} {
			apply(op.String(), func(b *ir.Builder, x, y *ir.Node) *ir.Node { return b.Apply(op, x, y) }, xs, ys)
		}
		pairs := func(b *ir.Builder, x, y *ir.Node) *ir.Node {
			return b.Concat(2, b.Reshape(x, ir.ShapeOf(len(xs), 1, 1)), b.Reshape(y, ir.ShapeOf(len(xs), 1, 1)))
		}
		apply("reducemax", func(b *ir.Builder, x, y *ir.Node) *ir.Node { return b.ReduceAxes(ir.ReduceMax, pairs(b, x, y), 2) }, xs, ys)
		apply("argmax", func(b *ir.Builder, x, y *ir.Node) *ir.Node {
			w := ir.Window{Image: [2]int{1, 2}, Size: [2]int{1, 2}, Stride: [2]int{1, 1}, Pad: [2]int{0, 1}, Dilation: [2]int{1, 1}, Result: [2]int{1, 3}}
			return b.ArgMax(pairs(b, x, y), w)
		}, xs, ys)
	}
	trial.run()
}

func TestRuntimeSeesAModelsNamesAndTypes(t *testing.T) {
	g := expr.New(tensor.Float32)
	rows := g.Axis("rows")
	picked := g.Param("embed.weight", func(_ *rand.Rand, i int) float64 { return float64(i) }, 300).Take(0, g.Integers("ids", rows))
	y := expr.Where(g.Booleans("keep", rows), picked.Mul(g.Param("scale", expr.Constant(0.5))), -1)
	model := backendtest.Must(g.Model(expr.Outputs{"a/y": y, "best": y.ArgMax(0), "large": y.Greater(2)}))(t)
	trial := newTrial(t)
	within, beside := trial.path(), trial.path()
	params := []io.ReaderAt{model.Params()[0].Value, model.Params()[1].Value}
	if err := export.WriteWithin(beside, (*ir.Func)(backendtest.Must(model.Function())(t)), params, []string{"a/y", "best", "large"}, 1000); err != nil {
		t.Fatal(err)
	}
	if err := onnx.Save(model, within); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(beside + ".data"); err != nil {
		t.Error(err)
	}
	vector := func(values ...float64) array { return array{[]int{len(values)}, raw.Bytes(values)} }
	for _, path := range []string{within, beside} {
		trial.add(path, func(r reply) {
			got := fmt.Sprint(r.Error, r.Ports, r.Initialisers)
			for _, out := range r.Outputs {
				got += fmt.Sprint(out.values())
			}
			if want := "[ids tensor(int64) keep tensor(bool) a/y tensor(float) best tensor(int64) large tensor(bool)] [embed.weight scale][1 -1 149.5][2][0 0 1]"; got != want {
				t.Errorf("got\n%s, want\n%s", got, want)
			}
		}, vector(2, 5, 299), vector(1, 0, 1))
	}
	for _, index := range []float64{-1, 300, 1<<24 + 1} {
		trial.add(within, func(r reply) {
			if !strings.Contains(r.Error, "out of data bounds") {
				t.Errorf("the index %v gave %+v", index, r)
			}
		}, vector(index), vector(1))
	}
	trial.run()
}
