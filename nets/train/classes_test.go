package train

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/nets"
)

// rings has three classes that no line separates, far from the origin and in unlike units.
func rings(rows int, seed uint64) *Data {
	random := rand.New(rand.NewPCG(seed, 1))
	var a []float64
	var labels []string
	for i := range rows {
		sin, cos := math.Sincos(2 * math.Pi * random.Float64())
		radius := float64(i%3) + 0.1*random.NormFloat64()
		a, labels = append(a, 500+100*radius*sin, 0.01*radius*cos), append(labels, []string{"inner", "middle", "far"}[i%3])
	}
	d := &Data{Inputs: dense(a, rows, 2)}
	d.SetClasses(labels)
	return d
}

func TestClassifierLearnsRings(t *testing.T) {
	d := rings(300, 1)
	d.Value.Float64s()[4] = math.NaN()
	r := fit(t, netOf(32), d, Settings{Epochs: 150})
	p := predictions(t, r.Model, rings(300, 2))
	if !(p.Classification.Accuracy > 0.97 && r.Classification.Accuracy > 0.9) || p.Class[1] != "middle" || p.Gradient != nil || r.TrainingRows+r.ValidationRows != 299 {
		t.Errorf("got %+v on new rows, %+v on held-out ones, and %q", p.Classification, r.Classification, p.Class[:3])
	}
	if first := r.History[0].Training; numtest.Far(first, 1, 0.2) {
		t.Errorf("a net that knows nothing has the loss %v", first)
	}
}

// With no inputs to go by, the least cross-entropy is at the classes' shares.
func TestProbabilitiesAreCalibrated(t *testing.T) {
	d := &Data{Inputs: dense(make([]float64, 10), 10)}
	d.SetClasses(strings.Split("aaaaaabbbc", ""))
	model := fit(t, nets.Net{Bias: true, Float64: true}, d, Settings{Validation: new(0.0), Epochs: 1000}).Model
	if got := predictions(t, model, d).Value.Float64s()[:3]; !floats.EqualApprox(got, []float64{0.6, 0.3, 0.1}, 1e-3) {
		t.Errorf("got %v", got)
	}
	d.SetClasses(strings.Split("aaaaaabbbb", ""))
	model = fit(t, nets.Net{Outputs: 1, Bias: true, Float64: true}, d, Settings{Validation: new(0.0), Epochs: 1000}).Model
	if got := predictions(t, model, d).Value.Float64s()[:2]; !floats.EqualApprox(got, []float64{0.6, 0.4}, 1e-3) {
		t.Errorf("one logit gives %v", got)
	}
}

func TestEveryClassIsTrainedOn(t *testing.T) {
	labels := slices.Concat(slices.Repeat([]string{"common"}, 80), slices.Repeat([]string{"rare"}, 20), strings.Split("abc", ""))
	d := &Data{Inputs: dense(make([]float64, len(labels)), len(labels))}
	d.SetClasses(labels)
	for share, want := range map[float64][]float64{0.24: {0, 0, 0, 20, 5}, 0.99: {0, 0, 0, 79, 19}} {
		for seed := range uint64(5) {
			job, err := newTask(netOf(2), nil, d, Settings{Validation: &share, Seed: seed})
			if err != nil {
				t.Fatal(err)
			}
			if got := job.set.classSizes(job.validation); !slices.Equal(got, want) {
				t.Errorf("the share %v holds out %v", share, got)
			}
		}
	}
}

// odds gives "no" the logit 0 and "yes" the logit x.
var odds = nets.Fitted{Net: nets.Net{Dim: 1, Outputs: 2, Float64: true}, Values: [][]float64{{0, 1}}, Classes: []string{"no", "yes"}}

// oneLogit is the same classifier.
var oneLogit = nets.Fitted{Net: nets.Net{Dim: 1, Float64: true}, Values: [][]float64{{1}}, Classes: odds.Classes}

func TestClassScoresInClosedForm(t *testing.T) {
	t.Run("two logits", func(t *testing.T) { checkClassScores(t, odds) })
	t.Run("one logit", func(t *testing.T) { checkClassScores(t, oneLogit) })
}

func checkClassScores(t *testing.T, model nets.Fitted) {
	d := &Data{Inputs: dense([]float64{math.Log(3), math.Log(3), -1, 2000}, 4)}
	d.SetClasses([]string{"YES", "no", "", "no"})
	p, err := EvaluateTerms(t.Context(), model, d, nil, Gradient, Value)
	if err != nil {
		t.Fatal(err)
	}
	want := ClassScore{1.0 / 3, (math.Log(4.0/3) + math.Log(4) + 2000) / 3}
	if got := *p.Classification; got.Accuracy != want.Accuracy || numtest.Far(got.CrossEntropy, want.CrossEntropy, 1e-12) || fmt.Sprint(p.Class) != "[yes yes no yes]" {
		t.Errorf("got %+v and %v, not %+v", got, p.Class, want)
	}
	if got := slices.Concat(p.Value.Float64s()[:2], p.Gradient.Float64s()[:2]); !floats.EqualApprox(got, []float64{0.25, 0.75, -3.0 / 16, 3.0 / 16}, 1e-14) {
		t.Errorf("the probabilities and their slopes are %v", got)
	}
	d.SetClasses([]string{"yes", "maybe", "", ""})
	if got := *predictions(t, model, d).Classification; got != (ClassScore{0.5, math.Inf(1)}) {
		t.Errorf("an unknown class gives %+v", got)
	}
}

func TestExamplesGiveTheModelsOwnLoss(t *testing.T) {
	classes := &Data{Inputs: dense([]float64{math.Log(3), 5, 0}, 3)}
	classes.SetClasses([]string{"yes", "", "yes"})
	nan, linear := math.NaN(), nets.Fitted{Net: odds.Net, Values: odds.Values}
	for _, c := range []struct {
		model nets.Fitted
		data  *Data
		want  float64
	}{
		{odds, classes, (math.Log(4.0/3) + math.Log(2)) / 2},
		{linear, &Data{Inputs: dense([]float64{1, 2, 3}, 3), Value: dense([]float64{1, 3, nan, nan, nan, 6}, 3, 2)}, (1 + 4 + 9) / 3.0},
	} {
		loss, points, labels, err := Examples(c.model, c.data)
		if err != nil || points.Shape()[0] != 2 {
			t.Fatalf("got %v and %v", points, err)
		}
		batched, err := loss.Batch()
		if err != nil {
			t.Fatal(err)
		}
		program, err := engine.Compile(batched, nil)
		if err != nil {
			t.Fatal(err)
		}
		losses, err := program.Run(dense([]float64{0, points.Float64s()[0], 0, points.Float64s()[1]}, 2, 2), labels)
		if err != nil || numtest.Far(floats.Sum(losses[0].Float64s())/2, c.want, 1e-14) {
			t.Errorf("the losses are %v, whose mean should be %v; %v", losses, c.want, err)
		}
	}
	if _, _, _, err := Examples(linear, &Data{Inputs: classes.Inputs}); !errors.As(err, new(*InputError)) {
		t.Errorf("no labels give %v", err)
	}
}

func TestRefusedClasses(t *testing.T) {
	for want, spoil := range map[string]func(*Data, *nets.Net){
		"3 is not the place":   func(d *Data, _ *nets.Net) { d.Value.Float64s()[1] = 3 },
		"0.5 is not the place": func(d *Data, _ *nets.Net) { d.Value.Float64s()[1] = 0.5 },
		"same name":            func(d *Data, _ *nets.Net) { d.Classes[0] = d.Classes[1] },
		`every label is "far"`: func(d *Data, _ *nets.Net) { clear(d.Value.Float64s()) },
		"one column of labels": func(d *Data, _ *nets.Net) { d.Value = d.Inputs },
		"has 3 classes":        func(_ *Data, n *nets.Net) { n.Outputs = 4 },
		"ties layers":          func(_ *Data, n *nets.Net) { n.Unbiased = []int{1} },
		"output activation":    func(_ *Data, n *nets.Net) { n.OutputActivation = nets.Softmax },
	} {
		d, net := rings(12, 1), netOf(4)
		spoil(d, &net)
		if _, err := Fit(t.Context(), net, d, Settings{}); !errors.As(err, new(*InputError)) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func numbers(values ...float64) npz.Array {
	return npz.Array{DType: ir.Float64, Shape: []int{len(values)}, Data: raw.Bytes(values)}
}

func TestTargetsInAnArchive(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data.npz")
	err := npz.Write(path, map[string]npz.Array{"a": numbers(1, 2, 3), "s": numbers(10, 2, math.NaN()), "t": numbers(4, 5, 6), "kind": npz.Text([]string{"yes", "", "no"})})
	if err != nil {
		t.Fatal(err)
	}
	named := odds
	named.OutputNames = []string{"kind"}
	for want, settings := range map[string]ReadSettings{
		"[kind] [no yes] [1 NaN 0]":  {Targets: []string{"kind"}},
		"[kind] [no yes] [1 NaN 0] ": {Model: &named},
		"[s] [2 10] [1 0 NaN]":       {Targets: []string{"s"}, Classify: true},
		"[t s] [] [4 10 5 2 6 NaN]":  {Targets: []string{"t,s"}},
	} {
		d, err := Read(path, settings)
		if err != nil {
			t.Fatal(err)
		}
		if values, _ := gorgon.FloatsOf(d.Value); fmt.Sprint(d.TargetNames, d.Classes, values) != strings.TrimSpace(want) {
			t.Errorf("got %v %v %v, not %s", d.TargetNames, d.Classes, values, want)
		}
	}
	if _, err := Read(path, ReadSettings{Targets: []string{"s", "t"}, Classify: true}); err == nil || !strings.Contains(err.Error(), "one target array") {
		t.Errorf("two arrays of classes give %v", err)
	}
}

func TestDoubtfulClassesAreTold(t *testing.T) {
	path := filepath.Join(t.TempDir(), "classes.csv")
	if err := os.WriteFile(path, []byte("value,x\nyes,1\nyes,2\nyes,3\nYes,4\nmaybe,5\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	for want, settings := range map[string]ReadSettings{
		`taking "Yes" for "yes"; ask to classify if they are different classes. the classes ["maybe"] have only one row each. `: {},
		`taking "Yes" and "yes" for different classes. the classes ["Yes" "maybe"] have only one row each. `:                    {Classify: true},
		`the model does not know the classes ["maybe"]. `:                                                                       {Model: &odds},
	} {
		told := ""
		settings.Notice = func(text string) { told += text + ". " }
		if _, err := Read(path, settings); err != nil || told != want {
			t.Errorf("got %q and %v, not %q", told, err, want)
		}
	}
}

// A name that a spreadsheet would run is written as text, and reads back as it was.
func TestClassNamesSurviveATable(t *testing.T) {
	model, path := odds, filepath.Join(t.TempDir(), "classes.csv")
	model.Classes = []string{"=1+1", `a, "b"`}
	if err := predictions(t, model, &Data{Inputs: dense([]float64{-2000, 2000}, 2)}).WriteCSV(path); err != nil {
		t.Fatal(err)
	}
	const want = "class,probability_=1+1,\"probability_a, \"\"b\"\"\"\n'=1+1,1,0\n\"a, \"\"b\"\"\",0,1\n"
	if got, _ := os.ReadFile(path); string(got) != want {
		t.Errorf("got %q", got)
	}
	if d, err := Read(path, ReadSettings{Targets: []string{"class"}}); err != nil || !slices.Equal(d.Classes, model.Classes) {
		t.Errorf("read back %+v and %v", d, err)
	}
}
