package curvature_test

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/curvature"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
)

const classes = 3

type features func(s nn.Scope, g *expr.Graph, rows int) expr.Value

func perceptron(inputs int, widths ...int) features {
	return func(s nn.Scope, g *expr.Graph, rows int) expr.Value {
		x := g.Input("x", rows, inputs)
		for i, width := range widths {
			x = nn.Linear(s.In(fmt.Sprint(i)), x, width).Tanh()
		}
		return x
	}
}

// The layers are wide enough for their contractions to be reordered.
var classifiers = map[string]features{
	"perceptron": perceptron(20, 32, 24),
	"convolutions": func(s nn.Scope, g *expr.Graph, rows int) expr.Value {
		x := nn.Conv(s.In("a"), g.Input("x", rows, 2, 4, 4), 8, 3).Tanh()
		return nn.Conv(s.In("b"), nn.BatchNorm(s.In("norm"), x), 64, 3, nn.Pad(1), nn.Groups(2)).Tanh().Flatten(1)
	},
	"attention": func(s nn.Scope, g *expr.Graph, rows int) expr.Value {
		x := nn.Embedding(s.In("words"), g.Input("x", rows, 3).Abs().Mul(2).Int(), 50, 32)
		return nn.SelfAttention(s.In("attn"), nn.LayerNorm(s.In("norm"), x), 2).Mean(1)
	},
	"a shared weight below a Where": func(s nn.Scope, g *expr.Graph, rows int) expr.Value {
		w := g.Param("w", expr.Normal(0.2), 24, 24)
		x := nn.Linear(s.In("in"), g.Input("x", rows, 20), 24).MatMul(w).Tanh().MatMul(w)
		return expr.Where(x.Greater(0), x.Sqrt(), 0)
	},
	"recurrent": func(s nn.Scope, g *expr.Graph, rows int) expr.Value {
		h, _ := nn.GRU(s.In("gru"), g.Input("x", rows, 3, 2), 4)
		return h.Mean(1)
	},
}

func classifier(dtype tensor.Dtype, body features) *engine.Model {
	g := expr.New(dtype)
	s, rows := nn.Root(g), g.Axis("rows")
	logits := nn.Linear(s.In("out"), body(s, g, rows), classes)
	losses := nn.CrossEntropy(logits, g.Integers("y", rows))
	outputs := expr.Outputs{"logits": logits, "loss": losses.Mean(), "losses": losses.Value}
	for c := range classes {
		outputs[fmt.Sprint("logit", c)] = logits.At(1, c).Sum()
	}
	return must(g.Model(outputs))
}

// labelled returns the rows from one place to another of a fixed data set.
func labelled(m *engine.Model, from, to int) engine.Tensors {
	shape, labels := m.Inputs()[0].Shape, []float64(nil)
	shape[0] = 1
	size := shape.TotalSize()
	for row := from; row < to; row++ {
		labels = append(labels, float64(row%classes))
	}
	shape[0] = to - from
	return engine.Tensors{"x": dense(normal(5, to*size)[from*size:], shape...), "y": dense(labels, to-from)}
}

func trainableParams(m *engine.Model) (places []int) {
	for i, p := range m.Params() {
		if p.Trainable() {
			places = append(places, i)
		}
	}
	return places
}

// rowGradients returns the gradient of an output on each row, from a run for that row alone.
func rowGradients(m *engine.Model, output string, rows int) (gradients [][]float64) {
	f := must(m.Function(output))
	program := must(engine.Compile(must(f.Grad(trainableParams(m)...)), nil))
	for row := range rows {
		var args []tensor.Tensor
		for _, p := range m.Params() {
			args = append(args, must(p.Value.Read()))
		}
		for _, name := range f.InputNames()[len(args):] {
			args = append(args, labelled(m, row, row+1)[name])
		}
		var flat []float64
		for _, part := range must(program.Run(args...)) {
			flat = append(flat, part.Float64s()...)
		}
		gradients = append(gradients, flat)
	}
	return gradients
}

func TestPerExampleAgreesWithOneRowAtATime(t *testing.T) {
	const rows = 5
	for name, body := range classifiers {
		t.Run(name, func(t *testing.T) {
			m := classifier(tensor.Float64, body)
			gradients, norms := rowGradients(m, "loss", rows), []float64(nil)
			for _, g := range gradients {
				norms = append(norms, floats.Norm(g, 2))
			}
			clip, want := floats.Sum(norms)/rows, make([]float64, len(gradients[0]))
			for i, g := range gradients {
				floats.AddScaled(want, min(1, clip/norms[i]), g)
			}
			each := must(curvature.PerExample(m, "loss", clip))
			got, sum := must(each.Run(labelled(m, 0, rows))), []float64(nil)
			for _, i := range trainableParams(m) {
				sum = append(sum, got["clipped."+m.Params()[i].Name].Float64s()...)
			}
			expectClose(t, "the norms", got["norms"].Float64s(), norms, 1e-12)
			expectClose(t, "the clipped sum", sum, want, 1e-12)
			each.Close() // which must leave the parameters open
			expectClose(t, "the losses", got["losses"].Float64s(), must(m.Run(labelled(m, 0, rows), "losses"))["losses"].Float64s(), 1e-12)
		})
	}
}

func TestNTKAgreesWithTheJacobian(t *testing.T) {
	const rows, size = 6, 6 * classes
	for _, name := range []string{"perceptron", "convolutions", "attention"} {
		t.Run(name, func(t *testing.T) {
			m := classifier(tensor.Float64, classifiers[name])
			check(t, m.Freeze("out.bias"))
			jacobian := make([][]float64, size)
			for c := range classes {
				for row, g := range rowGradients(m, fmt.Sprint("logit", c), rows) {
					jacobian[row*classes+c] = g
				}
			}
			var want mat.SymDense
			want.SymOuterK(1, mat.NewDense(size, len(jacobian[0]), slices.Concat(jacobian...)))
			data := engine.Tensors{"x": labelled(m, 0, rows)["x"]}
			got := must(must(curvature.NTKMatrix(m, "logits")).Run(data))["ntk"]
			expectClose(t, "the matrix", got.Float64s(), mat.DenseCopyOf(&want).RawMatrix().Data, 1e-12)

			o, v := must(curvature.NTK(m, "logits", data, curvature.Settings{})), normal(3, size)
			defer o.Close()
			product := must(o.Apply(t.Context(), upload(nil, tensor.Float64, v)))[0]
			expectClose(t, "the product", must(product.Values()), times(&want, v), 1e-12)
			if shape := must(o.Split(product))["logits"].Shape(); !shape.Eq(tensor.Shape{rows, classes}) {
				t.Errorf("a vector has shape %v", shape)
			}
		})
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// work returns the operations and the memory of a function of a model's parameters and inputs.
func work(t *testing.T, f *engine.Function, rows int) (operations, bytes float64) {
	program := must(engine.Compile(f, nil))
	zeros := func(shapes []tensor.Shape) (arrays []*engine.Array) {
		for _, shape := range shapes {
			for axis := range shape {
				if shape[axis] == engine.Rows {
					shape[axis] = rows
				}
			}
			arrays = append(arrays, must(engine.NewArray(nil, f.Dtype(), shape...)))
		}
		return arrays
	}
	profile, err := engine.Profiled(func() error { return program.RunInto(zeros(f.Outputs()), zeros(f.Inputs())...) })
	check(t, err)
	return float64(profile.Total().Operations), float64(program.Bytes(rows))
}

func TestClippingCostsAtMostTwoGradients(t *testing.T) {
	for name, body := range map[string]features{
		"wide": perceptron(200, 256, 256),
		"deep": perceptron(32, 64, 64, 64, 64, 64, 64),
		"masked": func(s nn.Scope, g *expr.Graph, rows int) expr.Value {
			x := perceptron(200, 256, 256)(s, g, rows)
			return expr.Where(x.Greater(0), x, 0)
		},
		"tokens": func(s nn.Scope, g *expr.Graph, rows int) expr.Value {
			x := nn.Embedding(s.In("words"), g.Integers("x", rows, 16), 2000, 64)
			return nn.Linear(s.In("down"), nn.Linear(s.In("up"), x, 256).Tanh(), 64).Mean(1)
		},
		"convolutions": func(s nn.Scope, g *expr.Graph, rows int) expr.Value {
			x := nn.Conv(s.In("a"), g.Input("x", rows, 3, 8, 8), 32, 3).Tanh()
			return nn.Conv(s.In("b"), x, 128, 3).Tanh().Flatten(1)
		},
	} {
		m := classifier(tensor.Float32, body)
		for _, rows := range []int{16, 128} {
			operations, bytes := work(t, must(must(m.Function("loss")).ValueAndGrad(trainableParams(m)...)), rows)
			clippedOperations, clippedBytes := work(t, must(must(curvature.PerExample(m, "losses", 1)).Function()), rows)
			if !(clippedOperations <= 2*operations && clippedBytes <= 2*bytes) {
				t.Errorf("%s, %d rows: %.2f times the operations, and %.2f times the memory", name, rows, clippedOperations/operations, clippedBytes/bytes)
			}
		}
	}
}

func TestNTKMatrixStoresNoJacobian(t *testing.T) {
	const rows = 32
	m := classifier(tensor.Float32, perceptron(64, 256, 256))
	kernel := must(must(curvature.NTKMatrix(m, "logits")).Function())
	program := must(engine.Compile(must(kernel.Fix(rows)), nil))
	if jacobian := int64(4 * rows * classes * 256 * 256); program.Bytes(rows) > jacobian/10 {
		t.Errorf("it takes %d bytes, and one layer's Jacobian %d", program.Bytes(rows), jacobian)
	}
}

func TestPerExampleTermsRefuse(t *testing.T) {
	plain := classifier(tensor.Float64, classifiers["perceptron"])
	dropping := classifier(tensor.Float64, func(s nn.Scope, g *expr.Graph, rows int) expr.Value { return nn.Dropout(s, g.Input("x", rows, 4), 0.5) })
	refusal := func(_ *engine.Model, err error) error { return err }
	for want, err := range map[string]error{
		"must be positive":    refusal(curvature.PerExample(plain, "loss", math.NaN())),
		"no output":           refusal(curvature.PerExample(plain, "lost", 1)),
		"model is nil":        refusal(curvature.NTKMatrix(nil, "logits")),
		"an output with rows": refusal(curvature.NTKMatrix(plain, "loss")),
		"draws random values": refusal(curvature.PerExample(dropping.Training(), "loss", 1)),
		"as a BatchNorm does": refusal(curvature.PerExample(classifier(tensor.Float64, classifiers["convolutions"]).Training(), "loss", 1)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, and not one with %q", err, want)
		}
	}
}
