//go:build peers

package nn_test

import (
	"maps"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
	"github.com/violin/violin/internal/sys/peertest"
)

// layers holds the twin of each case in testdata/layers.py. x is the first input; in holds any others.
var layers = map[string]func(s nn.Scope, x value, in []value) value{
	"linear":          func(s nn.Scope, x value, _ []value) value { return nn.Linear(s, x, 40) },
	"linear, no bias": func(s nn.Scope, x value, _ []value) value { return nn.Linear(s, x, 4, nn.NoBias) },
	"embedding":       func(s nn.Scope, x value, in []value) value { return nn.Embedding(s, in[0], 50, 5).Mul(x) },
	"embedding padded": func(s nn.Scope, x value, in []value) value {
		return nn.Embedding(s, in[0], 3, 5, nn.PaddingIndex(1)).Mul(x)
	},
	"tied": func(s nn.Scope, x value, in []value) value {
		h := nn.Embedding(s.In("embed"), in[0], 4, 5).Mul(x)
		s.Tie("head.weight", "embed.weight")
		return nn.Linear(s.In("head"), h, 4)
	},
	"conv1d": func(s nn.Scope, x value, _ []value) value {
		return nn.Conv(s, x, 6, 3, nn.Stride(2), nn.Pad(2), nn.Dilation(2))
	},
	"conv2d": func(s nn.Scope, x value, _ []value) value {
		return nn.Conv(s, x, 12, 0, nn.Kernel(3, 2), nn.Stride(2, 1), nn.Pad(1, 0))
	},
	"grouped":   func(s nn.Scope, x value, _ []value) value { return nn.Conv(s, x, 6, 3, nn.Groups(2), nn.NoBias) },
	"depthwise": func(s nn.Scope, x value, _ []value) value { return nn.Conv(s, x, 4, 3, nn.Groups(4), nn.Pad(1)) },
	"transposed1d": func(s nn.Scope, x value, _ []value) value {
		return nn.ConvTranspose(s, x, 3, 4, nn.Stride(2), nn.Pad(1), nn.Dilation(2))
	},
	"transposed2d": func(s nn.Scope, x value, _ []value) value {
		return nn.ConvTranspose(s, x, 18, 3, nn.Stride(2, 3), nn.Pad(1), nn.OutputPad(1, 2), nn.Groups(2))
	},
	"maxpool1d":     func(_ nn.Scope, x value, _ []value) value { return nn.MaxPool(x, 2) },
	"maxpool2d":     func(_ nn.Scope, x value, _ []value) value { return nn.MaxPool(x, 3, nn.Stride(2), nn.Pad(1)) },
	"avgpool1d":     func(_ nn.Scope, x value, _ []value) value { return nn.AvgPool(x, 3) },
	"avgpool2d":     func(_ nn.Scope, x value, _ []value) value { return nn.AvgPool(x, 3, nn.Stride(2), nn.Pad(1)) },
	"global pool":   func(_ nn.Scope, x value, _ []value) value { return nn.GlobalAvgPool(x) },
	"adaptive pool": func(_ nn.Scope, x value, _ []value) value { return nn.AdaptiveAvgPool(x, 4, 3) },
	"upsample":      func(_ nn.Scope, x value, _ []value) value { return nn.Upsample(x, 2) },
	"linear1d":      func(_ nn.Scope, x value, _ []value) value { return nn.UpsampleLinear(x, 3) },
	"bilinear":      func(_ nn.Scope, x value, _ []value) value { return nn.UpsampleLinear(x, 2) },
	"batchnorm1d": func(s nn.Scope, x value, _ []value) value {
		return nn.BatchNorm(s, x, nn.Momentum(0.3), nn.Epsilon(0.01))
	},
	"batchnorm2d":    func(s nn.Scope, x value, _ []value) value { return nn.BatchNorm(s, x) },
	"batchnorm bare": func(s nn.Scope, x value, _ []value) value { return nn.BatchNorm(s, x, nn.NoAffine) },
	"batchnorm twice": func(s nn.Scope, x value, _ []value) value {
		return nn.BatchNorm(s.Shared(), expr.Checkpoint(func(x value) value { return nn.BatchNorm(s, x).Sin() }, x))
	},
	"layernorm":      func(s nn.Scope, x value, _ []value) value { return nn.LayerNorm(s, x) },
	"layernorm wide": func(s nn.Scope, x value, _ []value) value { return nn.LayerNorm(s, x, nn.LastAxes(2), nn.NoBias) },
	"groupnorm":      func(s nn.Scope, x value, _ []value) value { return nn.GroupNorm(s, x, 2) },
	"rmsnorm":        func(s nn.Scope, x value, _ []value) value { return nn.RMSNorm(s, x) },
	"activations": func(_ nn.Scope, x value, _ []value) value {
		return expr.Stack(-1, x.ReLU(), x.LeakyReLU(0.1), x.ELU(), x.GELU(), x.GELUTanh(), x.SiLU(), x.Softplus())
	},
	"attention":        func(s nn.Scope, x value, _ []value) value { return nn.SelfAttention(s, x, 2) },
	"attention causal": func(s nn.Scope, x value, _ []value) value { return nn.SelfAttention(s, x, 4, nn.Causal, nn.NoBias) },
	"attention padded": func(s nn.Scope, x value, in []value) value {
		return nn.SelfAttention(s, x, 2, nn.Lengths(in[0]), nn.Mask(in[1].At(0, 0)))
	},
	"attention across": func(s nn.Scope, x value, _ []value) value { return nn.CrossAttention(s, x.Slice(1, 0, 2), x.Sin(), 2) },
	"attention narrow": func(s nn.Scope, x value, _ []value) value { return nn.CrossAttention(s, x, x.Slice(-1, 0, 3), 2) },
	"attention llama": func(s nn.Scope, x value, _ []value) value {
		return nn.SelfAttention(s, x, 4, nn.Causal, nn.KeyHeads(2), nn.Rotary(100), nn.NoBias, nn.Projections("q", "k", "v", "o"))
	},
	"lstm": func(s nn.Scope, x value, _ []value) value { return joined(nn.LSTM(s, x, 9)) },
	"lstm deep": func(s nn.Scope, x value, in []value) value {
		return joined(nn.LSTM(s, x, 3, nn.Layers(2), nn.Bidirectional, nn.Lengths(in[0])))
	},
	"lstm begun": func(s nn.Scope, x value, _ []value) value {
		return joined(nn.LSTM(s, x, 8, nn.Initial(begun(x)), nn.NoBias))
	},
	"gru": func(s nn.Scope, x value, _ []value) value { return joined(nn.GRU(s, x, 8, nn.Initial(begun(x)))) },
	"gru deep": func(s nn.Scope, x value, in []value) value {
		return joined(nn.GRU(s, x, 3, nn.Layers(2), nn.Bidirectional, nn.Lengths(in[0])))
	},
	"dropout": func(s nn.Scope, x value, _ []value) value { // only rates that leave nothing to chance
		return nn.Dropout(s, x, 1).Add(nn.Dropout(s, x, 0)).Add(nn.Dropout(s.Evaluating(), x, 0.5))
	},
	"cross-entropy": func(_ nn.Scope, x value, in []value) value { return nn.CrossEntropy(x, in[0]).Mean() },
	"cross-entropy weighted": func(_ nn.Scope, x value, in []value) value {
		return nn.CrossEntropy(x, in[0], nn.Ignore(1), nn.Smoothing(0.2), nn.ClassWeights(x.Graph().Arange(5).Add(0.5))).Mean()
	},
	"cross-entropy soft": func(_ nn.Scope, x value, in []value) value {
		return nn.CrossEntropy(x, in[0].Softmax(-1), nn.Smoothing(0.2), nn.ClassWeights(x.Graph().Arange(5).Add(0.5))).Mean()
	},
	"other losses": func(_ nn.Scope, x value, in []value) value {
		y := in[0]
		return expr.Stack(-1, nn.SquaredError(x, y), nn.AbsoluteError(x, y), nn.Huber(x, y, 0.7),
			nn.BinaryCrossEntropy(x, y.Sigmoid()), nn.KLDivergence(x.LogSoftmax(-1), y.ReLU()))
	},
}

func begun(x value) nn.State {
	return nn.State{Hidden: x.At(1, 0).Unsqueeze(0), Cell: x.At(1, -1).Unsqueeze(0)}
}

func joined(y value, state nn.State) value {
	parts := []value{state.Hidden.Flatten(0)}
	if state.Cell.Rank() > 0 {
		parts = append(parts, state.Cell.Flatten(0))
	}
	return expr.Concat(0, y.Flatten(0), parts...)
}

type peerCase struct {
	Inputs []struct {
		Shape   []int
		Values  []float64
		Integer bool
	}
	Deviations map[string]float64 // of each parameter, as PyTorch starts it
	// The output, the gradient of sum(sin(output)), its Hessian times cos(each leaf), and the state afterwards.
	Modes [2]map[string][]float64
}

func TestPeerEveryLayerMatchesPyTorchToOrderTwo(t *testing.T) {
	folder := t.TempDir()
	cases := peertest.Run[map[string]peerCase](t, "testdata/layers.py", folder)
	if got, want := slices.Sorted(maps.Keys(layers)), slices.Sorted(maps.Keys(cases)); !slices.Equal(got, want) {
		t.Fatalf("the cases are %q, and PyTorch's %q", got, want)
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			model, inputs := twin(layers[name], c)
			for _, p := range model.Params() {
				if values := must(p.Value.Values()); len(values) >= 100 { // a deviation is then known to 7% or better
					expect(t, "the first deviation of "+p.Name, []float64{rms(values) / c.Deviations[p.Name]}, []float64{1}, 0.3)
				}
			}
			if err := model.LoadWeights(filepath.Join(folder, name)); err != nil {
				t.Fatal(err)
			}
			for mode, m := range []*engine.Model{model, model.Training()} {
				got := map[string][]float64{}
				for output, values := range must(m.Run(inputs)) {
					got[output] = elements(values)
				}
				for _, p := range m.Params() {
					got["state "+p.Name] = must(p.Value.Values())
				}
				for output, want := range c.Modes[mode] {
					expect(t, []string{"evaluating", "training"}[mode]+", "+output, got[output], want, 1e-10)
				}
			}
			if err := model.SaveWeights(filepath.Join(folder, name)); err != nil {
				t.Fatal(err)
			}
		})
	}
	if loaded := peertest.Run[int](t, "testdata/layers.py", folder, "load"); loaded != len(cases) {
		t.Errorf("PyTorch loaded %d of %d state dicts", loaded, len(cases))
	}
}

func rms(values []float64) float64 {
	sum := 0.0
	for _, x := range values {
		sum += x * x
	}
	return math.Sqrt(sum / float64(len(values)))
}

// twin builds a case with varying rows, and with its derivatives as outputs.
func twin(layer func(nn.Scope, value, []value) value, c peerCase) (*engine.Model, engine.Tensors) {
	g, inputs := expr.New(tensor.Float64), engine.Tensors{}
	var in []value
	for i, given := range c.Inputs {
		name, declare := "xyz"[i:i+1], g.Input
		if given.Integer {
			declare = g.Integers
		}
		in = append(in, declare(name, append([]int{g.Axis("rows")}, given.Shape[1:]...)...))
		inputs[name] = tensor.New(tensor.WithShape(given.Shape...), tensor.WithBacking(given.Values))
	}
	y := layer(nn.Root(g), in[0], in[1:])
	names, leaves := []string{"x"}, in[:1:1]
	for _, p := range must(g.Model(expr.Outputs{"y": y})).Params() {
		if leaf, _ := g.Lookup(p.Name); p.Trainable() {
			names, leaves = append(names, p.Name), append(leaves, leaf)
		}
	}
	outputs, slope := expr.Outputs{"y": y}, g.Zeros()
	for i, gradient := range y.Sin().Gradient(leaves...) {
		outputs["gradient "+names[i]], slope = gradient, slope.Add(gradient.Mul(leaves[i].Cos().StopGradient()).Sum())
	}
	for i, product := range slope.Gradient(leaves...) {
		outputs["hessian "+names[i]] = product
	}
	return must(g.Model(outputs)), inputs
}
