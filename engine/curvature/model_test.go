package curvature_test

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/expr"
)

// sequence is a small net over rows of three features at each of some times.
type sequence struct {
	g                     *expr.Graph
	rows                  int
	labels, mask, w, s    expr.Value
	hidden, logits, costs expr.Value // (rows, time, 3) twice, and (rows, time)
}

func sequenceModel(loss func(q sequence) expr.Value) *engine.Model {
	g := expr.New(tensor.Float64)
	rows, time := g.Axis("n"), g.Axis("time")
	x, q := g.Input("x", rows, time, 3), sequence{g: g, rows: rows, labels: g.Integers("labels", rows, time)}
	frozen := g.Param("frozen", expr.Normal(1), 3)
	g.Freeze(frozen)
	q.w, q.s = g.Param("w", expr.Normal(0.5), 3, 3), g.Param("s", expr.Constant(0.3))
	q.hidden = x.Mul(g.Input("scale", 3)).MatMul(q.w).Add(frozen).Tanh()
	q.logits, q.mask = q.hidden.MatMul(q.w).Mul(q.s.Exp()), q.labels.GreaterEqual(0)
	q.costs = q.logits.LogSoftmax(-1).TakeAlong(-1, q.labels.Maximum(0).Unsqueeze(-1)).Squeeze(-1).Neg()
	return must(g.Model(expr.Outputs{"loss": loss(q), "logits": q.logits}))
}

func sequenceData(seed uint64, rows, time int) engine.Tensors {
	labels := make([]int, rows*time)
	for i := range labels {
		labels[i] = (i*i+int(seed))%5%4 - 1
	}
	return engine.Tensors{
		"x": dense(normal(seed, rows*time*3), rows, time, 3), "labels": tensor.New(tensor.WithShape(rows, time), tensor.WithBacking(labels)),
		"scale": dense([]float64{1, 2, 0.5}, 3),
	}
}

var direction = normal(9, 10)

func product(t *testing.T, o *curvature.Operator) []float64 {
	defer o.Close()
	return must(must(o.Apply(t.Context(), upload(nil, tensor.Float64, direction)))[0].Values())
}

// wholeProduct multiplies by the Hessian of the mean of the loss, with all the data in one run of the engine.
func wholeProduct(m *engine.Model, data engine.Tensors) []float64 {
	g := expr.New(tensor.Float64)
	f, inputs := must(m.Function("loss")), maps.Clone(data)
	for _, p := range m.Params() {
		inputs[p.Name] = must(p.Value.Read())
	}
	var args []expr.Value
	for _, name := range f.InputNames() {
		args = append(args, g.Const(inputs[name]))
	}
	loss := func(flat expr.Value) expr.Value {
		args[1], args[2] = flat.Slice(0, 0, 9).Reshape(3, 3), flat.At(0, 9)
		return g.Call(f, args...)[0].Mean()
	}
	at := g.Input("at", 10)
	_, slope := expr.JVP(func(x expr.Value) expr.Value { return expr.Grad(loss, x) }, at, g.Vector(direction...))
	point := append(must(must(m.Param("w")).Values()), must(must(m.Param("s")).Values())...)
	return must(must(engine.Compile(must(g.Function([]expr.Value{at}, slope)), nil)).Run(dense(point, 10)))[0].Float64s()
}

func counted(q sequence) expr.Value { return expr.Where(q.mask, q.costs, 0).Sum().Div(q.mask.Sum()) }

func TestTheHessianIsThatOfAllTheDataAsOneBatch(t *testing.T) {
	for name, loss := range map[string]func(q sequence) expr.Value{
		"mean":             func(q sequence) expr.Value { return q.costs.Mean() },
		"sum":              func(q sequence) expr.Value { return q.costs.Sum() },
		"for each row":     func(q sequence) expr.Value { return q.costs.Sum(1).Add(q.s.Exp()) },
		"regulariser":      func(q sequence) expr.Value { return q.costs.Mean().Add(q.w.Square().Sum().Sqrt()) },
		"only regulariser": func(q sequence) expr.Value { return q.w.Square().Sum().Sqrt() },
		"ignored labels":   counted,
		"learnt weight":    func(q sequence) expr.Value { return q.s.Neg().Exp().Mul(q.costs.Mean(0).Add(q.s).Sum()) },
		"stopped total":    func(q sequence) expr.Value { return q.costs.Div(q.costs.Max().StopGradient()).Mean() },
		"standard labels": func(q sequence) expr.Value {
			return q.logits.At(-1, 0).Sub(q.labels.Sub(q.labels.Mean()).Div(q.labels.Var().Sqrt())).Square().Mean()
		},
		"shifted integers": func(q sequence) expr.Value {
			return q.costs.Slice(1, 1, q.costs.Len(1)).Mul(q.labels.Mul(2).Slice(1, 0, -1)).Reshape(-1).Mean()
		},
		"product over rows": func(q sequence) expr.Value {
			return q.hidden.Reshape(-1, 3).T().MatMul(q.logits.Reshape(-1, 3)).Mul(q.w).Sum()
		},
		"own rows by index": func(q sequence) expr.Value {
			at := q.g.Arange(q.rows).Mul(q.costs.Len(1)).Unsqueeze(1).Add(q.labels.Maximum(0))
			return q.costs.Reshape(-1).Take(0, at).Mean()
		},
		"attention": func(q sequence) expr.Value {
			return q.hidden.MatMul(q.logits.Transpose(1, 2)).Softmax(-1).MatMul(q.hidden).Square().Mean()
		},
		"scan": func(q sequence) expr.Value {
			last, _ := expr.Scan(func(h, x []expr.Value) (_, _ []expr.Value) {
				return []expr.Value{h[0].MatMul(q.w).Add(x[0]).Tanh()}, nil
			}, []expr.Value{q.g.Zeros(q.rows, 3)}, q.hidden.MoveAxis(1, 0))
			return expr.Checkpoint(expr.Value.Square, last[0]).Mean()
		},
	} {
		t.Run(name, func(t *testing.T) {
			m, data := sequenceModel(loss), sequenceData(1, 7, 4)
			want := wholeProduct(m, data)
			expectClose(t, "by default", product(t, must(curvature.Of(m, "loss", data))), want, 1e-11)
			for _, s := range []curvature.Settings{{Batch: 1}, {Batch: 3, Cache: 1}} {
				expectClose(t, "in batches", product(t, must(curvature.Loss{Model: m, Output: "loss", Data: curvature.InMemory(data)}.Hessian(s))), want, 1e-11)
			}
		})
	}
}

func TestALossThatJoinsTheRowsNeedsOneBatch(t *testing.T) {
	for want, loss := range map[string]func(q sequence) expr.Value{
		"sqrt at model_test.go": func(q sequence) expr.Value { return q.costs.Square().Mean().Sqrt() },
		"not linear":            func(q sequence) expr.Value { return q.costs.Sum().Div(q.hidden.Sum()) },
		"BatchNorm":             func(q sequence) expr.Value { return q.costs.Var() },
		"maximum":               func(q sequence) expr.Value { return q.costs.Max() },
		"matmul":                func(q sequence) expr.Value { return q.costs.MatMul(q.costs.T()).Mean() },
		"reshape":               func(q sequence) expr.Value { return q.hidden.Reshape(3, -1).Sum(0).Square().Mean() },
		"mul at":                func(q sequence) expr.Value { return q.costs.T().Reshape(-1).Mul(q.costs.Reshape(-1)).Mean() },
		"slice":                 func(q sequence) expr.Value { return q.costs.At(0, 0).Mean() },
		"gather":                func(q sequence) expr.Value { return q.costs.Sum(1).Take(0, q.g.Arange(q.rows).FloorDiv(2)).Mean() },
		"places in the batch":   func(q sequence) expr.Value { return q.costs.Sum(1).Mul(q.g.Arange(q.rows)).Mean() },
		"inside a loop": func(q sequence) expr.Value {
			return expr.Checkpoint(func(x expr.Value) expr.Value { return x.Sub(x.Mean()) }, q.costs).Square().Mean()
		},
	} {
		m, data := sequenceModel(loss), sequenceData(1, 7, 4)
		if _, err := (curvature.Loss{Model: m, Output: "loss", Data: curvature.InMemory(data)}).Hessian(curvature.Settings{Batch: 3}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, and should say %q", err, want)
		}
		expectClose(t, want, product(t, must(curvature.Of(m, "loss", data))), wholeProduct(m, data), 1e-11)
	}
}

func TestBatchesMayDifferInLength(t *testing.T) {
	batches := []engine.Tensors{sequenceData(1, 3, 4), sequenceData(2, 5, 2), sequenceData(3, 1, 4)}
	for name, c := range map[string]struct {
		loss   func(q sequence) expr.Value
		weight func(labels *tensor.Dense) int
	}{
		"tokens": {func(q sequence) expr.Value { return q.costs.Mean() }, (*tensor.Dense).Size},
		"rows":   {func(q sequence) expr.Value { return q.costs.Mean(1).Mean() }, func(l *tensor.Dense) int { return l.Shape()[0] }},
		"labels": {counted, func(l *tensor.Dense) int {
			return len(slices.DeleteFunc(slices.Clone(l.Ints()), func(label int) bool { return label < 0 }))
		}},
	} {
		m, want, total := sequenceModel(c.loss), make([]float64, 10), 0.0
		for _, batch := range batches {
			weight := float64(c.weight(batch["labels"].(*tensor.Dense)))
			floats.AddScaled(want, weight, wholeProduct(m, batch))
			total += weight
		}
		floats.Scale(1/total, want)
		for _, s := range []curvature.Settings{{}, {Batch: 2, Cache: 1}} {
			o := must(curvature.Loss{Model: m, Output: "loss", Data: curvature.InMemory(batches...)}.Hessian(s))
			must(o.Apply(t.Context(), upload(nil, tensor.Float64, direction))) // so that the next pass finds the cache filled
			expectClose(t, name, product(t, o), want, 1e-11)
		}
	}
}

// With the output e^w x and the loss (output - y)^2 / 2, each matrix has one element.
func TestAModelsOperatorsHaveTheirClosedForms(t *testing.T) {
	g := expr.New(tensor.Float64)
	n := g.Axis("n")
	x, w := g.Input("x", n), g.Param("w", expr.Constant(math.Ln2), 1)
	output := expr.Select(g.Training(), x.Mul(g.RandomUniform(n)), x).Mul(w.Exp())
	each := output.Sub(g.Input("y", n)).Square().Div(2)
	m := must(g.Model(expr.Outputs{"output": output, "each": each, "loss": each.Mean().Add(w.Square()), "other": x.Mul(w)}))
	data := curvature.InMemory(engine.Tensors{"x": dense([]float64{1, 2, 3}, 3), "y": dense([]float64{1, 1, 1}, 3)})
	loss, rows, s := curvature.Loss{Model: m, Output: "loss", Data: data}, curvature.Loss{Model: m, Output: "each", Data: data}, curvature.Settings{Batch: 2}
	for want, o := range map[float64]*curvature.Operator{
		(6+28+66)/3.0 + 2: must(loss.Hessian(s)), (4 + 16 + 36) / 3.0: must(loss.GaussNewton("output", s)), (4 + 144 + 900) / 3.0: must(rows.Fisher(s)),
	} {
		parts := must(o.Split(must(o.Apply(t.Context(), upload(nil, tensor.Float64, []float64{1})))[0]))
		expectClose(t, "the product", must(parts[o.Params()[0]].Values()), []float64{want}, 1e-12)
	}
	expectRefusal(t, "a loss for each row")(loss.Fisher(s))
	expectRefusal(t, "not computed from the output other")(loss.GaussNewton("other", s))
	expectRefusal(t, "draws random values")(curvature.Loss{Model: m.Training(), Output: "loss", Data: data}.Hessian(s))
	expectRefusal(t, "no Data")(curvature.Loss{Model: m, Output: "loss"}.Hessian(s))
	expectRefusal(t, `lacks the input "x"`)(curvature.Of(m, "loss", nil))
	expectRefusal(t, `no output "cost"`)(curvature.Of(m, "cost", nil))
	expectRefusal(t, "the model is nil")(curvature.Of(nil, "loss", nil))
}

func TestAVectorSplitsByParameter(t *testing.T) {
	o := must(curvature.Of(sequenceModel(counted), "loss", sequenceData(1, 2, 2)))
	parts := must(o.Split(upload(nil, tensor.Float64, direction)))
	if !slices.Equal(o.Params(), []string{"w", "s"}) || len(parts) != 2 || !slices.Equal(parts["w"].Shape(), []int{3, 3}) {
		t.Fatalf("the parameters %v have the parts %v", o.Params(), parts)
	}
	expectClose(t, "the parts", append(must(parts["w"].Values()), must(parts["s"].Values())...), direction, 0)
}
