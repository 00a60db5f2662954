package onnx_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
	"github.com/violin/violin/engine/onnx"
	"github.com/violin/violin/examples/models"
	"github.com/violin/violin/internal/numeric/numtest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// attending is a layer of causal attention over rows of 8 features, with a loss.
func attending(length int, opts ...nn.Option) *engine.Model {
	g := expr.New(tensor.Float64)
	rows := g.Axis("rows")
	x := g.Input("x", rows, length, 8)
	if opts != nil {
		opts = append(opts, nn.Lengths(g.Integers("lengths", rows)))
	}
	return must(g.Model(expr.Outputs{"loss": nn.SelfAttention(nn.Root(g), x, 2, append(opts, nn.Causal)...).Sin().Mean()}))
}

func throughONNX(t *testing.T, m *engine.Model) *engine.Model {
	path := filepath.Join(t.TempDir(), "attention.onnx")
	if err := onnx.Save(m, path); err != nil {
		t.Fatal(err)
	}
	return must(onnx.Load(path))
}

func TestEveryWayInAttendsByTilesInLinearMemory(t *testing.T) {
	for name, build := range map[string]func(length int) *engine.Model{
		"nn":   func(length int) *engine.Model { return attending(length) },
		"ONNX": func(length int) *engine.Model { return throughONNX(t, attending(length)) },
		"nn with every option": func(length int) *engine.Model {
			return attending(length, nn.KeyHeads(1), nn.Rotary(100), nn.DropoutRate(0.1))
		},
	} {
		program := func(length int) *engine.Program {
			return must(engine.Compile(must(must(build(length).Training().Function("loss")).HVP(0)), nil))
		}
		short, long := program(2048), program(4096)
		if text := long.String(); 10*long.Bytes(1) > 21*short.Bytes(1) || !strings.Contains(text, "50% of it") {
			t.Errorf("%s: %d bytes grow to %d at twice the length, or no keys are skipped:\n%s", name, short.Bytes(1), long.Bytes(1), text)
		}
	}
	// A Gorgonia graph's mask is itself a square.
	f, _, _ := models.Transformer(5, 256, 8, 2)
	if text := must(engine.Compile(must(f.HVP(0)), nil)).String(); strings.Count(text, "56% of it") != 2 {
		t.Errorf("want a forward and a backward step that skip keys:\n%s", text)
	}
}

func TestACurvatureOperatorKeepsNoScores(t *testing.T) {
	random, x := rand.New(rand.NewPCG(1, 2)), make([]float64, 2*64*8)
	for i := range x {
		x[i] = random.NormFloat64()
	}
	m, data := attending(64), engine.Tensors{"x": tensor.New(tensor.WithShape(2, 64, 8), tensor.WithBacking(x))}
	hessian := must(curvature.Of(m, "loss", data))
	defer hessian.Close()
	vector := must(engine.NewArray(nil, tensor.Float64, hessian.Dim()))
	if err := vector.Fill(func(int) float64 { return random.NormFloat64() }); err != nil {
		t.Fatal(err)
	}
	var product []float64
	profile := must(engine.Profiled(func() error {
		product = must(must(hessian.Apply(context.Background(), vector))[0].Values())
		return nil
	}))
	if text := fmt.Sprint(profile.Steps); !strings.Contains(text, "attention") || strings.Contains(text, "times the product") {
		t.Errorf("some products of attention are not tiled:\n%v", profile)
	}
	// The loss's second difference along the vector is the quadratic form.
	const step = 1e-4
	parts, want, got := must(hessian.Split(vector)), 0.0, 0.0
	for _, point := range []struct{ move, weight float64 }{{0, -2}, {step, 1}, {-2 * step, 1}} {
		for name, part := range parts {
			param := must(m.Param(name))
			old, along := must(param.Values()), must(part.Values())
			if err := param.Fill(func(i int) float64 { return old[i] + point.move*along[i] }); err != nil {
				t.Fatal(err)
			}
		}
		want += point.weight * must(m.Run(data))["loss"].ScalarValue().(float64) / (step * step)
	}
	for i, v := range must(vector.Values()) {
		got += v * product[i]
	}
	if numtest.Far(got, want, 1e-4*max(1, math.Abs(want))) {
		t.Errorf("the curvature is %v, and the second difference %v", got, want)
	}
}
