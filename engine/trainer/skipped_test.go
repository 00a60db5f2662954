package trainer_test

import (
	"errors"
	"math"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/compiler/ir"
)

// expectSkipped holds a step on the batch to be reported once, and to change nothing.
func expectSkipped(t *testing.T, tr *trainer.Trainer, batch ...tensor.Tensor) {
	t.Helper()
	before := valuesOf(tr.State())
	if err := errors.Join(tr.Feed(batch...), tr.Wait()); !errors.Is(err, trainer.ErrNotFinite) {
		t.Errorf("got %v", err)
	}
	check(t, tr.Wait())
	expect(t, valuesOf(tr.State()), before, 0)
}

func TestAStepWhoseLossIsNotFiniteChangesNothing(t *testing.T) {
	all := recipes()
	all["no outputs"] = recipe{Settings: trainer.Settings{NoOutputs: true}}
	all["gorgonia"] = recipe{Settings: trainer.Settings{Backend: engine.Gorgonia()}}
	all["eg in full"] = recipe{first: trainer.Param{Radius: 6, Rule: trainer.ExponentiatedGradient{Momentum: 0.5, Normalize: true, Decay: 0.1, Noise: 0.1, Cycle: 2}}}
	for name, r := range all {
		t.Run(name, func(t *testing.T) {
			tr, clean := r.open(t), r.open(t)
			for step, label := range []float64{math.NaN(), math.Inf(1), 1e200} {
				spoilt := batch(step)
				spoilt[1].Data().([]float64)[2] = label
				expectSkipped(t, tr, spoilt...)
				check(t, errors.Join(tr.Feed(batch(step)...), clean.Feed(batch(step)...)))
			}
			expect(t, valuesOf(tr.State()), valuesOf(clean.State()), 0)
		})
	}
}

// The root's slope at 0 is infinite, though the loss is finite.
func TestAStepWhoseGradientIsNotFiniteChangesNothing(t *testing.T) {
	for name, inner := range map[string]func(a, b *G.Node) (*G.Node, error){"pointwise": G.HadamardProd, "product": G.Mul} {
		t.Run(name, func(t *testing.T) {
			loss := function(0, []int{2, 2}, []string{"w", "x"}, func(x G.Nodes) G.Nodes {
				return G.Nodes{must(G.Sum(must(G.Sqrt(must(inner(x[1], x[0]))))))}
			})
			matrix := func(values ...float64) tensor.Tensor {
				return tensor.New(tensor.WithShape(2, 2), tensor.WithBacking(values))
			}
			for _, s := range []trainer.Settings{{}, {ClipNorm: 1}} {
				expectSkipped(t, must(trainer.New(loss, []trainer.Param{{Start: matrix(1, 2, 3, 4)}}, s)), matrix(0, 0, 1, 1))
			}
		})
	}
}

// tanh hides an infinite input from the loss and the cotangents, but not from the product.
func TestAnInfiniteInputSpoilsNoWeight(t *testing.T) {
	tr, spoilt := recipe{}.open(t), batch(0)
	spoilt[0].Data().([]float64)[0] = math.Inf(1)
	check(t, tr.Feed(spoilt...))
	expect(t, valuesOf(tr.Params())[:1], netParams()[0].Start.Data().([]float64)[:1], 0)
	train(t, tr, 2)
}

func TestASkippedStepKeepsRunningStatisticsAndRandomKeys(t *testing.T) {
	b := ir.NewBuilder(ir.Float64)
	w, mean, x := b.Input("w", nil), b.Input("mean", nil), b.Input("x", nil)
	loss := (*engine.Function)(must(b.Func([]*ir.Node{w, mean, x}, []*ir.Node{b.Mul(w, x), b.Add(mean, x)})))
	tr := must(trainer.New(loss, []trainer.Param{{}, {Output: 1}}, trainer.Settings{}))
	expectSkipped(t, tr, tensor.New(tensor.FromScalar(math.NaN())))

	dropped := function(0, []int{2}, []string{"w", "x"}, func(x G.Nodes) G.Nodes {
		return G.Nodes{must(G.Sum(must(G.HadamardProd(must(G.Dropout(x[0], 0.5)), x[1]))))}
	})
	expectSkipped(t, must(trainer.New(dropped, []trainer.Param{{}}, trainer.Settings{})), vector(math.NaN(), 1))
}

func TestGradientsWhoseSquaresOverflow(t *testing.T) {
	for dtype, sizes := range map[ir.DType][]float64{ir.Float32: {1e18, 1e19, 8e37}, ir.Float64: {1e154, 4e307}} {
		b := ir.NewBuilder(dtype)
		w, g := b.Input("w", ir.Shape{2}), b.Input("g", ir.Shape{2})
		loss := (*engine.Function)(must(b.Func([]*ir.Node{w, g}, []*ir.Node{b.Total(b.Mul(w, g))})))
		for _, size := range sizes {
			tr := must(trainer.New(loss, []trainer.Param{{}}, trainer.Settings{Rule: trainer.SGD{}, Rate: 1, ClipNorm: 1}))
			gradient := must(engine.NewArray(nil, loss.Dtype(), 2))
			check(t, gradient.Fill(func(i int) float64 { return []float64{3, -4}[i] * size }))
			check(t, tr.Step(gradient))
			expect(t, valuesOf(tr.Params()), []float64{-0.6, 0.8}, 1e-6)
		}
	}
	// Adam's mean square would be infinite for ever after.
	expectSkipped(t, must(trainer.New(linear(2), []trainer.Param{{}}, trainer.Settings{})), vector(1e200, 1))
}

// The root's infinite slope stops at the maximum, so the gradient is finite.
func TestAnInfinityThatReachesNoParameterSkipsNothing(t *testing.T) {
	b := ir.NewBuilder(ir.Float64)
	w, x := b.Input("w", ir.Shape{2}), b.Input("x", ir.Shape{3, 2})
	loss := must(b.Func([]*ir.Node{w, x}, []*ir.Node{b.Total(b.Apply(ir.Sqrt, b.Mul(b.Apply(ir.Max, w, b.Scalar(0)), x)))}))
	tr := must(trainer.New((*engine.Function)(loss), []trainer.Param{{Start: vector(-1, 1)}}, trainer.Settings{Rule: trainer.SGD{}, Rate: 1}))
	check(t, tr.Feed(tensor.New(tensor.WithShape(3, 2), tensor.WithBacking([]float64{1, 1, 1, 1, 1, 1}))))
	expect(t, valuesOf(tr.Params()), []float64{-1, -0.5}, 1e-12)
}
