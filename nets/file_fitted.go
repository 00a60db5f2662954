package nets

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/violin/violin/internal/numeric/scaling"
)

// Fitted is a net with its values: what a model file holds.
type Fitted struct {
	Net Net
	// Values holds the parameters in the order of Net.Class, as in Model.
	Values [][]float64
	// InputNames and OutputNames, unless they are nil, name the columns of a table.
	InputNames, OutputNames []string
	// Classes, unless it is nil, makes the net a classifier. It names the class whose
	// logit each output is, and OutputNames then names only the column of classes. With
	// two classes, a single output is the log-odds of the second.
	Classes []string
}

// Model builds the net's class, and checks that the values fit it and are finite.
func (f Fitted) Model() (Model, error) {
	class, err := f.Net.Class()
	if err != nil {
		return Model{}, err
	}
	m := Model{Class: class, Values: f.Values}
	if err := m.Check(); err != nil {
		return Model{}, err
	}
	for i, values := range f.Values {
		if at := slices.IndexFunc(values, func(x float64) bool { return !f.Net.holds(x) }); at >= 0 {
			return Model{}, fmt.Errorf("parameter %s holds %v, which is not finite in the net's precision", class.params[i].Node.Name(), values[at])
		}
	}
	outputs := max(f.Net.Outputs, 1)
	if f.Classes != nil {
		if len(f.Classes) != max(outputs, 2) {
			return Model{}, fmt.Errorf("a classifier needs an output for each class, or one for two classes, not %d for %d", outputs, len(f.Classes))
		} else if len(slices.Compact(slices.Sorted(slices.Values(f.Classes)))) < len(f.Classes) {
			return Model{}, errors.New("two of the classes have the same name")
		}
		outputs = 1
	}
	if f.InputNames != nil && len(f.InputNames) != f.Net.Dim || f.OutputNames != nil && len(f.OutputNames) != outputs {
		return Model{}, fmt.Errorf("a net with %d inputs and %d targets cannot have %d and %d names for them", f.Net.Dim, outputs, len(f.InputNames), len(f.OutputNames))
	}
	return m, nil
}

// Scaling is the map from x to Shift + Scale x, for each coordinate. A nil Shift
// means zeros, and a nil Scale ones.
type Scaling struct{ Shift, Scale []float64 }

func (s Scaling) filled(dim int) scaling.Map {
	m := scaling.Identity(dim)
	copy(m.Shift, s.Shift)
	copy(m.Scale, s.Scale)
	return m
}

// Unscaled folds a change of units into the weights. If f takes z and gives y, the
// result takes input(z) and gives output(y). It gains biases if a shift needs
// them, and loses the bounds that no longer hold. Each layer gets weights of its own, and a
// bias if any has one. No change of the output can be folded through an output activation.
func (f Fitted) Unscaled(input, output Scaling) (Fitted, error) {
	if _, err := f.Model(); err != nil {
		return Fitted{}, err
	}
	sizes, last := f.Net.layerSizes(), len(f.Net.Hidden)
	for i, values := range [][]float64{input.Shift, input.Scale, output.Shift, output.Scale} {
		if want := sizes[i/2*(last+1)]; values != nil && len(values) != want {
			return Fitted{}, fmt.Errorf("a scaling has %d values, but the net needs %d", len(values), want)
		}
	}
	in, out := input.filled(sizes[0]), output.filled(sizes[last+1])
	if !f.Net.OutputActivation.isNone() && !out.IsIdentity() {
		return Fitted{}, fmt.Errorf("the units of an output cannot change after its activation, %s", f.Net.OutputActivation)
	}
	g := f
	g.Values, g.Net.Bias = nil, f.Net.Bias || input.Shift != nil || output.Shift != nil
	g.Net.Unbiased, g.Net.Tied = nil, nil
	g.Net.Concave = f.Net.Concave && slices.Min(out.Scale) >= 0
	for layer := range last + 1 {
		weight, given := f.layerValues(layer)
		weight, bias := slices.Clone(weight), make([]float64, sizes[layer+1])
		if copy(bias, given); layer == 0 {
			in.FoldInput(weight, bias)
		}
		if layer == last {
			out.FoldOutput(weight, bias)
		}
		if g.Values = append(g.Values, weight); g.Net.Bias {
			g.Values = append(g.Values, bias)
		}
	}
	if input.Scale != nil {
		g.Net.Radius = 0
	}
	if output.Scale != nil || input.Scale != nil && last == 0 {
		g.Net.OutputRadius = 0
	}
	_, err := g.Model()
	return g, err
}

// layerSizes returns the lengths of the input, each hidden layer and the output.
func (n Net) layerSizes() []int {
	return slices.Concat([]int{n.Dim}, n.Hidden, []int{max(n.Outputs, 1)})
}

// layerValues returns nil for the bias of a layer that has none.
func (f Fitted) layerValues(layer int) (weight, bias []float64) {
	if at := f.Net.place(biasName(layer)); at >= 0 {
		bias = f.Values[at]
	}
	return f.Values[f.Net.place(weightName(layer))], bias
}

// place returns that of a weight or a bias among the class's parameters, or -1.
func (n Net) place(name string) int {
	own := slices.DeleteFunc(n.names(), func(name string) bool { return n.Tied[name] != "" })
	return slices.Index(own, cmp.Or(n.Tied[name], name))
}
