package nets

import (
	"math"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine/ops"
)

// LogisticRidge is the ridge e/(e+1)^2, under which a logistic reward with a unit
// weight vector is greatest at that vector.
const LogisticRidge = math.E / ((math.E + 1) * (math.E + 1))

// Logistic describes the models sigmoid(w . a), in float32.
type Logistic struct {
	Dim int
	// Radius, unless it is 0, bounds the L1 norm of w.
	Radius float64
}

// Class builds the graph. Its one parameter is w.
func (l Logistic) Class() (*Class, error) {
	graph := gorgonia.NewGraph()
	input, err := ops.Input(graph, tensor.Float32, "a", l.Dim)
	if err != nil {
		return nil, err
	}
	score, params, err := Net{OutputRadius: l.Radius}.layer(0, input, nil)
	if err != nil {
		return nil, err
	}
	output, err := gorgonia.Sigmoid(score)
	if err != nil {
		return nil, err
	}
	return NewClass(input, output, params...)
}
