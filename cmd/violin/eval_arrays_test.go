package main

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/file/npz"
	"github.com/violin/violin/internal/numeric/numtest"
)

// saveFormula writes the model that build makes.
func saveFormula(t *testing.T, build func(g *expr.Graph) expr.Outputs) string {
	t.Helper()
	g, path := expr.New(tensor.Float64), filepath.Join(t.TempDir(), "model")
	model, err := g.Model(build(g))
	if err == nil {
		err = model.Save(path)
	}
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func arrayOf[T float32 | float64 | int | bool](values []T, shape ...int) npz.Array {
	if len(shape) == 0 {
		return npz.FromTensor(tensor.New(tensor.FromScalar(values[0])))
	}
	return npz.FromTensor(tensor.New(tensor.WithShape(shape...), tensor.WithBacking(values)))
}

func saveArrays(t *testing.T, arrays map[string]npz.Array) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "data.npz")
	if err := npz.Write(path, arrays); err != nil {
		t.Fatal(err)
	}
	return path
}

// readArray returns an array's shape and elements.
func readArray(t *testing.T, path, name string) ([]int, []float64) {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	archive, err := npz.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	array, err := archive.Read(name)
	if err != nil {
		t.Fatal(err)
	}
	values, err := array.Tensor(tensor.Float64)
	if err != nil {
		t.Fatal(err)
	}
	return array.Shape, values.Float64s()
}

func wantArray(t *testing.T, path, name string, want []float64, wantShape ...int) {
	t.Helper()
	shape, got := readArray(t, path, name)
	if !slices.Equal(shape, wantShape) || !slices.EqualFunc(got, want, func(x, y float64) bool { return !numtest.Far(x, y, 1e-12) }) {
		t.Errorf("%s is %v with shape %v, want %v with %v", name, got, shape, want, wantShape)
	}
}

func TestEvalTakesArraysByNameAndType(t *testing.T) {
	model := saveFormula(t, func(g *expr.Graph) expr.Outputs {
		rows := g.Axis("rows")
		x, ids, keep, scale := g.Input("/in/x:0", rows, 2), g.Integers("ids", rows), g.Booleans("keep.all", rows), g.Input("scale")
		y := expr.Where(keep, x.Sum(1).Mul(scale), g.Param("w", expr.Constant(7)))
		return expr.Outputs{"/out/y:0": y, "next": ids.Add(1), "large": y.Greater(7), "twice": scale.Mul(2), "loss": y.Sub(g.Input("label", rows)).Mean()}
	})
	data := saveArrays(t, map[string]npz.Array{
		"/in/x:0": arrayOf([]float32{1, 2, 3, 4, 5, 6}, 3, 2), "ids": arrayOf([]int{4, -5, 1 << 40}, 3),
		"keep.all": arrayOf([]bool{true, false, true}, 3), "scale": arrayOf([]int{2}), "spare": arrayOf([]int{0}),
	})
	out := filepath.Join(t.TempDir(), "out.npz")
	o := invoke(t, "eval --json --batch 2 --out", out, model, data)
	report := decode[arraysReport](t, o, 0)
	if report.Batches != 2 || !strings.Contains(o.stderr, `arrays ["spare"]`) || !strings.Contains(o.stderr, `outputs ["loss"]`) {
		t.Errorf("%+v, and %s", report, o.stderr)
	}
	wantArray(t, out, "/out/y:0", []float64{6, 7, 22}, 3)
	wantArray(t, out, "next", []float64{5, -4, 1<<40 + 1}, 3)
	wantArray(t, out, "large", []float64{0, 0, 1}, 3)
	wantArray(t, out, "twice", []float64{4})
	if stored, _ := os.ReadFile(out); bytes.Count(stored, []byte("<i8'")) != 1 || bytes.Count(stored, []byte("b1'")) != 1 {
		t.Error("the integers and the booleans have lost their types")
	}
	if left, _ := os.ReadDir(filepath.Dir(out)); len(left) != 1 {
		t.Errorf("the folder holds %v", left)
	}
}

func TestEvalTakesRowsWholeWhereTheyMix(t *testing.T) {
	model := saveFormula(t, func(g *expr.Graph) expr.Outputs {
		x := g.Input("x", g.Axis("rows"))
		return expr.Outputs{"y": x.Sub(x.Mean())}
	})
	out := filepath.Join(t.TempDir(), "out.npz")
	decode[arraysReport](t, invoke(t, "eval --json --batch 2 --out", out, model, saveArrays(t, map[string]npz.Array{"x": arrayOf([]float64{1, 2, 6}, 3)})), 0)
	wantArray(t, out, "y", []float64{-2, -1, 3}, 3)
}

func TestEvalNeedsNoInputs(t *testing.T) {
	model := saveFormula(t, func(g *expr.Graph) expr.Outputs { return expr.Outputs{"y": g.Vector(0, 1).Exp()} })
	for _, args := range [][]string{{model}, {model, saveArrays(t, nil)}} {
		out := filepath.Join(t.TempDir(), "out.npz")
		decode[arraysReport](t, invoke(t, "eval --json --out "+out, args...), 0)
		wantArray(t, out, "y", []float64{1, math.E}, 2)
	}
}

func TestEvalRefusesArraysThatDoNotFit(t *testing.T) {
	model := saveFormula(t, func(g *expr.Graph) expr.Outputs {
		return expr.Outputs{"y": g.Input("x", g.Axis("rows"), 2).Sum(1).Add(g.Vector(1, 2).Take(0, g.Integers("i", g.Axis("rows"))))}
	})
	x, out := arrayOf([]float64{1, 2}, 1, 2), filepath.Join(t.TempDir(), "out.npz")
	for text, arrays := range map[string]map[string]npz.Array{
		`lacks the arrays ["i"], and has ["x"]`:      {"x": x},
		"shape (2), but the model takes (any, 2)":    {"x": arrayOf([]float64{1, 2}, 2), "i": arrayOf([]int{0}, 1)},
		`array "x" has 1 rows, but "i" has 2`:        {"x": x, "i": arrayOf([]int{0, 1}, 2)},
		"must hold integers below 2^53, not 0.5":     {"x": x, "i": arrayOf([]float64{0.5}, 1)},
		"index 2 is out of range":                    {"x": x, "i": arrayOf([]int{2}, 1)},
		"(0, 2), and empty arrays are not supported": {"x": {Shape: []int{0, 2}}},
	} {
		invoke(t, "eval --out", out, model, saveArrays(t, arrays)).refused(t, exitBadInput, text)
	}
	data := saveArrays(t, map[string]npz.Array{"x": x, "i": arrayOf([]int{0}, 1)})
	invoke(t, "eval --out", out, model, model).refused(t, exitBadInput, "no .npz file")
	invoke(t, "eval --out", data, model, data).refused(t, exitBadInput, "replace the input")
	invoke(t, "eval --terms value --out", out, model, data).refused(t, exitBadInput, "--terms applies only to")
	if _, err := os.Stat(out); err == nil {
		t.Error("a refusal left an output")
	}
}
