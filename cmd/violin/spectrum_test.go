package main

import (
	"bytes"
	"image/png"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/nets"
)

// In this design the mean of xx', with a 1 for the bias, is diag(4, 1, 1).
const orthogonalDesign = "a,b,y,kind\n2,1,1,up\n2,-1,1,down\n-2,1,1,up\n-2,-1,1,up\n"

func saveModel(t *testing.T, model nets.Fitted) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.safetensors")
	if err := model.Save(path); err != nil {
		t.Fatal(err)
	}
	return path
}

func zeroRegression(t *testing.T) string {
	return saveModel(t, nets.Fitted{Net: nets.Net{Dim: 2, Bias: true}, Values: [][]float64{{0, 0}, {0}}, InputNames: []string{"a", "b"}, OutputNames: []string{"y"}})
}

func TestSpectrumOfLinearModelsHasItsClosedForm(t *testing.T) {
	data, regression := putFile(t, "data.csv", orthogonalDesign), zeroRegression(t)
	classifier := saveModel(t, nets.Fitted{
		Net: nets.Net{Dim: 2, Outputs: 2, Bias: true}, Values: [][]float64{{0, 0, 0, 0}, {0, 0}}, InputNames: []string{"a", "b"}, Classes: []string{"down", "up"},
	})
	oneLogit := saveModel(t, nets.Fitted{Net: nets.Net{Dim: 2, Bias: true}, Values: [][]float64{{0, 0}, {0}}, InputNames: []string{"a", "b"}, Classes: []string{"down", "up"}})
	for _, c := range []struct {
		model, flags string
		want         []float64
	}{
		{regression, "--batch 3", []float64{8, 2, 2}}, {regression, "--operator ggn", []float64{8, 2, 2}},
		{regression, "--operator fisher --batch 1", []float64{16, 4, 4}}, {classifier, "--target kind --precision float64", []float64{2, 0.5, 0.5, 0, 0, 0}},
		{oneLogit, "--target kind", []float64{1, 0.25, 0.25}},
	} {
		r := decode[spectrumReport](t, invoke(t, "spectrum --json --device cpu --bottom 1 "+c.flags, c.model, data), 0)
		if !floats.EqualApprox(r.Eigenvalues, c.want, 1e-5) || numtest.Far(r.BottomEigenvalues[0], c.want[len(c.want)-1], r.BottomResiduals[0]) || !r.Converged ||
			numtest.Far(*r.Trace, floats.Sum(c.want), 1e-5) || numtest.Far(*r.Layers[1].Trace, c.want[2], 1e-5) || r.Layers[1].Name != "0.bias" ||
			r.Rows != 4 || r.Products != r.Stages[0].Products+len(c.want) {
			t.Errorf("%s gives %+v, want %v", c.flags, r, c.want)
		}
	}
}

// The net is w (w x + b)^2, so at x = w = 1 and b = 0 its gradient in w and b is (3, 2).
func TestSpectrumMeasuresOnlyTheModelsOwnParameters(t *testing.T) {
	net := nets.Net{Dim: 1, Hidden: []int{1}, Outputs: 1, Activation: nets.Square, Bias: true, Unbiased: []int{1}, Tied: map[string]string{"2.weight": "0.weight"}}
	model := saveModel(t, nets.Fitted{Net: net, Values: [][]float64{{1}, {0}}})
	r := decode[spectrumReport](t, invoke(t, "spectrum --json --device cpu", model, putFile(t, "data.csv", "x,value\n1,1\n")), 0)
	if r.Parameters != 2 || numtest.Far(r.Eigenvalues[0], 2*(3*3+2*2), 1e-4) {
		t.Errorf("got %+v", r)
	}
}

func TestSpectrumWritesItsFiles(t *testing.T) {
	plot, arrays := filepath.Join(t.TempDir(), "density.png"), filepath.Join(t.TempDir(), "new", "arrays.npz")
	o := invoke(t, "spectrum --device cpu --top 1", zeroRegression(t), putFile(t, "data.csv", orthogonalDesign), "--density", plot, "--out", arrays)
	if o.status != 0 || !strings.Contains(o.stdout, "eigenvalue 1") || !strings.Contains(o.stdout, "exact") {
		t.Fatalf("got %+v", o)
	}
	if _, err := png.Decode(bytes.NewReader(fileBytes(t, plot))); err != nil {
		t.Error(err)
	}
	file := bytes.NewReader(fileBytes(t, arrays))
	archive, err := npz.Open(file, file.Size())
	if err != nil {
		t.Fatal(err)
	}
	for name, squares := range map[string][]float64{"eigenvalues": {64}, "eigenvectors": {1, 0, 0}, "diagonal": {64, 4, 4}, "diagonal_standard_error": {0, 0, 0}} {
		array, err := archive.Read(name)
		values := backend.Decode(array.DType, array.Data)
		if floats.Mul(values, values); err != nil || !floats.EqualApprox(values, squares, 1e-5) {
			t.Errorf("the squares of %s are %v, want %v; %v", name, values, squares, err)
		}
	}
}

func TestSpectrumRefusals(t *testing.T) {
	model, data := zeroRegression(t), putFile(t, "data.csv", orthogonalDesign)
	for flags, text := range map[string]string{
		"--top 4": "has 3 parameters", "--top -1": "negative", "--batch 0": "--batch", "--operator kfac": "hessian, ggn or fisher",
		"--probes 1": "--probes", "--tolerance 2": "--tolerance", "--precision half": "--precision", "--density " + data: "would replace the input",
	} {
		invoke(t, "spectrum "+flags, model, data).refused(t, exitBadInput, text)
	}
	invoke(t, "spectrum", model).refused(t, exitBadInput, "a model file and a data file")
	invoke(t, "spectrum", model, putFile(t, "unlabelled.csv", "a,b\n1,2\n")).refused(t, exitBadInput, "no values or classes")
	o := invoke(t, "spectrum --json --device cpu --max-products 1", model, data)
	if decode[spectrumReport](t, o, 0).Converged || !strings.Contains(o.stderr, "not all converged") {
		t.Errorf("one product gives %+v", o)
	}
}

func TestBenchHessianTakesASavedModel(t *testing.T) {
	model := saveModel(t, nets.Fitted{Net: nets.Net{Dim: 2, Hidden: []int{1}, Outputs: 2, Activation: nets.Sin, Float64: true}, Values: [][]float64{{30, 40}, {1, 2}}})
	r := decode[hessianReport](t, invoke(t, "bench hessian --batch 3 --device cpu --json", model), 0)
	if r.Dim != 2 || !slices.Equal(r.Width, []int{1}) || r.Activation != nets.Sin || r.Precision != "float64" || len(r.Costs) != 8 {
		t.Fatalf("got %+v", r)
	}
	gradient := r.Costs[6]
	for _, c := range r.Costs {
		if gradient.Name != "parameter gradient" || c.GradientTimes != c.Seconds/gradient.Seconds || c.GradientMemories != float64(c.Bytes)/float64(gradient.Bytes) {
			t.Errorf("%+v is not measured against %+v", c, gradient)
		}
	}
	if curvature := r.Costs[2]; !(curvature.DifferenceError > 1e-6) { // weights of about 1 give 1e-8
		t.Errorf("the model's own large weights do not show in %+v", curvature)
	}
	invoke(t, "bench hessian --dim 3", model).refused(t, exitBadInput, "leave out --dim")
	invoke(t, "bench hessian", zeroRegression(t)).refused(t, exitBadInput, "no hidden layer")
}
