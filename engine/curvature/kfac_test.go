package curvature_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
	"github.com/violin/violin/engine/onnx"
)

// fitted is a net of an input x, with a loss for each row.
func fitted(shape []int, net func(s nn.Scope, x expr.Value) expr.Value, cost func(y expr.Value) expr.Value) *engine.Model {
	g := expr.New(tensor.Float64)
	y := net(nn.Root(g), g.Input("x", append([]int{g.Axis("rows")}, shape...)...))
	return must(g.Model(expr.Outputs{"y": y, "loss": cost(y.Flatten(1))}))
}

func rowsOf(rows int, shape ...int) curvature.Batches {
	shape = append([]int{rows}, shape...)
	return curvature.InMemory(engine.Tensors{"x": dense(normal(3, tensor.Shape(shape).TotalSize()), shape...)})
}

func squaredError(y expr.Value) expr.Value { return y.Sub(1).Square().Sum(1) }
func softmaxError(y expr.Value) expr.Value { return y.LogSoftmax(1).At(1, 0).Neg() }

func applied(t *testing.T, o *curvature.Operator, v []float64) []float64 {
	return must(must(o.Apply(t.Context(), upload(nil, tensor.Float64, v)))[0].Values())
}

// expectExactBlocks holds each block to that of the whole matrix, and the damped inverse to the blocks.
func expectExactBlocks(t *testing.T, m *engine.Model, k *curvature.KFAC, whole *curvature.Operator, want string) {
	t.Helper()
	var found []string
	approximation, v := must(k.Operator()), normal(5, whole.Dim())
	for weight, layer := range k.Layers {
		var mask []float64
		for _, p := range m.Params() {
			inside := map[bool]float64{true: 1}[p.Name == weight || p.Name == layer.Bias]
			mask = append(mask, slices.Repeat([]float64{inside}, p.Value.Shape().TotalSize())...)
		}
		part := floats.MulTo(make([]float64, len(v)), v, mask)
		expectClose(t, "the block of "+weight, applied(t, approximation, part), floats.MulTo(mask, mask, applied(t, whole, part)), 1e-10)
		found = append(found, strings.TrimSuffix(weight+"+"+layer.Bias, "+"))
	}
	if slices.Sort(found); strings.Join(append(found, k.Others...), " ") != want {
		t.Errorf("the layers are %v and the others %v, want %s", found, k.Others, want)
	}
	const damping = 0.3
	x := applied(t, must(k.Inverse(damping)), v)
	expectClose(t, "the damped product with the solution", floats.AddScaledTo(x, applied(t, approximation, x), damping, x), v, 1e-10)
}

// With one row and one position, a block is exactly a Kronecker product, whatever the net and the loss.
func TestKFACIsExactForOneRow(t *testing.T) {
	m := fitted([]int{2, 3, 3}, func(s nn.Scope, x expr.Value) expr.Value {
		x = nn.Conv(s.In("a"), x, 4, 3).Tanh().Flatten(1)
		x = nn.LayerNorm(s.In("norm"), nn.Linear(s.In("b"), x, 4).Tanh())
		x = s.Param("left", expr.Normal(1), 5, 4).MatMul(x.T()).Add(s.Param("shift", expr.Normal(1), 5, 1)).Tanh().T()
		x = x.MatMul(s.Param("right", expr.Normal(1), 5, 4)).Sin()
		tied := s.Param("tied", expr.Normal(1), 4, 4)
		return nn.Linear(s.In("c"), x.MatMul(tied).Tanh().MatMul(tied), 3, nn.NoBias)
	}, softmaxError)
	const want = "a.weight+a.bias b.weight+b.bias c.weight left+shift right norm.weight norm.bias tied"
	loss := curvature.Loss{Model: m, Output: "loss", Data: rowsOf(1, 2, 3, 3)}
	expectExactBlocks(t, m, must(loss.FisherKFAC(t.Context(), curvature.Settings{})), must(loss.Fisher(curvature.Settings{})), want)
	expectExactBlocks(t, m, must(loss.GaussNewtonKFAC(t.Context(), "y", curvature.Settings{})), must(loss.GaussNewton("y", curvature.Settings{})), want)
}

// So it is for any data if the net is linear, the loss is quadratic, and no later layer mixes the positions.
func TestKFACIsExactForLinearNets(t *testing.T) {
	for want, c := range map[string]struct {
		shape []int
		net   func(s nn.Scope, x expr.Value) expr.Value
	}{
		"a.weight+a.bias b.weight+b.bias": {[]int{3, 4}, func(s nn.Scope, x expr.Value) expr.Value {
			return nn.Linear(s.In("b"), nn.Linear(s.In("a"), x, 5), 2).Transpose(1, 2)
		}},
		"a.weight+a.bias b.weight": {[]int{4, 5, 4}, func(s nn.Scope, x expr.Value) expr.Value {
			x = nn.Conv(s.In("a"), x, 6, 3, nn.Stride(2), nn.Pad(1), nn.Groups(2))
			return nn.Conv(s.In("b"), x, 2, 1, nn.NoBias, nn.Groups(2))
		}},
		"w place": {[]int{3, 3}, func(s nn.Scope, x expr.Value) expr.Value { // as many as the outputs, but along the positions
			return x.MatMul(s.Param("w", expr.Normal(1), 3, 3)).Add(s.Param("place", expr.Normal(1), 3, 1))
		}},
	} {
		m, path := fitted(c.shape, c.net, squaredError), t.TempDir()+"/model.onnx"
		must(0, onnx.Save(m, path))
		for _, m := range []*engine.Model{m, must(onnx.Load(path))} {
			loss := curvature.Loss{Model: m, Output: "loss", Data: rowsOf(7, c.shape...)}
			k := must(loss.GaussNewtonKFAC(t.Context(), "y", curvature.Settings{Batch: 3}))
			expectExactBlocks(t, m, k, must(loss.GaussNewton("y", curvature.Settings{})), want)
		}
	}
}

func TestKFACTakesBatchesOfSeveralLengths(t *testing.T) {
	g := expr.New(tensor.Float64)
	y := nn.Linear(nn.Root(g), g.Input("x", g.Axis("rows"), g.Axis("time"), 3), 2)
	m := must(g.Model(expr.Outputs{"y": y, "loss": y.Square().Sum()}))
	data := curvature.InMemory(engine.Tensors{"x": dense(normal(1, 12), 2, 2, 3)}, engine.Tensors{"x": dense(normal(2, 27), 3, 3, 3)})
	loss := curvature.Loss{Model: m, Output: "loss", Data: data}
	expectExactBlocks(t, m, must(loss.GaussNewtonKFAC(t.Context(), "y", curvature.Settings{})), must(loss.Hessian(curvature.Settings{})), "weight+bias")
}

func TestKFACHasTheStatedFactorsBesideAPenalty(t *testing.T) {
	g := expr.New(tensor.Float32)
	x, s := g.Input("x", g.Axis("rows"), 2), nn.Root(g)
	w := s.Param("w", expr.Normal(1), 1, 2)
	slopes := g.Input("slopes", x.Len(0), 1)
	m := must(g.Model(expr.Outputs{"loss": x.MatMul(w.T()).Add(s.Param("b", expr.Normal(1), 1)).Mul(slopes).Add(w.Square().Sum())}))
	data := engine.Tensors{"x": tensor.New(tensor.WithShape(2, 2), tensor.WithBacking([]float32{1, 2, 3, 4})), "slopes": tensor.New(tensor.WithShape(2, 1), tensor.WithBacking([]float32{1, 3}))}
	k := must(curvature.Loss{Model: m, Output: "loss", Data: curvature.InMemory(data)}.FisherKFAC(t.Context(), curvature.Settings{Batch: 1}))
	if block := k.Layers["w"]; block.Bias != "b" || !slices.Equal(block.Inputs.Float32s(), []float32{5, 7, 2, 7, 10, 3, 2, 3, 1}) || block.Outputs.Float32s()[0] != 5 {
		t.Errorf("the factors are %+v", k.Layers)
	}
}

func TestKFACRefusesWhatItCannotTake(t *testing.T) {
	linear := func(s nn.Scope, x expr.Value) expr.Value { return nn.Linear(s, x, 2) }
	of := func(net func(s nn.Scope, x expr.Value) expr.Value) curvature.Loss {
		return curvature.Loss{Model: fitted([]int{3}, net, func(y expr.Value) expr.Value { return y.Square().Sum() }), Output: "loss", Data: rowsOf(4, 3)}
	}
	failure := func(_ *curvature.KFAC, err error) error { return err }
	refusal := func(_ *curvature.Operator, err error) error { return err }
	k := must(of(linear).GaussNewtonKFAC(t.Context(), "y", curvature.Settings{}))
	changed := *k
	changed.Layers = maps.Clone(k.Layers)
	changed.Layers["weight"] = curvature.KroneckerFactors{Inputs: k.Layers["weight"].Outputs}
	for want, err := range map[string]error{
		"no trainable parameter is the weight": failure(of(func(s nn.Scope, x expr.Value) expr.Value { return nn.LayerNorm(s, x) }).GaussNewtonKFAC(t.Context(), "y", curvature.Settings{})),
		"must lead with the rows":              failure(of(func(s nn.Scope, x expr.Value) expr.Value { return linear(s, x).T() }).GaussNewtonKFAC(t.Context(), "y", curvature.Settings{})),
		"a loss for each row":                  failure(of(linear).FisherKFAC(t.Context(), curvature.Settings{})),
		"the damping must be positive":         refusal(k.Inverse(0)),
		"a factor of weight must have shape":   refusal(changed.Operator()),
		"nil or empty":                         refusal(new(curvature.KFAC).Operator()),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	ended, end := context.WithCancel(t.Context())
	end()
	if _, err := of(linear).GaussNewtonKFAC(ended, "y", curvature.Settings{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a context that has ended gave %v", err)
	}
}
