// Command ops is violin's side of ops.py.
package main

import (
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/bench/internal/serve"
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/examples/models"
)

func main() {
	serve.Main(map[string]serve.Maker{
		"convnet": step(images), "convnet-hvp": hvp(images),
		"attention": step(sequences), "attention-hvp": hvp(sequences),
		"embedding": step(bagOfTokens),
		"power":     call(power), "stencil": call(stencil), "jacobian": call(jacobian), "conv": call(conv),
	})
}

// model builds a loss of some parameters and then a batch.
type model func(sizes []int) (*engine.Function, []trainer.Param)

func step(build model) serve.Maker {
	return serve.Training(func(sizes []int, on *engine.Backend) *trainer.Trainer {
		loss, params := build(sizes)
		return must(trainer.New(loss, params, trainer.Settings{Backend: on}))
	})
}

// hvp takes the parameters, the batch, and a vector for each parameter.
func hvp(build model) serve.Maker {
	return func(sizes []int, arrays []*engine.Array, on *engine.Backend) (serve.Job, error) {
		loss, params := build(sizes)
		var all []int
		var shapes []tensor.Shape
		for i := range params {
			all, shapes = append(all, i), append(shapes, arrays[i].Shape())
		}
		return job(must(loss.HVP(all...)), shapes, arrays, on), nil
	}
}

// call runs a function whose inputs have the arrays' own shapes.
func call(build func(sizes []int, in G.Nodes) *engine.Function) serve.Maker {
	return func(sizes []int, arrays []*engine.Array, on *engine.Backend) (serve.Job, error) {
		g := G.NewGraph()
		var inputs G.Nodes
		for i, array := range arrays {
			inputs = append(inputs, must(ops.Input(g, tensor.Float32, fmt.Sprint("x", i), array.Shape()...)))
		}
		f := build(sizes, inputs)
		return job(f, f.Outputs(), arrays, on), nil
	}
}

func job(f *engine.Function, shapes []tensor.Shape, inputs []*engine.Array, on *engine.Backend) serve.Job {
	program := must(engine.Compile(f, on))
	var results []*engine.Array
	for _, shape := range shapes {
		results = append(results, must(engine.NewArray(on, tensor.Float32, shape...)))
	}
	return serve.Job{Run: func() error { return program.RunInto(results, inputs...) }, Results: results, Program: program}
}

// images has no dropout, whose draws would differ from the peers'.
func images(n []int) (*engine.Function, []trainer.Param) {
	loss, _, params := models.Convnet(n[0], n[1:len(n)-1], n[len(n)-1], 0)
	return loss, params
}

func sequences(n []int) (*engine.Function, []trainer.Param) {
	loss, _, params := models.Transformer(n[0], n[1], n[2], n[3])
	return loss, params
}

// bagOfTokens classifies a text by the mean of its tokens' embeddings.
func bagOfTokens(n []int) (*engine.Function, []trainer.Param) {
	vocabulary, length, width, classes := n[0], n[1], n[2], n[3]
	g := G.NewGraph()
	table, w := must(ops.Input(g, tensor.Float32, "table", vocabulary, width)), must(ops.Input(g, tensor.Float32, "W", classes, width))
	tokens, label := must(ops.Input(g, tensor.Int, "tokens", length)), must(ops.Input(g, tensor.Int, "label"))
	logits := must(G.Mul(w, must(G.Mean(must(ops.Embedding(table, tokens)), 0))))
	loss := must(engine.Import(G.Nodes{table, w, tokens, label}, must(ops.CrossEntropy(logits, label))))
	return must(must(loss.Batch(2, 3)).Mean()), make([]trainer.Param, 2)
}

// conv takes images, a filter and a weight for each result. It gives the result, and the gradients of its weighted sum.
func conv(sizes []int, in G.Nodes) *engine.Function {
	window, stride := in[1].Shape()[2:], sizes[len(sizes)-1]
	result := must(G.Conv2d(in[0], in[1], window, []int{window[0] / 2, window[1] / 2}, []int{stride, stride}, nil))
	gradients := must(must(must(engine.Import(in[:2], result)).VJP(0, 1)).Apply(in...))
	return must(engine.Import(in, result, gradients[0], gradients[1]))
}

// power gives the sum of x^y, and its gradient in both.
func power(_ []int, in G.Nodes) *engine.Function {
	return must(must(must(engine.Import(in, must(G.Pow(in[0], in[1])))).Sum()).ValueAndGrad(0, 1))
}

// stencil gives the squared residual of Poisson's equation on a grid, and its gradient in the solution.
func stencil(_ []int, in G.Nodes) *engine.Function {
	u, source := in[0], in[1]
	shifted := func(row, col int) *G.Node {
		return must(ops.Slice(must(ops.Slice(u, 0, row, row+source.Shape()[0], 1)), 1, col, col+source.Shape()[1], 1))
	}
	add := func(x, y *G.Node) *G.Node { return must(G.Add(x, y)) }
	around := add(add(add(shifted(0, 1), shifted(2, 1)), shifted(1, 0)), shifted(1, 2))
	residual := add(must(G.Sub(around, must(G.Mul(G.NewConstant(float32(4)), shifted(1, 1))))), source)
	return must(must(must(engine.Import(in, must(G.Square(residual)))).Sum()).ValueAndGrad(0))
}

// jacobian takes the weights and biases of a tanh net, and then rows of points. It gives the net's Jacobian at each.
func jacobian(_ []int, in G.Nodes) *engine.Function {
	n := len(in) - 1
	weights, points := in[:n:n], in[n].Shape()
	point := must(ops.Input(in[0].Graph(), tensor.Float32, "point", points[1]))
	x := point
	for i := 0; i < n; i += 2 {
		if i > 0 {
			x = must(G.Tanh(x))
		}
		x = must(G.Add(must(G.Mul(weights[i], x)), weights[i+1]))
	}
	return must(must(must(must(engine.Import(append(weights, point), x)).Jacobian(n)).Batch(n)).Fix(points[0]))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
