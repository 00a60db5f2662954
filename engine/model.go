package engine

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"gorgonia.org/tensor"

	"github.com/violin/violin/internal/backend"
	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/frontend/gorgon"
	"github.com/violin/violin/internal/sys/tensors"
)

// Model is a function with named inputs, outputs and parameters, and the parameters' values.
// Package expr builds one, [NewModel] wraps any Function, and [LoadModel] reads a file.
//
// A model evaluates: dropout is off, and norms use their running statistics. [Model.Training]
// gives the other mode. Many goroutines may evaluate a model while none changes it.
type Model struct {
	*modelState
	training bool
}

// modelState is what a model's two modes share.
type modelState struct {
	f       *ir.Func // of the parameters and then the inputs
	outputs []string
	params  []Param
	on      *Backend

	mutex   sync.Mutex
	seed    uint64
	runners map[string]*runner
}

// Param is one parameter of a model.
type Param struct {
	// Name is that of an input of the function.
	Name string
	// Value is the parameter itself: writing to it changes the model.
	Value *Array
	// Aliases are its further names, if it is tied.
	Aliases []string
	// Frozen keeps trainers from changing it.
	Frozen bool
	// Update, unless it is empty, makes it a statistic such as a running mean. It names the
	// output that replaces it after each run in training mode.
	Update string
}

// Trainable reports whether p is neither frozen nor a statistic.
func (p Param) Trainable() bool { return !p.Frozen && p.Update == "" }

// Port describes an input or an output of a model.
type Port struct {
	Name string
	// Dtype is the model's type, tensor.Int or tensor.Bool.
	Dtype tensor.Dtype
	// Shape has [Rows] for each length that varies.
	Shape tensor.Shape
}

// NewModel returns the model whose outputs are those of f, under the given names. The inputs
// of f go by their own names. The model takes over the parameters' arrays, which must share a back end.
func NewModel(f *Function, outputs []string, params ...Param) (*Model, error) {
	if err := f.check(); err != nil {
		return nil, err
	}
	if len(outputs) != len(f.Outputs()) {
		return nil, fmt.Errorf("the function has %d outputs, but %d names were given", len(f.Outputs()), len(outputs))
	}
	s := &modelState{outputs: slices.Clone(outputs), params: slices.Clone(params), runners: map[string]*runner{}}
	names, order := f.InputNames(), []int(nil)
	all := slices.Clone(names)
	for i, p := range params {
		at := slices.Index(names, p.Name)
		if at < 0 || slices.Contains(order, at) {
			return nil, fmt.Errorf("parameter %q is listed twice, or is no input of the function", p.Name)
		}
		if err := s.checkParam(p, f.inner(), at); err != nil {
			return nil, fmt.Errorf("parameter %s: %w", p.Name, err)
		}
		s.params[i].Aliases, order, all = slices.Clone(p.Aliases), append(order, at), append(all, p.Aliases...)
	}
	if err := errors.Join(distinct("inputs or parameters", all), distinct("outputs", outputs)); err != nil {
		return nil, err
	}
	if len(params) > 0 {
		var team backend.Team
		for _, p := range params {
			if split := p.Value.inner().Split(); split.Split() {
				team = backend.Team{Group: split.Group, ByWidth: true}
			}
		}
		s.on = (*Backend)(team.Handle(params[0].Value.inner().Device()))
	}
	isParam := ir.Marks(len(names), order...)
	s.f = f.inner().WithInputs(slices.Concat(order, slices.DeleteFunc(ir.Axes(len(names)), func(i int) bool { return isParam[i] }))...)
	return &Model{modelState: s}, nil
}

func (s *modelState) checkParam(p Param, f *ir.Func, input int) error {
	array, shape := p.Value.inner(), f.Inputs()[input].Shape
	if err := array.Check(); err != nil {
		return err
	}
	switch at := slices.Index(s.outputs, p.Update); {
	case !array.Shape().Equal(shape) || array.DType() != f.DType():
		return fmt.Errorf("it is %v with shape %v, but its array is %v with shape %v", f.DType(), shape, array.DType(), array.Shape())
	case !backend.ShareMemory(array.Device(), s.params[0].Value.inner().Device()):
		return errors.New("its array is on another back end than the first")
	case p.Update != "" && (at < 0 || !f.Outputs()[at].Shape.Equal(shape)):
		return fmt.Errorf("its update %q is no output of shape %v", p.Update, shape)
	}
	return nil
}

func distinct(what string, names []string) error {
	sorted := slices.Sorted(slices.Values(names))
	for i, name := range sorted {
		if name == "" || i > 0 && name == sorted[i-1] {
			return fmt.Errorf("the %s need names that differ, and %q is empty or stands twice", what, name)
		}
	}
	return nil
}

func (m *Model) check() error {
	if m == nil || m.modelState == nil {
		return errors.New("the model is nil or empty; make one with package expr, NewModel or LoadModel")
	}
	return nil
}

// state is that of an empty model for nil.
func (m *Model) state() *modelState {
	if m.check() != nil {
		return &modelState{f: new(ir.Func)}
	}
	return m.modelState
}

func (m *Model) inMode(training bool) *Model {
	if m.check() != nil {
		return m
	}
	return &Model{m.modelState, training}
}

// Training returns the same model, with the same parameters, in training mode: dropout is on, and
// norms use the batch's statistics and update their running ones. A trainer always uses this mode.
func (m *Model) Training() *Model { return m.inMode(true) }

// Evaluation undoes Training.
func (m *Model) Evaluation() *Model { return m.inMode(false) }

// Dtype returns the type of the parameters and of all real inputs and outputs.
func (m *Model) Dtype() tensor.Dtype { return tensors.Dtype(m.state().f.DType()) }

// Inputs describes the inputs that are not parameters.
func (m *Model) Inputs() (ports []Port) {
	s := m.state()
	for _, in := range s.f.Inputs()[len(s.params):] {
		ports = append(ports, Port{in.Label, gorgon.DtypeOfKind(s.f.DType(), in.Source().Kind), shapes([]*ir.Node{in})[0]})
	}
	return ports
}

// Outputs describes the outputs that are not the updates of statistics.
func (m *Model) Outputs() (ports []Port) {
	s := m.state()
	for i, out := range s.f.Outputs() {
		if !slices.ContainsFunc(s.params, func(p Param) bool { return p.Update == s.outputs[i] }) {
			ports = append(ports, Port{s.outputs[i], gorgon.DtypeOfKind(s.f.DType(), out.Kind()), shapes([]*ir.Node{out})[0]})
		}
	}
	return ports
}

func portNames(ports []Port) (names []string) {
	for _, port := range ports {
		names = append(names, port.Name)
	}
	return names
}

// Params returns the parameters, statistics included, in the order that they were made.
func (m *Model) Params() []Param { return slices.Clone(m.state().params) }

// Param returns the array of the parameter that has a name or an alias.
func (m *Model) Param(name string) (*Array, error) {
	for _, p := range m.state().params {
		if slices.Contains(p.names(), name) {
			return p.Value, nil
		}
	}
	return nil, fmt.Errorf("the model has no parameter %q", name)
}

func (p Param) names() []string { return append([]string{p.Name}, p.Aliases...) }

// Freeze keeps later trainers from changing a parameter, or all those of a layer: "block.0"
// covers "block.0.weight". The empty name covers all.
func (m *Model) Freeze(name string) error { return m.setFrozen(name, true) }

// Unfreeze undoes Freeze.
func (m *Model) Unfreeze(name string) error { return m.setFrozen(name, false) }

func (m *Model) setFrozen(layer string, frozen bool) error {
	err := fmt.Errorf("the model has no parameter or layer %q", layer)
	covered := func(name string) bool { return layer == "" || name == layer || strings.HasPrefix(name, layer+".") }
	for i, p := range m.state().params {
		if slices.ContainsFunc(p.names(), covered) {
			m.params[i].Frozen, err = frozen, nil
		}
	}
	return err
}

// Function returns the function, in the model's mode, that gives the named outputs, or all.
// It takes every parameter and then the inputs that those outputs need: see [Function.InputNames].
func (m *Model) Function(outputs ...string) (*Function, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	if len(outputs) == 0 {
		outputs = portNames(m.Outputs())
	}
	places := make([]int, len(outputs))
	for i, name := range outputs {
		if places[i] = slices.Index(m.outputs, name); places[i] < 0 {
			return nil, fmt.Errorf("the model has no output %q; it has %q", name, portNames(m.Outputs()))
		}
	}
	f, err := m.f.InMode(m.training)
	if err == nil {
		f, err = f.Prune(places...)
	}
	if err != nil {
		return nil, err
	}
	return (*Function)(f.WithInputs(f.Needed(len(m.params))...)), nil
}

// Backend returns where the parameters live and the model runs.
func (m *Model) Backend() *Backend { return m.state().on }

// To moves the model to a back end. A parameter gets a new array, and the old is closed, unless both back ends
// are the CPU and the ranks hold it as before.
func (m *Model) To(on *Backend) error {
	if err := m.check(); err != nil {
		return err
	}
	splits, err := on.team().Splits(m.f, len(m.params))
	if err != nil {
		return err
	}
	moved := make([]*Array, len(m.params))
	for i, p := range m.params {
		if err = p.Value.inner().Check(); err == nil && (!backend.ShareMemory(m.on.device(), on.device()) || p.Value.inner().Split() != splits[i]) {
			if moved[i], err = newArray(on, splits[i], m.Dtype(), p.Value.Shape()); err == nil {
				err = moved[i].CopyFrom(p.Value)
			}
		}
		if err != nil {
			closeAll(moved)
			return fmt.Errorf("parameter %s: %w", p.Name, err)
		}
	}
	for i, array := range moved {
		if array != nil {
			m.params[i].Value.Close()
			m.params[i].Value = array
		}
	}
	m.dropPrograms()
	m.on = on
	return nil
}

func closeAll(arrays []*Array) {
	for _, array := range arrays {
		array.Close()
	}
}

// Close releases the model's memory, that of its parameters included. It is needed on a GPU.
func (m *Model) Close() {
	s := m.state()
	s.dropPrograms()
	for _, p := range s.params {
		p.Value.Close()
	}
}
