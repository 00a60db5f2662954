package models

import (
	"fmt"
	"math"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/ops"
	"github.com/violin/violin/engine/trainer"
)

// Poisson trains a tanh net u with the given layer sizes, the last of them 1, so that
// -Laplacian(u) = source inside a region and u = 0 on its edge. A sample is (a point inside,
// the source there, a point on the edge). It also returns u, of the parameters and a point.
func Poisson(sizes []int, settings trainer.Settings) (*trainer.Trainer, *engine.Function) {
	g := G.NewGraph()
	input := func(name string, shape ...int) *G.Node { return must(ops.Input(g, tensor.Float32, name, shape...)) }
	inside, source, edge := input("inside", sizes[0]), input("source"), input("edge", sizes[0])

	var weights G.Nodes
	var params []trainer.Param
	atEdge := edge
	for i, fanIn := range sizes[:len(sizes)-1] {
		if i > 0 {
			atEdge = must(G.Tanh(atEdge))
		}
		w, b := input(fmt.Sprint("W", i), sizes[i+1], fanIn), input(fmt.Sprint("b", i), sizes[i+1])
		atEdge = must(G.Add(must(G.Mul(w, atEdge)), b))
		weights = append(weights, w, b)
		params = append(params, trainer.Param{Spread: 1 / math.Sqrt(float64(fanIn))}, trainer.Param{Spread: 0.1})
	}
	atEdge = must(G.Sum(atEdge))

	n := len(weights)
	u := must(engine.Import(append(weights, edge), atEdge))
	laplacian := must(must(u.Laplacian(n)).Apply(append(weights, inside)...))[0]
	const edgeWeight = float32(100) // the Laplacian is far larger than u
	miss := must(G.Add(must(G.Square(must(G.Add(laplacian, source)))), must(G.Mul(G.NewConstant(edgeWeight), must(G.Square(atEdge))))))
	loss := must(must(must(engine.Import(append(weights, inside, source, edge), miss)).Batch(n, n+1, n+2)).Mean())
	return must(trainer.New(loss, params, settings)), u
}
