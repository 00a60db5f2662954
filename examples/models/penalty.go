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

// Critic trains a softplus net with the given layer sizes to tell two distributions apart,
// under WGAN-GP's penalty on the norm of its input gradient (Gulrajani and others, 2017). A
// sample is (a real point, a fake one, a point between them). The step's second output is
// the critic's mean gap, which estimates the Wasserstein distance.
func Critic(sizes []int, on *engine.Backend) *trainer.Trainer {
	g := G.NewGraph()
	input := func(name string, shape ...int) *G.Node { return must(ops.Input(g, tensor.Float32, name, shape...)) }
	genuine, fake, between := input("real", sizes[0]), input("fake", sizes[0]), input("between", sizes[0])

	var weights G.Nodes
	var params []trainer.Param
	hidden := genuine
	for i, fanIn := range sizes[:len(sizes)-1] {
		w, b := input(fmt.Sprint("W", i), sizes[i+1], fanIn), input(fmt.Sprint("b", i), sizes[i+1])
		hidden = must(G.Softplus(must(G.Add(must(G.Mul(w, hidden)), b))))
		weights = append(weights, w, b)
		params = append(params, trainer.Param{Spread: 1 / math.Sqrt(float64(fanIn))}, trainer.Param{})
	}
	width := sizes[len(sizes)-1]
	last := input("last", width)
	weights, params = append(weights, last), append(params, trainer.Param{Spread: 1 / math.Sqrt(float64(width))})
	ofReal := must(G.Mul(last, hidden))

	n := len(weights)
	score := must(engine.Import(append(weights, genuine), ofReal))
	gap := must(G.Sub(ofReal, must(score.Apply(append(weights, fake)...))[0]))
	gradient := must(must(score.Grad(n)).Apply(append(weights, between)...))[0]
	excess := must(G.Sub(must(G.Sqrt(must(G.Sum(must(G.Square(gradient)))))), G.NewConstant(float32(1))))
	cost := must(G.Sub(must(G.Mul(G.NewConstant(float32(10)), must(G.Square(excess)))), gap))
	loss := must(must(must(engine.Import(append(weights, genuine, fake, between), cost, gap)).Batch(n, n+1, n+2)).Mean())
	return must(trainer.New(loss, params, trainer.Settings{Rule: trainer.Adam{Betas: [2]float64{0.5, 0.9}}, Backend: on}))
}
