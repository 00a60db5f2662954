package trainer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/hostmem"
)

// Trainer is a loss with its parameters and their optimiser's state.
type Trainer struct {
	step     step
	params   []Param
	device   backend.Device
	compiled backend.Compiled
	call     *backend.Call
	bytes    int64

	state   []*backend.Array
	rate    *backend.Array
	skipped *backend.Array // counts the skipped steps that have not been reported
	scalar  []float64      // where one element is read to; cgo would refuse memory inside this struct
	outputs []buffer
	fed     []buffer // the batch that Feed uploads
	arrays  []*engine.Array
	steps   int
	stepped bool // the outputs hold a step's results
}

// New compiles a training step for a loss whose first inputs are the parameters. It
// refuses at once a size that cannot fit in the back end's memory.
func New(loss *engine.Function, params []Param, s Settings) (*Trainer, error) {
	if len(loss.Outputs()) == 0 {
		return nil, errors.New("the loss is nil or empty; make one with engine.Import")
	}
	if s.Rule == nil {
		s.Rule = Adam{}
	}
	f := (*ir.Func)(loss)
	if err := cmp.Or(s.check(), checkLoss(f, params)); err != nil {
		return nil, err
	}
	t := &Trainer{scalar: make([]float64, 1), params: slices.Clone(params), device: cpu.OrDefault((*backend.Handle)(s.Backend))}
	program, err := t.compile(f, s)
	if err != nil {
		return nil, err
	}
	t.call = program.NewCall()
	if err := cmp.Or(t.allocate(), t.SetRate(cmp.Or(s.Rate, 1e-3))); err != nil {
		t.Close()
		return nil, err
	}
	if err := t.start(s.Random); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func (t *Trainer) compile(loss *ir.Func, s Settings) (_ *backend.Program, err error) {
	rows := max(s.Rows, 1)
	size := func(nodes []*ir.Node) (bytes float64) {
		for _, n := range nodes {
			bytes += float64(n.Shape.Size().At(rows)) * float64(loss.DType().Size())
		}
		return bytes
	}
	// Building may make a constant for each row of a parameter, so an absurd size must not get that far.
	const absurd = 1 << 36
	if least := size(loss.Inputs()[:len(t.params)]); least > absurd {
		if err := t.device.Reserve(hostmem.Bytes(3 * least)); err != nil {
			return nil, err
		}
	}
	if t.step, err = newStep(loss, t.params, s); err != nil {
		return nil, err
	}
	program := &backend.Program{Device: t.device, Func: t.step.Func}
	if t.compiled, err = program.Compile(ir.Axes(t.step.state + 1)...); err != nil {
		return nil, err
	}
	t.bytes = t.compiled.WorkBytes(rows) + hostmem.Bytes(size(t.step.Inputs())+size(t.step.reported()))
	return program, t.device.Reserve(t.bytes)
}

func (t *Trainer) allocate() (err error) {
	for i, in := range t.step.Inputs()[:t.step.state] {
		array, err := backend.NewArray(t.device, t.step.DType(), in.Shape.At(1)...)
		if err != nil {
			return err
		}
		t.state = append(t.state, array)
		t.call.SetInput(i, array)
		t.call.SetOutput(i, array)
	}
	if t.rate, err = backend.NewArray(t.device, t.step.DType()); err != nil {
		return err
	}
	if t.skipped, err = backend.NewArray(t.device, t.step.DType()); err != nil {
		return err
	}
	t.call.SetInput(t.step.state, t.skipped)
	t.call.SetOutput(t.step.state, t.skipped)
	t.call.SetInput(t.step.state+1, t.rate)
	t.outputs, t.fed = make([]buffer, len(t.step.reported())), make([]buffer, len(t.step.batch()))
	return nil
}

func (t *Trainer) check() error {
	if t == nil || t.call == nil {
		return errors.New("the trainer is nil, empty or closed; make one with New")
	}
	return nil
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

// Step takes one step on a batch that is on the back end: the inputs of the loss that
// follow the parameters. Its rows may differ from step to step.
//
// A step whose loss or gradient is not finite changes nothing; see [ErrNotFinite].
func (t *Trainer) Step(batch ...*engine.Array) error {
	if err := t.accepts(len(batch)); err != nil {
		return err
	}
	rows := 0
	for i, in := range t.step.batch() {
		array := (*backend.Array)(batch[i])
		if t.call.SetInput(t.step.state+2+i, array); rows == 0 && array != nil {
			backend.Fits(array.Shape(), in.Shape, &rows) // the call reports a misfit
		}
	}
	for i, out := range t.step.reported() {
		array, err := t.outputs[i].resize(t, out.Shape, rows)
		if err != nil {
			return err
		}
		t.call.SetOutput(t.step.state+1+i, array)
	}
	err := t.call.Run()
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
func (t *Trainer) Feed(batch ...tensor.Tensor) error {
	if err := t.accepts(len(batch)); err != nil {
		return err
	}
	rows := 0
	t.arrays = t.arrays[:0]
	for i, in := range t.step.batch() {
		if dense, ok := batch[i].(*tensor.Dense); ok && dense != nil && rows == 0 && in.Shape.Varies() {
			rows = max(1, dense.Size()/int(-in.Shape.Size()))
		}
		array, err := t.fed[i].resize(t, in.Shape, rows)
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

// buffer is an array whose rows may change from step to step. Its memory only grows.
type buffer struct{ whole, used *backend.Array }

func (b *buffer) resize(t *Trainer, shape ir.Shape, rows int) (*backend.Array, error) {
	length := shape.Size().At(max(rows, 1))
	if b.used != nil && b.used.Len() == length {
		return b.used, nil
	}
	if b.whole == nil || b.whole.Len() < length {
		larger, err := backend.NewArray(t.device, t.step.DType(), length)
		if err != nil {
			return nil, err
		}
		b.whole.Free()
		b.whole = larger
	}
	b.used = b.whole.Part(0, ir.ShapeOf(shape.At(max(rows, 1))...))
	return b.used, nil
}

// Loss waits for the last step, and returns its loss, from before its update. It also
// reports skipped steps, as [Trainer.Wait] does.
func (t *Trainer) Loss() (float64, error) {
	if err := t.check(); err != nil {
		return 0, err
	}
	if !t.stepped || len(t.outputs) == 0 {
		return 0, errors.New("there is no loss before a step has succeeded, or with NoOutputs")
	}
	loss, err := t.read(t.outputs[0].used)
	if err != nil {
		return 0, err
	}
	return loss, t.reportSkipped()
}

// Outputs returns all the outputs of the loss in the last step, or nil if there was
// none. They hold until the next step.
func (t *Trainer) Outputs() (outputs []*engine.Array) {
	for i := 0; t.check() == nil && t.stepped && i < len(t.outputs); i++ {
		outputs = append(outputs, (*engine.Array)(t.outputs[i].used))
	}
	return outputs
}

// SetRate changes the learning rate, which the schedule goes on scaling.
func (t *Trainer) SetRate(rate float64) error {
	if err := t.check(); err != nil {
		return err
	}
	if !nonNegative(rate) {
		return fmt.Errorf("the rate must be finite and not negative, not %v", rate)
	}
	return t.rate.Write(0, []float64{rate})
}

// Steps returns the number of steps, those that were skipped included.
func (t *Trainer) Steps() int {
	if t == nil {
		return 0
	}
	return t.steps
}

// Bytes returns the memory that a step of Settings.Rows rows needs, its batch included.
func (t *Trainer) Bytes() int64 {
	if t == nil {
		return 0
	}
	return t.bytes
}

// String lists what one step runs, after fusion.
func (t *Trainer) String() string {
	if err := t.check(); err != nil {
		return err.Error()
	}
	return t.compiled.String()
}

// Close releases the trainer's memory, that of its parameters and outputs included.
func (t *Trainer) Close() {
	if t.check() != nil {
		return
	}
	t.call.Free()
	t.call = nil
	for _, array := range append(t.state, t.rate, t.skipped) {
		array.Free()
	}
	for _, b := range slices.Concat(t.outputs, t.fed) {
		b.whole.Free()
	}
}
