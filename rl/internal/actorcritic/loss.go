package actorcritic

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/rl/internal/fitting"
)

// loss is a function whose parameters are some weights, and then their moving averages.
type loss struct {
	f      *engine.Function
	params []trainer.Param
	err    error
}

// newLoss finishes a graph. At each update the averages take a share of the weights.
func newLoss(weights fitting.Weights, share float64, batch []expr.Value, outputs ...expr.Value) loss {
	g, inputs, params := outputs[0].Graph(), slices.Clone(weights.Inputs), slices.Clone(weights.Params)
	for i, weight := range weights.Inputs {
		average := g.Input(fmt.Sprint("average ", i), weight.Shape()...)
		inputs, params = append(inputs, average), append(params, trainer.Param{Output: len(outputs)})
		outputs = append(outputs, average.Add(weight.Sub(average).Mul(share)))
	}
	f, err := g.Function(append(inputs, batch...), outputs...)
	return loss{f, params, err}
}

// start returns a trainer whose averages begin at the weights.
func (l loss) start(s trainer.Settings) (*trainer.Trainer, error) {
	if l.err != nil {
		return nil, l.err
	}
	t, err := trainer.New(l.f, l.params, s)
	if err != nil {
		return nil, err
	}
	values, err := fitting.Read(t.Params())
	return t, cmp.Or(err, fitting.Write(averages(t), values))
}

func averages(t *trainer.Trainer) []*engine.Array { return t.Params()[len(t.Params())/2:] }
