package engine

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
)

// Tensors holds a model's inputs by name.
type Tensors map[string]tensor.Tensor

// Run returns the named outputs. With no names, it returns all that the given inputs suffice for.
// In training mode it also updates the statistics.
func (m *Model) Run(inputs Tensors, outputs ...string) (map[string]*tensor.Dense, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	given, known := slices.Sorted(maps.Keys(inputs)), portNames(m.Inputs())
	for _, name := range given {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("the model has no input %q; it has %q", name, known)
		}
	}
	r, err := m.runner(given, outputs)
	if err != nil {
		return nil, err
	}
	var args, results, own []*Array
	defer func() { closeAll(own) }()
	for _, p := range m.params {
		args = append(args, p.Value)
	}
	for _, in := range r.f.Inputs()[len(args):] {
		array, err := m.upload(in, inputs[in.Label])
		if err != nil {
			return nil, fmt.Errorf("input %s: %w", in.Label, err)
		}
		args, own = append(args, array), append(own, array)
	}
	lengths, err := lengths(r.f, args)
	if err != nil {
		return nil, err
	}
	for i, out := range r.f.Outputs()[:len(r.outputs)] {
		shape := lengths.Shape(out.Shape)
		if shape.Varies() || shape.Size() == 0 {
			return nil, fmt.Errorf("output %s has shape %v, which these inputs leave empty", r.outputs[i], out.Shape)
		}
		array, err := NewArray(m.on, m.Dtype(), shape.At(1)...)
		if err != nil {
			return nil, err
		}
		results, own = append(results, array), append(own, array)
	}
	for _, at := range r.statistics {
		results = append(results, m.params[at].Value)
	}
	if err := r.program.RunInto(results, args...); err != nil {
		return nil, err
	}
	named := map[string]*tensor.Dense{}
	for i, name := range r.outputs {
		data, err := results[i].inner().Contents() // on the CPU the array's own memory, which closing leaves alone
		if err != nil {
			return nil, err
		}
		named[name] = gorgon.Output(r.f.DType(), r.f.Outputs()[i].Kind(), results[i].Shape(), data)
	}
	return named, nil
}

// upload copies the tensor for an input to the model's back end.
func (m *Model) upload(in *ir.Node, t tensor.Tensor) (_ *Array, err error) {
	defer gorgon.Guard(&err)
	if isNil(t) {
		return nil, errNilTensor
	}
	if kind := in.Source().Kind; kind != ir.Real && gorgon.KindOf(t.Dtype()) < kind {
		values, err := gorgon.FloatsOf(t)
		if err != nil {
			return nil, err
		}
		for _, x := range values {
			if x != math.Floor(x) || kind == ir.Boolean && x != 0 && x != 1 {
				return nil, fmt.Errorf("it is %v, but was given %v", kind, x)
			}
		}
	}
	array, err := NewArray(m.on, m.Dtype(), t.Shape()...)
	if err != nil {
		return nil, err
	}
	if err := array.Write(t); err != nil {
		array.Close()
		return nil, err
	}
	return array, nil
}

// runner is a program for some outputs, which the next values of some statistics follow.
type runner struct {
	f          *ir.Func
	program    *Program
	outputs    []string
	statistics []int
}

func (m *Model) runner(given, outputs []string) (*runner, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	key := fmt.Sprintf("%t %q %q", m.training, given, outputs)
	if r := m.runners[key]; r != nil {
		return r, nil
	}
	whole, err := m.Function(m.outputs...)
	if err != nil {
		return nil, err
	}
	absent := make([]bool, len(whole.Inputs()))
	for i, name := range whole.InputNames() {
		absent[i] = i >= len(m.params) && !slices.Contains(given, name)
	}
	lacking := whole.inner().Reaches(absent)
	possible := func(output string) bool { return !lacking[slices.Index(m.outputs, output)] }
	r := &runner{outputs: slices.Clone(outputs)}
	if all := portNames(m.Outputs()); len(outputs) == 0 {
		if r.outputs = slices.DeleteFunc(slices.Clone(all), func(name string) bool { return !possible(name) }); len(r.outputs) == 0 {
			r.outputs = all // for the error below
		}
	}
	wanted := slices.Clone(r.outputs)
	for i, p := range m.params {
		if m.training && p.Update != "" && possible(p.Update) {
			wanted, r.statistics = append(wanted, p.Update), append(r.statistics, i)
		}
	}
	f, err := m.Function(wanted...)
	if err != nil {
		return nil, err
	}
	for _, name := range f.InputNames()[len(m.params):] {
		if !slices.Contains(given, name) {
			return nil, fmt.Errorf("the outputs %q need the input %q", r.outputs, name)
		}
	}
	if r.program, err = Compile(f, m.on); err != nil {
		return nil, err
	}
	r.program.Seed(m.seed)
	r.f, m.runners[key] = f.inner(), r
	return r, nil
}

// Seed restarts the sequence of random values that Run draws.
func (m *Model) Seed(seed uint64) {
	s := m.state()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.seed = seed
	for _, r := range s.runners {
		r.program.Seed(seed)
	}
}

func (s *modelState) dropPrograms() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, r := range s.runners {
		r.program.Close()
	}
	clear(s.runners)
}
