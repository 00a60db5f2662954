package engine_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/internal/backend/backendtest"
	"github.com/violin/violin/internal/numeric/finite"
	"github.com/violin/violin/internal/numeric/numtest"
	"github.com/violin/violin/internal/sys/tensors"
)

// These graphs make the calls of the examples in Gorgonia v0.9.18, which are commands
// and cannot be imported.

// example is a graph in the making, with values for its inputs.
type example struct {
	g      *G.ExprGraph
	dtype  tensor.Dtype
	inputs G.Nodes
	values [][]float64
	random *rand.Rand
}

func newExample(dtype tensor.Dtype) *example {
	return &example{g: G.NewGraph(), dtype: dtype, random: rand.New(rand.NewPCG(1, 2))}
}

func (e *example) input(draw func() float64, s ...int) *G.Node {
	values := make([]float64, shape(s).TotalSize())
	for i := range values {
		values[i] = draw()
	}
	e.inputs, e.values = append(e.inputs, must(ops.Input(e.g, e.dtype, fmt.Sprint("x", len(e.inputs)), s...))), append(e.values, values)
	return e.inputs[len(e.inputs)-1]
}

func (e *example) weight(deviation float64, s ...int) *G.Node {
	return e.input(func() float64 { return deviation * e.random.NormFloat64() }, s...)
}

// check holds the outputs to the tape machine's, and returns them.
func (e *example) check(t *testing.T, outputs G.Nodes, options ...G.VMOpt) [][]float64 {
	t.Helper()
	probe := must(engine.Import(e.inputs, outputs...))
	copies := make([][]float64, len(e.values)) // the machine may overwrite its inputs
	for i := range copies {
		copies[i] = slices.Clone(e.values[i])
	}
	want := must(onMachine(e.inputs, tensorsOf(probe, copies...), outputs, options...))
	f := must(engine.Import(e.inputs, outputs...)) // the machine has set the layers' mode
	got := run(f, nil, e.values...)
	for i := range want {
		if d := backendtest.Distance(got[i], want[i], 0); !(d <= backendtest.Tolerance(must(tensors.DTypeOf(e.dtype)))) {
			t.Errorf("output %d is off by %v: %.4g, want %.4g", i, d, got[i][0], want[i][0])
		}
	}
	if gradient := slices.Concat(run(must(f.Grad(0)), nil, e.values...)...); !finite.All(gradient...) || floats.Norm(gradient, 2) == 0 {
		t.Errorf("the gradient has the norm %v", floats.Norm(gradient, 2))
	}
	return got
}

func TestGorgoniasConvnet(t *testing.T) {
	const batch = 2
	e := newExample(tensor.Float64)
	filters := G.Nodes{e.weight(0.3, 32, 1, 3, 3), e.weight(0.08, 64, 32, 3, 3), e.weight(0.06, 128, 64, 3, 3)}
	x := e.input(e.random.Float64, batch, 1, 28, 28)
	for i, filter := range filters {
		x = must(G.Conv2d(x, filter, shape{3, 3}, []int{1, 1}, []int{1, 1}, []int{1, 1}))
		if x = must(G.MaxPool2D(must(G.Rectify(x)), shape{2, 2}, []int{0, 0}, []int{2, 2})); i == len(filters)-1 {
			x = must(G.Reshape(x, shape{batch, 128 * 3 * 3}))
		}
		x = must(G.Dropout(x, 0.2))
	}
	x = must(G.Dropout(must(G.Rectify(must(G.Mul(x, e.weight(0.03, 128*3*3, 625))))), 0.55))
	out := must(G.SoftMax(must(G.Mul(x, e.weight(0.04, 625, 10)))))
	y := e.input(func() float64 { return 0.1 + 0.8*e.random.Float64() }, batch, 10)
	cost := must(G.Neg(must(G.Mean(must(G.Log(must(G.HadamardProd(out, y))))))))

	training := must(engine.Import(e.inputs, cost))
	if text := training.String(); strings.Count(text, "= conv[") != 3 || strings.Contains(text, "transpose") {
		t.Errorf("want three convolutions and no transpose in\n%v", text)
	}
	inference := e.check(t, G.Nodes{cost}, G.EvalMode())[0][0]
	// The machine gives logarithms, as Log has changed the softmax.
	if total := floats.Sum(run(must(engine.Import(e.inputs, cost, out)), nil, e.values...)[1]); numtest.Far(total, batch, 1e-12) {
		t.Errorf("the probabilities of %d images add up to %v", batch, total)
	}
	if dropped := run(training, nil, e.values...)[0][0]; dropped == inference || !finite.All(dropped) {
		t.Errorf("the cost is %v with dropout, and %v without", dropped, inference)
	}
}

func TestGorgoniasStackedAutoencoder(t *testing.T) {
	for _, batch := range []int{1, 5} {
		e := newExample(tensor.Float64)
		rows := func(width int) shape {
			if batch == 1 {
				return shape{width}
			}
			return shape{batch, width}
		}
		layer := func(x, w *G.Node) *G.Node {
			return must(G.Add(must(G.Mul(x, w)), e.weight(0.1, rows(w.Shape()[1])...)))
		}
		weights := G.Nodes{e.weight(0.05, 784, 100), e.weight(0.1, 100, 50)}
		x := e.input(e.random.Float64, rows(784)...)
		var costs G.Nodes
		for _, w := range weights {
			// The machine seeds from the clock, so the coin is one that always falls the same way.
			corrupted := must(G.HadamardProd(G.BinomialRandomNode(e.g, e.dtype, 1, 1), x))
			hidden := must(G.Sigmoid(layer(corrupted, w)))
			costs = append(costs, must(G.Mean(must(G.BinaryXent(must(G.Sigmoid(layer(hidden, must(G.Transpose(w))))), x)))))
			x = hidden
		}
		e.check(t, append(costs, must(G.SoftMax(layer(x, e.weight(0.1, 50, 10))))))
	}
}

func TestGorgoniasCharRNN(t *testing.T) {
	const vocabulary, embedded, width = 11, 6, 9
	e := newExample(tensor.Float32)
	embedding, decoder, bias := e.weight(0.5, vocabulary, embedded), e.weight(0.5, vocabulary, width), e.weight(0.1, vocabulary)
	newLayer := func(inputs int) func(x *G.Node) *G.Node {
		var gates [4][3]*G.Node
		for i := range gates {
			gates[i] = [3]*G.Node{e.weight(0.5, width, inputs), e.weight(0.5, width, width), e.weight(0.1, width)}
		}
		hidden, cell := e.weight(0, width), e.weight(0, width)
		return func(x *G.Node) *G.Node {
			gate := func(i int, activate unary) *G.Node {
				return must(activate(must(G.Add(must(G.Add(must(G.Mul(gates[i][0], x)), must(G.Mul(gates[i][1], hidden)))), gates[i][2]))))
			}
			input, forget, output, write := gate(0, G.Sigmoid), gate(1, G.Sigmoid), gate(2, G.Sigmoid), gate(3, G.Tanh)
			cell = must(G.Add(must(G.HadamardProd(forget, cell)), must(G.HadamardProd(input, write))))
			hidden = must(G.HadamardProd(output, must(G.Tanh(cell))))
			return hidden
		}
	}
	first, second := newLayer(embedded), newLayer(width)
	var totals [2]*G.Node // the cost and the perplexity
	text := []int{0, 3, 7, 3, 10}
	for i, target := range text[1:] {
		probabilities := must(G.SoftMax(must(G.Add(must(G.Mul(decoder, second(first(must(G.Slice(embedding, G.S(text[i]))))))), bias))))
		for j, logarithm := range []unary{G.Log, G.Log2} {
			term := must(G.Slice(must(G.Neg(must(logarithm(probabilities)))), G.S(target)))
			if i > 0 {
				term = must(G.Add(totals[j], term))
			}
			totals[j] = term
		}
	}
	// The machine gives NaN for the perplexity, as Log has changed what Log2 reads.
	perplexity := run(must(engine.Import(e.inputs, totals[1])), nil, e.values...)[0][0]
	if cost := e.check(t, totals[:1])[0][0]; numtest.Far(perplexity, cost/math.Ln2, 1e-5*cost) {
		t.Errorf("the perplexity is %v bits, and the cost %v nats", perplexity, cost)
	}
}
