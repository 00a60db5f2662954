package learn

import (
	"cmp"
	"slices"

	"gorgonia.org/tensor"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/numeric/hedge"
	"github.com/violin/violin/internal/sys/raw"
	"github.com/violin/violin/nets"
)

// Finite is a Learner that keeps exponential weights on a list of models. Its rate
// is AdaHedge's (de Rooij, van Erven, Grünwald and Koolen, 2014), which adapts to
// the scale of the losses. It has little to compute, and runs on the CPU.
type Finite struct {
	class    *nets.Class
	families []family
	stacked  [][][]float64 // each family's parameters
	losses   []memberLosses
	weights  *hedge.Hedge
}

// memberLosses gives the loss of every member of a family on the fields of one sample.
type memberLosses func(fields [][]float64) ([]float64, error)

// NewFinite returns a learner over models with scalar outputs, of any classes. A
// zero loss means the default of Settings.
func NewFinite(models []nets.Model, loss Loss) (*Finite, error) {
	families, err := familiesOf(models)
	if err != nil {
		return nil, err
	}
	f := &Finite{families: families, weights: hedge.New(len(models))}
	for _, family := range families {
		program, err := family.lossProgram(cmp.Or(loss, unclipped))
		if err != nil {
			return nil, err
		}
		stacked, bind := family.stack(models), lossesOf[float64]
		if family.class.Function().Dtype() == tensor.Float32 {
			bind = lossesOf[float32]
		}
		f.losses, f.stacked = append(f.losses, bind(program, stacked)), append(f.stacked, stacked)
	}
	f.class, err = mixture(families)
	return f, err
}

func (f family) lossProgram(loss Loss) (*engine.Program, error) {
	function, err := loss.Function(f.class)
	if err == nil {
		function, err = function.Fix(1)
	}
	if err == nil {
		function, err = f.over(function, 0)
	}
	if err != nil {
		return nil, err
	}
	return engine.Compile(function, nil)
}

// lossesOf converts the parameters to the program's type T once.
func lossesOf[T raw.Float](program *engine.Program, stacked [][]float64) memberLosses {
	args := make([][]T, len(stacked)+vectorCount+labelCount)
	for i, values := range stacked {
		args[i] = raw.Convert[T](values)
	}
	return func(fields [][]float64) ([]float64, error) {
		for i, values := range fields {
			args[len(stacked)+i] = raw.Convert[T](values)
		}
		program.Seed(0) // so that the weights are all the state that there is
		out, err := engine.RunSlices(program, args...)
		if err != nil {
			return nil, err
		}
		return raw.Convert[float64](out[0]), nil
	}
}

// Observe implements Learner.
func (f *Finite) Observe(s Sample) error {
	dim := f.class.Dim()
	if err := s.check(dim); err != nil {
		return err
	}
	fields, losses := s.fields(dim), make([]float64, f.weights.Len())
	for i, family := range f.families {
		own, err := f.losses[i](fields)
		if err != nil {
			return err
		}
		for j, loss := range own {
			losses[family.members[j]] = loss
		}
	}
	f.weights.Observe(losses)
	return nil
}

// Weights returns each model's probability.
func (f *Finite) Weights() []float64 { return f.weights.Weights() }

// Update implements Learner. Observe has already done the work.
func (f *Finite) Update() error { return nil }

// Mean implements Learner.
func (f *Finite) Mean() (nets.Model, error) {
	mean, weights := nets.Model{Class: f.class}, f.Weights()
	for i, family := range f.families {
		own := make([]float64, len(family.members))
		for j, member := range family.members {
			own[j] = weights[member]
		}
		mean.Values = append(slices.Concat(mean.Values, f.stacked[i]), own)
	}
	return mean, nil
}

// Close implements Learner.
func (f *Finite) Close() {}
