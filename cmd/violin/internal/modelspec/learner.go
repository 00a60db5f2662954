package modelspec

import (
	"encoding"
	"errors"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/internal/search/domain"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
	"github.com/violin/violin/violin"
)

// refiningRate is Adam's rate for a trained net, whose knowledge a few samples
// must not wipe out.
const refiningRate = 0.002

// Choice is a model in use by a run.
type Choice struct {
	spec     Spec
	net      nets.Net
	isNet    bool
	class    *nets.Class
	settings learn.Settings
	units    domain.Units
}

// Apply sets the learner of a run.
func (s Spec) Apply(settings *violin.Settings, backend *engine.Backend) (*Choice, error) {
	if err := s.check(settings.Dim); err != nil {
		return nil, err
	}
	c := &Choice{spec: s, settings: learn.Settings{Rule: s.Rule, Loss: s.loss(), Backend: backend}}
	if settings.Learner = nil; s.Name == Auto {
		if settings.Restart > 0 || settings.Step > 0 {
			return nil, errors.New("the model auto chooses its own restarts and steps; name another model to set them")
		}
		return c, nil
	}
	var err error
	if c.net, c.isNet = s.net(settings.Dim); c.isNet {
		c.class, err = c.net.Class()
	} else {
		c.class, err = nets.Logistic{Dim: settings.Dim, Radius: s.Radius}.Class()
	}
	settings.Rescale, settings.Learner = s.rescaled(), c.newLearner
	return c, err
}

func (c *Choice) newLearner(seed uint64) (learn.Learner, error) {
	if c.spec.Members != nil {
		models := make([]nets.Model, len(c.spec.Members))
		for i, weights := range c.spec.Members {
			models[i] = nets.Model{Class: c.class, Values: [][]float64{weights}}
		}
		return learn.NewFinite(models, c.settings.Loss)
	}
	var members []learn.Learner
	for i := range max(c.spec.Ensemble, 1) {
		c.settings.Seed = seed + uint64(i)
		member, err := learn.NewOnline(c.class, c.settings)
		if err != nil {
			for _, made := range members {
				made.Close()
			}
			return nil, err
		}
		members = append(members, member)
	}
	if len(members) == 1 {
		return &learner{members[0].(savable), c}, nil
	}
	ensemble, err := learn.NewEnsemble(members...)
	return &learner{ensemble, c}, err
}

// learner follows the units that the search shows it the problem in.
type learner struct {
	savable
	choice *Choice
}

// savable is a learner whose state a run can keep, to resume quickly.
type savable interface {
	learn.Learner
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

// Live implements learn.Resident.
func (l *learner) Live() (class *nets.Class, params []*engine.Array, on *engine.Backend) {
	if one, is := l.savable.(learn.Resident); is {
		return one.Live()
	}
	return nil, nil, nil
}

// SetUnits implements domain.Scaler. A starting model is converted to them.
func (l *learner) SetUnits(units domain.Units) error {
	c := l.choice
	if c.units = units; c.spec.Start == nil {
		return nil
	}
	start, err := convert(*c.spec.Start, domain.Units{Action: units.Action.Inverse(), Reward: units.Reward.Inverse()})
	if err != nil {
		return err
	}
	settings := c.settings
	settings.Rate, settings.Start = refiningRate, start.Values
	started, err := learn.NewOnline(c.class, settings)
	if err == nil {
		l.Close()
		l.savable = started
	}
	return err
}
