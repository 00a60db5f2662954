package modelspec

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/nets"
)

// HasFile reports whether Save writes anything.
func (c *Choice) HasFile() bool { return c != nil && c.isNet && c.spec.Members == nil }

// Save writes a run's last model in the user's units, if it is a net. names may be nil.
func (c *Choice) Save(path string, m *nets.Model, names []string) (err error) {
	if m == nil || !c.HasFile() {
		return nil
	}
	f := nets.Fitted{Net: c.net, Values: m.Values}
	if c.spec.Ensemble > 1 {
		f = merge(f, c.spec.Ensemble)
	}
	if !c.units.Action.IsIdentity() || !c.units.Reward.IsIdentity() {
		if f, err = convert(f, c.units); err != nil {
			return fmt.Errorf("cannot write %s: %w", path, err)
		}
	}
	f.InputNames = names
	return f.Save(path)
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

// convert returns the net that takes and gives values in the units that f has in standard form.
func convert(f nets.Fitted, u domain.Units) (nets.Fitted, error) {
	return f.Unscaled(nets.Scaling(u.Action), nets.Scaling(u.Reward))
}
