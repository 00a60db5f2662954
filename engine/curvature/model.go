package curvature

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/internal/dataset"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/linear"
)

// Of returns the Hessian of a model's loss on data that is given by input name. It is short for
// [Loss.Hessian] with default settings.
func Of(m *engine.Model, loss string, data engine.Tensors) (*Operator, error) {
	return Loss{Model: m, Output: loss, Data: InMemory(data)}.Hessian(Settings{})
}

// Loss is an output of a model on a whole data set, as if that were one batch. If it has an element
// for each row, it stands for their mean. Its operators cover the trainable parameters, whose present values
// they copy unless they are [Settings.Live], and run on the model's back end unless their settings name another.
//
// The data goes through in batches all the same. So unless it makes only one, the rows must not see each other or
// draw random values, and the loss must be linear in the totals over the rows that depend on the parameters.
// A mean, a sum, a mean over some of the labels, and any of them plus a regulariser all are.
type Loss struct {
	// Model is in evaluation mode, unless it is a [engine.Model.Training] view.
	Model  *engine.Model
	Output string
	Data   Batches

	weights []float64 // of the batches, for WeightedHessian
}

// ErrRowsMix is matched by the error for a loss whose rows cannot be taken a batch at a time.
var ErrRowsMix = errors.New("the loss is no sum over batches")

// Hessian returns the Hessian of the loss.
func (l Loss) Hessian(s Settings) (*Operator, error) {
	return l.open(s, nil, meanLoss, func(t *term, f *ir.Func, _ int) []*ir.Node { return t.hessian(f) })
}

// WeightedHessian returns the Hessian of a weighted sum of the output's values on the batches of the data.
// Each batch is taken whole, so its rows may see each other, as those of a contrastive loss do.
func (l Loss) WeightedHessian(weights []float64, s Settings) (*Operator, error) {
	if l.Data == nil || len(weights) != l.Data.Len() {
		return nil, fmt.Errorf("the Data must have a batch for each of the %d weights", len(weights))
	}
	l.weights = slices.Clone(weights)
	return l.Hessian(s)
}

// GaussNewton returns J'HJ, where J is the Jacobian of another output, such as the logits, in the parameters,
// and H is the Hessian of the loss in that output. What the loss does not take from that output, such as a
// regulariser, is no part of it.
func (l Loss) GaussNewton(output string, s Settings) (*Operator, error) {
	prepare := func(b *ir.Builder, out []*ir.Node) []*ir.Node {
		inner := out[1]
		for inner.Op == ir.Reshape || inner.Op == ir.Transpose { // the loss may read what these rearrange
			inner = inner.In[0]
		}
		return append(meanLoss(b, out), inner)
	}
	return l.open(s, []string{output}, prepare, func(t *term, f *ir.Func, rows int) []*ir.Node {
		if rows > 1 && !f.Outputs()[1].HasRows() {
			return []*ir.Node{t.Fail(fmt.Errorf("the output %s has no rows", output))}
		}
		out := t.Call(f, t.inputs...)
		head, captured := t.Extract(out[1:], out[:1], func(*ir.Node) bool { return false })
		if head == nil {
			return nil
		}
		args := append(out[1:], captured...)
		isOutput := ir.Marks(len(args), 0)
		if !head.Reaches(isOutput)[0] {
			t.Fail(fmt.Errorf("%s is not computed from the output %s", l.Output, output))
		}
		inner := t.function(t.inputs, func(b *ir.Builder, in []*ir.Node) []*ir.Node { return b.Call(f, in...)[1:] })
		return t.sandwich(inner, func(_, slopes []*ir.Node) []*ir.Node { return t.hvp(head, args, isOutput, ir.Spread(slopes, isOutput)) })
	})
}

// Fisher returns the empirical Fisher matrix: the mean of gg', where g is the gradient of one row's loss.
// So the output must have rows. A row's loss is the mean of its elements.
func (l Loss) Fisher(s Settings) (*Operator, error) {
	return l.open(s, nil, l.rowLosses, func(t *term, f *ir.Func, rows int) []*ir.Node { return t.fisher(f, 1/float64(rows)) })
}

func (l Loss) rowLosses(b *ir.Builder, out []*ir.Node) []*ir.Node {
	axis := slices.Index(out[0].Shape, ir.Rows)
	if axis < 0 {
		return []*ir.Node{b.Fail(fmt.Errorf("the Fisher matrix needs a loss for each row, but %s has shape %v", l.Output, out[0].Shape))}
	}
	return []*ir.Node{b.MeanAxes(out[0], slices.Delete(ir.Axes(len(out[0].Shape)), axis, axis+1)...)}
}

func meanLoss(b *ir.Builder, out []*ir.Node) []*ir.Node {
	if shape := out[0].Shape; shape.Size() != 1 && !shape.Varies() {
		return []*ir.Node{b.Fail(fmt.Errorf("the loss must have one element, or some for each row, not shape %v; take its Mean or Sum", shape))}
	}
	return []*ir.Node{b.Mean(out[0])}
}

// open builds an operator. prepare makes the loss and the other outputs into those of a function, whose
// version for one batch goes to product, with the number of all the rows.
func (l Loss) open(s Settings, others []string, prepare func(b *ir.Builder, out []*ir.Node) []*ir.Node, product func(t *term, f *ir.Func, rows int) []*ir.Node) (*Operator, error) {
	batch, err := l.batched(s, others, prepare)
	if err != nil {
		return nil, err
	}
	s.Backend = cmp.Or(s.Backend, l.Model.Backend())
	return batch.term.open(product(batch.term, batch.f, batch.rows), batch.sum, s)
}

// batchedLoss is a loss as a sum over batches, whose term is yet to be built.
type batchedLoss struct {
	term *term
	f    *ir.Func // for one batch
	rows int      // of all
	sum  linear.Sum
}

func (l Loss) batched(s Settings, others []string, prepare func(b *ir.Builder, out []*ir.Node) []*ir.Node) (*batchedLoss, error) {
	f, isParam, err := trainable(l.Model, append([]string{l.Output}, others...)...)
	var sum linear.Sum
	if err = cmp.Or(s.check(), err); err == nil {
		err = s.weights(l.Model, &sum)
	}
	if err != nil {
		return nil, err
	}
	c, err := newCutter(l.Data, dataset.NewReader(f, len(l.Model.Params()), l.Model), f.DType())
	if err != nil {
		return nil, err
	}
	b := ir.NewBuilder(f.DType())
	inputs := b.InputsLike(f.Inputs(), "")
	if f, err = b.Func(inputs, prepare(b, b.Call(f, inputs...))); err == nil {
		f, err = f.Resize(c.common(), f.DType())
	}
	if s.Backend = cmp.Or(s.Backend, l.Model.Backend()); err == nil && l.weights != nil {
		f, err = weigh(f, l.weights, c)
	} else if err == nil {
		f, err = divide(f, isParam, sum, c, s)
	}
	if err != nil {
		return nil, err
	}
	b = ir.NewBuilder(f.DType())
	t := newTerm(b, b.InputsLike(f.Inputs(), ""), append(isParam, false)[:len(f.Inputs())])
	sum.Batches, sum.Lengths, sum.Read = c.count(), c.lengths, c.read
	return &batchedLoss{t, f, c.rows, sum}, nil
}

// trainable returns the function of a model's outputs, and marks its trainable parameters.
func trainable(m *engine.Model, outputs ...string) (f *ir.Func, isParam []bool, err error) {
	named, err := m.Function(outputs...)
	if err != nil {
		return nil, nil, err
	}
	f = (*ir.Func)(named)
	isParam = make([]bool, len(f.Inputs()))
	for i, p := range m.Params() {
		if err := (*backend.Array)(p.Value).Check(); err != nil {
			return nil, nil, fmt.Errorf("parameter %s: %w", p.Name, err)
		}
		isParam[i] = p.Trainable()
	}
	if !slices.Contains(isParam, true) {
		return nil, nil, errors.New("the model has no trainable parameter")
	}
	return f, isParam, nil
}

// weights gives a sum the model's parameters, or their present values.
func (s Settings) weights(m *engine.Model, sum *linear.Sum) (err error) {
	sum.Fixed = make([][]byte, len(m.Params()))
	for i, p := range m.Params() {
		if array := (*backend.Array)(p.Value); s.Live {
			sum.Live = append(sum.Live, array)
		} else if sum.Fixed[i], err = array.Contents(); err != nil {
			return fmt.Errorf("parameter %s: %w", p.Name, err)
		}
	}
	return nil
}

// weigh leaves the batches whole, and returns f times a last input, which is a batch's weight.
func weigh(f *ir.Func, weights []float64, c *cutter) (*ir.Func, error) {
	if f.Draws() {
		return nil, errors.New("the loss draws random values, which would change from pass to pass")
	}
	c.cut(c.rows)
	c.weights = weights
	b := ir.NewBuilder(f.DType())
	inputs, weight := b.InputsLike(f.Inputs(), ""), b.Input("weight", nil)
	return b.Func(append(inputs, weight), []*ir.Node{b.Mul(weight, b.Call(f, inputs...)[0])})
}

// divide cuts the data into batches, and returns f for one of them.
func divide(f *ir.Func, isParam []bool, sum linear.Sum, c *cutter, s Settings) (*ir.Func, error) {
	if c.cut(s.batch(c.rows, affordable(f, c.parts))); c.count() == 1 {
		return f, nil
	}
	err := c.reader.Cuttable()
	switch {
	case err != nil:
	case f.Draws():
		err = errors.New("it draws random values, which would change with the batch")
	case !slices.ContainsFunc(f.Inputs(), (*ir.Node).HasRows):
		err = errors.New("its inputs have no axis of rows")
	default:
		shared, failure := shares(f, isParam, func(f *ir.Func, op ir.Op) ([]float64, error) {
			if s.Live && f.Reaches(ir.Marks(len(f.Inputs()), ir.Axes(len(sum.Live))...))[0] {
				return nil, ir.RowError{Node: f.Outputs()[0], What: "is a total over the rows that would change with the live weights"}
			}
			return c.total(f, op, sum.Fixed, s.Backend)
		})
		if _, refused := errors.AsType[ir.RowError](failure); !refused {
			return shared, failure
		}
		err = failure
	}
	if c.cut(cmp.Or(s.Batch, defaultBatch)); c.count() == 1 {
		return f, nil
	}
	return nil, fmt.Errorf("%w: %w; give all the data as one batch, with a Settings.Batch of %d", ErrRowsMix, err, c.rows)
}

// affordable returns the default rows of a batch.
func affordable(f *ir.Func, parts []ir.Lengths) int {
	const budget = 256 << 20
	longest := ir.Lengths{}
	for _, part := range parts {
		for axis, length := range part {
			longest[axis] = max(longest[axis], length)
		}
	}
	longest[ir.RowsName] = 1
	// A product holds a few values for each result that is not fused away: itself, its tangent and their cotangents.
	const copies = 6
	row := 1
	for _, n := range f.Nodes() {
		if n.HasRows() && slices.Contains([]ir.Op{ir.MatMul, ir.Conv, ir.ConvImage, ir.Gather, ir.Result}, n.Op) {
			row += int(longest.Of(n.Shape.Size())) * f.DType().Size() * copies
		}
	}
	return min(max(budget/row, 1), defaultBatch)
}
