package trainer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/violin/violin/internal/compiler/ir"
	"github.com/violin/violin/internal/numeric/optim"
)

// step is the function of one training step. It maps the state (the parameters first), a count
// of skipped steps, the rate and the batch to the next state and count, and the outputs of the loss.
type step struct {
	*ir.Func
	state  int
	logits []int    // where in the state each parameter keeps its logits, or 0
	rules  []string // the name of each parameter's rule
}

func (s step) batch() []*ir.Node    { return s.Inputs()[s.state+2:] }
func (s step) reported() []*ir.Node { return s.Outputs()[s.state+1:] }

// checkLoss holds the parameters to the inputs and outputs that they stand for.
func checkLoss(loss *ir.Func, params []Param) error {
	in, out := loss.Inputs(), loss.Outputs()
	switch {
	case len(params) > len(in):
		return fmt.Errorf("the loss has %d inputs, too few for %d parameters", len(in), len(params))
	case out[0].Shape.Size() != 1:
		return fmt.Errorf("the loss must have one element, not shape %v; take its Mean or Sum", out[0].Shape)
	case !slices.ContainsFunc(params, Param.trained):
		return errors.New("there is no parameter to train")
	}
	for i, p := range params {
		err := p.check()
		switch shape := in[i].Shape; {
		case shape.Varies():
			err = fmt.Errorf("its shape %v varies with the rows; the loss takes the parameters first, and then the batch", shape)
		case in[i].Integer() && p.trained():
			err = errors.New("it holds integers; the loss takes the parameters first, and then the batch")
		case p.Output < 0 || p.Output >= len(out):
			err = fmt.Errorf("the loss has no output %d", p.Output)
		case p.Output > 0 && !out[p.Output].Shape.Equal(shape):
			err = fmt.Errorf("it has shape %v, but output %d has %v", shape, p.Output, out[p.Output].Shape)
		}
		if err != nil {
			return fmt.Errorf("parameter %s: %w", in[i].Label, err)
		}
	}
	return nil
}

func newStep(loss *ir.Func, params []Param, s Settings) (_ step, err error) {
	b := ir.NewBuilder(loss.DType())
	inputs := b.InputsLike(loss.Inputs(), "")
	u, fullRate, batch := optim.NewUpdate(b, inputs[:len(params)]), b.Input("rate", nil), inputs[len(params):]
	if loss.Draws() {
		key := drawKey(u, s.Seed)
		if loss, err = loss.Keyed(key.Shape); err != nil {
			return step{}, err
		}
		inputs = append(slices.Clip(inputs), key)
	}
	trained := make([]bool, len(inputs))
	for i, p := range params {
		trained[i] = p.trained()
	}
	outputs, gradients := b.Grad(loss, inputs, trained)
	if b.Err() != nil {
		return step{}, b.Err()
	}
	skipped := b.Input("skipped steps", nil)
	fit := b.Mul(optim.Below(b, math.Inf(1), outputs[0]), clip(b, outputs, gradients, params, s))
	count := u.Guard(b.Mul(fit, afterRefusals(b, slices.Concat(outputs, gradients))), skipped)
	made := step{logits: make([]int, len(params)), rules: slices.Repeat([]string{"none"}, len(params))}
	rate := s.Schedule.scale(u, fullRate)
	for i, gradient := range ir.Spread(gradients, trained[:len(params)]) {
		if p := params[i]; p.Output > 0 {
			u.Next[i] = u.Keep(outputs[p.Output], inputs[i])
		} else if rule := p.rule(s); p.trained() {
			move := optim.Move{Weight: inputs[i], Gradient: u.Usable(gradient, largest(b, rule)), Rate: b.Scale(cmp.Or(p.RateScale, 1), rate), Bounds: p.bounds()}
			next, logits := rule.apply(u, move)
			if b.Err() != nil {
				return step{}, fmt.Errorf("parameter %s: %w", inputs[i].Label, b.Err())
			}
			u.Next[i], made.logits[i], made.rules[i] = next, logits, rule.name()
		}
	}
	if s.NoOutputs {
		outputs = nil
	}
	made.state = len(u.Old)
	made.Func, err = b.Func(slices.Concat(u.Old, []*ir.Node{skipped, fullRate}, batch), slices.Concat(u.Next, []*ir.Node{count}, outputs))
	return made, err
}

// largest returns the size of gradient from which a rule overflows.
func largest(b *ir.Builder, rule Rule) float64 {
	if rule.squares() {
		return optim.SquareLimit(b.DType())
	}
	return math.Inf(1)
}

// clip limits the gradients in place. It returns a scalar that is 1 if they were fit to use, and else 0.
func clip(b *ir.Builder, outputs, gradients []*ir.Node, params []Param, s Settings) *ir.Node {
	witnesses, limit := optim.Witnesses(b, outputs, gradients), math.Inf(1)
	for i := 0; i < len(gradients) && s.ClipValue > 0; i++ {
		gradients[i] = optim.Clamp(b, gradients[i], b.Scalar(s.ClipValue))
	}
	if s.ClipNorm > 0 {
		witnesses = []*ir.Node{optim.ClipNorm(b, gradients, s.ClipNorm)}
	}
	for _, p := range params {
		if p.trained() && s.ClipValue == 0 && s.ClipNorm == 0 {
			limit = min(limit, largest(b, cmp.Or(p.Rule, s.Rule)))
		}
	}
	return optim.Below(b, limit, witnesses...)
}

// drawKey returns the key of a step's random nodes, in words that float32 holds. The
// count of steps comes to be rounded, so its low digit is there too.
func drawKey(u *optim.Update, seed uint64) *ir.Node {
	words := []*ir.Node{u.Reshape(u.Steps(), ir.Shape{1}), u.Reshape(u.Phase(optim.ExactSteps), ir.Shape{1})}
	for ; seed > 0; seed /= optim.ExactSteps {
		words = append(words, u.Fill(float64(seed%optim.ExactSteps), ir.Shape{1}))
	}
	return u.Concat(0, words...)
}

// settled returns the function from the state to parameters that agree with their
// bounds and their logits.
func (s step) settled(params []Param) (*ir.Func, error) {
	b := ir.NewBuilder(s.DType())
	state := b.InputsLike(s.Inputs()[:s.state], "")
	next := make([]*ir.Node, len(params))
	for i, p := range params {
		if at := s.logits[i]; at > 0 {
			next[i] = b.Reshape(optim.FromLogits(b, p.Radius, state[at]), state[i].Shape)
		} else {
			next[i] = p.bounds().Start(b, state[i])
		}
	}
	return b.Func(state, next)
}
