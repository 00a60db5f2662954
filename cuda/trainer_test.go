//go:build cudadrv

package cuda

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

// training is a trainer of the wide net on the paper's loss, with a data set on its back end.
type training struct {
	*trainer.Trainer
	data []*engine.Array
}

func newTraining(t *testing.T, net nets.Net, rows int, first trainer.Param, s trainer.Settings) training {
	t.Helper()
	loss := backendtest.Must(learn.PaperLoss(1, 1).Function(backendtest.Must(net.Class())(t)))(t)
	first.Spread = 1 / math.Sqrt(float64(net.Dim))
	params := []trainer.Param{first, {Spread: 1 / math.Sqrt(float64(net.Hidden[0]))}}
	tr := training{Trainer: backendtest.Must(trainer.New(loss, params, s))(t)}
	t.Cleanup(tr.Close)
	random := rand.New(rand.NewPCG(7, 8))
	for _, in := range (*ir.Func)(loss).Inputs()[len(params):] {
		var shape []int
		for _, length := range in.Shape {
			shape = append(shape, length.At(rows))
		}
		array := backendtest.Must(engine.NewArray(s.Backend, tr.Params()[0].Dtype(), shape...))(t)
		t.Cleanup(array.Close)
		check(t, array.Fill(func(int) float64 { return 0.5 * random.NormFloat64() }))
		tr.data = append(tr.data, array)
	}
	return tr
}

func (tr training) stepOn(t *testing.T, from, to int) {
	t.Helper()
	var batch []*engine.Array
	for _, array := range tr.data {
		batch = append(batch, backendtest.Must(array.Slice(from, to))(t))
	}
	check(t, tr.Step(batch...))
}

func (tr training) weights(t *testing.T) (all []float64) {
	for _, param := range tr.Params() {
		all = append(all, backendtest.Must(param.Values())(t)...)
	}
	return all
}

// rmsProp is a rule of the user's own, with a function that takes a call.
func rmsProp(t *testing.T, dtype ir.DType) trainer.Rule {
	return trainer.Custom{Update: (*engine.Function)(build(t, dtype, func(b *ir.Builder, in nodes) nodes {
		rate, w, g := in[0], in[2], in[3]
		square := b.Add(b.Scale(0.99, in[4]), b.Scale(0.01, b.Square(g)))
		return nodes{b.Sub(w, b.Mul(rate, b.Apply(ir.Tanh, b.Div(g, b.Shift(1e-3, b.Apply(ir.Sqrt, square)))))), square}
	}, nil, nil, nil, nil, nil))}
}

// firstRules returns a way to update the wide layer for each optimiser.
func firstRules(t *testing.T, dtype ir.DType) map[string]trainer.Param {
	return map[string]trainer.Param{
		"momentum": {Rule: trainer.SGD{Momentum: 0.9, Nesterov: true, WeightDecay: 0.01}},
		"adam":     {Rule: trainer.Adam{}},
		"adamw":    {Rule: trainer.AdamW{WeightDecay: 0.01}},
		"eg":       {Rule: trainer.ExponentiatedGradient{Momentum: 0.5}, Radius: 3, RateScale: 30},
		"custom":   {Rule: rmsProp(t, dtype)},
	}
}

// The batches lie at odd offsets of a data set, and every tenth is short.
func TestAHundredStepsOfEachOptimiserMatchTheCPU(t *testing.T) {
	move := func(t *testing.T, on *engine.Backend, dtype ir.DType, first trainer.Param) []float64 {
		const batch = 5
		tr := newTraining(t, nets.Net{Dim: 19, Hidden: []int{21}, Float64: dtype == ir.Float64}, 23, first, trainer.Settings{Backend: on})
		start, steps := tr.weights(t), 100
		if testing.Short() {
			steps = 5
		}
		for step := range steps {
			from := step / 2 * 7 % 18
			tr.stepOn(t, from, from+batch-step%10/9)
		}
		return floats.SubTo(start, tr.weights(t), start)
	}
	for _, w := range slices.Concat(ways(t), roundedWays(t)) {
		for _, dtype := range w.dtypes() {
			for name, first := range firstRules(t, dtype) {
				t.Run(fmt.Sprint(w.name, "/", dtype, "/", name), func(t *testing.T) {
					tolerance := [...]float64{gpu.Float32: backendtest.Tolerance(dtype), gpu.TF32: 5e-3, gpu.BFloat16: 4e-2}[w.Precision]
					off := backendtest.Distance(move(t, backendOf(deviceWith(t, w.Options)), dtype, first), move(t, nil, dtype, first), 0)
					if t.Logf("off by %.2g", off); !(off <= tolerance) {
						t.Fail()
					}
				})
			}
		}
	}
}

// An epilogue takes aligned rows 16 bytes at a time, and one element at a time if it has many buffers.
func TestEpiloguesOnEveryKindOfTile(t *testing.T) {
	eachWay(t, func(t *testing.T, d *gpu.Device, w way) {
		for _, dtype := range w.dtypes() {
			for _, c := range []struct {
				m, n     ir.Dim
				matrices int
			}{{256, 128, 2}, {133, 132, 3}, {131, 135, 6}, {70, 36, 16}} {
				shapes := append(slices.Repeat([]ir.Shape{{c.m, c.n}}, c.matrices), ir.Shape{9, c.m}, ir.Shape{9, c.n}, ir.Shape{c.m, 1}, ir.Shape{1, c.n}, nil)
				f := build(t, dtype, func(b *ir.Builder, in nodes) (out nodes) {
					rest := in[c.matrices:]
					next := b.Mul(b.Add(b.Mul(b.MatMul(rest[0], rest[1], true, false), rest[2]), rest[3]), rest[4])
					for _, old := range in[:c.matrices] {
						next = b.Add(b.Scale(0.5, next), old)
						out = append(out, next)
					}
					return out
				}, shapes...)
				args := backendtest.Arguments(rand.New(rand.NewPCG(1, 2)), f, 1)
				got, want := updated(t, d, f, args), slices.Concat(backendtest.Expected(t, f, 1, args)...)
				if off := backendtest.Distance(got, want, 0); !(off <= backendtest.Tolerance(dtype)/10) {
					t.Errorf("%v, %+v: off by %.3g", dtype, c, off)
				}
			}
		}
	})
}

// updated runs f once, with all its outputs as state, and returns them.
func updated(t *testing.T, d backend.Device, f *ir.Func, args [][]float64) (state []float64) {
	runner := backendtest.Must(backendtest.Must(d.Compile(f, len(f.Outputs())))(t).NewRunner())(t)
	defer runner.Free()
	var arrays []*backend.Array
	var views []backend.View
	for _, values := range args {
		array := backendtest.Must(backend.NewArray(d, f.DType(), len(values)))(t)
		defer array.Free()
		check(t, array.Write(0, values))
		arrays, views = append(arrays, array), append(views, array.From(0))
	}
	check(t, runner.Run(1, views))
	for _, array := range arrays[:len(f.Outputs())] {
		state = append(state, backendtest.Must(array.Values())(t)...)
	}
	return state
}

func TestASkippedStepIsReportedByTheNextWait(t *testing.T) {
	tr := newTraining(t, nets.Net{Dim: 8, Hidden: []int{8}}, 4, trainer.Param{}, trainer.Settings{Backend: backendOf(deviceWith(t, gpu.Options{Paths: fast}))})
	tr.stepOn(t, 0, 4)
	before := tr.weights(t)
	check(t, tr.data[0].Fill(func(int) float64 { return math.NaN() }))
	for range 3 {
		tr.stepOn(t, 0, 4)
	}
	if _, err := tr.Loss(); !errors.Is(err, trainer.ErrNotFinite) || !strings.Contains(err.Error(), "3 of the steps") {
		t.Errorf("got %v", err)
	}
	if check(t, tr.Wait()); !slices.Equal(tr.weights(t), before) {
		t.Error("the weights have changed")
	}
}
