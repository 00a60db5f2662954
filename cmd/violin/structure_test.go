package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/onnx"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/numeric/numtest"
)

func init() {
	roles["residuals"] = func([]string) {
		answer(func(_ int, a []float64) string { return fmt.Sprintf("[%v, %v]", a[0]-0.5, a[0]*a[1]-0.1) })
	}
	roles["limited"] = func([]string) {
		answer(func(_ int, a []float64) string {
			return fmt.Sprintf(`{"reward": %v, "inequalities": [%v]}`, hill(a), a[0]-0.1)
		})
	}
}

func wantAction(t *testing.T, r searchReport, want ...float64) {
	t.Helper()
	if !r.Feasible || numtest.Far(floats.Distance(numbers(t, r.BestAction), want, 2), 0, 1e-3) {
		t.Errorf("got %s, feasible %v, want %v", r.BestAction, r.Feasible, want)
	}
}

func TestAProgramMayReplyWithResidualsOrConstraints(t *testing.T) {
	const line = "optimize --dim 2 --bounds -1:1 --budget 60 --json "
	wantAction(t, decode[searchReport](t, invoke(t, line+"--minimize --", self("residuals")...), 0), 0.5, 0.2)
	if o := invoke(t, line+"--", self("residuals")...); o.status != 1 || !strings.Contains(o.stderr, "minimize") {
		t.Errorf("maximising residuals gave %v", o)
	}
	folder := t.TempDir()
	wantAction(t, decode[searchReport](t, invoke(t, line+"--out "+folder+" --", self("limited")...), 0), 0.1, 0.3)
	history := write(t, invoke(t, "export --out "+folder).stdout)
	wantAction(t, decode[searchReport](t, invoke(t, "optimize --dim 2 --bounds -1:1 --budget 1 --json --warm-start "+history+" --", self("limited")...), 0), 0.1, 0.3)
	wantAction(t, decode[searchReport](t, invoke(t, line+"--linear "+write(t, "a2,low,high\n2,,0.4\n")+" --", self("limited")...), 0), 0.1, 0.2)
	o := invoke(t, "optimize --dim 2 --bounds 0.5:1 --budget 20 --json --", self("limited")...)
	if r := decode[searchReport](t, o, 1); r.Feasible || !strings.Contains(o.stderr, "nothing feasible") {
		t.Errorf("an empty region gave %v", o)
	}
	invoke(t, line+"--linear "+write(t, "a3,high\n1,1\n")+" --", self("hill")...).refused(t, 2, "not a parameter")
	invoke(t, line+"--linear "+write(t, "a1,high\n1,1\nNaN,1\n")+" --", self("hill")...).refused(t, 2, "finite")
}

func TestAskKeepsEachWorkerSupplied(t *testing.T) {
	folder := t.TempDir()
	for id := 2; id < 6; id++ {
		open := decode[askReport](t, invoke(t, "ask --dim 2 --workers 3 --minimize --json --out "+folder), 0).Ask
		if o := invoke(t, fmt.Sprint("tell --out ", folder, " ", id), "[1.5, 2]"); len(open) != 3 || open[0].ID != 1 || o != (outcome{}) {
			t.Fatalf("%v were open, and a tell gave %v", open, o)
		}
	}
	invoke(t, "tell --out "+folder+" 1 0.5").refused(t, 2, "2 residuals")
}

func TestAModelFileGuidesTheSearch(t *testing.T) {
	const dim = 50
	g := expr.New(tensor.Float64)
	miss := g.Input("a", g.Axis("rows"), dim).Sub(g.Param("centre", expr.Constant(-0.5), 1))
	model := backendtest.Must(g.Model(expr.Outputs{"miss": miss, "y": miss.Exp().Add(miss.Neg().Exp()).Mul(g.Arange(dim).Float().Add(1)).Sum(1).Div(-2)}))(t)
	saved, exported := filepath.Join(t.TempDir(), "hill.violin"), filepath.Join(t.TempDir(), "hill.onnx")
	if model.Save(saved) != nil || onnx.Save(model, exported) != nil {
		t.Fatal("the model was not saved")
	}
	for _, path := range []string{saved, exported} {
		line := fmt.Sprint("optimize --dim ", dim, " --budget 5 --json --model ", path)
		if r := decode[searchReport](t, invoke(t, line+" --model-output y --unknown centre --", self("hill")...), 0); !(r.BestReward > -1e-4) {
			t.Errorf("%s gave %v", path, r.BestReward)
		}
		invoke(t, line+" --", self("hill")...).refused(t, 2, "--model-output")
	}
	invoke(t, "optimize --dim 3 --budget 5 --model-output y --model "+saved+" --", self("hill")...).refused(t, 2, "50 inputs")
}
