package engine_test

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"testing"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/frontend/gorgon"
)

func dense[T int | int32 | int64 | uint8 | bool | float32 | float64](values []T, s ...int) *tensor.Dense {
	if s == nil {
		s = shape{len(values)}
	}
	return tensor.New(tensor.WithShape(s...), tensor.WithBacking(values))
}

// beside adds a constant to the graph of x.
func beside(x *G.Node, value *tensor.Dense) *G.Node { return must(ops.Const(x.Graph(), value)) }

// indices adds constant indices into an axis of x, wrapped to its length.
func indices(x *G.Node, axis int, s shape, values ...int) *G.Node {
	for i := range values {
		values[i] %= x.Shape()[axis]
	}
	return beside(x, dense(values, s...))
}

// layerCases have odd sizes, repeated indices and ties. testdata/ops.py has each in JAX.
func layerCases() map[string]opCase {
	image := shape{2, 3, 5, 7}
	of := func(op unary, s shape) opCase {
		return opCase{build: func(x G.Nodes) *G.Node { return must(op(x[0])) }, shapes: []shape{s}}
	}
	many := func(op func(x G.Nodes) (*G.Node, error), shapes ...shape) opCase {
		return opCase{build: func(x G.Nodes) *G.Node { return must(op(x)) }, shapes: shapes}
	}
	conv := func(size shape, pad, stride, dilation []int) opCase {
		return many(func(x G.Nodes) (*G.Node, error) { return G.Conv2d(x[0], x[1], size, pad, stride, dilation) }, image, shape{4, 3, size[0], size[1]})
	}
	maxPool := func(x *G.Node) (*G.Node, error) { return G.MaxPool2D(x, shape{3, 2}, []int{1, 1}, []int{2, 1}) }
	batchNorm := func(training bool, s shape) opCase {
		channels := slices.Repeat(shape{1}, len(s))
		channels[1] = s[1]
		c := many(func(x G.Nodes) (*G.Node, error) {
			y, _, _, op, err := G.BatchNorm(x[0], x[1], x[2], 0.9, 1e-3)
			if err == nil && !training {
				err = cmp.Or(op.SetTraining(false), op.SetStats(dense([]float64{1, 0, -2}), dense([]float64{0.5, 2, 3})))
			}
			return y, err
		}, s, channels, channels)
		if !training {
			c.options = []G.VMOpt{G.EvalMode()}
		}
		return c
	}
	// tied repeats each element of x along its last axis.
	tied := func(x *G.Node) *G.Node { return must(G.Upsample2D(x, 2)) }
	// differs marks a case that Gorgonia's machine gets wrong, or cannot run.
	differs := func(c opCase) opCase {
		c.notGorgonia = true
		return c
	}
	return map[string]opCase{
		"conv": conv(shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1}), "strided conv": conv(shape{2, 3}, []int{0, 2}, []int{2, 3}, []int{1, 1}),
		"dilated conv": conv(shape{2, 2}, []int{1, 0}, []int{1, 2}, []int{3, 2}),
		"conv1d":       many(func(x G.Nodes) (*G.Node, error) { return G.Conv1d(x[0], x[1], 3, 1, 2, 1) }, shape{2, 3, 1, 9}, shape{2, 3, 1, 3}),
		"im2col": of(func(x *G.Node) (*G.Node, error) {
			return G.Im2Col(x, shape{2, 3}, shape{1, 0}, shape{2, 2}, shape{1, 1})
		}, image),
		"max pool": of(maxPool, image), "tied max pool": of(func(x *G.Node) (*G.Node, error) { return maxPool(tied(x)) }, shape{1, 2, 3, 3}),
		"max pool 1d":     of(func(x *G.Node) (*G.Node, error) { return G.MaxPool1D(x, 3, 0, 2) }, shape{2, 3, 1, 9}),
		"uneven max pool": of(func(x *G.Node) (*G.Node, error) { return G.MaxPool2D(x, shape{2, 2}, []int{0, 1, 1, 0}, []int{2, 2}) }, image),
		"tiled average":   of(func(x *G.Node) (*G.Node, error) { return G.AveragePool2D(x, shape{2, 2}, []int{0, 0}, []int{2, 2}) }, shape{2, 3, 6, 4}),
		"average pool":    differs(of(func(x *G.Node) (*G.Node, error) { return G.AveragePool2D(x, shape{3, 2}, []int{1, 1}, []int{2, 1}) }, image)),
		"global pool":     of(G.GlobalAveragePool2D, image),
		"upsample":        of(func(x *G.Node) (*G.Node, error) { return G.Upsample2D(x, 3) }, shape{2, 1, 2, 3}),
		"batch norm":      batchNorm(true, image), "flat batch norm": batchNorm(true, shape{5, 3}), "inference batch norm": batchNorm(false, image),
		"group norm":     many(func(x G.Nodes) (*G.Node, error) { return G.GroupNorm(x[0], x[1], x[2], 2, 6, 1e-3) }, shape{3, 6, 3, 5}, shape{1, 6, 1, 1}, shape{1, 6, 1, 1}),
		"by indices 0":   of(func(x *G.Node) (*G.Node, error) { return G.ByIndices(x, indices(x, 0, shape{5}, 2, 0, 2, 2, 4), 0) }, shape{5, 3}),
		"by indices 1":   of(func(x *G.Node) (*G.Node, error) { return G.ByIndices(x, indices(x, 1, shape{3}, 1, 1, 0), 1) }, shape{3, 2, 5}),
		"sparsemax":      of(func(x *G.Node) (*G.Node, error) { return G.Sparsemax(x) }, shape{7, 5}),
		"sparsemax 0":    differs(of(func(x *G.Node) (*G.Node, error) { return G.Sparsemax(x, 0) }, shape{5, 3})),
		"tied sparsemax": of(func(x *G.Node) (*G.Node, error) { return G.Sparsemax(tied(x)) }, shape{1, 1, 3, 3}),
		"diag flat":      of(G.DiagFlat, shape{2, 3}),
		"where": many(func(x G.Nodes) (*G.Node, error) {
			return ops.Where(must(G.Gt(x[0], G.NewConstant(0.0), false)), must(G.Sqrt(x[0])), x[1])
		}, shape{3, 5}, shape{5}),
		"embedding": of(func(x *G.Node) (*G.Node, error) {
			return ops.Embedding(x, indices(x, 0, shape{2, 3}, 1, 4, 1, 0, 1, 4))
		}, shape{5, 3}),
		"layer norm": many(func(x G.Nodes) (*G.Node, error) { return ops.LayerNorm(x[0], x[1], x[2], 1e-3) }, shape{2, 3, 5}, shape{5}, shape{5}),
		"attention":  many(func(x G.Nodes) (*G.Node, error) { return ops.Attention(x[0], x[1], x[2], nil) }, shape{3, 5}, shape{7, 5}, shape{7, 2}),
		"masked attention": many(func(x G.Nodes) (*G.Node, error) { // the first query sees nothing
			return ops.Attention(x[0], x[1], x[2], beside(x[0], dense([]bool{false, false, false, true, false, false, true, true, false}, 3, 3)))
		}, shape{2, 2, 3, 5}, shape{2, 2, 3, 5}, shape{2, 2, 3, 1}),
		"cross entropy": of(func(x *G.Node) (*G.Node, error) { return ops.CrossEntropy(x, indices(x, 1, shape{3}, 4, 0, 4)) }, shape{3, 5}),
	}
}

func runOn(f *engine.Function, b *engine.Backend, args ...tensor.Tensor) ([]float64, error) {
	out, err := must(engine.Compile(f, b)).Run(args...)
	if err != nil {
		return nil, err
	}
	return gorgon.FloatsOf(out[0])
}

func mentions(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error with %q", err, words)
		}
	}
}

func TestIntegerInputs(t *testing.T) {
	table := inputs(tensor.Float32, shape{3, 2})[0]
	ids := must(ops.Input(table.Graph(), tensor.Int, "ids", 3))
	rows := must(ops.Embedding(table, ids))
	G.WithName("lookup")(rows)
	f := must(engine.Import(G.Nodes{table, ids}, rows))
	gradient, values := must(must(f.Sum()).Grad()), dense([]float32{1, 2, 3, 4, 5, 6}, 3, 2)
	onEveryBackend(t, func(t *testing.T, b *engine.Backend) {
		for _, given := range []*tensor.Dense{dense([]int{2, 0, 2}), dense([]uint8{2, 0, 2}), dense([]float32{2, 0, 2})} {
			expect(t, "the rows", must(runOn(f, b, values, given)), []float64{5, 6, 1, 2, 5, 6})
			expect(t, "the gradient", must(runOn(gradient, b, values, given)), []float64{1, 1, 0, 0, 2, 2})
		}
		expect(t, "a batch", must(runOn(must(f.Batch(1)), b, values, dense([]int64{0, 0, 1, 2, 2, 2}, 2, 3))), []float64{1, 2, 1, 2, 3, 4, 5, 6, 5, 6, 5, 6})
		for _, g := range []*engine.Function{f, gradient} {
			_, err := runOn(g, b, values, dense([]int{0, 3, 1}))
			mentions(t, err, "lookup", "index 3", "length 3")
		}
	})
	_, err := runOn(f, nil, values, dense([]int{0, 1<<24 + 1, 1}))
	mentions(t, err, "ids", "16777217", "float32")
	_, err = runOn(f, nil, dense([]int{1, 2, 3, 4, 5, 6}, 3, 2), dense([]int{0, 1, 1}))
	mentions(t, err, "x0", "int")
	_, err = f.JVP(1)
	mentions(t, err, "ids", "integers")
	if err := f.CheckGradient(nil, values, dense([]int{2, 0, 2})); err != nil {
		t.Error(err)
	}
}

func TestComparisonsAreOutputs(t *testing.T) {
	x := inputs(tensor.Float32, shape{3}, shape{3})
	for _, c := range []struct {
		op   func(x, y *G.Node, same bool) (*G.Node, error)
		want []float64
	}{{G.Lt, []float64{1, 0, 0}}, {G.Lte, []float64{1, 1, 0}}, {G.Gt, []float64{0, 0, 1}}, {G.Gte, []float64{0, 1, 1}}, {G.Eq, []float64{0, 1, 0}}, {G.Ne, []float64{1, 0, 1}}} {
		expect(t, "a comparison", run(must(engine.Import(x, must(c.op(x[0], x[1], false)))), nil, []float64{1, 2, 3}, []float64{2, 2, 2})[0], c.want)
	}
}

// Each function is paired with one that has no NaN, since it mends the input first.
func TestWhereKeepsAnUnusedNaNOutOfEveryDerivative(t *testing.T) {
	nan := math.NaN()
	for name, branch := range map[string]func(x, w *G.Node) *G.Node{
		"pointwise": func(x, w *G.Node) *G.Node { return must(G.HadamardProd(must(ops.Log(x)), must(G.Sin(must(G.Sum(w)))))) },
		"product":   func(x, w *G.Node) *G.Node { return must(G.Tanh(must(G.Mul(must(G.Sqrt(x)), w)))) },
		"softmax": func(x, w *G.Node) *G.Node {
			return must(ops.Softmax(must(G.Transpose(must(G.Mul(w, must(G.Transpose(must(G.Sqrt(x)))))))), 1))
		},
		"convolution": func(x, w *G.Node) *G.Node {
			image, filter := must(G.Reshape(must(G.Sqrt(x)), shape{1, 1, 3, 2})), must(G.Reshape(w, shape{2, 1, 1, 2}))
			y := must(G.Conv2d(image, filter, shape{1, 2}, nil, []int{1, 1}, nil))
			return must(G.Transpose(must(G.Reshape(y, shape{2, 3}))))
		},
	} {
		f := function(func(x G.Nodes) *G.Node {
			return must(G.Sin(must(ops.Where(beside(x[0], dense([]bool{true, false, true}, 3, 1)), branch(x[0], x[1]), G.NewConstant(0.5)))))
		}, shape{3, 2}, shape{2, 2})
		for _, modes := range []string{"f", "r", "fr", "rf", "rr", "rrr", "rfr", "frr", "rrf"} {
			g := derive(f, 2, modes)
			args := normal(g, 1)
			args[0] = []float64{1, 2, 3, 4, 5, 6}
			want := slices.Concat(run(g, nil, args...)...)
			for _, row := range [][]float64{{-1, 0}, {nan, math.Inf(1)}} {
				copy(args[0][2:], row)
				expect(t, name+" after "+modes, slices.Concat(run(g, nil, args...)...), want)
			}
		}
		if err := derive(f, 2, "r").CheckGradient(nil, tensorsOf(derive(f, 2, "r"), []float64{1, 2, -1, 0, 5, 6}, []float64{1, 0.5, -0.5, 0.2}, []float64{1, 2, 3, 4, 5, 6})...); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestGorgoniasOwnGradPassesThroughALookup(t *testing.T) {
	x := inputs(tensor.Float64, shape{3, 1})
	total := must(G.Sum(must(ops.Embedding(x[0], indices(x[0], 0, shape{3}, 2, 0, 2)))))
	got := must(onMachine(x, []tensor.Tensor{dense(ones(3), 3, 1)}, must(G.Grad(total, x...))))
	expect(t, "the gradient", got[0], []float64{1, 0, 2})
}

func TestLayersRefuseWhatDoesNotFit(t *testing.T) {
	x := inputs(tensor.Float64, shape{3, 4}, shape{5, 2}, shape{}, shape{1, 1, 4, 4})
	labels := must(ops.Input(x[0].Graph(), tensor.Int, "labels", 4))
	failure := func(_ *G.Node, err error) error { return err }
	imported := func(y *G.Node, err error) error {
		_, err = engine.Import(append(x[:4:4], labels), must(y, err))
		return err
	}
	for words, err := range map[string]error{
		"do not fit labels": failure(ops.CrossEntropy(x[0], labels)), "no axis 0": failure(ops.Embedding(x[2], labels)),
		"cannot multiply": failure(ops.Attention(x[0], x[1], x[1], nil)), "positions": failure(ops.Attention(x[2], x[2], x[2], nil)),
		"cannot broadcast": failure(ops.Attention(x[0], x[0], x[0], x[1])), "nil": failure(ops.LayerNorm(x[0], nil, nil, 0)),
		"epsilon": failure(ops.LayerNorm(x[0], x[2], x[2], -1)), "do not broadcast": failure(ops.Where(x[0], x[1], x[2])),
		"no probability": imported(G.Dropout(x[0], 1.5)), "of integers": imported(G.HadamardDiv(labels, labels)),
		"less padding": imported(G.MaxPool2D(x[3], shape{2, 2}, []int{2, 2}, []int{1, 1})), "no axis 7": imported(G.Sparsemax(x[0], 7)),
	} {
		mentions(t, err, words)
	}
}

func TestConversionsRoundTowardZero(t *testing.T) {
	f := function(func(x G.Nodes) *G.Node {
		return must(G.ConvType(must(G.ConvType(x[0], tensor.Float64, tensor.Int)), tensor.Int, tensor.Float64))
	}, shape{3})
	expect(t, "the whole parts", run(f, nil, []float64{-1.7, 0.4, 2.9})[0], []float64{-1, 0, 2})
}
