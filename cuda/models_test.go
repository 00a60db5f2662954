//go:build cudadrv && standin

package cuda

import (
	"context"
	"slices"
	"testing"

	"github.com/violin/violin/cuda/internal/gpu"
	"github.com/violin/violin/cuda/internal/standin"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/plan"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
	"github.com/violin/violin/violin"
	"gorgonia.org/tensor"
)

// convnet has a bias and a norm in each layer.
var convnet = example{build: func() (*engine.Model, error) {
	g := expr.New(tensor.Float32)
	s, rows := nn.Root(g), g.Axis("rows")
	x := g.Input("images", rows, 3, 8, 8)
	for i := range 2 {
		x = nn.BatchNorm(s.At(i).In("norm"), nn.Conv(s.At(i), x, 4, 3, nn.Pad(1)).ReLU())
	}
	return g.Model(expr.Outputs{"loss": nn.CrossEntropy(nn.Linear(s.In("head"), nn.GlobalAvgPool(x), 10), g.Integers("labels", rows)).Mean()})
}}

func TestASlidingBatchIsOneGraphLaunchAStep(t *testing.T) {
	d := deviceWith(t, gpu.Options{Paths: gpu.AllPaths, Eager: true})
	for name, tr := range map[string]training{
		"cuBLAS": newTraining(t, nets.Net{Dim: 36, Hidden: []int{20}}, 40, firstRules(t, ir.Float32)["adam"], trainer.Settings{Backend: backendOf(d)}),
		"cuDNN":  convnet.start(t, backendOf(d), 40),
	} {
		const rows, warm, steps = 3, 3, 10
		if first := counted(t, func() { tr.stepOn(t, 0, rows) }); first.Products == 0 {
			t.Errorf("%s was not called", name)
		}
		slide := func(from, to int) {
			for step := from; step < to; step++ {
				tr.stepOn(t, step*rows, (step+1)*rows)
			}
		}
		slide(1, warm)
		if got := counted(t, func() { slide(warm, warm+steps) }); got != (standin.Counts{Replays: steps, Replayed: got.Replayed, Replacements: got.Replacements}) {
			t.Errorf("with %s, %d steps took %+v", name, steps, got)
		}
	}
}

func TestAConvnetsStepCopiesNoBroadcastAndTransposesNothing(t *testing.T) {
	model := backendtest.Must(convnet.build())(t)
	var places []int
	for i, p := range model.Params() {
		if p.Trainable() {
			places = append(places, i)
		}
	}
	gradient := backendtest.Must(backendtest.Must(model.Training().Function("loss"))(t).Grad(places...))(t)
	for _, step := range backendtest.Must(gpu.Target.Build((*ir.Func)(gradient), 0))(t).Steps {
		if c, copies := step.(*plan.Copy); copies && c.Parts[0].Shape.Size().At(2) >= 2*8*8 {
			t.Errorf("an image is copied: %+v", c)
		}
	}
}

func TestAProfileTimesEachStepOnTheCard(t *testing.T) {
	tr := convnet.start(t, backendOf(deviceWith(t, gpu.Options{Paths: fast | gpu.DNN})), 2)
	for range 3 {
		tr.stepOn(t, 0, 2)
	}
	var profile *engine.Profile
	got := counted(t, func() { profile = backendtest.Must(engine.Profiled(func() error { return tr.Step(tr.data...) }))(t) })
	// The stand-in counts a millisecond for each launch.
	if total := profile.Total(); int64(1000*total.Seconds+0.5) != got.Launches+got.Products || got.Replays != 0 ||
		slices.ContainsFunc(profile.Steps, func(s engine.ProfiledStep) bool { return s.Calls != 1 }) {
		t.Errorf("a step took %+v, and its profile is\n%v", got, profile)
	}
}

func TestARoundOfAWideClassMovesNoWeights(t *testing.T) {
	const dim, width = 100, 4096
	class := backendtest.Must(nets.Net{Dim: dim, Hidden: []int{width}}.Class())(t)
	search := func(on *engine.Backend, budget int) violin.Result {
		return backendtest.Must(violin.Maximize(context.Background(), func(_ context.Context, x []float64) (float64, error) { return x[0] - x[1]*x[1], nil }, violin.Settings{
			Dim: dim, Ball: 1, Budget: budget, Learner: func(seed uint64) (learn.Learner, error) {
				return learn.NewOnline(class, learn.Settings{Rule: learn.Adam, Steps: 1, Window: 4, Seed: seed, Backend: on})
			},
		}))(t)
	}
	on := backendOf(deviceWith(t, gpu.Options{Paths: fast | gpu.BLAS}))
	var got violin.Result
	short, long := counted(t, func() { search(on, 6) }), counted(t, func() { got = search(on, 11) })
	if round := long.Minus(short); round.Uploaded+round.Downloaded > 4*dim*width/4 || round.Downloaded <= 0 {
		t.Errorf("one more round took %+v, and the weights have %d bytes", round, 4*dim*width)
	}
	if want := search(nil, 11); !(backendtest.Distance(got.Model.Values[0], want.Model.Values[0], 0) < 1e-2) || !(backendtest.Distance(got.BestAction, want.BestAction, 0) < 1e-2) {
		t.Errorf("the search ends at %v, and on the CPU at %v", got.BestReward, want.BestReward)
	}
}
