package nets

import (
	"fmt"
	"slices"
)

// Fitted is a net with its values: what a model file holds.
type Fitted struct {
	Net Net
	// Values holds the parameters in the order of Net.Class, as in Model.
	Values [][]float64
	// InputNames and OutputNames, unless they are nil, name the columns of a table.
	InputNames, OutputNames []string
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
	if outputs := max(f.Net.Outputs, 1); f.InputNames != nil && len(f.InputNames) != f.Net.Dim || f.OutputNames != nil && len(f.OutputNames) != outputs {
		return Model{}, fmt.Errorf("a net with %d inputs and %d outputs cannot have %d and %d names for them", f.Net.Dim, outputs, len(f.InputNames), len(f.OutputNames))
	}
	return m, nil
}

// Scaling is the map from x to Shift + Scale x, for each coordinate. A nil Shift
// means zeros, and a nil Scale ones.
type Scaling struct{ Shift, Scale []float64 }

func (s Scaling) at(i int) (shift, scale float64) {
	if scale = 1; s.Scale != nil {
		scale = s.Scale[i]
	}
	if s.Shift != nil {
		shift = s.Shift[i]
	}
	return shift, scale
}

// Unscaled folds a change of units into the weights. If f takes z and gives y, the
// result takes input(z) and gives output(y). It gains biases if a shift needs
// them, and loses the bounds that no longer hold.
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
	g := f
	g.Values, g.Net.Bias = nil, f.Net.Bias || input.Shift != nil || output.Shift != nil
	for layer := range last + 1 {
		weight, given := f.layerValues(layer)
		weight, bias := slices.Clone(weight), make([]float64, sizes[layer+1])
		copy(bias, given)
		for unit := range bias {
			row := weight[unit*sizes[layer]:][:sizes[layer]]
			for i := 0; layer == 0 && i < len(row); i++ {
				shift, scale := input.at(i)
				row[i] /= scale
				bias[unit] -= row[i] * shift
			}
			if layer == last {
				shift, scale := output.at(unit)
				for i := range row {
					row[i] *= scale
				}
				bias[unit], g.Net.Concave = shift+scale*bias[unit], g.Net.Concave && scale >= 0
			}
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

func (f Fitted) layerValues(layer int) (weight, bias []float64) {
	if f.Net.Bias {
		return f.Values[2*layer], f.Values[2*layer+1]
	}
	return f.Values[layer], nil
}
