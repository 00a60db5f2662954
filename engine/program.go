package engine

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
)

// Program is a function compiled for a back end.
type Program struct {
	inner    *backend.Program
	compiled backend.Compiled
	sessions pool[*backend.Session]
	calls    pool[*backend.Call]
	variants *variants     // in place of compiled, if the lengths of some axes must be known first
	keys     *backend.Keys // if the function draws, and so has its key as a last input
	idleKeys pool[key]
}

// pool keeps the work buffers of each caller that has been inside at once.
type pool[T interface{ Free() }] struct {
	mutex sync.Mutex
	idle  []T
}

func (p *pool[T]) take() (item T, found bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if last := len(p.idle) - 1; last >= 0 {
		item, p.idle, found = p.idle[last], p.idle[:last], true
	}
	return item, found
}

func (p *pool[T]) put(item T) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.idle = append(p.idle, item)
}

func (p *pool[T]) free() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, item := range p.idle {
		item.Free()
	}
	p.idle = nil
}

// Compile prepares f to run on a back end.
func Compile(f *Function, on *Backend) (*Program, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	inner, err := f.inner().InMode(false)
	if err != nil {
		return nil, err
	}
	if !inner.Draws() {
		return prepare(inner, on)
	}
	if inner, err = inner.Keyed(ir.Shape{backend.KeyWords}); err != nil {
		return nil, err
	}
	p, err := prepare(inner, on)
	if err == nil {
		p.keys = new(backend.Keys)
	}
	return p, err
}

// prepare returns the program of f as it stands.
func prepare(f *ir.Func, on *Backend) (_ *Program, err error) {
	p := &Program{inner: &backend.Program{Device: on.device(), Func: f}}
	if f.Symbolic() {
		p.variants = newVariants(f, on)
		return p, nil
	}
	if p.compiled, err = p.inner.Compile(); err != nil {
		return nil, err
	}
	return p, nil
}

// inputs returns the number that the caller gives.
func (p *Program) inputs() int {
	if p.keys != nil {
		return len(p.inner.Func.Inputs()) - 1
	}
	return len(p.inner.Func.Inputs())
}

func (p *Program) check() error {
	if p == nil || p.inner == nil {
		return errors.New("the program is nil or empty; make one with Compile")
	}
	return nil
}

// Run returns the outputs for the inputs, which must have the function's type
// and shapes. A tensor of rank 0 is made with tensor.FromScalar. An input that was
// imported from a node of integers or booleans also takes a tensor of any such type.
// The integer and boolean outputs of an expression are tensors of int and bool.
func (p *Program) Run(inputs ...tensor.Tensor) (outputs []*tensor.Dense, err error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	if len(inputs) != p.inputs() {
		return nil, fmt.Errorf("the function takes %d inputs, not %d", p.inputs(), len(inputs))
	}
	if p.keys != nil {
		inputs = append(slices.Clip(inputs), p.nextKeyTensor())
	}
	if p.variants != nil {
		err = with(p.variants, inputs, func(p *Program) (err error) {
			outputs, err = p.Run(inputs...)
			return err
		})
		return outputs, err
	}
	f := p.inner.Func
	rows, data, err := arguments(f, inputs)
	if err != nil {
		return nil, err
	}
	if data, err = p.run(rows, data); err != nil {
		return nil, err
	}
	outputs = make([]*tensor.Dense, len(data))
	for i, out := range f.Outputs() {
		outputs[i] = gorgon.Output(f.DType(), out.Kind(), out.Shape.At(rows), data[i])
	}
	return outputs, nil
}

func (p *Program) run(rows int, inputs [][]byte) (outputs [][]byte, err error) {
	session, found := p.sessions.take()
	if !found {
		if session, err = backend.NewSession(p.inner.Device, p.inner.Func, p.compiled); err != nil {
			return nil, err
		}
	}
	defer p.sessions.put(session)
	return session.Run(rows, inputs)
}

// RunInto computes the outputs from the inputs, all of them arrays on the program's back
// end. It copies nothing, does not wait for a GPU, and after the first run allocates nothing.
//
// An output that is also an input of the same shape is updated in place: the program
// reads the old values throughout. Each new set of such pairs is compiled once. Any other
// overlap with an output is an error, and after such an error nothing has been written.
func (p *Program) RunInto(outputs []*Array, inputs ...*Array) error {
	if err := p.check(); err != nil {
		return err
	}
	if f := p.inner.Func; len(inputs) != p.inputs() || len(outputs) != len(f.Outputs()) {
		return fmt.Errorf("the function has %d inputs and %d outputs, not %d and %d", p.inputs(), len(f.Outputs()), len(inputs), len(outputs))
	}
	var k key
	if p.keys != nil {
		var err error
		if k, err = p.nextKey(); err != nil {
			return err
		}
		defer p.idleKeys.put(k)
	}
	if p.variants != nil {
		all := slices.Clone(inputs)
		if p.keys != nil {
			all = append(all, (*Array)(k.Array))
		}
		return with(p.variants, all, func(p *Program) error { return p.RunInto(outputs, all...) })
	}
	call, found := p.calls.take()
	if !found {
		call = p.inner.NewCall()
	}
	defer p.calls.put(call)
	for i, a := range inputs {
		call.SetInput(i, (*backend.Array)(a))
	}
	if p.keys != nil {
		call.SetInput(len(inputs), k.Array)
	}
	for i, a := range outputs {
		call.SetOutput(i, (*backend.Array)(a))
	}
	return call.Run()
}

// Close releases the memory that finished runs have left for the next. It is
// needed on a GPU; on the CPU the garbage collector would do the same.
func (p *Program) Close() {
	if p != nil {
		p.sessions.free()
		p.calls.free()
		p.idleKeys.free()
		p.variants.close()
	}
}

// Bytes returns the memory that a run on so many rows needs on the back end: its inputs, its outputs
// and its work buffers. It is 0 for a function that is compiled for each length of some axis.
func (p *Program) Bytes(rows int) int64 {
	if p.check() != nil || p.variants != nil {
		return 0
	}
	f, rows := p.inner.Func, max(rows, 1)
	bytes := p.compiled.WorkBytes(rows)
	for _, n := range slices.Concat(f.Inputs(), f.Outputs()) {
		bytes += int64(n.Shape.Size().At(rows) * f.DType().Size())
	}
	return bytes
}

// String lists the steps that a run takes, after fusion.
func (p *Program) String() string {
	if err := p.check(); err != nil {
		return err.Error()
	}
	if p.variants != nil {
		return p.inner.Func.String()
	}
	return p.compiled.String()
}

// arguments checks the inputs of f, and returns their rows and their elements.
func arguments(f *ir.Func, inputs []tensor.Tensor) (rows int, data [][]byte, err error) {
	if len(inputs) != len(f.Inputs()) {
		return 0, nil, fmt.Errorf("the function takes %d inputs, not %d", len(f.Inputs()), len(inputs))
	}
	data = make([][]byte, len(inputs))
	for i, in := range f.Inputs() {
		if data[i], err = elements(inputs[i], f.DType(), in.Integer(), in.Shape, &rows); err != nil {
			return 0, nil, fmt.Errorf("input %s %w", in.Label, err)
		}
	}
	return max(rows, 1), data, nil
}

// elements returns the bytes of t if it has the type and fits the shape. Its errors
// are what remains of a sentence about the place that t was given for.
func elements(t tensor.Tensor, dtype ir.DType, integers bool, shape ir.Shape, rows *int) (data []byte, err error) {
	defer gorgon.Guard(&err)
	if isNil(t) {
		return nil, errors.New("is nil")
	}
	if got := ir.ShapeOf(t.Shape()...); !backend.Fits(got, shape, rows) || !gorgon.Accepts(dtype, integers, t.Dtype()) {
		kind := dtype.String()
		if integers {
			kind += " or integers"
		}
		return nil, fmt.Errorf("is %v with shape %v, but was given %v with shape %v", kind, ir.ShapeOf(shape.At(*rows)...), t.Dtype(), got)
	}
	if data, err = gorgon.InputBytes(dtype, t); err != nil {
		return nil, fmt.Errorf("cannot take this tensor: %w", err)
	}
	return data, nil
}
