package train

import (
	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/compiler/ir"
)

// losses returns the total loss of some rows, and the function to descend: their mean
// loss with the penalty. Both take the parameters and then the fields; the second
// then takes the decay, whose term the compiler fuses into each weight's update.
func (t *task) losses() (total, penalised *engine.Function, err error) {
	g, err := predict(t.class.Function(), t.labels)
	if err != nil {
		return nil, nil, err
	}
	var sum *ir.Node
	if t.set.classes != nil {
		g.given[value] = g.Input(className, ir.Shape{ir.Rows, 1})
		sum = g.Scale(1/t.units.size[value][0], crossEntropy(g.Builder, g.predicted[value], g.given[value]))
	} else {
		sum = t.relativeErrors(g)
	}
	if total, err = g.function(g.inputs(), sum); err != nil {
		return nil, nil, err
	}
	decay, mean := g.Input("decay", nil), g.Div(sum, g.Count(ir.Rows))
	for i, p := range t.class.Params() {
		if isWeight(p) {
			mean = g.Add(mean, g.Mul(decay, g.Total(g.Square(g.params[i]))))
		}
	}
	penalised, err = g.function(append(g.inputs(), decay), mean)
	return total, penalised, err
}

// relativeErrors adds an input for each label, and returns the weighted sum of the squared
// errors. The weights are shares, scaled by how many of the labels are there.
func (t *task) relativeErrors(g *graph) *ir.Node {
	present := 0.0
	for _, f := range t.labels {
		for _, count := range t.units.count[f] {
			present += t.weight(f) * count / float64(t.set.perTarget(f)*len(t.training))
		}
	}
	sum := g.Scalar(0)
	for _, f := range t.labels {
		width, per := t.set.width(f), t.set.perTarget(f)
		each := func(element func(j int) float64) *ir.Node {
			values := make([]float64, width)
			for j := range values {
				values[j] = g.DType().Round(element(j))
			}
			return g.Const(values, ir.ShapeOf(width))
		}
		g.given[f] = g.Input(f.String(), g.predicted[f].Shape)
		square := squaredErrors(g.Builder, g.predicted[f], g.given[f])
		if clip := t.Clips[Label(f.String())]; clip > 0 {
			limit := g.Square(each(func(j int) float64 { return clip * t.units.factor[f][j] }))
			square = g.Apply(ir.Select, g.Apply(ir.Less, limit, square), limit, square)
		}
		weights := each(func(j int) float64 { return t.weight(f) / (present * float64(per) * t.units.size[f][j/per]) })
		sum = g.Add(sum, g.Total(g.Mul(weights, square)))
	}
	return sum
}

// squaredErrors gives 0 where a label is NaN.
func squaredErrors(b *ir.Builder, predicted, labels *ir.Node) *ir.Node {
	return b.Square(b.Apply(ir.Select, b.Apply(ir.Equal, labels, labels), b.Sub(predicted, labels), b.Scalar(0)))
}

// classLogits gives a logit for each class along the last axis. A single output is the
// log-odds of the second of two classes, so the first gets the logit 0.
func classLogits(b *ir.Builder, outputs *ir.Node) *ir.Node {
	if len(outputs.Shape) == 0 {
		outputs = b.Reshape(outputs, ir.Shape{1})
	}
	if last := len(outputs.Shape) - 1; outputs.Shape[last] == 1 {
		return b.Pad(outputs, last, 1, 1, 2)
	}
	return outputs
}

// crossEntropy returns the total of minus the log-probability of each label's class. The
// last axis of outputs is as for classLogits, and that of labels holds the place of a class.
func crossEntropy(b *ir.Builder, outputs, labels *ir.Node) *ir.Node {
	logits := classLogits(b, outputs)
	last := len(logits.Shape) - 1
	places := make([]float64, logits.Shape[last])
	for i := range places {
		places[i] = float64(i)
	}
	chosen := b.Apply(ir.Equal, labels, b.Const(places, logits.Shape[last:]))
	return b.Neg(b.Total(b.Apply(ir.Select, chosen, b.LogSoftmax(logits, last), b.Scalar(0))))
}
