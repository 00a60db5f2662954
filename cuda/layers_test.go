//go:build cudadrv

package cuda

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/examples/models"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/numtest"
)

// grouped returns a convolution in so many groups, and both its transposes, with the samples first as a layer has them.
func grouped(t testing.TB, dtype ir.DType, groups ir.Dim) *ir.Func {
	w := backendtest.Must(ir.Window{Image: [2]int{7, 6}, Size: [2]int{3, 2}, Stride: [2]int{2, 1}, Pad: [2]int{1, 0}, Dilation: [2]int{1, 2}}.Fit([2]int{1, 0}))(t)
	return build(t, dtype, func(b *ir.Builder, in nodes) nodes {
		x, filter, y := b.SwapLeading(in[0]), in[1], b.SwapLeading(in[2])
		return nodes{b.SwapLeading(b.Convolve(ir.Conv, x, filter, w)), b.SwapLeading(b.Convolve(ir.ConvImage, filter, y, w)), b.Convolve(ir.ConvFilter, x, y, w)}
	}, ir.Shape{3, groups, 2, 7, 6}, ir.Shape{groups, 5, 2, 3, 2}, ir.Shape{3, groups, 5, 4, 4})
}

func TestGroupedConvolutions(t *testing.T) {
	eachWay(t, func(t *testing.T, d *gpu.Device, w way) {
		for _, dtype := range w.dtypes() {
			for _, groups := range []ir.Dim{1, 4, 11} {
				if off := distance(t, d, grouped(t, dtype, groups)); !(off <= backendtest.Tolerance(dtype)) {
					t.Errorf("%v, %d groups: off by %.2g", dtype, groups, off)
				}
			}
		}
	})
}

func TestReductionsAndBroadcastsAlongAnyAxes(t *testing.T) {
	plainAndFast(t, func(t *testing.T, d *gpu.Device) {
		for _, full := range []ir.Shape{{3, 5, 2, 20}, {2, 3, 4, 131}} {
			for mask := 1; mask < 15; mask++ {
				small := slices.Clone(full)
				for axis := range small {
					if mask>>axis&1 == 1 {
						small[axis] = 1
					}
				}
				agree(t, d, func(b *ir.Builder, in nodes) nodes {
					y := b.Mul(b.Slice(in[0], 3, 1, 1, int(full[3])), in[1])
					return nodes{y, b.Reduce(ir.Sum, y, small), b.Reduce(ir.ReduceMax, y, small), b.Total(y)}
				}, append(full[:3:3], full[3]+3), small)
			}
		}
	})
}

// example is a model of the examples', with a data set of bytes.
type example struct {
	build  func() (*engine.Model, error)
	length int // of a text
}

var examples = map[string]example{
	"resnet": {build: func() (*engine.Model, error) { return models.ResNet(1, 10) }},
	"gpt":    {func() (*engine.Model, error) { return models.GPT(1, 32, 2, 20, 0.1) }, 20},
}

// start returns a trainer with plain gradient steps, and a data set of so many rows.
func (e example) start(t *testing.T, on *engine.Backend, rows int) training {
	model := backendtest.Must(e.build())(t)
	tr := training{Trainer: backendtest.Must(trainer.For(model, "loss", trainer.Settings{Rule: trainer.SGD{}, Rate: 0.01, Backend: on}))(t)}
	t.Cleanup(tr.Close)
	random := rand.New(rand.NewPCG(7, 8))
	for _, shape := range backendtest.Must(model.Training().Function("loss"))(t).Inputs()[len(model.Params()):] {
		if shape[0] = rows; e.length > 0 {
			shape[1] = e.length
		}
		array := backendtest.Must(engine.NewArray(on, model.Dtype(), shape...))(t)
		t.Cleanup(array.Close)
		check(t, array.Fill(func(int) float64 { return float64(random.IntN(10)) }))
		tr.data = append(tr.data, array)
	}
	return tr
}

// The batch slides through the data set.
func TestTheExamplesTrainAsOnTheCPU(t *testing.T) {
	for name, e := range examples {
		steps := 4
		if simulated && name == "resnet" { // a step takes it seconds
			steps = 1
		}
		train := func(t *testing.T, on *engine.Backend) (move []float64) {
			tr := e.start(t, on, steps+1)
			move = tr.weights(t)
			for from := range steps {
				tr.stepOn(t, from, from+2)
			}
			for i, weight := range tr.weights(t) {
				move[i] -= weight
			}
			return move
		}
		want := train(t, nil)
		t.Run(name, func(t *testing.T) {
			eachWay(t, func(t *testing.T, d *gpu.Device, _ way) {
				// The weights' own rounding is a part in ten thousand of their move.
				if off := backendtest.Distance(train(t, backendOf(d)), want, 0); !(off < 2e-3) {
					t.Errorf("off by %.2g", off)
				}
			})
		})
	}
}

// Row i of the array holds i%7 plus each column's number%5. The stand-in has a small one.
func TestAnArrayPast2To31Elements(t *testing.T) {
	rows, cols := ir.Dim(1<<16+40), ir.Dim(1<<15)
	if simulated {
		rows, cols = 75, 64
	}
	cycle := func(n ir.Dim, period int) (values []float64, sum float64) {
		for i := range int(n) {
			values, sum = append(values, float64(i%period)), sum+float64(i%period)
		}
		return values, sum
	}
	down, _ := cycle(rows, 7)
	across, sum := cycle(cols, 5)
	f := build(t, ir.Float32, func(b *ir.Builder, in nodes) nodes {
		x := b.Add(in[0], in[1])
		last := b.Slice(b.Transpose(x, 1, 0), 0, int(cols)-1, 1, 1)
		return nodes{b.MatMul(x, b.Fill(1, ir.Shape{cols, 2}), false, false), b.ReduceAxes(ir.Sum, b.Neg(x), 1), last}
	}, ir.Shape{rows, 1}, ir.Shape{1, cols})
	plainAndFast(t, func(t *testing.T, d *gpu.Device) {
		got := results(t, d, f, down, across)
		for i, x := range down {
			if want := x*float64(cols) + sum; numtest.Far(got[0][2*i+1], want, 0) || numtest.Far(got[1][i], -want, 0) || numtest.Far(got[2][i], x+across[cols-1], 0) {
				t.Fatalf("row %d gives %v, %v and %v", i, got[0][2*i+1], got[1][i], got[2][i])
			}
		}
	})
}

// causalAttention returns the gradient of two heads' attention.
func causalAttention(t *testing.T, length ir.Dim) *ir.Func {
	shape := ir.Shape{2, length, 4}
	f := build(t, ir.Float32, func(b *ir.Builder, in nodes) nodes {
		seen := b.Apply(ir.LessEqual, b.Iota(length), b.Reshape(b.Iota(length), ir.Shape{length, 1}))
		weights, total := b.MaskedSoftmax(b.MatMul(in[0], in[1], false, true), seen, 2)
		return nodes{b.Total(b.Apply(ir.Sin, b.Div(b.MatMul(weights, in[2], false, false), total)))}
	}, shape, shape, shape)
	return (*ir.Func)(backendtest.Must((*engine.Function)(f).Grad(0, 1, 2))(t))
}

func TestLongAttentionRunsInBands(t *testing.T) {
	d := deviceWith(t, gpu.Options{Paths: fast})
	if off := distance(t, d, causalAttention(t, 520)); !(off <= backendtest.Tolerance(ir.Float32)) {
		t.Errorf("off by %.2g", off)
	}
	bytes := func(length ir.Dim) int64 {
		return backendtest.Must(d.Compile(causalAttention(t, length), 0))(t).WorkBytes(1)
	}
	if short, long := bytes(2048), bytes(4096); 10*long > 21*short {
		t.Errorf("2,048 positions take %d bytes, and 4,096 take %d", short, long)
	}
}
