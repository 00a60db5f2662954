package trainer

import (
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/engine/internal/dataset"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
)

// variant is the step as it is compiled for some lengths of the varying axes. The rows may still vary.
type variant struct {
	step     step
	compiled backend.Compiled
	call     *backend.Call
}

func (t *Trainer) newVariant(f *ir.Func) (_ *variant, err error) {
	if t.byRows() {
		if f, err = t.ownRows(f); err != nil {
			return nil, err
		}
	}
	program := &backend.Program{Device: t.device, Func: f}
	compiled, err := program.CompileSplit(t.splits, ir.Axes(t.step.state+1)...)
	return &variant{step{Func: f, state: t.step.state}, compiled, program.NewCall()}, err
}

// use makes v the variant that runs, and releases the work buffers of the last.
func (t *Trainer) use(v *variant) {
	if t.current != nil {
		t.current.call.Free()
	}
	t.current = v
	for i, array := range append(slices.Clip(t.state), t.skipped) {
		v.call.SetInput(i, array)
		v.call.SetOutput(i, array)
	}
	v.call.SetInput(t.step.state+1, t.rate)
}

// lengths returns those of the varying axes in a batch of the given shapes.
func (t *Trainer) lengths(shapes []ir.Shape) (ir.Lengths, error) {
	return t.loss.Lengths(append(make([]ir.Shape, len(t.params)), shapes...))
}

// choose finds the variant for a batch. It allocates nothing if the shapes are those of the last.
func (t *Trainer) choose(batch []*engine.Array) error {
	steady := t.current != nil
	for i := 0; i < len(batch) && t.variants.Many(); i++ {
		array := (*backend.Array)(batch[i])
		if err := array.Check(); err != nil {
			return fmt.Errorf("input %s: %w", t.step.batch()[i].Label, err)
		}
		steady = steady && array.Shape().Equal(t.shapes[i])
	}
	if steady {
		return nil
	}
	shapes := make([]ir.Shape, len(batch))
	for i, array := range batch {
		shapes[i] = (*backend.Array)(array).Shape()
	}
	lengths, err := t.lengths(shapes)
	if err != nil {
		return err
	}
	last := t.shapes
	t.shapes = shapes
	v, err := t.variants.For(lengths)
	if err != nil {
		t.shapes = last
		return fmt.Errorf("a batch of shapes %v: %w", shapes, err)
	}
	if v != t.current {
		t.use(v)
	}
	return nil
}

// Inputs returns the names of a batch's inputs, in the order that Step and Feed take them.
func (t *Trainer) Inputs() (names []string) {
	for i := 0; t.check() == nil && i < len(t.fed); i++ {
		names = append(names, t.step.batch()[i].Label)
	}
	return names
}

func (t *Trainer) accepts(count int) error {
	if err := t.check(); err != nil {
		return err
	}
	if want := len(t.step.batch()); count != want {
		return fmt.Errorf("the loss takes a batch of %d inputs after its %d parameters, not %d", want, len(t.params), count)
	}
	return nil
}

// Step takes one step on a batch that is on the back end: the inputs of the loss that follow the
// parameters. Its rows may differ from step to step. So may any other varying axis, for each
// length of which the step is compiled once.
//
// Several ranks must all give the same batch, whole.
//
// A step whose loss or gradient is not finite changes nothing; see [ErrNotFinite].
func (t *Trainer) Step(batch ...*engine.Array) error {
	if err := t.accepts(len(batch)); err != nil {
		return err
	}
	if err := t.choose(batch); err != nil {
		return err
	}
	v, rows := t.current, 0
	for i, in := range v.step.batch() {
		array := (*backend.Array)(batch[i])
		if v.call.SetInput(t.step.state+2+i, array); rows == 0 && array != nil {
			backend.Fits(array.Shape(), in.Shape, &rows) // the call reports a misfit
		}
	}
	for i, out := range v.step.reported() {
		array, err := t.outputs[i].resize(t, out.Shape, rows)
		if err != nil {
			return err
		}
		v.call.SetOutput(t.step.state+1+i, array)
	}
	err := v.call.Run()
	if t.stepped = err == nil; !t.stepped {
		return err
	}
	t.steps++
	if _, immediate := t.device.(backend.Borrower); immediate {
		return t.reportSkipped()
	}
	return nil
}

// Feed uploads a batch, and takes one step on it.
func (t *Trainer) Feed(batch ...tensor.Tensor) (err error) {
	if err := t.accepts(len(batch)); err != nil {
		return err
	}
	var lengths ir.Lengths
	if t.variants.Many() {
		shapes := make([]ir.Shape, len(batch))
		for i := range batch {
			if dense, ok := batch[i].(*tensor.Dense); ok && dense != nil {
				shapes[i] = ir.ShapeOf(dense.Shape()...)
			}
		}
		if lengths, err = t.lengths(shapes); err != nil {
			return err
		}
	}
	rows := 0
	t.arrays = t.arrays[:0]
	for i, in := range t.step.batch() {
		shape := in.Shape
		if lengths != nil {
			shape = lengths.Shape(shape)
		}
		if dense, ok := batch[i].(*tensor.Dense); ok && dense != nil && rows == 0 && shape.Varies() {
			rows = max(1, dense.Size()/int(-shape.Size()))
		}
		array, err := t.fed[i].resize(t, shape, rows)
		if err == nil {
			err = (*engine.Array)(array).Write(batch[i])
		}
		if err != nil {
			return fmt.Errorf("input %s: %w", in.Label, err)
		}
		t.arrays = append(t.arrays, (*engine.Array)(array))
	}
	return t.Step(t.arrays...)
}

// FeedNamed is Feed for a batch by input name. Its tensors may hold numbers of any type.
func (t *Trainer) FeedNamed(batch engine.Tensors) error {
	if err := t.check(); err != nil {
		return err
	}
	set, err := t.reader.Open(batch)
	if err == nil {
		var rows []int // nil for all
		if t.byRows() && t.reader.Cuttable() == nil {
			rows = ir.Axes(set.Rows)
		}
		err = t.upload(set, rows, set.Shapes(set.Rows), true)
	}
	if err != nil {
		return err
	}
	return t.Step(t.arrays...)
}

// upload makes t.arrays the listed rows of a set, which have the given shapes. For a step, a rank needs only its own rows.
func (t *Trainer) upload(set *dataset.Set, rows []int, shapes []ir.Shape, step bool) error {
	from, to := 0, len(rows)
	if step {
		from, to = t.ownSpan(len(rows))
	}
	batch, err := set.Read(rows[from:to])
	if err != nil && to-from < len(rows) {
		return t.team.Group.Fail(err) // the other ranks know nothing of it
	} else if err != nil {
		return err
	}
	t.arrays = t.arrays[:0]
	for i, data := range batch {
		array, err := t.fed[i].resize(t, shapes[i], 1)
		if err == nil && len(data) < array.Size() {
			err = array.WriteBytes(array.Size()/len(rows)*from, data)
		} else if err == nil {
			err = array.WriteBytes(0, data)
		}
		if err != nil {
			return err
		}
		t.arrays = append(t.arrays, (*engine.Array)(array))
	}
	return nil
}

// buffer is an array whose shape may change from step to step. Its memory only grows.
type buffer struct{ whole, used *backend.Array }

func (b *buffer) resize(t *Trainer, shape ir.Shape, rows int) (*backend.Array, error) {
	rows = max(rows, 1)
	if b.used != nil && slices.EqualFunc(b.used.Shape(), shape, func(has, want ir.Dim) bool { return int(has) == want.At(rows) }) {
		return b.used, nil
	}
	if length := shape.Size().At(rows); length < 1 || slices.ContainsFunc(shape, ir.Dim.Negative) {
		return nil, fmt.Errorf("these lengths leave it the empty shape %v", shape)
	} else if b.whole == nil || b.whole.Len() < length {
		larger, err := backend.NewArray(t.device, t.step.DType(), length)
		if err != nil {
			return nil, err
		}
		b.whole.Free()
		b.whole = larger
	}
	b.used = b.whole.Part(0, ir.ShapeOf(shape.At(rows)...))
	return b.used, nil
}
