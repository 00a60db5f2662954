//go:build peers

package expr_test

import (
	"math"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/sys/peertest"
)

func TestPeerLinearAlgebraAgreesWithJAXToOrderThree(t *testing.T) {
	formulas := map[string]func(a, y value) value{
		"cholesky": func(a, y value) value { return a.Cholesky().MatMul(y) },
		"eigh":     func(a, y value) value { w, v := a.Eigh(); return v.Square().Mul(w.Unsqueeze(1)).MatMul(y) },
		"eigh top": func(a, y value) value { w, v := a.EighTop(2); return v.Square().Mul(w.Unsqueeze(1)).Mul(y) },
	}
	for name, s := range map[string]expr.Structure{"general": expr.General, "positive": expr.Positive, "lower": expr.Lower, "upper": expr.Upper} {
		pivoting := func(a value) value {
			if s == expr.General {
				return a.Flip(1)
			}
			return a
		}
		formulas["solve "+name] = func(a, y value) value { return pivoting(a).Solve(y, s) }
		formulas["inverse "+name] = func(a, y value) value { return pivoting(a).Inverse(s).MatMul(y) }
		formulas["logdet "+name] = func(a, y value) value {
			return y.Mul(pivoting(a).LogDet(s).Mul(pivoting(a).DetSign(s)).Reshape(2, 1, 1))
		}
	}
	type question struct {
		Op, Modes string
		Shapes    [][]int
		Values    []floats
	}
	var questions []question
	var results [][]floats
	for name, formula := range formulas {
		for _, modes := range []string{"", "f", "r", "fr", "rf", "fff", "rrr", "frf"} {
			g, q := expr.New(tensor.Float64), question{Op: name, Modes: modes, Shapes: [][]int{{2, 3, 3}, {2, 3, 2}}}
			x, y := g.Input("x", q.Shapes[0]...), g.Input("y", q.Shapes[1]...)
			f := must(g.Function([]value{x, y}, formula(tame(x), y).Sin()))
			for _, mode := range modes {
				f = must(map[rune]func(...int) (*engine.Function, error){'f': f.JVP, 'r': f.VJP}[mode](0, 1))
			}
			var args []tensor.Tensor
			for i, shape := range f.Inputs() {
				args = append(args, normal(uint64(i), shape...))
				q.Values = append(q.Values, elements(args[i]))
			}
			var got []floats
			for _, out := range must(must(engine.Compile(f, nil)).Run(args...)) {
				got = append(got, elements(out))
			}
			questions, results = append(questions, q), append(results, got)
		}
	}
	worst := 0.0
	for i, answer := range peertest.Run[[][]floats](t, "../testdata/ops.py", questions) {
		q := questions[i]
		if len(answer) != len(results[i]) {
			t.Fatalf("%s after %q has %d outputs, and JAX %d", q.Op, q.Modes, len(results[i]), len(answer))
		}
		for j, want := range answer {
			d := backendtest.Distance(results[i][j], want, 1e-3)
			if worst = math.Max(worst, d); !(d <= 1e-10) {
				t.Errorf("output %d of %s after %q is off by %.3g", j, q.Op, q.Modes, d)
			}
		}
	}
	t.Logf("%d derivatives agree to %.1g", len(questions), worst)
}
