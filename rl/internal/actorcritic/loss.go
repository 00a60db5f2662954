package actorcritic

import (
	"cmp"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/trainer"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/rl/internal/fitting"
)

// loss is a function whose parameters are some weights, and then their moving averages.
type loss struct {
	f      *ir.Func
	params []trainer.Param
	err    error
}

// newLoss finishes a graph. At each update the averages take a share of the weights.
func newLoss(b *ir.Builder, weights fitting.Weights, share float64, batch []*ir.Node, outputs ...*ir.Node) loss {
	averages, params := b.InputsLike(weights.Inputs, "average "), slices.Clone(weights.Params)
	for i, average := range averages {
		params = append(params, trainer.Param{Output: len(outputs)})
		outputs = append(outputs, b.Add(average, b.Scale(share, b.Sub(weights.Inputs[i], average))))
	}
	f, err := b.Func(slices.Concat(weights.Inputs, averages, batch), outputs)
	return loss{f, params, err}
}

// start returns a trainer whose averages begin at the weights.
func (l loss) start(s trainer.Settings) (*trainer.Trainer, error) {
	if l.err != nil {
		return nil, l.err
	}
	t, err := trainer.New((*engine.Function)(l.f), l.params, s)
	if err != nil {
		return nil, err
	}
	values, err := fitting.Read(t.Params())
	return t, cmp.Or(err, fitting.Write(averages(t), values))
}

func averages(t *trainer.Trainer) []*engine.Array { return t.Params()[len(t.Params())/2:] }
