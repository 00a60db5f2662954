package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/nets"
)

func TestExportTakesEveryKindOfModel(t *testing.T) {
	folder := t.TempDir()
	policyPath, out := filepath.Join(folder, "policy"), filepath.Join(folder, "new", "model.onnx")
	policy, err := nets.BoundedPolicy(3, 4, []float64{-2}, []float64{5}, 0.1)
	if err == nil {
		err = policy.Save(policyPath)
	}
	if err != nil {
		t.Fatal(err)
	}
	net := saveModel(t, nets.Fitted{Net: nets.Net{Dim: 2, Outputs: 2, Activation: nets.Tanh}, Values: [][]float64{{1, 2, 3, 4}}, Classes: []string{"no", "yes"}})
	formula := saveFormula(t, func(g *expr.Graph) expr.Outputs { return expr.Outputs{"y": g.Integers("x", 2).Add(1)} })
	for path, want := range map[string]string{policyPath: "input observation float", net: "output class int64 (any)", formula: "input x int64 (2)"} {
		o := invoke(t, "export", path, out)
		if _, err := os.Stat(out); err != nil || o.status != 0 || !strings.Contains(strings.Join(strings.Fields(o.stdout), " "), want) {
			t.Errorf("%v, and %+v lacks %q", err, o, want)
		}
	}
	invoke(t, "export", out, net).refused(t, exitBadInput, "must end in .onnx")
	invoke(t, "export", out, out).refused(t, exitBadInput, "would replace the input")
	invoke(t, "export", net).refused(t, exitBadInput, "export takes")
}
