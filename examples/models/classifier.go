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

// Classifier trains a ReLU net with the given layer sizes by AdamW, on the cross-entropy
// of rows of (features, one-hot class). It also returns the function from the parameters
// and rows of features to the classes' logits.
func Classifier(sizes []int, on *engine.Backend) (*trainer.Trainer, *engine.Function) {
	g := G.NewGraph()
	input := func(name string, shape ...int) *G.Node { return must(ops.Input(g, tensor.Float32, name, shape...)) }
	features, class := input("features", sizes[0]), input("class", sizes[len(sizes)-1])

	var weights G.Nodes
	var params []trainer.Param
	logits := features
	for i, fanIn := range sizes[:len(sizes)-1] {
		if i > 0 {
			logits = must(G.Rectify(logits))
		}
		w, b := input(fmt.Sprint("W", i), sizes[i+1], fanIn), input(fmt.Sprint("b", i), sizes[i+1])
		logits = must(G.Add(must(G.Mul(w, logits)), b))
		weights = append(weights, w, b)
		params = append(params, trainer.Param{Spread: math.Sqrt(2 / float64(fanIn))}, trainer.Param{})
	}
	entropy := must(G.Neg(must(G.Mul(class, must(ops.LogSoftmax(logits, 0))))))

	n := len(weights)
	loss := must(must(must(engine.Import(append(weights, features, class), entropy)).Batch(n, n+1)).Mean())
	predict := must(must(engine.Import(append(weights, features), logits)).Batch(n))
	return must(trainer.New(loss, params, trainer.Settings{Rule: trainer.AdamW{WeightDecay: 0.01}, Backend: on})), predict
}
