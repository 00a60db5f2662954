package engine_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
	"github.com/violin/violin/internal/file/safetensors"
	"github.com/violin/violin/internal/frontend/gorgon"
)

// medley has every kind of node that a model file can hold, but for the trainer's Threshold.
func medley(seed uint64) *engine.Model {
	g := expr.New(tensor.Float64)
	g.Seed(seed)
	s, rows := nn.Root(g), g.Axis("batch")
	tokens, image := g.Integers("tokens", rows, g.Axis("time")), g.Input("image", rows, 1, 2, 2)
	x, _ := nn.GRU(s.In("gru").Frozen(), nn.Embedding(s.In("embed"), tokens, 3, 2), 2)
	pixels := nn.MaxPool(nn.BatchNorm(s.In("norm"), nn.ConvTranspose(s.In("up"), image, 2, 2)), 3)
	pixels = nn.Conv(s.In("down"), pixels, 2, 1).Flatten(1)
	x = expr.Checkpoint(func(x expr.Value) expr.Value { return nn.Dropout(s, x.Pad(1, 1, 0, 0).Mul(g.Vector(2, 3)), 0.5) }, x).At(1, -1).Add(pixels)
	x = expr.Where(x.Less(9), x.Round().WithDerivative(func(_ expr.Value, dx []expr.Value) expr.Value { return dx[0] }, x).Add(x), math.NaN())
	s.Tie("head.weight", "embed.weight")
	logits := nn.Linear(s.In("head"), x, 3)
	filter, _ := g.Lookup("down.weight")
	return must(g.Model(expr.Outputs{
		"logits": logits, "class": logits.ArgMax(-1), "gradient": logits.Sin().Gradient(filter)[0],
		"loss": nn.CrossEntropy(logits, g.Integers("labels", rows)).Mean(),
	}))
}

func medleyInputs() engine.Tensors {
	return engine.Tensors{
		"tokens": tensor.New(tensor.WithShape(2, 3), tensor.WithBacking([]int{0, 2, 1, 1, 1, 2})),
		"image":  dense([]float64{1, -2, 0.5, 3, 0, 1, -1, 2}, 2, 1, 2, 2),
		"labels": tensor.New(tensor.WithBacking([]int{2, 0})),
	}
}

// behaviour lists what a model gives in training and then in evaluation.
func behaviour(m *engine.Model) (all []float64) {
	for _, mode := range []*engine.Model{m.Training(), m.Evaluation()} {
		outputs := must(mode.Run(medleyInputs()))
		for _, port := range m.Outputs() {
			all = append(all, must(gorgon.FloatsOf(outputs[port.Name]))...)
		}
	}
	return all
}

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestASavedModelRunsWithoutItsSource(t *testing.T) {
	path := filepath.Join(t.TempDir(), "medley.violin")
	succeed(t, medley(1).Save(path))
	var sample []float64 // what the file of version 1 gave when it was written
	succeed(t, json.Unmarshal(must(os.ReadFile("testdata/medley-1.json")), &sample))
	for path, want := range map[string][]float64{path: behaviour(medley(1)), "testdata/medley-1.violin": sample} {
		loaded, built := must(engine.LoadModel(path)), medley(1)
		expect(t, path, behaviour(loaded), want)
		same := func(p, q engine.Param) bool {
			return p.Name == q.Name && p.Frozen == q.Frozen && p.Update == q.Update && slices.Equal(p.Aliases, q.Aliases)
		}
		if !slices.EqualFunc(loaded.Params(), built.Params(), same) || loaded.Inputs()[0].Dtype != tensor.Int || loaded.Outputs()[0].Dtype != tensor.Int {
			t.Errorf("%s has the parameters %v and the outputs %v", path, loaded.Params(), loaded.Outputs())
		}
	}
}

func TestAModelRunsOnEveryBackendFromManyWorkers(t *testing.T) {
	want := behaviour(medley(1))
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		m := medley(1)
		defer m.Close()
		succeed(t, m.To(b))
		expect(t, "the outputs", behaviour(m), want)
		var workers sync.WaitGroup
		for range 3 {
			workers.Go(func() {
				expect(t, "the loss", must(gorgon.FloatsOf(must(m.Run(medleyInputs(), "loss"))["loss"])), want[len(want)-1:])
			})
		}
		workers.Wait()
	})
}

func TestRunGoesByName(t *testing.T) {
	m, inputs := medley(1), medleyInputs()
	delete(inputs, "labels")
	if outputs := must(m.Run(inputs)); len(outputs) != 3 || outputs["loss"] != nil {
		t.Errorf("without labels the outputs are %v", outputs)
	}
	_, err := m.Run(inputs, "loss")
	mentions(t, err, `need the input "labels"`)
	_, err = m.Run(inputs, "logit")
	mentions(t, err, `no output "logit"`, `"logits"`)
	inputs["image"] = dense(make([]float64, 12), 3, 1, 2, 2)
	_, err = m.Run(inputs)
	mentions(t, err, "input image", "(2, 1, 2, 2)", "(3, 1, 2, 2)")
	_, err = m.Run(engine.Tensors{"token": nil})
	mentions(t, err, `no input "token"`, `"tokens"`)
}

func TestWeightsLoadByNameOrChangeNothing(t *testing.T) {
	path := filepath.Join(t.TempDir(), "weights.safetensors")
	succeed(t, medley(1).SaveWeights(path))
	_, err := engine.LoadModel(path)
	if !errors.Is(err, engine.ErrNoFunction) {
		t.Errorf("weights alone gave %v", err)
	}
	edited := func(edit func(tensors map[string]safetensors.Tensor)) string {
		file := must(safetensors.Read(path))
		edit(file.Tensors)
		succeed(t, file.Write(path+".edited"))
		return path + ".edited"
	}
	for want, edit := range map[string]func(map[string]safetensors.Tensor){
		`the file lacks ["up.bias"]`: func(ts map[string]safetensors.Tensor) { delete(ts, "up.bias") },
		`the model lacks ["extra"]`:  func(ts map[string]safetensors.Tensor) { ts["extra"] = ts["up.bias"] },
		`"head.bias" has shape (2)`:  func(ts map[string]safetensors.Tensor) { ts["head.bias"] = ts["up.bias"] },
		"the model ties them":        func(ts map[string]safetensors.Tensor) { ts["head.weight"].Values[0]++ },
	} {
		m := medley(2)
		mentions(t, m.LoadWeights(edited(edit)), want)
		expect(t, "the model after a refusal", behaviour(m), behaviour(medley(2)))
	}
	succeed(t, medley(1).Save(path+".violin"))
	for _, path := range []string{path, path + ".violin", edited(func(ts map[string]safetensors.Tensor) { delete(ts, "embed.weight") })} {
		m := medley(2)
		succeed(t, m.LoadWeights(path))
		expect(t, "the model with the weights of "+path, behaviour(m), behaviour(medley(1)))
	}
	missing := must(medley(2).LoadSomeWeights(edited(func(ts map[string]safetensors.Tensor) { ts["head.bias"] = ts["up.bias"] })))
	if !slices.Equal(missing, []string{"head.bias"}) {
		t.Errorf("%q are missing", missing)
	}
}

func TestADamagedModelFileIsAnErrorAndNoPanic(t *testing.T) {
	whole, path := must(os.ReadFile("testdata/medley-1.violin")), filepath.Join(t.TempDir(), "damaged")
	load := func(data []byte) (*engine.Model, error) {
		succeed(t, os.WriteFile(path, data, 0o600))
		return engine.LoadModel(path)
	}
	_, err := load(whole[:len(whole)-1])
	mentions(t, err, "truncated")
	_, err = load(bytes.Replace(whole, []byte(`"violin_function":"1"`), []byte(`"violin_function":"2"`), 1))
	mentions(t, err, `version "2"`)
	_, err = load(bytes.Replace(whole, []byte("tanh"), []byte("tank"), 1))
	mentions(t, err, "damaged", `"tank"`)
	var digits []int
	for i, c := range whole[:bytes.LastIndex(whole, []byte("data_offsets"))] {
		if i > 8 && c >= '0' && c <= '9' {
			digits = append(digits, i)
		}
	}
	random, refused := rand.New(rand.NewPCG(1, 1)), 0
	for range 100 {
		data := slices.Clone(whole)
		data[digits[random.IntN(len(digits))]] = byte('0' + random.IntN(10))
		m, err := load(data)
		if err == nil {
			_, err = m.Run(medleyInputs(), "class")
		}
		if err != nil {
			refused++
		}
	}
	if refused < 20 {
		t.Errorf("only %d of 100 files with a changed number were refused", refused)
	}
}

func TestAGorgoniaGraphBecomesAModelAndAPartOfAnother(t *testing.T) {
	f := must(function(func(x G.Nodes) *G.Node { return must(G.Mul(x[1], x[0])) }, shape{2}, shape{2}).Batch(0))
	names := f.InputNames()
	dot := must(engine.NewModel(f, []string{"y"}, engine.Param{Name: names[1], Value: must(engine.Upload(nil, dense([]float64{10, 1}, 2)))}))
	g := expr.New(tensor.Float64)
	y := g.Include("dot.", dot, map[string]expr.Value{names[0]: g.Input("x", g.Axis("n"), 2).Square()}, "y")[0]
	whole := must(g.Model(expr.Outputs{"y": y.Neg()}))
	expect(t, "the outputs", must(whole.Run(engine.Tensors{"x": dense([]float64{1, 2, 3, 4}, 2, 2)}))["y"].Float64s(), []float64{-14, -106})
	if succeed(t, whole.Freeze("dot")); whole.Params()[0].Trainable() {
		t.Error("the layer is not frozen")
	}
	mentions(t, whole.Freeze("do"), `no parameter or layer "do"`)
}

func TestAnIncludedModelKeepsBothModes(t *testing.T) {
	inner, outer := expr.New(tensor.Float64), expr.New(tensor.Float64)
	norm := must(inner.Model(expr.Outputs{"y": nn.BatchNorm(nn.Root(inner), inner.Input("x", inner.Axis("rows"), 1), nn.Epsilon(0), nn.Momentum(1))}))
	m := must(outer.Model(expr.Outputs{"y": outer.Include("norm.", norm, map[string]expr.Value{"x": outer.Input("x", 3, 1)}, "y")[0]}))
	x := engine.Tensors{"x": dense([]float64{1, 3, 5}, 3, 1)}
	expect(t, "training", must(m.Training().Run(x))["y"].Float64s(), []float64{-math.Sqrt(1.5), 0, math.Sqrt(1.5)})
	expect(t, "evaluation", must(m.Run(x))["y"].Float64s(), []float64{-1, 0, 1})
}
