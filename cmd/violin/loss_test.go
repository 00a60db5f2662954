package main

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/internal/numeric/numtest"
)

// linearModel is xw at w = 0, saved and as ONNX. The mean of x'x over its data is diag(4, 1).
func linearModel(t *testing.T) (paths []string, data string) {
	saved := saveFormula(t, func(g *expr.Graph) expr.Outputs {
		y := g.Input("x", g.Axis("rows"), 2).MatMul(g.Param("w", nil, 2, 2))
		return expr.Outputs{"y": y, "centred": y.Sub(y.Mean(0)).Square().Mean()}
	})
	exported := filepath.Join(t.TempDir(), "model.onnx")
	if o := invoke(t, "export", saved, exported); o.status != 0 {
		t.Fatal(o)
	}
	return []string{saved, exported}, saveArrays(t, map[string]npz.Array{
		"x": arrayOf([]float64{2, 1, 2, -1, -2, 1, -2, -1}, 4, 2), "class": arrayOf([]int{0, 1, 1, 0}, 4), "t": arrayOf([]float64{2, 1, 2, -1, -2, 1, -2, -1}, 4, 2),
	})
}

func TestSpectrumOfAModel(t *testing.T) {
	paths, data := linearModel(t)
	for _, model := range paths {
		for flags, want := range map[string][]float64{
			"--output y --target t --batch 3":                     {4, 4, 1, 1},
			"--output y --target class --classify --operator ggn": {2, 0.5, 0, 0},
			"--loss centred": {4, 4, 1, 1},
		} {
			got := decode[spectrumReport](t, invoke(t, "spectrum --json "+flags, model, data), 0).Eigenvalues
			if !slices.EqualFunc(got, want, func(x, y float64) bool { return !numtest.Far(x, y, 1e-7) }) {
				t.Errorf("%s %s: got %v, want %v", model, flags, got, want)
			}
		}
	}
	invoke(t, "spectrum --target t", paths[0], data).refused(t, exitBadInput, "say with --output")
	invoke(t, "spectrum --output y --target class", paths[0], data).refused(t, exitBadInput, "give --classify")
	invoke(t, "spectrum --loss centred --batch 2", paths[0], data).refused(t, exitBadInput, "leave out --batch")
}

func TestTrainStartsFromAModel(t *testing.T) {
	paths, data := linearModel(t)
	for _, model := range paths {
		tuned, out := filepath.Join(t.TempDir(), "tuned"+filepath.Ext(model)), filepath.Join(t.TempDir(), "out.npz")
		// Adam's first step moves each weight that has a gradient by the rate.
		report := decode[tuningReport](t, invoke(t, "train --json --output y --target t --epochs 1 --lr 0.5 --start-model", model, "--out", tuned, data), 0)
		decode[arraysReport](t, invoke(t, "eval --json --out", out, tuned, data), 0)
		if _, y := readArray(t, out, "y"); numtest.Far(float64(report.Epochs[0]), 2.5, 1e-9) || numtest.Far(math.Hypot(y[0]-1, y[1]-0.5), 0, 1e-6) {
			t.Errorf("%s: the loss was %v, and the outputs are %v", model, report.Epochs, y)
		}
		invoke(t, "train --output y --target t --start-model", model, "--out", model, data).refused(t, exitBadInput, "replace the input")
	}
}

func TestTrainTracksTheSharpness(t *testing.T) {
	paths, data := linearModel(t)
	tuned, train := filepath.Join(t.TempDir(), "tuned"), "train --json --output y --target t --epochs 3 --batch 2 "
	points := decode[tuningReport](t, invoke(t, train+"--sharpness 2 --start-model", paths[1], "--out", tuned+".safetensors", data), 0).Sharpness
	if len(points) != 3 || points[2].Step != 6 || numtest.Far(float64(points[2].Value), 4, 4e-3) {
		t.Errorf("the sharpness is %+v", points)
	}
	if _, err := os.Stat(tuned + ".sharpness.png"); err != nil {
		t.Error(err)
	}
	invoke(t, train+"--sharpness 0 --start-model", paths[1], "--out", tuned, data).refused(t, exitBadInput, "above 0")
	invoke(t, "train --sharpness 2 --out", tuned, data).refused(t, exitBadInput, "only to --start-model")
}

func TestBenchTakesAModel(t *testing.T) {
	paths, _ := linearModel(t)
	if costs := decode[hessianReport](t, invoke(t, "bench hessian --json", paths[1]), 0).Costs; len(costs) != 3 || costs[2].Bytes <= costs[1].Bytes {
		t.Errorf("%+v", costs)
	}
}
