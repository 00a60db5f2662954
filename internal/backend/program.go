package backend

import (
	"slices"
	"sync"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/compiler/spread"
	"github.com/violin/violin/internal/sys/comm"
)

// Program is a function on a device. It is compiled once for each way in which its
// outputs replace its inputs, and may be used from several goroutines.
type Program struct {
	Device Device
	Func   *ir.Func

	mutex    sync.Mutex
	variants []*variant
}

// NoInput says that an output replaces no input.
const NoInput = -1

// variant is the function with the updated inputs and their outputs moved to the front.
type variant struct {
	Compiled
	replaces []int
	splits   []Split     // of the inputs and then the outputs
	ranks    *comm.Group // that it sums over
	order    []int       // which of the inputs and outputs is each argument of a run
}

// Compile returns the form of the program in which output i overwrites input
// replaces[i], unless that is NoInput. The list may leave out the last outputs.
func (p *Program) Compile(replaces ...int) (Compiled, error) {
	return p.CompileSplit(nil, replaces...)
}

// CompileSplit is Compile for a program whose first inputs are split, as are the outputs that replace them.
func (p *Program) CompileSplit(first []Split, replaces ...int) (Compiled, error) {
	inputs, outputs := len(p.Func.Inputs()), len(p.Func.Outputs())
	splits := append(slices.Clone(first), make([]Split, inputs+outputs-len(first))...)
	for out, in := range replaces {
		if in != NoInput {
			splits[inputs+out] = splits[in]
		}
	}
	return p.variant(slices.Concat(replaces, slices.Repeat([]int{NoInput}, outputs-len(replaces))), splits)
}

func (p *Program) variant(replaces []int, splits []Split) (_ *variant, err error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	for _, v := range p.variants {
		if slices.Equal(v.replaces, replaces) && slices.Equal(v.splits, splits) {
			return v, nil
		}
	}
	count := len(p.Func.Inputs())
	var state, updates, others []int
	for out, in := range replaces {
		if in == NoInput {
			others = append(others, out)
		} else {
			state, updates = append(state, in), append(updates, out)
		}
	}
	updated := ir.Marks(count, state...)
	v := &variant{replaces: slices.Clone(replaces), order: slices.Concat(state, slices.DeleteFunc(ir.Axes(count), func(i int) bool { return updated[i] }))}
	f := p.Func
	v.splits = slices.Clone(splits)
	if layouts, g := Layouts(splits); g != nil {
		f, err = spread.Job{Func: f, Group: g, Inputs: layouts[:count], Outputs: layouts[count:]}.Part()
	}
	if err == nil {
		f, err = reorder(f, v.order, slices.Concat(updates, others))
	}
	if err != nil {
		return nil, err
	}
	v.ranks = f.Ranks()
	for _, out := range others {
		v.order = append(v.order, count+out)
	}
	if v.Compiled, err = p.Device.Compile(f, len(state)); err != nil {
		return nil, v.ranks.Fail(err)
	}
	if err := v.ranks.Same("a program's sums", v.Sums()); err != nil {
		return nil, err
	}
	p.variants = append(p.variants, v)
	return v, nil
}

// reorder returns f with its inputs and outputs in the given orders.
func reorder(f *ir.Func, inputs, outputs []int) (*ir.Func, error) {
	if slices.IsSorted(inputs) && slices.IsSorted(outputs) {
		return f, nil
	}
	at := func(nodes []*ir.Node, order []int) (picked []*ir.Node) {
		for _, i := range order {
			picked = append(picked, nodes[i])
		}
		return picked
	}
	b := ir.NewBuilder(f.DType())
	args := b.InputsLike(f.Inputs(), "")
	return b.Func(at(args, inputs), at(b.Call(f, args...), outputs))
}

// NewRunner implements Compiled.
func (v *variant) NewRunner() (Runner, error) {
	runner, err := v.Compiled.NewRunner()
	if err != nil || v.ranks == nil {
		return runner, v.ranks.Fail(err)
	}
	return member{runner, v.ranks}, nil
}

// member is a runner that others wait for. A run that fails has not made all its sums, so it ends the job.
type member struct {
	Runner
	ranks *comm.Group
}

func (m member) Run(rows int, args []View) error { return m.ranks.Fail(m.Runner.Run(rows, args)) }
