package engine_test

import (
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/numeric/numtest"
)

func batchNorm(x *G.Node, training bool) *G.Node {
	channels := make(shape, x.Dims())
	for axis := range channels {
		channels[axis] = 1
	}
	channels[1] = x.Shape()[1]
	constant := func(x *G.Node, values []float64) *G.Node { return beside(x, dense(values, channels...)) }
	y, _, _, op, err := G.BatchNorm(x, constant(x, tensor.Ones(tensor.Float64, channels...).Float64s()), constant(x, make([]float64, channels[1])), 0.9, 1e-5)
	if !training {
		err = op.SetTraining(false)
	}
	return must(y, err)
}

func oneHot(at int, shape ...int) *G.Node {
	values := make([]float64, tensor.Shape(shape).TotalSize())
	values[at] = 1
	return G.NewConstant(dense(values, shape...))
}

// twin is a pair of different nodes, of an operand each, that Gorgonia takes for one.
type twin struct {
	shape
	make func(x *G.Node, second int) *G.Node
	cure string
}

func twins() map[string]twin {
	const apart = "ops.Distinct"
	return map[string]twin{
		"softmax": {shape{3}, func(x *G.Node, i int) *G.Node {
			return must([]func(*G.Node, ...int) (*G.Node, error){G.SoftMax, G.LogSoftMax}[i](x))
		}, "ops.LogSoftmax"},
		"dropout":    {shape{30}, func(x *G.Node, i int) *G.Node { return must(G.Dropout(x, 0.5*float64(i))) }, apart},
		"sparsemax":  {shape{3, 3}, func(x *G.Node, i int) *G.Node { return must(G.Sparsemax(x, i)) }, apart},
		"batch norm": {shape{4, 3}, func(x *G.Node, i int) *G.Node { return batchNorm(x, i == 0) }, apart},
		"dilation": {shape{1, 1, 8, 8}, func(x *G.Node, i int) *G.Node {
			return must(G.Conv2d(x, beside(x, dense([]float64{1, 2, 3, 4}, 1, 1, 2, 2)), shape{2, 2}, nil, []int{4, 4}, []int{1 + i, 1 + i}))
		}, apart},
		"padding": {shape{1, 1, 4, 4}, func(x *G.Node, i int) *G.Node {
			return must(G.MaxPool2D(x, shape{2, 2}, []int{0, i, 0, i}, []int{2, 2}))
		}, apart},
		"slice": {shape{300}, func(x *G.Node, i int) *G.Node { return must(G.Slice(x, G.S(256*i, 256*i+2))) }, "ops.Slice"},
		"random": {shape{3}, func(x *G.Node, i int) *G.Node {
			return G.GaussianRandomNode(x.Graph(), x.Dtype(), 0, 1e-7*float64(1+3*i), 3)
		}, "ops.Normal"},
		"vector":         {shape{10}, func(x *G.Node, i int) *G.Node { return must(G.HadamardProd(x, oneHot(4+i, 10))) }, "ops.Const"},
		"matrix":         {shape{20, 2}, func(x *G.Node, i int) *G.Node { return must(G.HadamardProd(x, oneHot(20+i, 20, 2))) }, "ops.Const"},
		"named constant": {shape{3}, func(x *G.Node, i int) *G.Node { return must(G.Mul(x, G.NewConstant(float64(i), G.WithName("c")))) }, "ops.Const"},
		"unnamed weight": {shape{3}, func(x *G.Node, i int) *G.Node {
			return G.NewVector(x.Graph(), x.Dtype(), G.WithShape(3), G.WithInit(G.ValuesOf(float64(i))))
		}, "ops.Input"},
		"hash": {shape{}, func(x *G.Node, i int) *G.Node {
			return must(G.Tanh(G.NewScalar(x.Graph(), x.Dtype(), G.WithName([]string{"x30858", "x1118326"}[i]), G.WithValue(float64(i)))))
		}, apart},
	}
}

func TestANodeThatMayStandForTwoIsRefused(t *testing.T) {
	for name, c := range twins() {
		t.Run(name, func(t *testing.T) {
			x := inputs(tensor.Float64, c.shape)
			first := c.make(x[0], 0)
			if _, err := engine.Import(x, must(G.Add(first, must(G.Sin(first))))); err != nil {
				t.Errorf("one node with two readers: %v", err)
			}
			if _, err := engine.Import(x, c.make(x[0], 1)); err == nil || !strings.Contains(err.Error(), c.cure) {
				t.Errorf("got %v, want a word of %s", err, c.cure)
			}
			if c.cure != "ops.Distinct" || name == "hash" {
				return
			}
			x = inputs(tensor.Float64, c.shape)
			f := must(engine.Import(x, must(G.Sum(must(G.Abs(must(G.Sub(c.make(x[0], 0), c.make(must(ops.Distinct(x[0])), 1)))))))))
			if apart := run(f, nil, normal(f, 1)...)[0][0]; !(apart > 1e-3) {
				t.Errorf("the two differ by %v", apart)
			}
		})
	}
}

func TestHarmlessRepeatsImport(t *testing.T) {
	for name, build := range map[string]func(x *G.Node) *G.Node{
		"a slice of a short axis": func(x *G.Node) *G.Node { return must(G.Slice(x, nil, nil, G.S(1, 3))) },
		"a short constant":        func(x *G.Node) *G.Node { return must(G.HadamardProd(must(G.Sum(x, 0, 1, 2)), oneHot(1, 4))) },
		"a number":                func(x *G.Node) *G.Node { return must(G.Mul(x, G.NewConstant(1e-7))) },
		"a rectifier":             func(x *G.Node) *G.Node { return must(G.LeakyRelu(must(G.Rectify(x)), 0.1)) },
		"a convolution": func(x *G.Node) *G.Node {
			return must(G.Conv2d(x, beside(x, dense([]float64{1, 2, 3, 4}, 1, 1, 2, 2)), shape{2, 2}, nil, []int{1, 1}, nil))
		},
	} {
		x := inputs(tensor.Float64, shape{1, 1, 4, 4})
		if _, err := engine.Import(x, build(x[0]), build(x[0])); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestGorgoniasRewrittenLogarithmsAreRefused(t *testing.T) {
	x := inputs(tensor.Float64, shape{3})
	p := must(G.SoftMax(x[0]))
	loss := must(G.Sum(must(G.Log(p))))
	if _, err := engine.Import(x, loss, p); err == nil || !strings.Contains(err.Error(), "ops.Softmax") {
		t.Errorf("a softmax beside its logarithm gave %v", err)
	}
	if _, err := engine.Import(x, must(G.LogSumExp(x[0], 0))); err == nil || !strings.Contains(err.Error(), "ops.LogSumExp") {
		t.Errorf("LogSumExp gave %v", err)
	}
}

func TestSafeRandomNodesAreIndependent(t *testing.T) {
	const n = 20_000
	g := G.NewGraph()
	draws := run(must(engine.Import(nil,
		must(ops.Normal(g, tensor.Float64, 1, 2, n)), must(ops.Normal(g, tensor.Float64, 1, 2, n)),
		must(ops.Uniform(g, tensor.Float64, -1, 5, n)), must(ops.Binomial(g, tensor.Float64, 10, 0.3, n)))), nil)
	for i, want := range [][2]float64{{1, 4}, {1, 4}, {2, 3}, {3, 2.1}} {
		mean, variance := stat.MeanVariance(draws[i], nil)
		if likeness := stat.Correlation(draws[i], draws[(i+1)%4], nil); numtest.Far(mean, want[0], 0.1) || numtest.Far(variance, want[1], 0.25) || numtest.Far(likeness, 0, 0.05) {
			t.Errorf("node %d has mean %v, variance %v, and correlation %v with the next", i, mean, variance, likeness)
		}
	}
}

func TestBatchNormWithoutABatchOrStatistics(t *testing.T) {
	for _, s := range []shape{{1, 3}, {1, 2, 4, 4}} {
		x := inputs(tensor.Float64, s)
		if _, err := engine.Import(x, batchNorm(x[0], true)); err == nil || !strings.Contains(err.Error(), "single example") {
			t.Errorf("training on shape %v gave %v", s, err)
		}
	}
	f := must(function(func(x G.Nodes) *G.Node { return batchNorm(x[0], false) }, shape{1, 2}).Batch())
	unit := 1 / math.Sqrt(1+1e-5)
	got := must(must(engine.Compile(f, nil)).Run(dense([]float64{1, 2, 3, 4}, 2, 1, 2)))[0]
	expect(t, "evaluation before any statistics", got.Float64s(), []float64{unit, 2 * unit, 3 * unit, 4 * unit})
}
