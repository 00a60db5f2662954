package models

import (
	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
	"github.com/violin/violin/engine/nn"
)

func block(s nn.Scope, x expr.Value, heads int, dropout float64) expr.Value {
	x = x.Add(nn.SelfAttention(s.In("attn"), nn.LayerNorm(s.In("ln1"), x), heads, nn.Causal))
	h := nn.Linear(s.In("up"), nn.LayerNorm(s.In("ln2"), x), 4*x.Len(-1)).GELU()
	return x.Add(nn.Dropout(s, nn.Linear(s.In("down"), h, x.Len(-1)), dropout))
}

// GPT predicts each byte of a text from those before it. Its output "next" draws one more.
func GPT(layers, width, heads, context int, dropout float64) (*engine.Model, error) {
	g := expr.New(tensor.Float32)
	s, rows, length, small := nn.Root(g), g.Axis("rows"), g.Axis("length"), nn.Init(expr.Normal(0.02))
	text := g.Integers("text", rows, length)
	x := nn.Embedding(s.In("bytes"), text, 256, width, small).Add(nn.Embedding(s.In("positions"), g.Arange(length), context, width, small))
	for i := range layers {
		x = block(s.In("blocks").At(i), x, heads, dropout)
	}
	s.Tie("head.weight", "bytes.weight")
	logits := nn.Linear(s.In("head"), nn.LayerNorm(s.In("ln"), x), 256, nn.NoBias)
	gumbel := g.RandomUniform(rows, 256).Log().Neg().Log().Neg()
	return g.Model(expr.Outputs{
		"loss": nn.CrossEntropy(logits, g.Integers("following", rows, length)).Mean(),
		"next": logits.At(1, -1).Add(gumbel.Mul(g.Input("temperature"))).ArgMax(-1),
	})
}
