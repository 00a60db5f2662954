package curvature

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/linear"
	"github.com/violin/violin/internal/sys/tensors"
)

// FisherKFAC approximates [Loss.Fisher], from one pass over the data with one reverse pass for each batch.
// With labels that are drawn from the model's own predictions, that estimates the true Fisher matrix.
func (l Loss) FisherKFAC(ctx context.Context, s Settings) (*KFAC, error) {
	return l.kfac(ctx, s, nil, l.rowLosses, func(t *tapped, f *ir.Func, rows int) []*ir.Node {
		losses := t.tap(f)
		if losses == nil {
			return nil
		}
		slopes := t.cotangents(t.Fill(1, losses.Shape))
		return t.grams(slopes, slopes, 1/float64(rows))
	})
}

// GaussNewtonKFAC approximates [Loss.GaussNewton], from one pass over the data. It draws nothing at random, and
// so takes two reverse passes for each element of a row of the output, which must lead with the rows.
func (l Loss) GaussNewtonKFAC(ctx context.Context, output string, s Settings) (*KFAC, error) {
	prepare := func(b *ir.Builder, out []*ir.Node) []*ir.Node { return append(meanLoss(b, out), out[1]) }
	return l.kfac(ctx, s, []string{output}, prepare, func(t *tapped, f *ir.Func, _ int) []*ir.Node {
		out := t.Call(f, t.inputs...)
		shape, route := out[1].Shape, pathTo(out[1]) // the loss may read what the output rearranges
		if len(shape) == 0 || shape[0] != ir.Rows {
			t.Fail(fmt.Errorf("the output %s must lead with the rows, but has shape %v", output, shape))
		}
		head, captured := t.Extract(route[:1], out[:1], func(*ir.Node) bool { return false })
		args := append(route[:1:1], captured...)
		isOutput := ir.Marks(len(args), 0)
		if head != nil && !head.Reaches(isOutput)[0] {
			t.Fail(fmt.Errorf("%s is not computed from the output %s", l.Output, output))
		}
		if t.tap(t.function(t.inputs, func(b *ir.Builder, in []*ir.Node) []*ir.Node { return b.Call(f, in...)[1:] })) == nil {
			return nil
		}
		// J'HJ is the sum over the unit vectors e of (J'e)(J'He)'.
		return t.sumOver(shape[1:].Size(), func(index *ir.Node) []*ir.Node {
			unit := t.Broadcast(t.Reshape(t.Apply(ir.Equal, t.Iota(shape[1:].Size()), index), shape[1:]), shape)
			curved := t.hvp(head, args, isOutput, ir.Spread([]*ir.Node{route.back(t.Builder, unit)}, isOutput))[0]
			return t.grams(t.cotangents(unit), t.cotangents(route.forward(t.Builder, curved)), 1)
		})
	})
}

// kfac sums the factors over the batches. outputs taps a function, and gives each layer's second factor for one batch.
func (l Loss) kfac(ctx context.Context, s Settings, others []string, prepare func(b *ir.Builder, out []*ir.Node) []*ir.Node, outputs func(t *tapped, f *ir.Func, rows int) []*ir.Node) (*KFAC, error) {
	batch, err := l.batched(s, others, prepare)
	if err != nil {
		return nil, err
	}
	t := &tapped{term: batch.term}
	var sums []*ir.Node // for each layer, its two factors and the count of its positions
	for i, second := range outputs(t, batch.f, batch.rows) {
		x := t.layerInputs[i]
		sums = append(sums, x.gram(t.Builder, x), second, t.Count(x.positions()))
	}
	// The sums make the one value of an operator that ignores its vector.
	if batch.sum.Term, err = t.Func(slices.Concat(t.inputs, t.InputsLike(sums, "unused ")), sums); err != nil {
		return nil, err
	}
	k := &KFAC{Layers: map[string]KroneckerFactors{}, layers: t.layers, inputs: t.inputs, isParam: t.isParam, dtype: t.DType(), backend: cmp.Or(s.Backend, l.Model.Backend())}
	batch.sum.Cache = 1
	o, err := linear.NewOperator(cpu.OrDefault((*backend.Handle)(k.backend)), batch.sum)
	if err != nil {
		return nil, err
	}
	defer o.Free()
	vectors := o.Several(2)
	if err := o.Apply(ctx, vectors[:1], vectors[1:]); err != nil {
		return nil, err
	}
	return k, k.read(vectors[0], sums)
}

// read takes the factors from a vector whose parts are like sums.
func (k *KFAC) read(vector linear.Vector, sums []*ir.Node) error {
	values, err := vector.Values()
	if err != nil {
		return err
	}
	factor := func(values []float64, shape ir.Shape) *tensor.Dense {
		if shape[0] == 1 {
			shape = shape[1:]
		}
		return tensors.New(k.dtype, shape.At(1), backend.Encode(k.dtype, values))
	}
	other := slices.Clone(k.isParam)
	for i, l := range k.layers {
		first, second := sums[3*i].Shape, sums[3*i+1].Shape
		inputs, outputs := values[:first.Size()], values[first.Size():][:second.Size()]
		values = values[len(inputs)+len(outputs):]
		for j := range inputs {
			inputs[j] /= values[0]
		}
		block := KroneckerFactors{Inputs: factor(inputs, first), Outputs: factor(outputs, second)}
		if other[l.weight], values = false, values[1:]; l.bias >= 0 {
			other[l.bias], block.Bias = false, k.inputs[l.bias].Label
		}
		k.Layers[k.inputs[l.weight].Label] = block
	}
	for _, in := range ir.Pick(k.inputs, other) {
		k.Others = append(k.Others, in.Label)
	}
	return nil
}

// samples is a stack of matrices, one for each group, that hold a vector for each position of each row.
type samples struct {
	n       *ir.Node
	columns bool // the vectors are the columns, and not the rows
}

func (s samples) positions() ir.Dim {
	count, _ := s.n.Shape.Matrix(s.columns)
	return count
}

// gram sums the outer products of two sets of vectors.
func (s samples) gram(b *ir.Builder, other samples) *ir.Node {
	return b.MatMul(s.n, other.n, !s.columns, s.columns)
}

// tapped is a term that has the inputs of some layers, and can pull a cotangent back to their outputs.
type tapped struct {
	*term
	layers      []layer
	layerInputs []samples
	pullback    ir.Pullback
}

// tap finds the layers of f, and returns its one output, or nil after an error.
func (t *tapped) tap(f *ir.Func) *ir.Node {
	if t.Err() != nil {
		return nil
	}
	if t.layers = findLayers(f, t.isParam); t.layers == nil {
		t.Fail(errors.New("no trainable parameter is the weight of just one dense layer or convolution over an axis of rows, outside any loop or checkpoint"))
	}
	// The derivative in a layer's output is that in a zero which is added to it.
	args, numbers := slices.Clone(t.inputs), map[*ir.Node]int{}
	for _, l := range t.layers {
		args, numbers[l.product] = append(args, t.Fill(0, l.product.Shape)), len(args)
	}
	probed := t.function(args, func(b *ir.Builder, in []*ir.Node) []*ir.Node {
		values := ir.Bind(f, in)
		b.Walk(f.Nodes(), func(n *ir.Node) {
			if values[n.ID] = b.Like(n, values.Of(n.In)...); numbers[n] > 0 {
				values[n.ID] = b.Add(values[n.ID], in[numbers[n]])
			}
		})
		outputs := values.Of(f.Outputs())
		for _, l := range t.layers {
			outputs = append(outputs, values[l.product.In[1-l.side].ID])
		}
		return outputs
	})
	if probed == nil {
		return nil
	}
	outputs, pullback := t.VJP(probed, args, ir.Marks(len(args), ir.Axes(len(args))[len(t.inputs):]...))
	for i := 0; i < len(t.layers) && t.Err() == nil; i++ {
		t.layerInputs = append(t.layerInputs, t.inputsOf(t.layers[i], outputs[1+i]))
	}
	if t.pullback = pullback; t.Err() != nil {
		return nil
	}
	return outputs[0]
}

// inputsOf returns the vectors that a layer takes from x. Filters of one tap each pick a convolution's patches.
func (t *tapped) inputsOf(l layer, x *ir.Node) samples {
	n := l.product
	s := samples{stacked(t.Builder, x), l.side == 1 && n.Transposes().A || l.side == 0 && !n.Transposes().B}
	if n.Op == ir.Conv {
		inputs, filters := l.shape()[2], n.In[1].Shape.With(1, l.shape()[2])
		s = t.planes(t.Like(n, x, t.Broadcast(t.Reshape(t.Identity(inputs), filters[1:]), filters)))
	}
	if axis := 2; l.bias >= 0 && t.Err() == nil {
		if s.columns {
			axis = 1
		}
		s.n = t.Concat(axis, s.n, t.Fill(1, s.n.Shape.With(axis, 1)))
	}
	return s
}

// planes has a vector for each pixel of a convolution's result.
func (t *tapped) planes(y *ir.Node) samples {
	if t.Err() != nil {
		return samples{n: y}
	}
	return samples{t.Reshape(t.MoveAxis(y, 2, 1), ir.Shape{y.Shape[0], y.Shape[2], y.Shape.With(2, 1)[1:].Size()}), true}
}

// cotangents returns that of each layer's output, given that of the function's.
func (t *tapped) cotangents(bar *ir.Node) (all []samples) {
	bars := t.pullback(ir.Spread([]*ir.Node{bar}, ir.Marks(1+len(t.layers), 0))...)[len(t.inputs):]
	for i, l := range t.layers {
		if bar := t.OrZero(bars[i], l.product.Shape); l.product.Op == ir.Conv {
			all = append(all, t.planes(bar))
		} else {
			all = append(all, samples{stacked(t.Builder, bar), l.side == 0})
		}
	}
	return all
}

func (t *tapped) grams(left, right []samples, weight float64) (all []*ir.Node) {
	for i := range left {
		all = append(all, t.Scale(weight, left[i].gram(t.Builder, right[i])))
	}
	return all
}

// sumOver adds up some terms for each index below a count, in a loop that leaves out what they share.
func (t *tapped) sumOver(count ir.Dim, terms func(index *ir.Node) []*ir.Node) []*ir.Node {
	index := t.Input("index", nil)
	next := terms(index)
	sums, zeros := t.InputsLike(next, "sum of "), t.Materialize(make([]*ir.Node, len(next)), next)
	for i := range next {
		next[i] = t.Add(sums[i], next[i])
	}
	body, captured := t.Extract(append(sums, index), next, func(*ir.Node) bool { return false })
	if body == nil {
		return nil
	}
	return t.Loop(&ir.Scan{Body: body, Count: count, Carries: len(sums), Sequences: 1}, slices.Concat(zeros, []*ir.Node{t.Iota(count)}, captured)...)
}
