package nets

import (
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/file/safetensors"
	"github.com/violin/violin/internal/numeric/numtest"
)

func randomFitted(t *testing.T, n Net) Fitted {
	t.Helper()
	class, err := n.Class()
	if err != nil {
		t.Fatal(err)
	}
	f, random := Fitted{Net: n}, rand.New(rand.NewPCG(1, 2))
	for _, shape := range class.Function().Inputs()[1:] {
		values := make([]float64, max(shape.TotalSize(), 1))
		for i := range values {
			values[i] = float64(float32(random.NormFloat64()))
		}
		f.Values = append(f.Values, values)
	}
	return f
}

func fittedAt(t *testing.T, f Fitted, x ...float64) []float64 {
	t.Helper()
	m, err := f.Model()
	if err != nil {
		t.Fatal(err)
	}
	session, err := backend.Open(cpu.OrDefault(nil), (*ir.Func)(m.Class.Function()))
	if err != nil {
		t.Fatal(err)
	}
	defer session.Free()
	outputs, err := session.Floats(1, append([][]float64{x}, f.Values...)...)
	if err != nil {
		t.Fatal(err)
	}
	return outputs[0]
}

func TestSavedNetsLoadUnchanged(t *testing.T) {
	path := filepath.Join(t.TempDir(), "net.safetensors")
	for _, n := range []Net{
		{Dim: 3, Activation: Tanh},
		{Dim: 3, Hidden: []int{4}, Activation: Softplus, Bias: true, Concave: true, Radius: 2, OutputRadius: 1},
		{Dim: 1, Hidden: []int{1, 5}, Outputs: 1, Activation: GELU, Float64: true},
		{Dim: 2, Hidden: []int{3}, Outputs: 4, Activation: LeakyReLU, Bias: true},
		{Dim: 3, Hidden: []int{3}, Outputs: 2, Activation: ReLU, OutputActivation: LogSoftmax},
		{Dim: 3, Hidden: []int{3, 3}, Activation: Tanh, Bias: true, Unbiased: []int{2}, Tied: map[string]string{"2.weight": "0.weight"}},
	} {
		want := randomFitted(t, n)
		if n.Dim == 2 {
			want.InputNames, want.OutputNames, want.Classes = []string{`a "b"`, "ü, c"}, []string{"kind"}, []string{"=1", "b", "B", "猫"}
		}
		if err := want.Save(path); err != nil {
			t.Fatal(err)
		}
		if got, err := Read(path, ReadSettings{}); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("saved %+v, loaded %+v with error %v", want, got, err)
		}
	}
}

func TestVersion1StaysReadable(t *testing.T) {
	f, err := Read("testdata/version1.safetensors", ReadSettings{})
	if err != nil {
		t.Fatal(err)
	}
	want := 0.25 + 3*math.Tanh(1*0.5+2*-1+0.5) - math.Tanh(-1*0.5+0.5*-1)
	if got := fittedAt(t, f, 0.5, -1)[0]; numtest.Far(got, want, 1e-6) || f.InputNames[1] != "speed" || f.Net.Radius != 3 {
		t.Errorf("%+v gives %v, not %v", f, got, want)
	}
}

func TestVersion2StaysReadable(t *testing.T) {
	f, err := Read("testdata/version2.safetensors", ReadSettings{})
	if err != nil {
		t.Fatal(err)
	}
	want := []float64{math.Tanh(1*0.5 + 2*-1 + 0.5), math.Tanh(-1*0.5 + 0.5*-1)}
	if got := fittedAt(t, f, 0.5, -1); !floats.EqualApprox(got, want, 1e-6) || fmt.Sprint(f.Classes, f.OutputNames) != "[cat dog] [animal]" {
		t.Errorf("%+v gives %v, not %v", f, got, want)
	}
}

func TestAPlainNetIsSavedAsVersion1(t *testing.T) {
	if file, err := randomFitted(t, Net{Dim: 2}).encode(); err != nil || file.Metadata["violin_version"] != "1" {
		t.Errorf("got %v and %v", file.Metadata, err)
	}
}

type shapes map[string][]int

func (s shapes) file(metadata map[string]string) safetensors.File {
	file := safetensors.File{Metadata: metadata, Tensors: map[string]safetensors.Tensor{}}
	for name, shape := range s {
		file.Tensors[name] = safetensors.Tensor{Type: safetensors.BF16, Shape: shape, Values: make([]float64, ir.ShapeOf(shape...).Size())}
	}
	return file
}

func TestLayoutsFromPyTorch(t *testing.T) {
	for _, c := range []struct {
		shapes shapes
		want   Net
	}{
		{shapes{"weight": {1, 3}, "bias": {1}}, Net{Dim: 3, Bias: true, Activation: LeakyReLU}},
		{shapes{"net.0.weight": {4, 3}, "net.2.weight": {2, 4}, "net.2.bias": {2}}, Net{Dim: 3, Hidden: []int{4}, Outputs: 2, Bias: true, Unbiased: []int{0}, Activation: LeakyReLU}},
	} {
		if got, err := decodeFitted(c.shapes.file(nil), ReadSettings{Activation: "LeakyReLU"}); err != nil || !reflect.DeepEqual(got.Net, c.want) {
			t.Errorf("%v gave %+v with error %v", c.shapes, got.Net, err)
		}
	}
}

func TestLayersWithoutWeights(t *testing.T) {
	// Sequential(Linear, ReLU, Dropout, ..., Linear), whose layer 12 sorts before 3 as text.
	file := safetensors.File{Tensors: map[string]safetensors.Tensor{"net.12.weight": {Shape: []int{2, 1}, Values: []float64{1, -1}}}}
	for i, weight := range []float64{2, 3, 0.5, 0.25} {
		file.Tensors[fmt.Sprint("net.", 3*i, ".weight")] = safetensors.Tensor{Shape: []int{1, 1}, Values: []float64{weight}}
	}
	const z, dropout = 1.5, "taking relu for the activation between layers, and the other layers without weights for Dropout or the like"
	sigmoid := 1 / (1 + math.Exp(-z))
	for _, c := range []struct {
		settings ReadSettings
		want     []float64
		notice   string
	}{
		{ReadSettings{}, []float64{z, -z}, dropout + "; taking layer 12 for the last, since the file cannot show an output activation"},
		{ReadSettings{OutputActivation: NoActivation}, []float64{z, -z}, dropout},
		{ReadSettings{OutputActivation: "Sigmoid"}, []float64{sigmoid, 1 - sigmoid}, dropout},
		{ReadSettings{OutputActivation: Softmax}, []float64{1 / (1 + math.Exp(-2*z)), 1 / (1 + math.Exp(2*z))}, dropout},
		{ReadSettings{OutputActivation: Softmax, Classify: true}, []float64{z, -z}, dropout},
	} {
		notice := ""
		c.settings.Activation, c.settings.Notice = ReLU, func(text string) { notice += text }
		f, err := decodeFitted(file, c.settings)
		if err != nil {
			t.Fatal(err)
		}
		if got := fittedAt(t, f, 2); !floats.EqualApprox(got, c.want, 1e-14) || notice != c.notice || c.settings.Classify != (f.Classes != nil) {
			t.Errorf("%+v gives %v, the classes %v and the notice %q", c.settings, got, f.Classes, notice)
		}
	}
}

// save_model keeps the name that sorts first as text, which need not be the first layer's.
func TestSharedLayersAreAppliedEachTime(t *testing.T) {
	file := safetensors.File{
		Metadata: map[string]string{"net.2.weight": "net.10.weight", "net.2.bias": "net.10.bias", "net.12.weight": "net.10.weight", "first": "net.0.weight"},
		Tensors: map[string]safetensors.Tensor{
			"net.0.weight":  {Shape: []int{1, 2}, Values: []float64{1, -1}},
			"net.10.weight": {Shape: []int{1, 1}, Values: []float64{2}},
			"net.10.bias":   {Shape: []int{1}, Values: []float64{-0.5}},
		},
	}
	f, err := decodeFitted(file, ReadSettings{Activation: Tanh})
	if err != nil || len(f.Values) != 3 {
		t.Fatalf("got %+v and %v", f, err)
	}
	untied, err := f.Unscaled(Scaling{}, Scaling{})
	if err != nil || len(untied.Values) != 8 {
		t.Fatalf("got %+v and %v", untied, err)
	}
	want := 2 * math.Tanh(2*math.Tanh(2*math.Tanh(0.75)-0.5)-0.5)
	for _, f := range []Fitted{f, untied} {
		if got := fittedAt(t, f, 1, 0.25)[0]; numtest.Far(got, want, 1e-6) {
			t.Errorf("%+v gives %v, not %v", f, got, want)
		}
	}
}

func TestOneLogitIsTwoClasses(t *testing.T) {
	for _, last := range []Activation{"", Sigmoid} {
		f, err := decodeFitted(shapes{"weight": {1, 3}}.file(nil), ReadSettings{Classify: true, OutputActivation: last})
		if err != nil || fmt.Sprint(f.Classes) != "[0 1]" || f.Net.OutputActivation != "" {
			t.Errorf("%q gives %+v and %v", last, f, err)
		}
	}
}

func TestRefusedModels(t *testing.T) {
	good := shapes{"0.weight": {4, 3}, "2.weight": {1, 4}}
	poisoned := good.file(nil)
	poisoned.Tensors["2.weight"].Values[1] = math.NaN()
	for want, file := range map[string]safetensors.File{
		"no tensors":                    shapes{}.file(nil),
		"not a matrix":                  shapes{"0.weight": {4}}.file(nil),
		"takes 5 inputs":                shapes{"0.weight": {4, 3}, "2.weight": {1, 5}}.file(nil),
		"0.bias has shape [3]":          shapes{"0.weight": {4, 3}, "0.bias": {3}}.file(nil),
		`"1.running_mean" has no place`: shapes{"0.weight": {4, 3}, "1.running_mean": {4}, "3.weight": {1, 4}}.file(nil),
		`"fc.weight" has no place`:      shapes{"0.weight": {4, 3}, "fc.weight": {1, 4}}.file(nil),
		`"1.bias" has no place`:         shapes{"0.weight": {4, 3}, "1.bias": {4}}.file(nil),
		"no activation between":         shapes{"0.weight": {4, 3}, "1.weight": {1, 4}}.file(nil),
		"1.weight has shape [4]":        shapes{"0.weight": {4, 3}, "1.weight": {4}, "3.weight": {1, 4}}.file(nil),
		"an output for each":            good.file(map[string]string{"violin_net": `{"classes":["x","y","z"]}`}),
		"which the file lacks":          good.file(map[string]string{"4.weight": "6.weight"}),
		`"head.weight" has no place`:    good.file(map[string]string{"head.weight": "2.weight"}),
		"softmax of one output":         good.file(map[string]string{"output_activation": "Softmax"}),
		"is relu, not tanh":             good.file(map[string]string{"activation": "ReLU"}),
		`version "3"`:                   good.file(map[string]string{"violin_version": "3"}),
		"cannot have 1 and 0":           good.file(map[string]string{"violin_net": `{"inputs":["x"]}`}),
		"2.weight holds NaN":            poisoned,
	} {
		if _, err := decodeFitted(file, ReadSettings{Activation: Tanh}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if _, err := decodeFitted(good.file(nil), ReadSettings{}); err == nil {
		t.Error("an activation was guessed")
	}
}

func TestUnscaledGivesTheSameFunction(t *testing.T) {
	input, output := Scaling{[]float64{10, -3}, []float64{2, 0.1}}, Scaling{[]float64{1, 2}, []float64{-4, 5}}
	for _, hidden := range [][]int{nil, {3}, {3, 4}} {
		f := randomFitted(t, Net{Dim: 2, Hidden: hidden, Outputs: 2, Bias: len(hidden) == 1, Radius: 9, Float64: true})
		g, err := f.Unscaled(input, output)
		if err != nil || g.Net.Radius != 0 {
			t.Fatalf("got %+v with error %v", g.Net, err)
		}
		inner, got := fittedAt(t, f, 0.5, -1), fittedAt(t, g, 11, -3.1)
		if numtest.Far(floats.Distance(got, []float64{1 - 4*inner[0], 2 + 5*inner[1]}, 1), 0, 1e-11) {
			t.Errorf("widths %v: %v became %v", hidden, inner, got)
		}
	}
}
