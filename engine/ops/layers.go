package ops

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
)

// Where is x where the condition is true or not 0, and y elsewhere. The operands
// broadcast as in NumPy. A branch may be NaN or infinite where it is not chosen:
// that reaches no derivative of any order, even across the border of a Loop.
func Where(condition, x, y *gorgonia.Node) (*gorgonia.Node, error) {
	return gorgon.Define("where", func(b *ir.Builder, in []*ir.Node) *ir.Node { return b.Where(in[0], in[1], in[2]) }, condition, x, y)
}

// Embedding looks up rows of a table. The result has the axes of the integer
// indices, and then those of a row. An index out of range is an error when it is run.
func Embedding(table, indices *gorgonia.Node) (*gorgonia.Node, error) {
	return gorgon.Define("embedding", func(b *ir.Builder, in []*ir.Node) *ir.Node { return b.Take(in[0], 0, in[1]) }, table, indices)
}

// LayerNorm gives x a mean of 0 and a variance of 1 along its last axis, with
// epsilon added to the variance. It then multiplies by scale and adds bias, which
// broadcast as in NumPy.
func LayerNorm(x, scale, bias *gorgonia.Node, epsilon float64) (*gorgonia.Node, error) {
	if !(epsilon >= 0) {
		return nil, fmt.Errorf("a layer norm needs an epsilon of 0 or more, not %v", epsilon)
	}
	return gorgon.Define("layernorm", func(b *ir.Builder, in []*ir.Node) *ir.Node {
		return b.Add(b.Mul(b.Normalize(in[0], epsilon, len(in[0].Shape)-1), in[1]), in[2])
	}, x, scale, bias)
}

// CrossEntropy gives, for each integer label, minus its log-probability under the
// softmax of the logits. Their last axis runs over the classes, and the others are
// those of the labels. A label out of range is an error when it is run.
func CrossEntropy(logits, labels *gorgonia.Node) (*gorgonia.Node, error) {
	return gorgon.Define("crossentropy", func(b *ir.Builder, in []*ir.Node) *ir.Node {
		logits, labels := in[0], in[1]
		last := len(logits.Shape) - 1
		if last < 0 || !logits.Shape[:last].Equal(labels.Shape) {
			return b.Fail(fmt.Errorf("logits of shape %v do not fit labels of shape %v", logits.Shape, labels.Shape))
		}
		column := ir.Shape{labels.Shape.Size(), 1}
		logits = b.Reshape(logits, column.With(1, logits.Shape[last]))
		chosen := b.Reshape(b.Gather(b.Reshape(logits, logits.Shape.Append(1)), b.Reshape(labels, column)), column)
		return b.Reshape(b.Surprisal(logits, chosen, 1), labels.Shape)
	}, logits, labels)
}
