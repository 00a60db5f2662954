package nn

import (
	"math"
	"math/rand/v2"

	"github.com/violin/violin/engine/expr"
)

// fanIn is PyTorch's initialisation of weights and biases, for units with so many inputs.
func fanIn(inputs int) expr.Init { return expr.Uniform(1 / math.Sqrt(float64(inputs))) }

func (o options) initOr(usual expr.Init) expr.Init {
	if o.init != nil {
		return o.init
	}
	return usual
}

// Linear returns x W' + b over the last axis. Its parameters are weight (outputs, inputs) and
// bias. It takes NoBias and Init.
func Linear(s Scope, x expr.Value, outputs int, opts ...Option) expr.Value {
	return linear(s, x, outputs, configure(s.g, "Linear", opts, "NoBias", "Init"))
}

func linear(s Scope, x expr.Value, outputs int, o options) expr.Value {
	defer s.enter()()
	inputs := x.Len(-1)
	y := x.MatMul(s.Param("weight", o.initOr(fanIn(inputs)), outputs, inputs).T())
	if o.noBias {
		return y
	}
	return y.Add(s.Param("bias", fanIn(inputs), outputs))
}

// Embedding looks up a row of weight (count, width) for each integer. It takes PaddingIndex and Init.
func Embedding(s Scope, indices expr.Value, count, width int, opts ...Option) expr.Value {
	defer s.enter()()
	o := configure(s.g, "Embedding", opts, "PaddingIndex", "Init")
	init := o.initOr(expr.Normal(1))
	if o.padding == nil {
		return s.Param("weight", init, count, width).Take(0, indices)
	}
	if *o.padding < 0 || *o.padding >= count {
		return failf(s.g, "an embedding of %d rows has no padding row %d", count, *o.padding)
	}
	rows := s.Param("weight", func(random *rand.Rand, i int) float64 {
		if i/width == *o.padding {
			return 0
		}
		return init(random, i)
	}, count, width).Take(0, indices)
	return expr.Select(indices.Equal(*o.padding).Unsqueeze(-1), rows.StopGradient(), rows)
}

// Dropout zeroes each element with a probability while the model is trained, and scales up the rest.
func Dropout(s Scope, x expr.Value, rate float64) expr.Value {
	defer s.enter()()
	switch {
	case !(rate >= 0 && rate <= 1):
		return failf(s.g, "a dropout rate lies from 0 to 1, and is not %v", rate)
	case rate == 0:
		return x
	case rate == 1:
		return expr.Select(s.Training(), 0, x)
	}
	kept := s.g.RandomUniform(x.Shape()...).GreaterEqual(rate)
	return expr.Select(s.Training(), expr.Select(kept, x.Mul(1/(1-rate)), 0), x)
}
