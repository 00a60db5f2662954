package gorgon

import (
	"errors"
	"fmt"
	"sync"

	"gorgonia.org/gorgonia"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/backend/cpu"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/sys/hostmem"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/internal/sys/tensors"
)

// Device is the gorgonia back end.
type Device struct{}

// tape admits one goroutine at a time to Gorgonia, which pools objects globally.
var tape sync.Mutex

// Name implements backend.Device.
func (Device) Name() string { return "gorgonia" }

// Kernel implements backend.Device.
func (Device) Kernel() string { return "tape" }

// Sync implements backend.Device.
func (Device) Sync() error { return nil }

// Reserve implements backend.Device.
func (Device) Reserve(bytes int64) error { return hostmem.Reserve(bytes) }

// Alloc implements backend.Device.
func (Device) Alloc(bytes int) (backend.Memory, error) { return cpu.Alloc(bytes) }

// Compile implements backend.Device. The graph is built when the rows are known.
func (Device) Compile(f *ir.Func, state int) (backend.Compiled, error) {
	return compiled{f, state}, nil
}

type compiled struct {
	*ir.Func
	state int
}

// WorkBytes counts every value, as the tape machine keeps them all.
func (c compiled) WorkBytes(rows int) int64 {
	var elements int64
	for _, n := range c.Nodes() {
		if n.Op != ir.Fill {
			elements += int64(n.Shape.Size().At(rows))
		}
	}
	return elements * int64(c.DType().Size())
}

func (c compiled) NewRunner() (backend.Runner, error) { return &runner{compiled: c}, nil }

type runner struct {
	compiled
	rows    int
	fixed   *ir.Func
	emitted *Emitted
	machine gorgonia.VM
}

func (r *runner) build(rows int) (err error) {
	if err := hostmem.Reserve(r.WorkBytes(rows)); err != nil {
		return err
	}
	if r.fixed, err = r.Specialize(rows, r.DType()); err != nil {
		return err
	}
	if r.emitted, err = Emit(r.fixed); err != nil {
		return err
	}
	r.machine, r.rows = gorgonia.NewTapeMachine(r.emitted.Graph), rows
	return nil
}

func (r *runner) Run(rows int, args []backend.View) (err error) {
	tape.Lock()
	defer tape.Unlock()
	defer Guard(&err)
	if rows != r.rows {
		if err := r.build(rows); err != nil {
			return err
		}
	}
	inputs, dtype := r.fixed.Inputs(), r.DType()
	if len(args) != len(inputs)+len(r.Outputs())-r.state {
		return errors.New("the program was run with the wrong number of arguments")
	}
	for i, in := range inputs {
		data := raw.NewBytes(int(in.Shape.Size()) * dtype.Size())
		if err := args[i].Memory.Read(args[i].Offset, data); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
		if err := gorgonia.Let(r.emitted.Inputs[i], newValue(dtype, in.Shape, backend.Decode(dtype, data))); err != nil {
			return err
		}
	}
	r.machine.Reset()
	if err := r.machine.RunAll(); err != nil {
		var wrapper interface{ Err() error } // the machine's error has no Unwrap
		if errors.As(err, &wrapper) {
			return wrapper.Err()
		}
		return err
	}
	for i, out := range r.emitted.Outputs {
		data, err := tensors.BytesOf(out.Value())
		if err != nil {
			return err
		}
		if i >= r.state {
			i += len(inputs) - r.state
		}
		if err := args[i].Memory.Write(args[i].Offset, data); err != nil {
			return fmt.Errorf("argument %d: %w", i, err)
		}
	}
	return nil
}

func (r *runner) Free() {}

// Sums implements backend.Compiled. The tape machine takes them one at a time, in an order of its own.
func (compiled) Sums() string { return "" }
