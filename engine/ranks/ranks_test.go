package ranks_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
	"github.com/violin/violin/engine/ranks"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/internal/sys/comm"
	"github.com/violin/violin/internal/sys/comm/commtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
)

type split func(*ranks.Group, *engine.Backend) (*engine.Backend, error)

var byRows, byWidth split = (*ranks.Group).ByRows, (*ranks.Group).ByWidth

type failure struct{ error }

// must ends a rank's work with an error.
func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// run returns what each rank's work gives.
func run[T any](size int, how split, work func(on *engine.Backend) T) ([]T, []error) {
	results := make([]T, size)
	return results, commtest.Run(size, func(g *comm.Group) (err error) {
		defer func() {
			if cause := recover(); cause != nil {
				err = cause.(failure).error
			}
		}()
		results[g.Rank()] = work(must(how((*ranks.Group)(g), nil)))
		return nil
	})
}

// asOnOne holds every rank's numbers to those of one process.
func asOnOne(t *testing.T, how split, work func(on *engine.Backend) []float64) {
	t.Helper()
	want := work(nil)
	for size := 2; size <= 3; size++ {
		results, errs := run(size, how, work)
		if err := cmp.Or(errs...); err != nil {
			t.Fatalf("on %d ranks: %v", size, err)
		}
		for rank, got := range results {
			if distance := backendtest.Distance(got, want, 1); len(got) != len(want) || !(distance < 1e-10) || !slices.Equal(got, results[0]) {
				t.Errorf("rank %d of %d is off by %.3g, or differs from the first", rank, size, distance)
			}
		}
	}
}

func weights(m *engine.Model) (all []float64) {
	for _, p := range m.Params() {
		all = append(all, must(p.Value.Values())...)
	}
	return all
}

const rows = 15 // batches of 7 leave one

func data() engine.Tensors {
	random := rand.New(rand.NewPCG(1, 1))
	x, tokens, labels := backendtest.Normal(random, 1, rows*36), make([]int, rows*4), make([]int, rows)
	for i := range tokens {
		tokens[i], labels[i/4] = random.IntN(5), random.IntN(3)
	}
	return engine.Tensors{
		"x": tensor.New(tensor.WithShape(rows, 36), tensor.WithBacking(x)), "labels": tensor.New(tensor.WithBacking(labels)),
		"tokens": tensor.New(tensor.WithShape(rows, 4), tensor.WithBacking(tokens)),
	}
}

type inputs struct {
	nn.Scope
	x, tokens, labels expr.Value
}

func (s inputs) classify(features expr.Value) expr.Value {
	return nn.CrossEntropy(nn.Linear(s.In("head"), features, 3), s.labels).Mean()
}

func dense(s inputs) expr.Value {
	x := s.x
	for i, width := range []int{11, 7, 5} {
		x = nn.Linear(s.At(i), x, width).Tanh()
	}
	return s.classify(x)
}

var losses = map[string]func(s inputs) expr.Value{
	"dense": dense,
	"dropout": func(s inputs) expr.Value {
		return s.classify(nn.Dropout(s.Scope, nn.Linear(s.In("hidden"), s.x, 10).GELU(), 0.3))
	},
	"batch norm": func(s inputs) expr.Value {
		x := nn.BatchNorm(s.In("bn"), nn.Conv(s.In("conv"), s.x.Reshape(s.x.Len(0), 1, 6, 6), 4, 3, nn.NoBias)).Tanh()
		return s.classify(nn.MaxPool(x, 2).Flatten(1))
	},
	"transformer": func(s inputs) expr.Value {
		x := nn.Embedding(s.In("words"), s.tokens, 5, 6)
		x = x.Add(nn.SelfAttention(s.In("attn"), nn.LayerNorm(s.In("ln"), x), 2, nn.Causal, nn.NoBias, nn.DropoutRate(0.1)))
		x = x.Add(expr.Checkpoint(func(x expr.Value) expr.Value { return x.Sin() }, nn.Linear(s.In("down"), nn.Linear(s.In("up"), x, 12).GELU(), 6)))
		return s.classify(x.Mean(1))
	},
	"lstm": func(s inputs) expr.Value {
		y, _ := nn.LSTM(s.In("lstm"), s.x.Reshape(s.x.Len(0), 4, 9), 5)
		return s.classify(y.At(1, -1))
	},
	"rows that see each other": func(s inputs) expr.Value {
		z := nn.Linear(s.In("z"), s.x, 6)
		return nn.CrossEntropy(z.MatMul(z.Tanh().T()), s.x.Graph().Arange(s.x.Len(0))).Mean().Add(z.Max())
	},
	"a penalty on the input's gradient": func(s inputs) expr.Value {
		y := nn.Linear(s.In("out"), nn.Linear(s.In("hidden"), s.x, 9).Tanh(), 1)
		return y.Sum().Gradient(s.x)[0].Square().Sum(1).Sub(1).Square().Mean().Add(y.Square().Mean())
	},
}

func build(loss func(inputs) expr.Value, on *engine.Backend) *engine.Model {
	g := expr.New(tensor.Float64)
	n := g.Axis("rows")
	return must(g.ModelOn(on, expr.Outputs{"loss": loss(inputs{nn.Root(g), g.Input("x", n, 36), g.Integers("tokens", n, 4), g.Integers("labels", n)})}))
}

func TestAnyModelTrainsAsOnOneProcess(t *testing.T) {
	for name, loss := range losses {
		for way, how := range map[string]split{"rows": byRows, "width": byWidth} {
			t.Run(name+" by "+way, func(t *testing.T) {
				asOnOne(t, how, func(on *engine.Backend) []float64 {
					m := build(loss, nil)
					fitter := must(trainer.For(m, "loss", trainer.Settings{Rate: 0.01, Rule: trainer.Adam{Epsilon: 1e-4}, ClipNorm: float64(len(name) % 2), Backend: on}))
					history := must(fitter.Fit(t.Context(), data(), trainer.Loop{Epochs: 3, Batch: 7}))
					return slices.Concat(weights(m), history.Steps, []float64{must(m.Run(data()))["loss"].ScalarValue().(float64)})
				})
			})
		}
	}
}

func TestACheckpointOpensOnAnyRanks(t *testing.T) {
	fit := func(path string, steps int) func(*engine.Backend) []float64 {
		return func(on *engine.Backend) []float64 {
			m := build(dense, on)
			must(must(trainer.For(m, "loss", trainer.Settings{Rate: 0.01})).Fit(t.Context(), data(), trainer.Loop{Steps: steps, Batch: 7, Checkpoint: path}))
			check(m.Save(path + ".model"))
			return weights(must(engine.LoadModel(path + ".model")))
		}
	}
	path := filepath.Join(t.TempDir(), "checkpoint")
	for i, stage := range []struct {
		size int
		how  split
	}{{2, byWidth}, {3, byRows}, {1, byRows}, {3, byWidth}} {
		got, errs := run(stage.size, stage.how, fit(path, 4*i+4))
		if err := cmp.Or(errs...); err != nil || !(backendtest.Distance(got[0], fit(filepath.Join(t.TempDir(), "alone"), 4*i+4)(nil), 1) < 1e-10) {
			t.Fatalf("stage %d differs from one process: %v", i, err)
		}
	}
	_, errs := run(2, byWidth, fit(filepath.Join(path, "no folder"), 1))
	if slices.Contains(errs, nil) {
		t.Errorf("a file that cannot be written gives %v", errs)
	}
}

func learner(net nets.Net, rule learn.Rule, on *engine.Backend) *learn.Online {
	o, random := must(learn.NewOnline(must(net.Class()), learn.Settings{Rule: rule, Steps: 3, Window: 8, Backend: on})), rand.New(rand.NewPCG(2, 2))
	vector := func() []float64 { return backendtest.Normal(random, 1, net.Dim) }
	for range 4 {
		check(o.Observe(learn.Sample{Action: vector(), Base: vector(), U: vector(), V: vector(), Reward: 1, BaseReward: 0.5, SlopeU: -1, SlopeV: math.NaN(), Curvature: 2}))
		check(o.Update())
	}
	return o
}

func TestTheOnlineLearnerWorksThroughEitherSplit(t *testing.T) {
	for _, how := range []split{byRows, byWidth} {
		for rule, net := range map[learn.Rule]nets.Net{
			learn.Adam:                  {Dim: 5, Hidden: []int{7, 4}, Bias: true, Radius: 2, Float64: true},
			learn.ExponentiatedGradient: {Dim: 5, Hidden: []int{7}, Radius: 1, OutputRadius: 1, Float64: true},
		} {
			asOnOne(t, how, func(on *engine.Backend) []float64 {
				return slices.Concat(must(learner(net, rule, on).Mean()).Values...)
			})
		}
	}
}

var startedSums = regexp.MustCompile(`start the sum of (\S+) over`)

func TestAWideNetKeepsItsFusedUpdateAndSendsFourNumbersASample(t *testing.T) {
	net := nets.Net{Dim: 64, Hidden: []int{2048}}
	learners, errs := run(2, byWidth, func(on *engine.Backend) *learn.Online { return learner(net, learn.Adam, on) })
	if err := cmp.Or(errs...); err != nil {
		t.Fatal(err)
	}
	plan, sizes := learners[0].String(), map[string]int{}
	for _, sum := range startedSums.FindAllStringSubmatch(plan, -1) {
		sizes[sum[1]]++
	}
	if len(sizes) != 2 || sizes["rows"] != 4 || !regexp.MustCompile(`product 1024 x 64 .*, then fused`).MatchString(plan) {
		t.Errorf("the sums are %v:\n%s", sizes, plan)
	}
	if share := float64(learners[0].Bytes()) / float64(learner(net, learn.Adam, nil).Bytes()); share > 0.51 {
		t.Errorf("a rank holds %.3f of the memory", share)
	}
}

func TestNoWeightIsGatheredWhateverTheLayers(t *testing.T) {
	for _, widths := range [][]int{{300, 1}, {300, 310, 1}, {300, 310, 320}, {300, 310, 320, 2}, {300, 310, 320, 330, 340}} {
		build := func(on *engine.Backend) *trainer.Trainer {
			m := build(func(s inputs) expr.Value {
				x := s.x
				for i, width := range widths {
					x = nn.Linear(s.At(i), x.Tanh(), width)
				}
				return x.Square().Mean()
			}, on)
			return must(trainer.For(m, "loss", trainer.Settings{Rule: trainer.Adam{WeightDecay: 0.1}}))
		}
		fitters, errs := run(2, byWidth, build)
		if err := cmp.Or(errs...); err != nil {
			t.Fatal(err)
		}
		if plan := fitters[0].String(); regexp.MustCompile(`sum of \d{4,} over`).MatchString(plan) || fitters[0].Bytes() > build(nil).Bytes()*52/100 {
			t.Errorf("with the widths %v, a rank holds %d of %d bytes:\n%s", widths, fitters[0].Bytes(), build(nil).Bytes(), plan)
		}
	}
}

func TestAGradientIsSummedOnceWhileTheReversePassGoesOn(t *testing.T) {
	for _, name := range []string{"dense", "lstm", "transformer", "dropout"} {
		var elements int
		plans, errs := run(2, byRows, func(on *engine.Backend) string {
			m := build(losses[name], on)
			if ranks.Of(on).Rank() == 0 {
				elements = len(weights(m))
			}
			fitter := must(trainer.For(m, "loss", trainer.Settings{}))
			check(fitter.FeedNamed(data()))
			return fitter.String()
		})
		if err := cmp.Or(errs...); err != nil {
			t.Fatal(err)
		}
		sent := 0
		for _, sum := range startedSums.FindAllStringSubmatch(plans[0], -1) {
			sent += backendtest.Must(strconv.Atoi(sum[1]))(t)
		}
		if sent > elements+20 || regexp.MustCompile(`\n     +#.*start the sum`).MatchString(plans[0]) {
			t.Errorf("%s sends %d numbers for %d weights, or some within a loop:\n%s", name, sent, elements, plans[0])
		}
		if during := regexp.MustCompile(`(?s)start the sum of 77 .*finish the sum of 77 `).FindString(plans[0]); name == "dense" && strings.Count(during, "product") < 2 {
			t.Errorf("the second layer's sum does not overlap the first layer's work:\n%s", plans[0])
		}
	}
}

func TestCurvatureSplitsTheData(t *testing.T) {
	for _, batch := range []int{0, 8} {
		asOnOne(t, byRows, func(on *engine.Backend) (values []float64) {
			hessian := must(curvature.Loss{Model: build(dense, on), Output: "loss", Data: curvature.InMemory(data())}.Hessian(curvature.Settings{Batch: batch}))
			for _, pair := range must(hessian.Eigenpairs(t.Context(), curvature.EigenSettings{Top: 2, Tolerance: 1e-10})).Top {
				values = append(values, pair.Value)
			}
			return values
		})
	}
}

// With s the sum of x^2 over the ranks, each gives sin(s) times its number plus 1. Their total is 6 sin(s).
func TestSumRanksHasDerivativesOfTheTotal(t *testing.T) {
	got, errs := run(3, byRows, func(on *engine.Backend) (all []float64) {
		g, world := expr.New(tensor.Float64), ranks.Of(on)
		x := g.Input("x")
		y := x.Square().SumRanks(world).Sin().Mul(world.Rank() + 1)
		slope := y.Gradient(x)[0]
		for _, out := range must(must(engine.Compile(must(g.Function([]expr.Value{x}, slope, slope.Gradient(x)[0])), nil)).Run(tensor.New(tensor.FromScalar(float64(world.Rank() + 1))))) {
			all = append(all, out.ScalarValue().(float64))
		}
		return all
	})
	if err := cmp.Or(errs...); err != nil {
		t.Fatal(err)
	}
	for rank, x := range []float64{1, 2, 3} {
		if numtest.Far(got[rank][0], 12*x*math.Cos(14), 1e-12) || numtest.Far(got[rank][1], 12*math.Cos(14)-144*x*math.Sin(14), 1e-10) {
			t.Errorf("rank %d has the derivatives %v", rank, got[rank])
		}
	}
}

func TestWhatOneRankMeetsEndsAllWithTheCause(t *testing.T) {
	for cause, change := range map[string]func(m *engine.Model, s *trainer.Settings, data engine.Tensors, cancel func()){
		"disagree about the rate":    func(_ *engine.Model, s *trainer.Settings, _ engine.Tensors, _ func()) { s.Rate = 0.5 },
		"disagree about the model's": func(_ *engine.Model, s *trainer.Settings, _ engine.Tensors, _ func()) { s.Rule = trainer.SGD{} },
		"disagree about the weights": func(m *engine.Model, _ *trainer.Settings, _ engine.Tensors, _ func()) {
			check(m.Params()[1].Value.Fill(func(int) float64 { return 1 }))
		},
		"disagree about the data": func(_ *engine.Model, _ *trainer.Settings, data engine.Tensors, _ func()) {
			data["x"].Data().([]float64)[9]++
		},
		"context canceled": func(_ *engine.Model, _ *trainer.Settings, _ engine.Tensors, cancel func()) { cancel() },
	} {
		_, errs := run(2, byRows, func(on *engine.Backend) trainer.History {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			m, s, own := build(dense, on), trainer.Settings{}, data()
			if ranks.Of(on).Rank() == 1 {
				change(m, &s, own, cancel)
			}
			return must(must(trainer.For(m, "loss", s)).Fit(ctx, own, trainer.Loop{}))
		})
		if slices.ContainsFunc(errs, func(err error) bool { return !strings.Contains(fmt.Sprint(err), cause) }) {
			t.Errorf("got %v, want %q", errs, cause)
		}
	}
}

func TestABadRowOnOneRankChangesNoWeight(t *testing.T) {
	for _, input := range []string{"x", "labels"} {
		type outcome struct {
			err  error
			same bool
		}
		got, _ := run(2, byRows, func(on *engine.Backend) outcome {
			m, batch := build(dense, on), data()
			if before := weights(m); input == "x" {
				batch["x"].Data().([]float64)[rows*36-1] = math.NaN()
				return outcome{must(trainer.For(m, "loss", trainer.Settings{})).FeedNamed(batch), slices.Equal(weights(m), before)}
			} else {
				batch["labels"].Data().([]int)[rows-1] = 7
				return outcome{must(trainer.For(m, "loss", trainer.Settings{})).FeedNamed(batch), slices.Equal(weights(m), before)}
			}
		})
		for rank, o := range got {
			if !o.same || errors.Is(o.err, trainer.ErrNotFinite) != (input == "x") || input != "x" && !strings.Contains(fmt.Sprint(o.err), "7") {
				t.Errorf("with a bad row of %s, rank %d has %+v", input, rank, o)
			}
		}
	}
}
