package train

import (
	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/expr"
)

// losses returns the total loss of some rows, and the function to descend: their mean
// loss with the penalty. Both take the parameters and then the fields; the second
// then takes the decay, whose term the compiler fuses into each weight's update.
func (t *task) losses() (total, penalised *engine.Function, err error) {
	g, err := predict(t.class.Function(), t.labels)
	if err != nil {
		return nil, nil, err
	}
	var sum expr.Value
	if t.set.classes != nil {
		sum = crossEntropy(g.predicted[value], g.add(value, className, 1)).Mul(1 / t.units.size[value][0])
	} else {
		sum = t.relativeErrors(g)
	}
	if total, err = g.Function(g.inputs(), sum); err != nil {
		return nil, nil, err
	}
	decay, mean := g.Input("decay"), sum.Div(g.rows())
	for i, p := range t.class.Params() {
		if t.start == nil && isWeight(p) || t.start != nil && g.params[i].Rank() > 1 {
			mean = mean.Add(decay.Mul(g.params[i].Square().Sum()))
		}
	}
	penalised, err = g.Function(append(g.inputs(), decay), mean)
	return total, penalised, err
}

// relativeErrors adds an input for each label, and returns the weighted sum of the squared
// errors. The weights are shares, scaled by how many of the labels are there.
func (t *task) relativeErrors(g *graph) expr.Value {
	present := 0.0
	for _, f := range t.labels {
		for _, count := range t.units.count[f] {
			present += t.weight(f) * count / float64(t.set.perTarget(f)*len(t.training))
		}
	}
	sum := g.Zeros()
	for _, f := range t.labels {
		width, per := t.set.width(f), t.set.perTarget(f)
		each := func(element func(j int) float64) expr.Value {
			values := make([]float64, width)
			for j := range values {
				values[j] = t.dtype.Round(element(j))
			}
			return g.Vector(values...)
		}
		square := squaredErrors(g.predicted[f], g.add(f, f.String(), width))
		if clip := t.Clips[Label(f.String())]; clip > 0 {
			limit := each(func(j int) float64 { return clip * t.units.factor[f][j] }).Square()
			square = expr.Select(limit.Less(square), limit, square)
		}
		weights := each(func(j int) float64 { return t.weight(f) / (present * float64(per) * t.units.size[f][j/per]) })
		sum = sum.Add(weights.Mul(square).Sum())
	}
	return sum
}

// squaredErrors gives 0 where a label is NaN.
func squaredErrors(predicted, labels expr.Value) expr.Value {
	return expr.Select(labels.Equal(labels), predicted.Sub(labels), 0).Square()
}

// classLogits gives a logit for each class along the last axis. A single output is the
// log-odds of the second of two classes, so the first gets the logit 0.
func classLogits(outputs expr.Value) expr.Value {
	if outputs.Rank() == 0 {
		outputs = outputs.Reshape(1)
	}
	if outputs.Len(-1) == 1 {
		return outputs.Pad(-1, 1, 0, 0)
	}
	return outputs
}

// crossEntropy returns the total of minus the log-probability of each label's class. The
// last axis of outputs is as for classLogits, and that of labels holds the place of a class.
func crossEntropy(outputs, labels expr.Value) expr.Value {
	logits := classLogits(outputs)
	places := make([]float64, logits.Len(-1))
	for i := range places {
		places[i] = float64(i)
	}
	return expr.Select(labels.Equal(logits.Graph().Vector(places...)), logits.LogSoftmax(-1), 0).Sum().Neg()
}
