package sharpness_test

import (
	"image/png"
	"math"
	"os"
	"path/filepath"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/sharpness"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/numeric/numtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The Hessian of the sum of x exp(w) is diagonal, with those terms.
func TestMonitor(t *testing.T) {
	g, x := expr.New(tensor.Float64), []float64{4, 3, 2, 1}
	m := must(g.Model(expr.Outputs{"loss": g.Input("x", g.Axis("rows"), 4).Mul(g.Param("w", nil, 4).Exp()).Sum()}))
	data := engine.Tensors{"x": tensor.New(tensor.WithShape(1, 4), tensor.WithBacking(x))}
	fit := must(trainer.For(m, "loss", trainer.Settings{Rule: trainer.SGD{}, Rate: 0.01}))
	monitor := must(sharpness.New(m, "loss", data, sharpness.Settings{Every: 5, Top: 2}))
	defer monitor.Close()
	path := filepath.Join(t.TempDir(), "sharpness.png")
	if monitor.Plot(path) == nil {
		t.Error("nothing was plotted without an error")
	}
	must(fit.Fit(t.Context(), data, trainer.Loop{Steps: 22, After: monitor.After(t.Context())}))
	if len(monitor.Points) != 4 {
		t.Fatalf("the points are %v", monitor.Points)
	}
	for i, point := range monitor.Points {
		for j, want := range x[:2] {
			for range 5 * (i + 1) {
				want *= math.Exp(-0.01 * want)
			}
			if point.Step != 5*(i+1) || !point.Converged || point.Products < 1 || numtest.Far(point.Values[j], want, 1e-3*want) {
				t.Errorf("eigenvalue %d of %+v is not %v", j, point, want)
			}
		}
	}
	if err := monitor.Plot(path); err != nil {
		t.Fatal(err)
	}
	file := must(os.Open(path))
	defer func() { _ = file.Close() }()
	must(png.Decode(file))

	var empty *sharpness.Monitor
	if _, err := sharpness.New(m, "loss", data, sharpness.Settings{Every: -1}); err == nil || empty.After(t.Context())(trainer.Status{}) == nil {
		t.Error("a negative period or a nil monitor gave no error")
	}
}
