package model

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/space"
	"github.com/violin/violin/nets"
)

// Fitted returns a run's last model as a net in the user's units, if it is a net.
func (c *Choice) Fitted(m *nets.Model) (f nets.Fitted, isNet bool) {
	if c == nil || m == nil || !c.isNet || c.spec.Members != nil {
		return f, false
	}
	f = nets.Fitted{Net: c.net, Values: m.Values}
	if c.spec.Ensemble > 1 {
		f = merge(f, c.spec.Ensemble)
	}
	if c.units.Identity() {
		return f, true
	}
	return convert(f, c.units), true
}

// merge turns the stacked parameters of an ensemble's members into the one net that
// is their mean. Hidden units stand side by side.
func merge(stacked nets.Fitted, members int) nets.Fitted {
	f, perLayer := nets.Fitted{Net: stacked.Net}, 1
	if f.Net.Bias {
		perLayer = 2
	}
	last := perLayer * len(f.Net.Hidden) // the output weights
	for i, values := range stacked.Values[:last+perLayer] {
		if values = slices.Clone(values); i >= last {
			floats.Scale(1/float64(members), values)
		}
		if length := len(values) / members; i > last || last == 0 {
			for other := range slices.Chunk(values[length:], length) {
				floats.Add(values[:length], other)
			}
			values = values[:length]
		}
		f.Values = append(f.Values, values)
	}
	if last > 0 {
		f.Net.Hidden = []int{members * f.Net.Hidden[0]}
	}
	return f
}

// convert returns the net x -> Offset + Factor * f((x - Origin) / Scale). It has
// biases and no constraints.
func convert(f nets.Fitted, u space.Units) nets.Fitted {
	n := f.Net
	out := nets.Fitted{Net: nets.Net{Dim: n.Dim, Hidden: n.Hidden, Activation: n.Activation, Bias: true, Float64: n.Float64}}
	for i, values := range f.Values {
		if out.Values = append(out.Values, slices.Clone(values)); !n.Bias {
			out.Values = append(out.Values, make([]float64, append(slices.Clone(n.Hidden), 1)[i]))
		}
	}
	for i, bias := range out.Values[1] {
		row := out.Values[0][i*n.Dim:][:n.Dim]
		floats.Div(row, u.Scale)
		out.Values[1][i] = bias - floats.Dot(row, u.Origin)
	}
	last := out.Values[len(out.Values)-2:]
	floats.Scale(u.Factor, last[0])
	last[1][0] = u.Offset + u.Factor*last[1][0]
	return out
}
