package violin

import (
	"fmt"

	"github.com/violin/violin/engine"
	"github.com/violin/violin/nets"
	"github.com/violin/violin/nets/learn"
	"github.com/violin/violin/violin/internal/virtual"
)

// planning is a learner, and the planner on its mean model.
type planning struct {
	learner learn.Learner
	planner *virtual.Planner
	model   nets.Model // that of the latest plan, unless it is remote
	remote  bool       // the planner reads the learner's own arrays, on a GPU
}

// adopt gives the planner the learner's mean model, which must have so many inputs.
func (p *planning) adopt(dim int) (err error) {
	var class *nets.Class
	var params []*engine.Array
	var on *engine.Backend
	if resident, is := p.learner.(learn.Resident); is {
		class, params, on = resident.Live()
	}
	if p.remote = params != nil && on.Name() != "cpu"; !p.remote {
		model, err := p.learner.Mean()
		if err == nil {
			err = model.Check()
		}
		if err != nil {
			return err
		}
		p.model, class, on = model, model.Class, nil
	}
	if class.Dim() != dim {
		return fmt.Errorf("the learner's models take %d inputs, but dim is %d", class.Dim(), dim)
	}
	if p.planner == nil {
		if p.planner, err = virtual.New(class, on); err != nil {
			return err
		}
	}
	if p.remote {
		p.planner.Follow(params)
	} else {
		p.planner.Use(p.model.Values)
	}
	return nil
}

// mean returns the model of the latest plan. It is empty before the first, or if the GPU that holds it has failed.
func (p *planning) mean() nets.Model {
	if !p.remote {
		return p.model
	}
	model, err := p.learner.Mean()
	if err != nil {
		return nets.Model{}
	}
	return model
}

// close releases the learner, and keeps its model.
func (p *planning) close() {
	if p.remote {
		p.model, p.remote = p.mean(), false
		p.planner.Close()
		p.planner = nil
	}
	if p.learner != nil {
		p.learner.Close()
		p.learner = nil
	}
}
