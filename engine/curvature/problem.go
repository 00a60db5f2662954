package curvature

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/linear"
)

// Problem is the mean loss of a model over some data, at given parameters. Both
// functions are written for one example.
type Problem struct {
	// Model takes an example's first arrays and then the parameters, as the function of a nets.Class does.
	Model *engine.Function
	// Loss takes the outputs of Model and then the example's other arrays, and gives one number.
	// If it is nil, Model gives that number itself; there is then no Gauss-Newton matrix.
	Loss *engine.Function
	// Params holds the value of each parameter, in its shape or flat. They are copied.
	Params []tensor.Tensor
	Data   Data
}

// Hessian returns the Hessian of the mean loss.
func Hessian(p Problem, s Settings) (*Operator, error) {
	return p.open(s, func(t *examples) []*ir.Node {
		return t.hessian(t.function(t.inputs, func(b *ir.Builder, in []*ir.Node) []*ir.Node {
			return []*ir.Node{b.Scale(t.weight, b.Total(t.losses(b, in)[0]))}
		}))
	})
}

// GaussNewton returns the generalised Gauss-Newton matrix: the mean of J'HJ, where J is the Jacobian
// of an example's outputs in the parameters, and H the Hessian of its loss in those outputs.
func GaussNewton(p Problem, s Settings) (*Operator, error) {
	if p.Loss == nil {
		return nil, errors.New("the Gauss-Newton matrix needs a Loss apart from the Model")
	}
	return p.open(s, func(t *examples) []*ir.Node {
		return t.sandwich(t.function(t.inputs, t.outputs), func(outputs, slopes []*ir.Node) []*ir.Node {
			args := slices.Concat(outputs, t.labels(t.inputs))
			total := t.function(args, func(b *ir.Builder, in []*ir.Node) []*ir.Node {
				return []*ir.Node{b.Scale(t.weight, b.Total(overRows(b, t.loss, in, len(in))[0]))}
			})
			isOutput := ir.Marks(len(args), ir.Axes(len(outputs))...)
			return t.hvp(total, args, isOutput, ir.Spread(slopes, isOutput))
		})
	})
}

// Fisher returns the empirical Fisher matrix: the mean of gg', where g is the gradient of one example's loss.
func Fisher(p Problem, s Settings) (*Operator, error) {
	return p.open(s, func(t *examples) []*ir.Node { return t.fisher(t.function(t.inputs, t.losses), t.weight) })
}

func (p Problem) open(s Settings, product func(t *examples) []*ir.Node) (*Operator, error) {
	t, err := newExamples(p)
	if err = cmp.Or(s.check(), err); err != nil {
		return nil, err
	}
	rows, size, read := p.Data.Len(), s.batch(p.Data.Len(), defaultBatch), reader(p.Data, t.DType(), t.inputs[t.params:])
	count := func(batch int) int { return min(size, rows-batch*size) }
	sum := linear.Sum{
		Batches: (rows-1)/size + 1,
		Lengths: func(batch int) ir.Lengths { return ir.Lengths{ir.RowsName: ir.Dim(count(batch))} },
		Read:    func(batch int) ([][]byte, error) { return read(batch*size, count(batch)) },
	}
	for i, param := range p.Params {
		data, err := new(converter).elements(param, t.DType(), t.inputs[i].Shape.At(1))
		if err != nil {
			return nil, fmt.Errorf("parameter %s %w", t.inputs[i].Label, err)
		}
		sum.Fixed = append(sum.Fixed, data)
	}
	if _, err := read(0, 1); err != nil {
		return nil, err
	}
	return t.open(product(t), sum, s)
}

// examples is the term of a Problem.
type examples struct {
	*term
	model, loss *ir.Func
	weight      float64 // of one example
	params      int     // their number
}

func newExamples(p Problem) (*examples, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	model := (*ir.Func)(p.Model)
	t := &examples{model: model, loss: (*ir.Func)(p.Loss), weight: 1 / float64(p.Data.Len()), params: len(p.Params)}
	features := len(model.Inputs()) - t.params
	if at := slices.IndexFunc(model.Inputs()[features:], func(in *ir.Node) bool { return in.Integer() }); at >= 0 {
		return nil, fmt.Errorf("%s holds integers, and so is no parameter; an example's arrays come first", model.Inputs()[features+at].Label)
	}
	if model.Draws() || t.loss != nil && t.loss.Draws() {
		return nil, errors.New("the problem draws random values, which would change with the batch; build the model without Dropout")
	}
	arrays := model.Inputs()[:features]
	if t.loss != nil {
		arrays = slices.Concat(arrays, t.loss.Inputs()[len(model.Outputs()):])
	}
	b := ir.NewBuilder(model.DType())
	inputs := b.InputsLike(model.Inputs()[features:], "")
	for _, array := range arrays {
		inputs = append(inputs, b.InputLike(array, array.Shape.Prepend(ir.Rows)))
	}
	t.term = newTerm(b, inputs, ir.Marks(len(inputs), ir.Axes(t.params)...))
	return t, t.Err()
}

func (p Problem) check() error {
	given, inputs := p.Model.Outputs(), p.Model.Inputs()
	switch {
	case len(given) == 0:
		return errors.New("the problem has no Model")
	case len(p.Params) == 0 || len(p.Params) >= len(inputs):
		return fmt.Errorf("the model has %d inputs, which cannot be an example's arrays and then %d parameters", len(inputs), len(p.Params))
	case p.Data == nil || p.Data.Len() < 1:
		return errors.New("the problem has no Data")
	}
	if p.Loss != nil {
		taken := p.Loss.Inputs()
		if len(taken) < len(given) || !slices.EqualFunc(given, taken[:len(given)], slices.Equal) || p.Loss.Dtype() != p.Model.Dtype() {
			return fmt.Errorf("the loss takes %v %v, which must begin with the model's outputs: %v %v", p.Loss.Dtype(), taken, p.Model.Dtype(), given)
		}
		given, inputs = p.Loss.Outputs(), append(inputs, taken...)
	}
	if slices.ContainsFunc(inputs, func(shape tensor.Shape) bool { return ir.ShapeOf(shape...).Varies() }) {
		return errors.New("the model and the loss must be those of one example, without Batch")
	}
	if len(given) != 1 || ir.ShapeOf(given[0]...).Size() != 1 {
		return fmt.Errorf("an example's loss must be one number, not of shapes %v", given)
	}
	return nil
}

// overRows applies f to each row of its first arguments.
func overRows(b *ir.Builder, f *ir.Func, args []*ir.Node, batched int) []*ir.Node {
	return b.Map(f, args, ir.Marks(len(args), ir.Axes(batched)...), ir.Rows)
}

func (t *examples) labels(in []*ir.Node) []*ir.Node { return in[len(t.model.Inputs()):] }

// outputs gives the model's outputs for each row.
func (t *examples) outputs(b *ir.Builder, in []*ir.Node) []*ir.Node {
	features := in[t.params:len(t.model.Inputs())]
	return overRows(b, t.model, slices.Concat(features, in[:t.params]), len(features))
}

// losses gives the loss of each row.
func (t *examples) losses(b *ir.Builder, in []*ir.Node) []*ir.Node {
	if t.loss == nil {
		return t.outputs(b, in)
	}
	args := slices.Concat(t.outputs(b, in), t.labels(in))
	return overRows(b, t.loss, args, len(args))
}
