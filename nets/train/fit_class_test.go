package train_test

import (
	"math"
	"path/filepath"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/train"
)

// sine is the class of a sin(k x), which starts at a = 1 and k = 2.
func sine(t *testing.T) *nets.Class {
	g := expr.New(tensor.Float64)
	x := g.Input("x", g.Axis("rows"), 1)
	model, err := g.Model(expr.Outputs{"y": x.Mul(g.Param("k", expr.Constant(2))).Sin().Mul(g.Param("a", expr.Constant(1)))})
	if err != nil {
		t.Fatal(err)
	}
	class, err := nets.ClassOf(model, "y")
	if err != nil {
		t.Fatal(err)
	}
	return class
}

// From zeros the gradient would vanish, so this also shows that the model's weights are the start.
func TestFitClassRecoversAFormula(t *testing.T) {
	const rows = 100
	x, y, slopes := make([]float64, rows), make([]float64, rows), make([]float64, rows)
	for i := range x {
		x[i] = float64(i) / 50
		y[i], slopes[i] = 3*math.Sin(2.5*x[i]), 7.5*math.Cos(2.5*x[i])
	}
	column := func(values []float64) *tensor.Dense { return tensor.New(tensor.WithBacking(values)) }
	data := &train.Data{Inputs: column(x), Value: column(y), Gradient: column(slopes)}
	settings := train.Settings{Epochs: 500, Checkpoint: filepath.Join(t.TempDir(), "checkpoint")}
	for _, resumed := range []bool{false, true} {
		best, r, err := train.FitClass(t.Context(), sine(t), data, settings)
		if err != nil || numtest.Far(best.Values[0][0], 2.5, 1e-3) || numtest.Far(best.Values[1][0], 3, 1e-3) || len(r.Scores) != 2 || r.Resumed > 0 != resumed {
			t.Fatalf("got k and a %v, the scores %v after resuming %d epochs, and the error %v", best.Values, r.Scores, r.Resumed, err)
		}
	}
	for i := range y {
		y[i] = 0
		if math.Sin(2.5*x[i]) > 0 {
			y[i] = 1
		}
	}
	_, r, err := train.FitClass(t.Context(), sine(t), &train.Data{Inputs: column(x), Value: column(y), Classes: []string{"below", "above"}}, train.Settings{Epochs: 200})
	if err != nil || !(r.Classification.Accuracy > 0.9) {
		t.Errorf("the classifier has the score %+v and the error %v", r.Classification, err)
	}
	if _, _, err := train.FitClass(t.Context(), nil, data, settings); err == nil {
		t.Error("a nil class was fitted")
	}
}
